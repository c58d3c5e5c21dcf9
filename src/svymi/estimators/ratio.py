"""The ratio of two totals."""

from dataclasses import dataclass

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.means import replicated_ratios
from svymi.estimators.outcomes import as_numbers


def ratio(numerators: Floats, denominator: Floats, weights: Floats) -> Estimate:
    """R = Σ wy / Σ wx, with influence (y − Rx) / Σ wx."""
    base = weights @ denominator
    if base == 0:
        return Estimate.absent(numerators.shape, "the denominator's total is zero")
    ratios = weights @ numerators / base
    influence = (numerators - denominator[:, None] * ratios) / base
    return Estimate(ratios, influence, replicate=replicated_ratios(numerators, denominator))


@dataclass(frozen=True, eq=False)
class Ratio(Estimator):
    numerator: Factor
    denominator: Factor

    @property
    def columns(self) -> tuple[str, ...]:
        return self.numerator.expression.columns + self.denominator.expression.columns

    @property
    def terms(self) -> list[str]:
        return [f"{self.numerator.name}/{self.denominator.name}"]

    @property
    def traits(self) -> Traits:
        return Traits(f"Ratio of {self.numerator.name} to {self.denominator.name}")

    def bind(self, rows: AnalysedRows) -> Estimator:
        return Ratio(
            *(Factor.learn(f.expression, rows) for f in (self.numerator, self.denominator))
        )

    def arrays(self, rows: CompletedRows) -> tuple[Floats, Floats]:
        return as_numbers(self.numerator, rows)[:, None], as_numbers(self.denominator, rows)

    def estimate(self, numerators: Floats, denominator: Floats, weights: Floats) -> Estimate:
        return ratio(numerators, denominator, weights)
