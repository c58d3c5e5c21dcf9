"""Requests for means, totals, proportions, ratios and quantiles."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from svymi.analysis.domains import Domains
from svymi.analysis.outcomes import Outcome, column_factor, occurring
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.completed import CompletedData
from svymi.data.formulas import Factor
from svymi.data.frames import Names
from svymi.errors import SvymiError, listing
from svymi.estimation import descriptive
from svymi.estimation.quantile import quantile
from svymi.reporting.summary import Account

Standard: TypeAlias = Mapping[str, Mapping[Any, float]]


def describe(
    study: Study,
    statistic: str | None,
    y: Factor,
    by: Names,
    where: str | None,
    standard: Standard | None = None,
) -> Request:
    """A "mean", "total" or "proportion"; with None, whichever of mean and proportion suits `y`."""
    group, shares = _read_standard(standard)
    domains = Domains.of(study.data, [*y.columns, *group], by, where)
    outcome = Outcome.of(y, study, domains, as_category=statistic == "proportion")
    statistic = statistic or ("mean" if outcome.labels is None else "proportion")
    terms = [outcome.name] if statistic == "mean" or outcome.labels is None else outcome.labels
    levels = np.arange(len(terms), dtype=float)
    numbers = _as_numbers(outcome) if statistic == "mean" or outcome.labels is None else None

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats]:
        if numbers is not None:
            return (numbers(data, imputation, rows)[:, None],)
        return (descriptive.indicators(outcome.values(data, imputation, rows), levels),)

    title = f"{statistic.capitalize()}{'s' * (statistic == 'proportion')} of {outcome.name}"
    estimator = descriptive.total if statistic == "total" else descriptive.mean
    request = Request(Account(statistic, title), domains, terms, arrays, estimator)
    return _standardized(request, study, group[0], shares) if group else request


def ratio(study: Study, numerator: str, denominator: str, by: Names, where: str | None) -> Request:
    factors = column_factor(numerator), column_factor(denominator)
    domains = Domains.of(study.data, [numerator, denominator], by, where)
    above, below = (_as_numbers(Outcome.of(factor, study, domains)) for factor in factors)
    return Request(
        Account("ratio", f"Ratio of {numerator} to {denominator}"),
        domains,
        [f"{numerator}/{denominator}"],
        lambda *cells: (above(*cells)[:, None], below(*cells)),
        descriptive.ratio,
    )


def quantiles(study: Study, y: str, q: Any, by: Names, where: str | None) -> Request:
    probabilities = np.atleast_1d(q)
    if (
        probabilities.dtype.kind not in "fi"
        or not probabilities.size
        or not ((probabilities >= 0) & (probabilities <= 1)).all()
    ):
        raise SvymiError(
            f"q is one or more shares from 0 to 1, such as 0.5 for the median; got {q!r}."
        )
    probabilities = np.array(list(dict.fromkeys(probabilities.astype(float).ravel())))
    factor = column_factor(y)
    domains = Domains.of(study.data, [y], by, where)
    numbers = _as_numbers(Outcome.of(factor, study, domains))
    account = Account("quantile", f"Quantiles of {y}", (("Variance", "Woodruff"),))
    estimator = partial(quantile, probabilities=probabilities)
    return Request(
        account, domains, probabilities.tolist(), lambda *cells: (numbers(*cells),), estimator
    )


def _as_numbers(outcome: Outcome) -> Any:
    """A function that gives the outcome's values, where True counts as 1."""
    if outcome.labels is None:
        return outcome.values
    if not all(isinstance(label, bool | np.bool_) for label in outcome.labels):
        raise SvymiError(
            f"{outcome.name!r} holds the categories {listing(outcome.labels, 5)}, not numbers. Use "
            "proportion, or convert it."
        )
    truth = np.array(outcome.labels, dtype=float)
    return lambda *cells: truth[outcome.values(*cells).astype(int)]


def _read_standard(standard: Standard | None) -> tuple[list[str], dict[Any, float]]:
    if standard is None:
        return [], {}
    try:
        ((group, shares),) = standard.items()
        return [group], {level: float(share) for level, share in shares.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise SvymiError(
            "standardize takes one column and its shares: {'age_group': {'20-39': 0.4, ...}}."
        ) from error


def _standardized(request: Request, study: Study, group: str, shares: dict[Any, float]) -> Request:
    variable = study.data.variable(group)
    codes = occurring(study, request.domains, group)
    labels = variable.column.labels_of(codes)
    if absent := [label for label in labels if label not in shares]:
        raise SvymiError(
            f"standardize has no share for {listing(absent)} of {group!r}; it names "
            f"{listing(shares)}. Give each a share, or leave its rows out with where=."
        )
    # Levels that no row has keep their share, which leaves those estimates undefined.
    ordered = np.array(
        [shares[label] for label in labels] + [s for k, s in shares.items() if k not in labels]
    )
    if not (ordered >= 0).all() or not 0 < ordered.sum() < np.inf:
        raise SvymiError(
            "The shares of standardize must be counts or shares, none negative; got "
            f"{listing(ordered)}."
        )

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats, ...]:
        groups = np.searchsorted(codes, data.variable(group).values(imputation).take(rows))
        return (*request.arrays(data, imputation, rows), groups.astype(float))

    account = request.account
    return replace(
        request,
        account=replace(
            account,
            statistic=f"standardized {account.statistic}",
            title=f"{account.title}, standardised for {group}",
        ),
        arrays=arrays,
        estimator=partial(descriptive.standardized_mean, shares=ordered / ordered.sum()),
    )
