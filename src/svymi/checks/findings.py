"""What the checks report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from svymi.data.rules import Rule
from svymi.errors import SvymiError, raise_together


@dataclass(frozen=True)
class Finding:
    """One thing that was found. If it `stops`, no number is given until it is mended.

    Attributes:
        values: The codes or labels to make missing.
        rule: The rule that the column needs.
    """

    column: str
    kind: str
    found: str
    remedy: str
    stops: bool = True
    values: Sequence[Any] = ()
    rule: Rule | None = None


def refuse(findings: Iterable[Finding]) -> None:
    """Raise one error for all the findings that would give a wrong number."""
    errors = [SvymiError(each.found, each.remedy) for each in findings if each.stops]
    raise_together(errors, "svymi.check(data, design) gives the codes and the rules ready to use.")


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport:
    """What `check` found. It prints, and shows in a notebook, as a table.

    Attributes:
        findings: A row for each finding, with its `column`, `kind`, what was `found` and a
            `remedy`.
        codes: The codes and labels that stand for a missing answer in each column, ready for
            `data.replace(report.codes, numpy.nan)`.
        rules: The skip patterns that the data show, ready for `rules=`.

    Examples:
        >>> import svymi
        >>> people = svymi.simulated.people().fillna({"bmi": 999})
        >>> svymi.check(people, svymi.simulated.DESIGN).codes
        {'bmi': [999]}
    """

    findings: pd.DataFrame
    codes: Mapping[str, list[Any]]
    rules: Mapping[str, Rule]

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "CheckReport":
        rows = [(each.column, each.kind, each.found, each.remedy) for each in findings]
        return cls(
            pd.DataFrame(rows, columns=["column", "kind", "found", "remedy"]),
            {each.column: list(each.values) for each in findings if each.values},
            {each.column: each.rule for each in findings if each.rule},
        )

    def __repr__(self) -> str:
        lines = [f"{row.kind}: {row.found}\n    {row.remedy}" for row in self.findings.itertuples()]
        return "\n".join(lines) or "svymi.check found nothing to mend."

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            table = self.findings.to_html(index=False, justify="left")
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{table}\n</div>'
