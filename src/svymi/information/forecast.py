"""The fraction of missing information that imputation would give, without imputing."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from svymi.arrays import Floats, Ints
from svymi.data.rows import CompletedRows
from svymi.design.contract import Domain, Estimate, SurveyDesign, design_covariance
from svymi.engine.analysis import Analysis
from svymi.engine.run import Run
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.estimators.glm import GLM, glm, possible_outcomes
from svymi.imputation.encoders import Values
from svymi.imputation.features import FeatureStore
from svymi.imputation.impute import complete, observed_data, reviewed_sample
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.plan import Plan
from svymi.imputation.planner import make_plan
from svymi.imputation.predictors import Predictors
from svymi.imputation.specification import Specification
from svymi.imputation.start import start_chain
from svymi.information.graham import imputations_needed
from svymi.information.he import he_approximations
from svymi.information.kim import WorkingModel, sampled_levels

NO_CLOSED_FORM = (
    "the closed form needs a mean, a proportion or a GLM in which only the outcome is incomplete"
)


class ExpectedVariances:
    """W and B of linear estimates of one variable. W is that of the predictions and the noise."""

    def __init__(self, model: WorkingModel) -> None:
        self.model, predictions = model, model.predictions()
        answers = np.unique(model.values[model.observed])
        self._spread = np.ones(len(predictions))
        if len(answers) == 2:
            # A yes/no answer has variance p(1 − p), which a linear model cannot see.
            predictions, variances = predictions.clip(*answers), model.predictive_variances()
            self._spread = np.sqrt(
                (predictions - answers[0])
                * (answers[1] - predictions)
                / np.where(variances, variances, 1)
            )
        self.completed = np.where(model.observed, model.values, predictions)

    def of(self, alpha: Floats, explained: float) -> tuple[float, float]:
        """For the estimate αᵀy, whose design variance on the `completed` values is `explained`."""
        model, scaled = self.model, alpha * self._spread
        within = explained + model.local_variance(scaled, sampled_levels(model.hierarchy)[0])
        return within, model.between_variance(model.transfer(scaled))


def linear_form(plan: Plan, name: str, values: Values) -> tuple[Floats, Floats] | None:
    """The features and prior SDs of a column's built-in model, if it is imputed row by row."""
    target = plan.targets.get(name)
    if (
        target is None
        or target.groups is not None
        or not isinstance(model := target.conditionals[0].model, NestedModel)
    ):
        return None
    layout = target.conditionals[0].layout
    sds = model.prior_sds(layout.width)
    sds[0] = layout.prior_sd[0]
    rows = Predictors(
        FeatureStore(plan.columns, dict(values)), layout, plan.hierarchy, np.arange(len(plan.rows))
    )
    return rows.matrix[:, sds > 0].astype(float), sds[sds > 0]


def placeholder(
    frame: pd.DataFrame, design: SurveyDesign, specification: Specification, shown: Collection[str]
) -> tuple[ImputedSample, Plan]:
    """A sample with observed values at random in its missing cells, and its imputation's plan."""
    indexed = reviewed_sample(frame, design, specification, shown)
    data = observed_data(frame, indexed, specification)
    plan = make_plan(data, indexed, specification)
    start = start_chain(plan, np.random.default_rng(0)).imputed
    filled = complete(data, plan, {name: start[name][None] for name in plan.filled}, 1)
    return ImputedSample(filled, design, indexed, ExternalImputations("")), plan


