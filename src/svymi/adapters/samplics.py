"""Estimates and variances from samplics, on the paths where it is right."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, Ints
from svymi.design.contract import Domain, Sample
from svymi.design.replicate import ReplicateSample
from svymi.design.taylor import TaylorSample
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import DomainEstimates, Solver, solve
from svymi.errors import SvymiError, require_choice
from svymi.estimators.contract import Estimator
from svymi.estimators.glm import GLM
from svymi.estimators.links import link_name
from svymi.estimators.means import Mean, Proportion, Total
from svymi.estimators.ratio import Ratio

ENGINES = ("default", "samplics")
# samplics' name for what each estimator estimates.
PARAMETERS: dict[type, str] = {Mean: "mean", Proportion: "mean", Total: "total", Ratio: "ratio"}
MODELS = {(families.Gaussian, "identity"): "LINEAR", (families.Binomial, "logit"): "LOGISTIC"}


def solver_for(engine: str, imputed: ImputedSample, estimator: Estimator) -> Solver:
    require_choice("engine", engine, ENGINES)
    if engine == "default":
        return solve
    sample = imputed.indexed
    if imputed.calibration or not isinstance(sample, TaylorSample | ReplicateSample):
        raise _refusal("calibrated weights, or a design of your own")
    if isinstance(sample, TaylorSample) and ((sample.first.counts == 1).any() or sample.stages[1:]):
        raise _refusal("strata with a lonely PSU, or several stages")
    if isinstance(sample, ReplicateSample):
        design = sample.design
        if design.method not in ("brr", "fay", "jk1") or design.scale or design.rscales:
            raise _refusal(
                f"method={design.method!r} or custom scales, only plain BRR, Fay and JK1"
            )
    if type(estimator) is GLM:
        if isinstance(sample, ReplicateSample):
            raise _refusal("regression with replicate weights")
        _model_name(estimator.family)
    elif type(estimator) not in PARAMETERS:
        raise _refusal(repr(estimator.traits.title))
    return samplics


def samplics(
    estimator: Estimator, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> DomainEstimates:
    """It gives no design effects and no warning of a degenerate fit, so those stay ours."""
    assert isinstance(sample, TaylorSample | ReplicateSample)
    own = replace(solve(estimator, sample, domain, arrays), deviations=None)
    if own.notes or domain.in_one_psu:
        return own
    # A domain is a zero weight outside it: samplics' own subsetting would shrink the design.
    spread = partial(_spread, rows=domain.rows, size=len(sample.weights))
    weights = spread(domain.weights)
    with warnings.catch_warnings(action="ignore"):
        if isinstance(estimator, GLM) and isinstance(sample, TaylorSample):
            (outcome, offset), matrix = arrays
            values, covariance = _regression(
                sample, estimator.family, weights, spread(outcome), spread(matrix), offset
            )
            return replace(own, values=values, covariance=covariance)
        denominator = spread(arrays[-1]) if isinstance(estimator, Ratio) else None
        results = [
            _describe(sample, PARAMETERS[type(estimator)], y, denominator, weights)
            for y in spread(arrays[0]).T
        ]
    covariance = np.full((len(results), len(results)), np.nan)
    np.fill_diagonal(covariance, [result.variance for result in results])
    return replace(
        own,
        values=np.array([result.point_est for result in results], dtype=float),
        covariance=covariance,
    )


def _refusal(what: str) -> SvymiError:
    return SvymiError(f"engine='samplics' cannot do {what}.", "Use the default engine.")


@cache
def _samplics() -> Any:
    """Imported on first use: it takes seconds, and warns that it is archived."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import samplics as package
    except ImportError as error:
        raise SvymiError(
            "samplics is not installed, and needs Python below 3.15. Use the default engine."
        ) from error
    return package


def _describe(
    sample: TaylorSample | ReplicateSample,
    parameter: str,
    values: Floats,
    denominator: Floats | None,
    weights: Floats,
) -> Any:
    # A samplics estimator overwrites its earlier results, so each call gets a new one.
    package = _samplics()
    if isinstance(sample, TaylorSample):
        estimator = package.TaylorEstimator(package.PopParam[parameter])
        estimator.estimate(
            y=values, samp_weight=weights, x=denominator, **_design_arguments(sample)
        )
        return estimator
    design = sample.design
    method = package.RepMethod.jackknife if design.method == "jk1" else package.RepMethod.brr
    estimator = package.ReplicateEstimator(method, package.PopParam[parameter], fay_coef=design.rho)
    replicates = sample.replicates * (weights > 0)[:, None]
    estimator.estimate(
        y=values,
        samp_weight=weights,
        rep_weights=replicates,
        x=denominator,
        conservative=design.mse,
    )
    return estimator


def _regression(
    sample: TaylorSample,
    family: families.Family,
    weights: Floats,
    outcome: Floats,
    matrix: Floats,
    offset: Floats,
) -> tuple[Floats, Floats]:
    if offset.any():
        raise _refusal("an offset")
    package = _samplics()
    model = package.SurveyGLM(package.ModelType[_model_name(family)])
    model.estimate(
        y=outcome,
        x=matrix,
        samp_weight=weights / weights.mean(),
        tol=1e-12,
        **_design_arguments(sample),
    )
    return np.asarray(model.beta["point_est"]), np.asarray(model.beta_cov)


def _design_arguments(sample: TaylorSample) -> dict[str, Any]:
    # samplics' fpc is the factor 1 − n/N.
    return {
        "stratum": sample.first.stratum,
        "psu": sample.first.unit,
        "fpc": dict(enumerate((1 - sample.first.fractions).tolist())),
    }


def _model_name(family: families.Family) -> str:
    if (kind := (type(family), link_name(family))) not in MODELS:
        raise _refusal(
            f"a {kind[0].__name__} model with a {kind[1]} link, only linear and logistic ones"
        )
    return MODELS[kind]


def _spread(array: Floats, rows: Ints, size: int) -> Floats:
    full = np.zeros((size, *array.shape[1:]))
    full[rows] = array
    return full
