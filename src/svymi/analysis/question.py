"""The analysis that `fit` was asked for, and the imputation model that agrees with it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from svymi.analysis.descriptive import describe
from svymi.analysis.regression import CATEGORICAL_FAMILIES, Offset, regression
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_names, require_columns
from svymi.design import AnyDesign
from svymi.estimation.glm import read_family
from svymi.imputation.plan import observed_truth
from svymi.imputation.specification import Rule, Specification, specify


@dataclass(frozen=True)
class Question:
    formula: Formula
    family: Any
    by: tuple[str, ...]
    where: str | None

    @classmethod
    def of(
        cls, formula: str, known: Collection[str], family: Any, by: Names, where: str | None
    ) -> "Question":
        """Check what can be checked before the imputation is paid for."""
        groups = as_names(by, "by")
        require_columns(groups, known)
        if not (isinstance(family, str) and family in CATEGORICAL_FAMILIES):
            read_family(family)
        return cls(Formula.parse(formula, known), family, groups, where)

    @property
    def model(self) -> Formula | None:
        return self.formula if self.formula.terms else None

    def request(self, study: Study) -> Request:
        if self.model is None:
            return describe(study, None, self.formula.outcome, self.by, self.where)
        return regression(study, self.formula, self.family, Offset(), self.by, self.where)

    def specification(
        self,
        frame: pd.DataFrame,
        design: AnyDesign,
        weights: Floats,
        auxiliary: Names,
        clusters: Names,
        rules: Mapping[str, Rule] | None,
    ) -> Specification:
        known, analysis = list(frame.columns), self.formula
        if self.by:
            groups = [f"C(Q({name!r}))" for name in self.by]
            analysis = Formula.parse(analysis.crossed(groups), known)
        universe, conditions = self._split_where(frame, weights)
        return specify(
            frame,
            design,
            as_names(auxiliary, "auxiliary"),
            where=universe,
            domains=[self.by] if self.by else None,
            conditions=conditions,
            clusters=clusters,
            rules=rules,
            analyses=[analysis],
        )

    def _split_where(self, frame: pd.DataFrame, weights: Floats) -> tuple[str | None, list[str]]:
        """The part that the observed data settle is the universe; the rest is a planned domain."""
        parts = (
            []
            if self.where is None
            else Expression.parse(self.where, list(frame.columns)).conjuncts()
        )
        inside, settled = weights > 0, []
        for part in parts:
            truth = observed_truth(frame, weights > 0, part)
            narrowed = inside & truth.to_numpy(bool, na_value=False)
            if narrowed.any() and not (truth.isna().to_numpy() & inside).any():
                inside = narrowed
                settled.append(part)
        if len(settled) == len(parts):
            return self.where, []
        universe, rest = (
            " & ".join(f"({part.text})" for part in group)
            for group in (settled, [p for p in parts if p not in settled])
        )
        return universe or None, [rest]
