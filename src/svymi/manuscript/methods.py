"""A paragraph on what was done, for a paper's methods section."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from svymi.design.replicate import ReplicateSample
from svymi.design.taylor import TaylorSample
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.estimators.cox import Cox
from svymi.estimators.glm import GLM
from svymi.estimators.margins import Margins
from svymi.estimators.regression import Regression
from svymi.manuscript.counts import analysed_share, share_imputed
from svymi.manuscript.imputation_methods import imputation_sentences
from svymi.manuscript.references import REFERENCES
from svymi.manuscript.trend import SCORES
from svymi.manuscript.wording import expression_name, factor_name, with_words
from svymi.pooling.variances import Bootstrap, SingleImputation
from svymi.reporting.labels import Labels, in_words

REPLICATION = {
    "brr": "balanced repeated replication",
    "fay": "Fay's balanced repeated replication",
    "jk1": "the jackknife",
    "jkn": "the stratified jackknife",
    "bootstrap": "the bootstrap",
    "sdr": "successive difference replication",
}
LONELY = {
    "certainty": "added no variance",
    "adjust": "were centred at the grand mean",
    "average": "were given the average variance of the others",
}
INTERVALS = {
    "Korn-Graubard": "Korn-Graubard intervals (Korn and Graubard 1998)",
    "Woodruff": "Woodruff's intervals (Woodruff 1952)",
}


def methods(fitted: Fitted, estimates: Estimates, labels: Labels) -> str:
    engine = "" if fitted.request.engine == "default" else fitted.request.engine
    packages = [f"{name} {version(name)}" for name in filter(None, ["statsmodels", engine])]
    sentences = [
        *_design(fitted.sample, labels),
        *_rows_and_missing_values(fitted, estimates, labels),
        _analysis(fitted, estimates, labels),
        _pooling(estimates),
        f"We used svymi {version('svymi')} with {in_words(packages)} in Python "
        f"{platform.python_version()}.",
    ]
    paragraph = " ".join(sentences)
    cited = [reference for key, reference in REFERENCES.items() if key in paragraph]
    return "\n".join([paragraph, "", "References", *cited]) if cited else paragraph


def _design(sample: ImputedSample, labels: Labels) -> Iterator[str]:
    design, weights = sample.indexed, sample.design.weights
    used = f"the sampling weights ({labels.column(weights)})" if weights else "equal weights"
    if isinstance(design, TaylorSample):
        variance = "Taylor linearisation (Binder 1983)"
        if features := list(_features(design)):
            variance += f", allowing for {in_words(features)}"
    elif isinstance(design, ReplicateSample):
        method = REPLICATION.get(design.design.method, "replication")
        variance = f"{method}, with {len(design.multipliers)} replicate weights"
    else:
        variance = design.describe()
    yield f"Estimates used {used}, and their variances came from {variance}."
    if isinstance(design, TaylorSample) and any(stage.lonely.any() for stage in design.stages):
        yield f"Strata with one sampling unit {LONELY[design.design.lonely_psu]}."
    if sample.calibration:
        how = "raking" if sample.calibration.method == "raking" else "the linear method"
        margins = in_words([labels.column(name) for name in sample.margin_columns])
        yield (
            f"The weights were calibrated to population totals of {margins} by {how}, in each data "
            "set (Deville and Särndal 1992)."
        )


def _features(design: TaylorSample) -> Iterator[str]:
    first = design.stages[0]
    strata, psus = len(first.counts), len(first.stratum_of_unit)
    if strata > 1:
        yield f"{strata:,} strata"
    if psus < len(design.weights):
        yield f"{psus:,} primary sampling units"
    if len(design.stages) > 1:
        yield f"{len(design.stages)} stages of sampling"
    if design.design.fpc:
        yield "a finite population correction"


def _rows_and_missing_values(fitted: Fitted, estimates: Estimates, labels: Labels) -> Iterator[str]:
    sample, domains, analysed = fitted.sample, fitted.analysis.domains, analysed_share(fitted)
    size = f"{analysed.sum():,.0f} records"
    if not np.isin(analysed, (0, 1)).all():
        size = f"an average of {size}"
    if rows := dict(estimates.traits.scope).get("Rows"):
        yield f"The analysis covered {size} ({labels.rows(rows)}), as a domain of the whole sample."
    else:
        yield f"The analysis covered {size}."
    sources = [name for name in sample.data.names if name in domains.sources]
    shares = {name: share_imputed(fitted, analysed, [name]) for name in sources}
    shares = {name: share for name, share in shares.items() if share > 0}
    if not shares:
        yield "No value that it used was imputed."
        return
    each = in_words([f"{labels.column(n)} ({_percent(share)})" for n, share in shares.items()])
    yield f"Values were missing for {each}."
    if len(shares) > 1:
        share = share_imputed(fitted, analysed, sources)
        yield f"In all, {_percent(share)} of these records lacked at least one."
    if not isinstance(sample.origin, ExternalImputations):
        checked = "Not checked" not in dict(estimates.traits.method)
        yield from imputation_sentences(fitted, list(shares), checked, labels)
    elif sample.origin.flagged:
        yield "The file had one imputation of each, made elsewhere."
    else:
        yield f"We used {sample.data.m} imputations that were made elsewhere."


def _analysis(fitted: Fitted, estimates: Estimates, labels: Labels) -> str:
    estimator, by = fitted.analysis.estimator, fitted.analysis.domains.by
    words = {name: labels.column(name) for name in estimator.columns}
    if isinstance(estimator, Margins):
        over = in_words([labels.column(name) for name in estimator.over])
        text = (
            f"We computed predictive margins over {over} (Graubard and Korn 1999) from "
            f"{_model(estimator.model, labels)}"
        )
    elif isinstance(estimator, Regression):
        text = f"We fitted {_model(estimator, labels)}"
    else:
        title = with_words(estimator.traits.title, words)
        text = f"We estimated the {title[0].lower()}{title[1:]}"
        for name, line in (*estimator.traits.scope, *estimator.traits.method):
            text += f" ({name.lower()}: {with_words(line, words)})"
    if by:
        text += f", within each group of {in_words([labels.column(name) for name in by])}"
    if scores := dict(estimates.traits.scope).get(SCORES):
        text += f". For a trend, we scored {with_words(scores, words)}"
    return f"{text}."


def _model(model: Regression, labels: Labels) -> str:
    names = {text: factor_name(factor, labels) for text, factor in model.coding.factors.items()}
    terms = [" × ".join(names[factor.text] for factor in term) for term in model.formula.terms]
    kind, _, details = model.description.partition(", ")
    if not kind.startswith("a "):
        kind = f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"
    if details and not isinstance(model, Cox):
        kind, details = f"{kind}, {details}", ""
    text = f"{kind} of {expression_name(model.outcome_name, model.columns, labels)}"
    if terms:
        text += f" on {in_words(terms)}"
    if isinstance(model, Cox):
        text += f", {details} (Binder 1992)"
        if strata := [labels.column(name) for name in model.survival.strata]:
            text += f", stratified by {in_words(strata)}"
    if isinstance(model, GLM):
        offsets = [labels.column(model.offset)] if model.offset else []
        offsets += [f"the logarithm of {labels.column(model.exposure)}"] if model.exposure else []
        if offsets:
            text += f", with {in_words(offsets)} as an offset"
    return text


def _pooling(estimates: Estimates) -> str:
    pooled, kind = estimates.pooled, estimates.traits.limits.name
    intervals = INTERVALS.get(kind, f"{kind} intervals")
    least, most = pooled.analyses.df_complete.min(), pooled.analyses.df_complete.max()
    df = f"{most:g}" if least == most else f"{least:g} to {most:g}"
    if isinstance(pooled, SingleImputation):
        return (
            "Standard errors were raised to what multiple imputation under a nested model would "
            f"give, with {intervals} on the design's {df} degrees of freedom."
        )
    if isinstance(pooled, Bootstrap):
        return (
            f"Standard errors came from {len(pooled.resampled)} bootstrap resamples of the primary "
            f"sampling units, each imputed twice (von Hippel and Bartlett 2021), with {intervals}."
        )
    if not np.any(pooled.analyses.fmi > 1e-12):
        return f"We report {intervals} on the design's {df} degrees of freedom."
    return (
        f"Results were pooled by Rubin's rules (Rubin 1987), with {intervals} on Barnard-Rubin "
        f"degrees of freedom (Barnard and Rubin 1999), starting from the design's {df}. The "
        f"largest fraction of missing information was {np.nanmax(pooled.analyses.fmi):.2f}."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%" if share >= 0.0005 else "under 0.1%"
