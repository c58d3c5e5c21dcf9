"""Designs given by replicate weights."""

import copy
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from string import digits

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints
from svymi.data.columns import read_numbers
from svymi.data.frames import as_names, require_columns
from svymi.design.contract import Estimate, Sample, SurveyDesign, Weighted
from svymi.design.fields import read_weights, require_name
from svymi.design.replicate_checks import require_method, require_weights
from svymi.design.replicate_totals import FunctionOfTotals, SteadyRows
from svymi.errors import SvymiError, listing, require_choice

METHODS = ("brr", "fay", "jk1", "jkn", "bootstrap", "sdr", "other")
# Rounding and calibration make the replicate factors of one PSU differ by up to about this.
FACTORS_ALIKE = 0.05
ROWS_TO_JUDGE_THE_METHOD = 2000
# Rows × replicates × estimates: about a second's work for a regression.
CELLS_AT_ONCE = 200_000_000


@dataclass(frozen=True)
class ReplicateDesign(SurveyDesign):
    """A sample whose variances come from replicate weights: scale × Σᵣ rscalesᵣ (θᵣ − θ)².

    Args:
        weights: The full-sample weight.
        replicates: The replicate weights: column names, or a regular expression that matches
            whole names. They are weights, not factors to multiply the weight by.
        method: Sets `scale` for R replicates: `"brr"` 1/R, `"fay"` 1/(R(1 − rho)²), `"jk1"`
            (R − 1)/R, `"jkn"` 1, `"bootstrap"` 1/(R − 1), `"sdr"` 4/R, or `"other"`.
        rho: Fay's coefficient.
        scale: Replaces the method's scale. `"other"` needs it or `rscales`.
        rscales: A multiplier for each replicate, or one for all. `"jkn"` needs it: (nₕ − 1)/nₕ.
        mse: Centre at the full-sample estimate; if false, at the mean of the replicates.
        df: Degrees of freedom. By default the rank of the domain's replicate weights, less 1.

    Raises:
        SvymiError: If the arguments do not go together, as with `"fay"` and no `rho`. The columns
            are checked against the method when the design is first used on a frame.

    Examples:
        >>> import svymi
        >>> svymi.ReplicateDesign("w_fstuwt", r"w_fstr\\d+", "fay", rho=0.5).method
        'fay'
    """

    weights: str
    replicates: str | Sequence[str]
    method: str
    _: KW_ONLY
    rho: float | None = None
    scale: float | None = None
    rscales: float | Sequence[float] | None = None
    mse: bool = True
    df: float | None = None

    def __post_init__(self) -> None:
        require_name("weights", self.weights)
        require_choice("method", self.method, METHODS)
        if not isinstance(self.replicates, str):
            object.__setattr__(self, "replicates", as_names(self.replicates, "replicates"))
        if self.rscales is not None:
            object.__setattr__(
                self, "rscales", tuple(np.ravel(self.rscales).astype(float).tolist())
            )
        if (self.method == "fay") != (self.rho is not None) or not 0 <= (self.rho or 0) < 1:
            raise SvymiError(
                "rho goes with method='fay', and is from 0 up to but not including 1; got "
                f"method={self.method!r} and rho={self.rho!r}."
            )
        if self.method == "jkn" and self.rscales is None:
            raise SvymiError(
                "method='jkn' needs rscales: (n - 1)/n for each replicate, where n is the number "
                "of PSUs in its stratum. The survey's documentation lists them."
            )
        if self.method == "other" and self.scale is None and self.rscales is None:
            raise SvymiError(
                "method='other' needs scale or rscales, from the survey's documentation."
            )
        for argument in ("scale", "df"):
            value = getattr(self, argument)
            if value is not None and not (isinstance(value, Real) and float(value) > 0):
                raise SvymiError(f"{argument} must be a positive number; got {value!r}.")

    def columns(self, known: Collection[str]) -> tuple[str, ...]:
        """The weight column, then the replicates, all of which must be among `known`."""
        require_columns([self.weights], known)
        if isinstance(self.replicates, str):
            try:
                pattern = re.compile(self.replicates)
            except re.error as error:
                raise SvymiError(
                    f"replicates={self.replicates!r} is no regular expression."
                ) from error
            names = [name for name in known if pattern.fullmatch(name)]
            stems = {name.rstrip(digits) for name in names}
            numbered = (name for name in known if name[-1:].isdigit() and name not in names)
            # Number 0 is often the full-sample weight.
            if rest := [
                n
                for n in numbered
                if n.rstrip(digits) in stems and int(n.removeprefix(n.rstrip(digits)))
            ]:
                raise SvymiError(
                    f"replicates={self.replicates!r} matches {len(names)} columns, but not "
                    f"{listing(rest, 3)}. "
                    r"Write \d+ for any number, or list the columns."
                )
        else:
            names = list(self.replicates)
            require_columns(names, known)
        names = [name for name in names if name != self.weights]
        if len(names) < 2:
            raise SvymiError(
                f"replicates={self.replicates!r} finds {len(names)} column(s). A pattern must "
                "match "
                r"whole names, as 'repwt\d+' does."
            )
        return (self.weights, *names)

    def index(self, frame: pd.DataFrame) -> "ReplicateSample":
        """Check the design's columns in a frame and read them."""
        return ReplicateSample(self, frame)

    def multipliers(self, count: int) -> Floats:
        """scale × rscales for each of `count` replicates."""
        scales = {
            "brr": 1 / count,
            "fay": 1 / (count * (1 - (self.rho or 0)) ** 2),
            "jk1": (count - 1) / count,
            "bootstrap": 1 / (count - 1),
            "sdr": 4 / count,
        }
        rscales = np.ravel(1.0 if self.rscales is None else self.rscales)
        if len(rscales) not in (1, count) or not (rscales >= 0).all():
            raise SvymiError(
                f"rscales needs one non-negative number for each of the {count} replicates; "
                f"got {len(rscales)}: {listing(rscales, 4)}."
            )
        return (self.scale or scales.get(self.method, 1.0)) * np.broadcast_to(rscales, count)


