"""Whether the imputation model holds what an analysis needs, judged from values and not from text.

An imputation model that lacks a column or a term of the analysis pulls its estimate toward zero,
by about the share of the rows that were imputed.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names
from svymi.data.survival import SurvivalOutcome
from svymi.engine.domains import Domains, MissingValuesError
from svymi.engine.held_terms import MOST_FEATURES_COMPARED, HeldTerms, follows_specification
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel, is_grouping, may_have_gaps
from svymi.errors import listing
from svymi.estimators.contract import Estimator

# An estimate that is pulled toward zero by less than this share of itself is left as it is.
NEGLIGIBLE = 0.01
# Leaving out fewer rows than this allows, such as the pregnant, hardly moves an estimate.
NEARLY_ALL = 0.9
# A design column with more groups than this is left to the model's random effects.
MOST_DESIGN_GROUPS = 60


@dataclass(frozen=True)
class Shortcoming:
    """Why some imputations do not suit an analysis, and the columns to draw again for that."""

    reason: str
    columns: frozenset[str]


def subgroup_conditions(sample: ImputedSample, where: str | None) -> list[Expression]:
    """The parts of `where` that make a subgroup of the modelled rows. Complete cases are none."""
    data, found = sample.data, []
    for part in Expression.parse(where, data.names).conjuncts() if where else ():
        part = sample.counted_rows.learn(part)
        truth = truth_of(sample, part)[data.counted]
        unknown, has_gaps = np.isnan(truth), bool(left_out(sample, part.columns))
        if part.is_about_missingness or (has_gaps and part.asks_missingness):
            continue
        is_narrow = np.count_nonzero(truth == 1) < NEARLY_ALL * np.count_nonzero(~unknown)
        if is_narrow or (has_gaps and unknown.any()):
            found.append(part)
    return found


def truth_of(sample: ImputedSample, condition: Expression) -> Floats:
    """1, 0 or NaN in each row of the first imputation."""
    return condition.holds({name: sample.data.column(name, 0) for name in condition.columns})


def left_out(sample: ImputedSample, names: Iterable[str]) -> list[str]:
    """Their sources that have missing values and are not in the imputation model."""
    data, modelled = sample.data, sample.record.specification.columns
    variables = (data.variable(n) for n in sorted(data.sources(names)) if n not in modelled)
    return [v.name for v in variables if v.has_gaps and np.isnan(v.values(0)[data.counted]).any()]


def unsuited(
    sample: ImputedSample,
    estimator: Estimator,
    by: Names,
    where: str | None,
    conditions: Sequence[Expression],
    one_of_many: bool,
) -> list[Shortcoming]:
    """All that is wrong with the sample's imputations for one analysis.

    If it is `one_of_many`, as a row of a table is, the groups cannot be drawn to suit each of them,
    so only its outcome is judged.
    """
    model = SubstantiveModel.of(
        sample.data, [estimator], by, conditions, sample.margin_columns, with_optional=False
    )
    domains = Domains.of(sample.counted_rows, estimator.columns, by, where)
    domains = replace(domains, optional=may_have_gaps(estimator))
    try:
        parts = domains.partition(0, sample.indexed.weights)
    except MissingValuesError:
        if not (gaps := left_out(sample, model.columns)):
            raise
        everyone = _CongenialityCheck(sample, [np.flatnonzero(sample.data.counted)])
        columns = frozenset([*gaps, *everyone.that_matter(model.columns)])
        return [Shortcoming(f"impute had left out {listing(gaps)}", columns)]
    check = _CongenialityCheck(sample, [rows for rows in parts if len(rows)])
    found = [*check.absent_predictors(model.columns)]
    for name in estimator.declared.optional:
        found += check.absent_predictors([*sample.data.sources([name]), *model.columns])
    for formula in model.formulas:
        found += check.absent_hazard(formula)
        found += check.absent_terms(formula, one_of_many)
    return found


class _CongenialityCheck:
    """Judges the imputations in some domains, each given by the positions of its rows."""

    def __init__(self, sample: ImputedSample, domains: Sequence[Ints]) -> None:
        self.sample, self.data, self.record = sample, sample.data, sample.record
        self.domains = domains
        self.analysed = np.zeros(len(self.data.frame), dtype=bool)
        for rows in domains:
            self.analysed[rows] = True

    def imputed_rows(self, name: str) -> Mask:
        """Among those that are analysed."""
        return self.data.imputed_rows([self.data.variable(name)]) & self.analysed

    def share_imputed(self, name: str, groupings: Iterable[str] = ()) -> float:
        """The largest in any domain, or in any group of some other columns."""
        if name not in self.record.models or not (imputed := self.imputed_rows(name)).any():
            return 0
        shares = [imputed[rows].mean() for rows in self.domains]
        for other in groupings:
            values = self.data.variable(other).values(0)[self.analysed]
            groups = np.unique(values, return_inverse=True)[1]
            shares.append(np.max(np.bincount(groups, imputed[self.analysed]) / np.bincount(groups)))
        return float(max(shares))

    def that_matter(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if self.share_imputed(name) >= NEGLIGIBLE}

    def absent_predictors(self, names: Collection[str]) -> Iterator[Shortcoming]:
        """Each imputed column of an analysis must have been drawn given the others."""
        for name in sorted(self.record.models.keys() & names):
            restrained = self.record.restrained.get(name, frozenset())
            for lacking, how in (
                ({*names} - self.record.predictors[name] - {name}, "without"),
                (restrained.intersection(names), "with a shrunken effect of"),
            ):
                absent = [
                    other
                    for other in sorted(lacking)
                    if len(self.data.table_levels(other)) > 1 and not self._is_left_to_design(other)
                ]
                groupings = [other for other in absent if is_grouping(self.data, other)]
                if absent and self.share_imputed(name, groupings) >= NEGLIGIBLE:
                    reason = f"{name} was imputed {how} {listing(absent)}"
                    yield Shortcoming(reason, frozenset([name]))

    def absent_hazard(self, formula: Formula) -> Iterator[Shortcoming]:
        """No regression of a covariate on the time and the event suits a survival analysis."""
        if not SurvivalOutcome.of(formula.outcome):
            return
        planned = {
            name
            for each in self.record.specification.analyses
            if each.outcome.source == formula.outcome.source
            for name in each.predictors
            if follows_specification(self.record, name)
        }
        imputed = self.that_matter(formula.predictors)
        if imputed - planned:
            yield Shortcoming("the model lacked the hazard of the event", frozenset(imputed))

    def absent_terms(self, formula: Formula, outcome_only: bool) -> Iterator[Shortcoming]:
        """A term's bias is the share of it that was imputed times the share that is not held."""
        formula = self._testable_part(formula)
        judged = formula.outcome.columns if outcome_only else formula.columns
        shares = {name: share for name in judged if (share := self.share_imputed(name))}
        if not (shares and formula.terms):
            return
        if wide := [f.text for f in formula.factors if self._has_very_many_groups(f)]:
            if sum(shares.values()) >= NEGLIGIBLE:
                yield Shortcoming(f"the model lacked {wide[0]}", frozenset(shares))
            return
        held, lacking, columns = HeldTerms(self.sample, formula), [], set()
        for term in held.terms:
            involved = [name for name in shares if name in held.columns_behind(term)]
            if all(held.is_listed(term, name) for name in involved):
                continue
            # A rare group's term rests on its few rows, whatever the share of all rows.
            own = {
                name: max(shares[name], held.leverage(term, self.imputed_rows(name)))
                for name in involved
            }
            if sum(own[name] * held.unexplained(term, name) for name in own) >= NEGLIGIBLE:
                lacking.append(held.describe(term))
                columns |= {name for name in own if own[name] >= NEGLIGIBLE} or {*own}
        if lacking:
            named = ", ".join(lacking[:3]) + f" and {len(lacking) - 3} more" * (len(lacking) > 3)
            yield Shortcoming(f"the model lacked {named}", frozenset(columns))

    def _has_very_many_groups(self, factor: Expression) -> bool:
        """Numbers used as so many groups that even to write out their terms takes too long."""
        name = factor.columns[0]
        return (
            factor.is_category
            and self.data.variable(name).column.is_numeric
            and name not in self.record.categories
            and len(self.data.table_levels(name)) > MOST_FEATURES_COMPARED
        )

    def _testable_part(self, formula: Formula) -> Formula:
        """Without the terms that no model of the outcome could have."""

        def is_barred(name: str) -> bool:
            return name in formula.outcome.columns or self._is_left_to_design(name)

        barred = set(filter(is_barred, formula.predictors))
        terms = (t for t in formula.terms if all(barred.isdisjoint(f.columns) for f in t))
        return replace(formula, terms=tuple(terms))

    def _is_left_to_design(self, name: str) -> bool:
        """The weight, and small clusters. A few large strata are groups like any others."""
        specification = self.record.specification
        return (
            name in (*self.sample.design_columns, *specification.clusters)
            and name not in specification.columns
            and (
                name == self.sample.design.weights
                or len(self.data.table_levels(name)) > MOST_DESIGN_GROUPS
            )
        )
