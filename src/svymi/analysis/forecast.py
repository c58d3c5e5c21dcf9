"""The fraction of missing information that imputation would give, without imputing."""

from functools import partial

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from svymi.analysis.bias import design_variance, sampled_levels
from svymi.analysis.engine import run
from svymi.analysis.request import Request
from svymi.analysis.study import Outside, Study
from svymi.arrays import Floats, Ints
from svymi.design import AnyDesign
from svymi.design.contract import Domain, Sample
from svymi.estimation.glm import glm, possible_outcomes
from svymi.imputation.impute import complete
from svymi.imputation.plan import Plan
from svymi.imputation.sampler import start_chain
from svymi.information.graham import imputations_needed
from svymi.information.kim import WorkingModel

NO_CLOSED_FORM = (
    "the closed form needs a mean, a proportion or a GLM in which only the outcome is incomplete"
)


def placeholder_study(frame: pd.DataFrame, design: AnyDesign, sample: Sample, plan: Plan) -> Study:
    """The data with arbitrary values in the missing cells, which no figure of a forecast uses."""
    filled = start_chain(plan, np.random.default_rng(0)).imputed
    draws = {target.name: filled[target.name][None] for target in plan.incomplete}
    return Study(complete(frame, plan, draws, 1), design, sample, Outside("not imputed"))


def forecast(study: Study, plan: Plan, request: Request, outcome: tuple[str, ...]) -> pd.DataFrame:
    observed = run(study, request).to_frame()
    table = observed[["n", "p_missing", "deff_obs", "fmi_he_obs"]].copy()
    incomplete = [v.name for v in request.domains.variables if len(v.rows)]
    linear = request.account.statistic in ("mean", "proportion", "glm")
    notes = observed["note"]
    if not incomplete or not table["n"].any():
        table["fmi_forecast"] = np.where(table["n"] > 0, 0.0, np.nan)
    elif linear and len(outcome) == 1 and incomplete == list(outcome) and not request.domains.vary:
        table["fmi_forecast"] = _closed_form(study, plan, request, outcome[0]).ravel()
        table.loc[observed["se"].isna().to_numpy(), "fmi_forecast"] = np.nan
    else:
        table["fmi_forecast"], notes = np.nan, NO_CLOSED_FORM
    basis = table["fmi_forecast"].fillna(table["p_missing"]).fillna(0)
    return table.assign(m_needed=imputations_needed(basis.round(3)), note=notes)


def _closed_form(study: Study, plan: Plan, request: Request, name: str) -> Floats:
    data, sample = study.data, study.first_sample
    target = plan.targets[name]
    matrix = target.scored(plan.features.matrix(plan.observed))[:, target.layout.active]
    parts = request.domains.partition(0, sample.weights)
    analysed = np.sort(np.concatenate(parts))
    responses, *rest = request.arrays(data, 0, analysed)
    predictors, offset = rest or (np.ones((len(analysed), 1)), np.zeros(len(analysed)))
    outcomes = np.full((len(plan.rows), responses.size // len(analysed)), np.nan)
    outcomes[np.searchsorted(plan.rows, analysed)] = responses.reshape(len(analysed), -1)
    outcomes[target.missing] = np.nan
    fractions = np.full((len(parts), outcomes.shape[1], predictors.shape[1]), np.nan)
    for level, outcome in enumerate(outcomes.T):
        model = WorkingModel.fit(plan.hierarchy, matrix, target.layout.prior_sd, outcome)
        forecaster = _Forecaster(model, request.family or families.Gaussian())
        for place, rows in enumerate(parts):
            if len(rows):
                at = np.searchsorted(analysed, rows)
                fractions[place, level] = forecaster.fmi(
                    sample.domain(rows),
                    np.searchsorted(plan.rows, rows),
                    predictors[at],
                    offset[at],
                )
    return fractions


class _Forecaster:
    """B/(W + B) for one outcome. W is the design variance of the predictions and the noise."""

    def __init__(self, model: WorkingModel, family: families.Family) -> None:
        self.model, self.family = model, family
        predictions, answers = model.predictions(), model.values[model.observed]
        self.spread = np.ones(len(predictions))
        if set(np.unique(answers)) == {0, 1}:
            # A yes/no answer has variance p(1 − p), which a linear model cannot see.
            predictions = predictions.clip(0, 1)
            variances = model.predictive_variances()
            self.spread = np.sqrt(
                predictions * (1 - predictions) / np.where(variances, variances, 1)
            )
        self.completed = np.where(
            model.observed, model.values, predictions.clip(*possible_outcomes(family))
        )

    def fmi(self, domain: Domain, inside: Ints, predictors: Floats, offset: Floats) -> Floats:
        model, family = self.model, self.family
        estimator = partial(glm, self.completed[inside], predictors, offset, family=family)
        linear = predictors @ np.nan_to_num(estimator(domain.weights).values) + offset
        slope = family.link.inverse_deriv(linear)
        gains = predictors.T * (
            domain.weights * slope / family.variance(family.link.inverse(linear))
        )
        sampled, _ = sampled_levels(model.hierarchy)
        fractions = []
        # Each row of this matrix is one coefficient's α: how it moves with each row's outcome.
        for coefficient, explained in zip(
            np.linalg.pinv((gains * slope) @ predictors) @ gains,
            design_variance(domain, estimator),
            strict=True,
        ):
            alpha = np.zeros(len(self.completed))
            alpha[inside] = coefficient * self.spread[inside]
            between = model.between_variance(model.transfer(alpha))
            total = explained + model.local_variance(alpha, sampled) + between
            fractions.append(between / total if total else 0)
        return np.array(fractions)