def forecast(sample: ImputedSample, plan: Plan, analysis: Analysis) -> pd.DataFrame:
    """`sample` has arbitrary values in the missing cells, which no figure here uses."""
    estimates = Run(analysis).estimates(sample)
    facts, traits = estimates.facts, analysis.estimator.traits
    table = facts[["n", "p_missing", "deff_obs"]].copy()
    table["fmi_he_obs"] = he_approximations(
        *facts[["p_missing", "deff_obs", "deff_com"]].to_numpy().T
    )[0]
    incomplete = tuple(
        variable.name for variable in analysis.domains.variables if len(variable.rows)
    )
    linear = (traits.is_mean or type(analysis.estimator) is GLM) and not analysis.domains.vary
    notes = facts["note"]
    if not incomplete or not table["n"].any():
        table["fmi_forecast"] = np.where(table["n"] > 0, 0.0, np.nan)
    elif (
        linear
        and traits.outcome
        and incomplete == traits.outcome.columns[:1] == traits.outcome.columns
        and (form := linear_form(plan, incomplete[0], plan.observed))
    ):
        fractions = _closed_form(sample, plan, analysis, incomplete[0], *form).ravel()
        table["fmi_forecast"] = (
            np.where(np.isnan(estimates.pooled.se), np.nan, fractions)
            if len(fractions) == len(table)
            else np.nan
        )
    else:
        table["fmi_forecast"], notes = np.nan, NO_CLOSED_FORM
    basis = table["fmi_forecast"].fillna(table["p_missing"]).fillna(0)
    return table.assign(m_needed=imputations_needed(basis.round(3)), note=notes)


def _closed_form(
    sample: ImputedSample,
    plan: Plan,
    analysis: Analysis,
    name: str,
    matrix: Floats,
    prior_sd: Floats,
) -> Floats:
    estimator, indexed = analysis.estimator, sample.indexed
    parts = analysis.domains.partition(0, indexed.weights)
    analysed = np.sort(np.concatenate(parts))
    arrays = estimator.arrays(CompletedRows(sample.data, 0, analysed, indexed.weights[analysed]))
    family, responses = families.Gaussian(), arrays[0]
    predictors, offset = np.ones((len(analysed), 1)), np.zeros(len(analysed))
    if isinstance(estimator, GLM):
        family, ((responses, offset), predictors) = estimator.family, arrays
    outcomes = np.full((len(plan.rows), responses.size // len(analysed)), np.nan)
    outcomes[np.searchsorted(plan.rows, analysed)] = responses.reshape(len(analysed), -1)
    outcomes[plan.missing[name]] = np.nan
    fractions = np.full((len(parts), outcomes.shape[1], predictors.shape[1]), np.nan)
    for level, outcome in enumerate(outcomes.T):
        expected = ExpectedVariances(WorkingModel.fit(plan.hierarchy, matrix, prior_sd, outcome))
        for place, rows in enumerate(parts):
            if len(rows):
                at, inside = np.searchsorted(analysed, rows), np.searchsorted(plan.rows, rows)
                fractions[place, level] = _fmi(
                    expected, family, indexed.domain(rows), inside, predictors[at], offset[at]
                )
    return fractions


def _fmi(
    expected: ExpectedVariances,
    family: families.Family,
    domain: Domain,
    inside: Ints,
    predictors: Floats,
    offset: Floats,
) -> Floats:
    outcome = expected.completed[inside].clip(*possible_outcomes(family))
    estimator = partial(_glm_estimate, outcome, predictors, offset, family)
    linear = predictors @ np.nan_to_num(estimator(domain.weights).values) + offset
    slope = family.link.inverse_deriv(linear)
    gains = predictors.T * (domain.weights * slope / family.variance(family.link.inverse(linear)))
    # Each row of this matrix is one coefficient's α: how it moves with each row's outcome.
    alphas = np.zeros((predictors.shape[1], len(expected.completed)))
    alphas[:, inside] = np.linalg.pinv((gains * slope) @ predictors) @ gains
    within, between = np.transpose(
        list(map(expected.of, alphas, np.diag(design_covariance(domain, estimator))))
    )
    return between / np.where(within + between > 0, within + between, 1)


def _glm_estimate(
    outcome: Floats, matrix: Floats, offset: Floats, family: families.Family, weights: Floats
) -> Estimate:
    fit = glm(outcome, matrix, offset, weights, family)
    return fit.estimate() if fit else Estimate.absent(matrix.shape, "")
