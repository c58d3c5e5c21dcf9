"""Estimates and variances from samplics, on the paths where it is right."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, Ints
from svymi.design.contract import Sample
from svymi.design.replicate import ReplicateSample
from svymi.design.taylor import TaylorSample
from svymi.errors import SvymiError

PARAMETERS = {"mean": "mean", "proportion": "mean", "total": "total", "ratio": "ratio"}


def refusal(what: str) -> SvymiError:
    return SvymiError(f"engine='samplics' cannot do {what}. Use the default engine.")


def require_supported(sample: Sample, statistic: str, family: families.Family | None) -> None:
    if isinstance(sample, TaylorSample) and (sample.psu_counts == 1).any():
        raise refusal("strata with a lonely PSU")
    if isinstance(sample, ReplicateSample):
        design = sample.design
        if design.method not in ("brr", "fay", "jk1") or design.scale or design.rscales:
            raise refusal(f"method={design.method!r} or custom scales, only plain BRR, Fay and JK1")
    if statistic == "glm":
        if isinstance(sample, ReplicateSample):
            raise refusal("regression with replicate weights")
        _model_name(family)
    elif statistic not in PARAMETERS:
        raise refusal(statistic)


def estimate(
    sample: Sample,
    statistic: str,
    family: families.Family | None,
    rows: Ints,
    arrays: Sequence[Floats],
) -> tuple[Floats, Floats]:
    """One domain's estimates and covariance. Covariances that samplics does not give are NaN."""
    assert isinstance(sample, TaylorSample | ReplicateSample)
    size = len(sample.weights)
    # A domain is a zero weight outside it: samplics' own subsetting would shrink the design.
    weights, *full = (_spread(array, rows, size) for array in (sample.weights[rows], *arrays))
    with warnings.catch_warnings(action="ignore"):
        if statistic == "glm" and isinstance(sample, TaylorSample):
            return _regression(sample, family, weights, *full)
        denominator = full[1] if statistic == "ratio" else None
        results = [
            _describe(sample, PARAMETERS[statistic], y, denominator, weights) for y in full[0].T
        ]
    covariance = np.full((len(results), len(results)), np.nan)
    np.fill_diagonal(covariance, [result.variance for result in results])
    return np.array([result.point_est for result in results], dtype=float), covariance


@cache
def _samplics() -> Any:
    """Imported on first use: it takes seconds, and warns that it is archived."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import samplics
    except ImportError as error:
        raise SvymiError(
            "samplics is not installed, and needs Python below 3.15. Use the default engine."
        ) from error
    return samplics


def _describe(
    sample: TaylorSample | ReplicateSample,
    parameter: str,
    values: Floats,
    denominator: Floats | None,
    weights: Floats,
) -> Any:
    # A samplics estimator overwrites its earlier results, so each call gets a new one.
    samplics = _samplics()
    if isinstance(sample, TaylorSample):
        estimator = samplics.TaylorEstimator(samplics.PopParam[parameter])
        estimator.estimate(
            y=values, samp_weight=weights, x=denominator, **_design_arguments(sample)
        )
        return estimator
    design = sample.design
    method = samplics.RepMethod.jackknife if design.method == "jk1" else samplics.RepMethod.brr
    estimator = samplics.ReplicateEstimator(
        method, samplics.PopParam[parameter], fay_coef=design.rho
    )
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
    family: families.Family | None,
    weights: Floats,
    outcome: Floats,
    matrix: Floats,
    offset: Floats,
) -> tuple[Floats, Floats]:
    if offset.any():
        raise refusal("an offset")
    samplics = _samplics()
    model = samplics.SurveyGLM(samplics.ModelType[_model_name(family)])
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
        "stratum": sample.stratum,
        "psu": sample.psu,
        "fpc": dict(enumerate((1 - sample.fractions).tolist())),
    }


def _model_name(family: families.Family | None) -> str:
    kind = type(family), type(getattr(family, "link", None))
    if kind == (families.Gaussian, families.links.Identity):
        return "LINEAR"
    if kind == (families.Binomial, families.links.Logit):
        return "LOGISTIC"
    raise refusal(
        f"a {kind[0].__name__} model with a {kind[1].__name__} link, only linear and logistic ones"
    )


def _spread(array: Floats, rows: Ints, size: int) -> Floats:
    full = np.zeros((size, *array.shape[1:]))
    full[rows] = array
    return full