class ReplicateSample(Sample):
    """A `ReplicateDesign` indexed on a frame."""

    def __init__(self, design: ReplicateDesign, frame: pd.DataFrame) -> None:
        self.design, self.original = design, self
        self._names = names = design.columns(frame.columns)[1:]
        self.weights = read_weights(frame, design.weights)
        self.multipliers = design.multipliers(len(names))
        sampled = self.weights > 0
        by_replicate = np.empty((len(names), len(frame)))
        for values, name in zip(by_replicate, names, strict=True):
            values[:] = np.where(sampled, read_numbers(frame[name], "replicate weight", sampled), 0)
            if absent := np.count_nonzero(np.isnan(values)):
                raise SvymiError(
                    f"The replicate weight {name!r} has {absent:,} missing value(s). "
                    "Rows left out of a replicate have weight 0 in it."
                )
        self.replicates: Floats = np.ascontiguousarray(by_replicate.T)
        self.rank = _rank(self.replicates)
        require_weights(dict(zip(names, by_replicate, strict=True)), self.weights, design.weights)
        if design.scale is None and design.method != "other":
            require_method(design.method, design.rho, self.multipliers, self._some_factors())

    def reweighted(self, weights: Floats, replicates: Floats) -> "ReplicateSample":
        """With other weights. The PSUs and the degrees of freedom stay those of the `original`."""
        other = copy.copy(self)
        other.weights, other.replicates = weights, replicates
        return other

    def _some_factors(self) -> Floats:
        rows = np.flatnonzero(self.weights)
        rows = np.random.default_rng(0).permutation(rows)[:ROWS_TO_JUDGE_THE_METHOD]
        return self.replicates[rows] / self.weights[rows, None]

    def describe(self) -> str:
        design = self.design
        rho = f", rho {design.rho:g}" if design.rho is not None else ""
        return (
            f"weights {design.weights}, {len(self.multipliers)} replicates ({design.method}{rho})"
        )

    def groupings(self) -> dict[str, Ints]:
        """Rows that the same replicates drop or shrink came from the same PSU."""
        halved = self.design.method in ("brr", "fay")
        shrunk = self.replicates < (1.0 if halved else 0.6) * self.weights[:, None]
        # Paired jackknives never drop the second PSU of a pair; they double it.
        doubled = (self.replicates > 1.8 * self.weights[:, None]) & ~shrunk.any(
            axis=1, keepdims=True
        )
        patterns = np.packbits(shrunk, axis=1), np.packbits(doubled, axis=1)
        return {"PSU": np.unique(np.hstack(patterns), axis=0, return_inverse=True)[1].ravel()}

    def weight_columns(self, design: SurveyDesign) -> dict[str, Floats]:
        return super().weight_columns(design) | dict(
            zip(self._names, self.replicates.T, strict=True)
        )

    def domain(self, rows: Ints) -> "ReplicateDomain":
        return ReplicateDomain(self, rows)

    def df(self, rows: Ints) -> float:
        return self.domain(rows).df

    def covariance(self, contributions: Floats) -> Floats:
        unweighted = contributions / np.where(self.weights > 0, self.weights, 1)[:, None]
        deviations = self.replicates.T @ unweighted - contributions.sum(axis=0)
        return (deviations.T * self.multipliers) @ deviations


