"""Building the built-in model of a column: its steps, their priors, and where they start."""

from dataclasses import replace

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.rules import Rule
from svymi.imputation.encoders import MOST_CODES, ROWS_A_PARAMETER, NormalScore, look_normal
from svymi.imputation.features import Layout, width_of
from svymi.imputation.mixed.regression import NestedRegression
from svymi.imputation.mixed.shrinkage import Priors, ShrunkenGroup
from svymi.imputation.models.amount import Amount
from svymi.imputation.models.evidence import cluster_start
from svymi.imputation.models.heteroscedasticity import Heteroscedasticity
from svymi.imputation.models.limits import Limits
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.models.outline import outline
from svymi.imputation.models.scale import FreeScale, LinearScale, Scale
from svymi.imputation.models.term_choice import PROBIT_PRIOR_SD, Draft, OptionalTerms, TermChooser
from svymi.imputation.predictors import Predictors

OVERRELAXATION = 1.5


def build_model(
    column: Column,
    observed: Floats,
    predictors: Predictors,
    values: Floats,
    optional: OptionalTerms,
    rule: Rule,
) -> tuple[NestedModel, Layout]:
    """`observed` has all the column's answers; `values` those of the rows of `predictors`."""
    method = rule.method if isinstance(rule.method, str) else None
    tree = outline(column, observed, values, predictors, method)
    order, starts = tree.sort(values, predictors.cluster)
    chooser = TermChooser(predictors.take(order), optional)
    steps = [chooser.step(starts[s.first], starts[s.middle], starts[s.end]) for s in tree.splits]
    if not np.isnan(tree.leaves).any():
        layout, amount = chooser.layout(steps), None
        name = ("constant", "binary", "categorical")[min(len(steps), 2)]
    else:
        rows = slice(starts[-2], starts[-1])
        amounts = observed[tree.leaf_of(observed) == tree.amount_leaf]
        limits = Limits.of(column, observed, rule.bounds)
        # The amounts stay clear of the heaps below them.
        limits = replace(limits, low=amounts.min()) if steps else limits
        scale, mean = _scale(
            chooser, rows, values[order][rows], amounts, limits, "ordered" if steps else method
        )
        variance = chooser.variance(mean)
        layout = chooser.layout([*steps, mean, variance])
        regression, factor = _regression(mean, layout, chooser)
        scale.rescale(factor)
        priors = _priors(variance, layout, np.zeros(0))
        varying = Heteroscedasticity(priors, layout.width) if len(priors.features) else None
        amount = Amount(scale, regression, varying)
        name = "two_part" if steps else "normal" if isinstance(scale, LinearScale) else "ordered"
    probits = [_regression(step, layout, chooser)[0] for step in steps]
    return NestedModel(name, tree, probits, amount), layout


def _scale(
    chooser: TermChooser,
    rows: slice,
    values: Floats,
    observed: Floats,
    limits: Limits,
    method: str | None,
) -> tuple[Scale, Draft]:
    """A straight line if the residuals are normal as they stand, and else a free shape."""
    counts = np.unique(observed, return_counts=True)[1]
    # A measurement has many values and thins out at both ends, where a top code makes a heap.
    heap = min(np.max(counts[1:-1], initial=0) + ROWS_A_PARAMETER / 3, ROWS_A_PARAMETER)
    is_continuous = len(counts) > min(MOST_CODES, len(observed)) / 2
    is_continuous = is_continuous and max(counts[0], counts[-1]) < heap
    centre, unit, line, line_sd = float(observed.mean()), float(observed.std()), None, np.inf
    if method == "normal" or (method != "ordered" and is_continuous):
        line, line_sd = chooser.mean(rows, (values - centre) / unit)
        if method == "normal" or look_normal(line.fit.scores):
            return LinearScale(centre, unit * line_sd, limits), line
    mean, sd = chooser.mean(rows, NormalScore.of("", observed).encode({"": values})[0])
    # A copy in other units, or a sum of others, is linear whatever the shape of its small errors.
    if line and line_sd < min(sd, 1 / 4):
        return LinearScale(centre, unit * line_sd, limits), line
    scale = FreeScale(observed, limits)
    scale.rescale(1 / sd)
    return scale, mean


def _priors(draft: Draft, layout: Layout, unshrunk_sds: Floats) -> Priors:
    groups = [
        ShrunkenGroup(layout.features(term), sd)
        for term, sd in draft.terms.items()
        if term in layout.spans
    ]
    groups += [ShrunkenGroup(layout.features(t), sd, sd) for t, sd in draft.restrained.items()]
    shrunk = [feature for group in groups for feature in group.features]
    fixed = np.setdiff1d(np.arange(len(unshrunk_sds)), shrunk)
    widest = np.inf if draft.fit.step is None else PROBIT_PRIOR_SD
    return Priors(fixed, unshrunk_sds[fixed].clip(max=widest), groups, widest)


def _start(draft: Draft, layout: Layout) -> Floats:
    """The quick fit's coefficients. Terms that were chosen after it start at zero."""
    start: Floats = np.zeros(layout.width)
    fitted, place = draft.fit.coefficients, len(layout.prior_sd)
    start[:place] = fitted[:place]
    for term in draft.fitted:
        if term in layout.spans and term in draft.terms:
            start[layout.spans[term]] = fitted[place : place + width_of(term)]
        place += width_of(term)
    return start


def _regression(
    draft: Draft, layout: Layout, chooser: TermChooser
) -> tuple[NestedRegression, float]:
    """And the factor by which the clusters' effects change the latent scale."""
    clusters = cluster_start(draft.fit, chooser.cluster[draft.rows], chooser.hierarchy)
    is_probit = draft.fit.step is not None
    priors = _priors(draft, layout, layout.prior_sd)
    start = clusters.factor * _start(draft, layout)
    start[0] += clusters.intercept
    overrelaxation = OVERRELAXATION if is_probit else 1
    regression = NestedRegression(priors, start, clusters.effects, clusters.sds, overrelaxation)
    return regression, clusters.factor
