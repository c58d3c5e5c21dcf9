"""A paragraph on what was done, for a paper's methods section."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np

from svymi.design.replicate import ReplicateSample
from svymi.design.taylor import TaylorSample
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.estimators.cox import Cox
from svymi.estimators.margins import Margins
from svymi.estimators.regression import Regression
from svymi.imputation.record import ImputationRecord
from svymi.pooling.variances import Bootstrap, SingleImputation

# Each is listed if the paragraph cites its key.
REFERENCES = {
    "Barnard and Rubin 1999": (
        "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. "
        "Biometrika 1999;86:948-955."
    ),
    "Bartlett et al. 2015": (
        "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of covariates by "
        "fully conditional specification: accommodating the substantive model. Stat Methods Med "
        "Res 2015;24:462-487."
    ),
    "Binder 1983": (
        "Binder DA. On the variances of asymptotically normal estimators from complex surveys. "
        "Int Stat Rev 1983;51:279-292."
    ),
    "Binder 1992": (
        "Binder DA. Fitting Cox's proportional hazards models from survey data. Biometrika "
        "1992;79:139-147."
    ),
    "Deville and Särndal 1992": (
        "Deville JC, Särndal CE. Calibration estimators in survey sampling. J Am Stat Assoc "
        "1992;87:376-382."
    ),
    "Graubard and Korn 1999": (
        "Graubard BI, Korn EL. Predictive margins with survey data. Biometrics 1999;55:652-659."
    ),
    "Korn and Graubard 1998": (
        "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number of "
        "positive counts estimated from survey data. Surv Methodol 1998;24:193-201."
    ),
    "Reiter et al. 2006": (
        "Reiter JP, Raghunathan TE, Kinney SK. The importance of modeling the sampling design in "
        "multiple imputation for missing data. Surv Methodol 2006;32:143-149."
    ),
    "Rubin 1987": (
        "Rubin DB. Multiple Imputation for Nonresponse in Surveys. New York: Wiley; 1987."
    ),
    "van Buuren 2007": (
        "van Buuren S. Multiple imputation of discrete and continuous data by fully conditional "
        "specification. Stat Methods Med Res 2007;16:219-242."
    ),
    "von Hippel and Bartlett 2021": (
        "von Hippel PT, Bartlett JW. Maximum likelihood multiple imputation: faster imputations "
        "and consistent standard errors without posterior draws. Stat Sci 2021;36:400-420."
    ),
    "Woodruff 1952": (
        "Woodruff RS. Confidence intervals for medians and other position measures. J Am Stat "
        "Assoc 1952;47:635-646."
    ),
}
MODELS = {
    "binary": "probit regression",
    "categorical": "a sequence of probit regressions",
    "normal": "linear regression",
    "ordered": "linear regression on a latent normal scale",
    "two_part": "a two-part model",
    "computed": "computing from other variables",
    "constant": "the only observed value",
}
REPLICATION = {
    "brr": "balanced repeated replication",
    "fay": "Fay's balanced repeated replication",
    "jk1": "the jackknife",
    "jkn": "the stratified jackknife",
    "bootstrap": "the bootstrap",
    "sdr": "successive difference replication",
    "other": "replication",
}
INTERVALS = {
    "Korn-Graubard": "Korn-Graubard intervals (Korn and Graubard 1998)",
    "Woodruff": "Woodruff's intervals (Woodruff 1952)",
}


def methods(fitted: Fitted, estimates: Estimates) -> str:
    software = (
        f"We used svymi {version('svymi')} with statsmodels {version('statsmodels')} in Python "
        f"{platform.python_version()}."
    )
    paragraph = " ".join(
        [
            *_design(fitted, estimates),
            *_missing_values(fitted, estimates),
            *_analysis(fitted, estimates),
            software,
        ]
    )
    cited = [reference for key, reference in REFERENCES.items() if key in paragraph]
    return "\n".join([paragraph, *["", "References"] * bool(cited), *cited])


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _design(fitted: Fitted, estimates: Estimates) -> Iterator[str]:
    sample, design = fitted.sample, fitted.sample.indexed
    weights = (
        f"the sampling weights ({sample.design.weights})"
        if sample.design.weights
        else "equal weights"
    )
    if isinstance(design, TaylorSample):
        strata, psus = len(design.first.counts), len(design.first.stratum_of_unit)
        parts = [f"{strata:,} strata"] * (strata > 1) + [f"{psus:,} primary sampling units"] * (
            psus < len(design.weights)
        )
        parts += [f"{len(design.stages)} stages of sampling"] * (len(design.stages) > 1) + [
            "a finite population correction"
        ] * bool(design.design.fpc)
        variance = "Taylor linearisation (Binder 1983)" + f", allowing for {_and(parts)}" * bool(
            parts
        )
    elif isinstance(design, ReplicateSample):
        variance = (
            f"{REPLICATION[design.design.method]}, with {len(design.multipliers)} replicate weights"
        )
    else:
        variance = design.describe()
    yield f"Estimates used {weights}, and their variances came from {variance}."
    if sample.calibration:
        how = "raking" if sample.calibration.method == "raking" else "the linear method"
        yield (
            f"The weights were calibrated to population totals of {_and(sample.margin_columns)} by "
            f"{how}, in each data set (Deville and Särndal 1992)."
        )
    size = np.count_nonzero(fitted.analysis.domains.members(0, design.weights))
    about = "about " * fitted.analysis.domains.vary if fitted.request.where else ""
    if rows := dict(estimates.traits.scope).get("Rows"):
        yield (
            f"The analysis covered {about}{size:,} records ({rows}), as a domain of the whole "
            "sample."
        )
    else:
        yield f"The analysis covered {size:,} records."


def _missing_values(fitted: Fitted, estimates: Estimates) -> Iterator[str]:
    sample, domains = fitted.sample, fitted.analysis.domains
    data, origin, inside = sample.data, sample.origin, domains.members(0, sample.indexed.weights)
    shares = {
        name: data.imputed_rows([data.variable(name)])[inside].mean()
        for name in data.names
        if name in domains.sources
    }
    if not (shares := {name: share for name, share in shares.items() if share}):
        yield "No value that it used was imputed."
        return
    each = _and([f"{name} ({_percent(share)})" for name, share in shares.items()])
    yield (
        f"Values were missing for {each}"
        + (
            f"; {_percent(data.imputed_rows(domains.variables)[inside].mean())} of these records "
            "lacked at least one"
        )
        * (len(shares) > 1)
        + "."
    )
    if isinstance(origin, ExternalImputations):
        yield (
            "The file had one imputation of each, made elsewhere."
            if origin.flagged
            else f"We used {data.m} imputations that were made elsewhere."
        )
    else:
        yield from _imputation(sample, origin, list(shares))
        if "Not checked" in dict(estimates.traits.method):
            yield (
                "The imputations were used without checking that their model held every term of "
                "this analysis."
            )


def _imputation(
    sample: ImputedSample, record: ImputationRecord, names: Sequence[str]
) -> Iterator[str]:
    specification, run = record.specification, record.runs_of(names[0])[0]
    shifts = [
        f"{name} was shifted by {rule.shift}"
        for name, rule in specification.rules.items()
        if rule.shift
    ]
    assumption = (
        f"a pattern-mixture model in which {_and(shifts)}"
        if shifts
        else "the assumption that they were missing at random"
    )
    yield (
        f"We made {sample.data.m} imputations by chained equations (van Buuren 2007), under "
        f"{assumption}."
    )
    by_model: dict[str, list[str]] = {}
    for name in names:
        model = MODELS.get(
            record.models[name], record.models[name]
        ) + f" with one value for each {record.cluster_level.get(name)}" * (
            name in record.cluster_level
        )
        by_model.setdefault(model, []).append(name)
    yield f"We imputed {'; '.join(f'{_and(own)} by {model}' for model, own in by_model.items())}."
    used = frozenset().union(*(record.predictors[name] for name in names))
    predictors = [name for name in specification.columns if name in used]
    predictors = predictors if len(predictors) <= 30 else [f"{len(predictors)} variables"]
    built_in = [name for name in names if record.models[name] in MODELS]
    predictors += ["the sampling weight"] * bool(sample.design.weights and built_in)
    if predictors:
        curves = (
            ", with splines and pairwise products wherever the data supported them, under "
            "shrinkage priors" * bool(built_in)
        )
        yield f"The predictors were {_and(predictors)}{curves}."
    if record.levels and (
        aware := [name for name in names if name in record.runs_of(name)[0].correlations]
    ):
        which = "The models" if len(aware) == len(names) else f"The models of {_and(aware)}"
        yield (
            f"{which} had nested random intercepts for {_and(record.levels[::-1])} (Reiter et al. "
            "2006)."
        )
    if skips := [name for name in names if specification.rule(name).when]:
        yield f"{_and(skips)} was imputed only where the question applied."
    if record.redrawn or any(formula.terms for formula in specification.analyses):
        compatible = record.guided & {*names}
        yield (
            "The terms of the analysis were part of the imputation model"
            + (
                f", and {_and(sorted(compatible))} was drawn compatibly with it (Bartlett et al. "
                "2015)"
            )
            * bool(compatible)
            + "."
        )
    state = (
        f"did not converge for {_and(record.unconverged)}"
        if record.unconverged
        else "passed checks of R-hat and autocorrelation"
    )
    yield (
        f"The {run.chains} chains had a burn-in of {run.burn_in} iterations, with {run.thin} "
        f"between imputations, and {state}."
    )


def _analysis(fitted: Fitted, estimates: Estimates) -> Iterator[str]:
    estimator, traits, pooled = fitted.analysis.estimator, estimates.traits, estimates.pooled
    groups = f", within each group of {_and(fitted.analysis.domains.by)}" * bool(
        fitted.analysis.domains.by
    )
    if isinstance(estimator, Margins):
        yield (
            f"We computed predictive margins over {_and(list(estimator.over))} (Graubard and Korn "
            f"1999) from {estimator.model.description} ({estimator.model.formula.text}){groups}."
        )
    elif isinstance(estimator, Regression):
        terms = _and(
            [" × ".join(factor.text for factor in term) for term in estimator.formula.terms]
        )
        strata = (
            f", stratified by {_and(estimator.survival.strata)}" * bool(estimator.survival.strata)
            + " (Binder 1992)"
            if isinstance(estimator, Cox)
            else ""
        )
        yield (
            f"We modelled {estimator.outcome_name}{f' on {terms}' * bool(terms)} by "
            f"{estimator.description}{strata}{groups}."
        )
    else:
        title = estimator.traits.title
        yield (
            f"We estimated the {title[0].lower()}{title[1:]}{groups}"
            + "".join(f" ({text})" for _, text in estimator.traits.method)
            + "."
        )
    intervals = INTERVALS.get(traits.limits.name, f"{traits.limits.name} intervals")
    df = f"{pooled.analyses.df_complete.max():g}"
    if isinstance(pooled, SingleImputation):
        yield (
            "Standard errors were raised to what multiple imputation under a nested model would "
            f"give, with {intervals} on the design's {df} degrees of freedom."
        )
    elif isinstance(pooled, Bootstrap):
        yield (
            f"Standard errors came from {len(pooled.resampled)} bootstrap resamples of the primary "
            f"sampling units, each imputed twice (von Hippel and Bartlett 2021), with {intervals}."
        )
    elif np.nan_to_num(pooled.analyses.between).any():
        yield (
            f"Results were pooled by Rubin's rules (Rubin 1987), with {intervals} on Barnard-Rubin "
            f"degrees of freedom from the design's {df} "
            "(Barnard and Rubin 1999). The largest fraction of missing information was "
            f"{np.nanmax(pooled.analyses.fmi):.2f}."
        )
    else:
        yield f"We report {intervals} on the design's {df} degrees of freedom."


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%" if share >= 0.0005 else "under 0.1%"