class ReplicateDomain:
    """Its deviations are each replicate's estimates less their centre."""

    def __init__(
        self, sample: ReplicateSample, rows: Ints, steady: SteadyRows | None = None
    ) -> None:
        self.rows, self.weights = rows, sample.weights[rows]
        self._sample, self._steady = sample, steady

    @cached_property
    def in_one_psu(self) -> bool:
        def alike(step: int) -> bool:
            factors = self._original(step) / self._sample.original.weights[self.rows[::step], None]
            return bool(np.ptp(factors, axis=0).max() < FACTORS_ALIKE)

        return alike(len(self.rows) // 8 + 1) and alike(1)

    @cached_property
    def df(self) -> float:
        sample = self._sample
        if sample.design.df:
            return float(sample.design.df)
        # A few of the rows are enough if they already have the rank of the whole sample.
        steps = (len(self.rows) // (times * sample.rank) + 1 for times in (2, 16))
        for step in dict.fromkeys([*steps, 1]):
            if (rank := _rank(self._original(step))) >= sample.rank:
                break
        return max(rank - 1.0, 0)

    def _original(self, step: int) -> Floats:
        return self._sample.original.replicates.take(self.rows[::step], axis=0)

    @property
    def refits(self) -> int:
        """The number of other sets of weights for which `deviations` needs the estimates."""
        return len(self._sample.multipliers)

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        if isinstance(estimate.replicate, FunctionOfTotals):
            results = estimate.replicate.of_rows(self._sample.replicates, self.rows, self._steady)
        else:
            groups = self._weight_sets(len(estimate.values))
            results = np.vstack([_under_each(sets, estimate, estimator) for sets in groups])
        centre = estimate.values
        if estimate.invert and estimate.replicate:
            centre = estimate.replicate(self.weights[:, None])[0]
        if not self._sample.design.mse:
            centre = results[self._sample.multipliers > 0].mean(axis=0)
        return results - centre

    def covariance(self, deviations: Floats) -> Floats:
        return (deviations.T * self._sample.multipliers) @ deviations

    def _weight_sets(self, estimates: int) -> Iterator[Floats]:
        """The domain's replicate weights: all at once, unless that would be a long silence."""
        # They are gathered for each use: kept for every domain, they would double the memory.
        replicates = self._sample.replicates
        if len(self.rows) < len(replicates):
            replicates = replicates.take(self.rows, axis=0)
        at_once = max(CELLS_AT_ONCE // (len(self.rows) * max(estimates, 1)), 1)
        return (replicates[:, start : start + at_once] for start in range(0, self.refits, at_once))


def _under_each(weight_sets: Floats, estimate: Estimate, estimator: Weighted) -> Floats:
    """A row of estimates for each column of weights, by the estimate's shortcut where it serves."""
    if estimate.replicate is None:
        results = np.full((weight_sets.shape[1], len(estimate.values)), np.nan)
    else:
        results = np.array(estimate.replicate(weight_sets), dtype=float)
        if estimate.invert:  # These are the results of a proxy, which the estimator does not give.
            return results
    for unsolved in np.flatnonzero(np.isnan(results).all(axis=1)):
        weights = weight_sets[:, unsolved].copy()
        if weights.any():
            results[unsolved] = estimator(weights).values
    return results


def _rank(replicates: Floats) -> int:
    """By Cholesky's method with pivoting."""
    rows, columns = replicates.shape
    products = replicates @ replicates.T if rows < columns else replicates.T @ replicates
    # Published weights are rounded, which must not pass for further dimensions.
    _, _, rank, _ = lapack.dpstrf(products, tol=1e-10 * products.diagonal().max())
    return int(rank)
