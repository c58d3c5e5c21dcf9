"""Every estimator on every design, against the results that reference/reference.R stored."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import svymi
from svymi import Design, ReplicateDesign

FOLDER = Path(__file__).parent / "reference"
R = json.loads((FOLDER / "results.json").read_text())
REPLICATES = ("w", r"r\d+")
DESIGNS = {
    "clustered": Design(strata="stratum", psu="psu", weights="w"),
    "stratified": Design(strata="stratum", weights="w"),
    "unstratified": Design(psu="unit", weights="w"),
    "fpc": Design(strata="stratum", psu="psu", weights="w", fpc="population"),
    **{
        rule: Design(strata="lonely", psu="unit", weights="w", lonely_psu=rule)
        for rule in ("certainty", "adjust", "average")
    },
    **{name: ReplicateDesign(*REPLICATES, name) for name in ("brr", "jk1", "bootstrap", "sdr")},
    "fay": ReplicateDesign(*REPLICATES, "fay", rho=0.3),
    "jkn": ReplicateDesign(*REPLICATES, "jkn", rscales=R["rscales"]),
    "other": ReplicateDesign(
        *REPLICATES, "other", scale=0.2, rscales=np.arange(1, 13) / 6, mse=False
    ),
}
RARE = "rare == 1"
ON_BOTH_ENGINES = {
    "mean": lambda s, **k: s.mean("y", **k),
    "total": lambda s, **k: s.total("y", **k),
    "proportion": lambda s, **k: s.proportion("group", **k),
    "counts": lambda s, **k: s.total("group", **k),
    "ratio": lambda s, **k: s.ratio("y", "x", **k),
    "domain_mean": lambda s, **k: s.mean("y", where=RARE, **k),
    "domain_total": lambda s, **k: s.total("y", where=RARE, **k),
    "by_imputed": lambda s, **k: s.mean("y", by="group", **k),
    "linear": lambda s, **k: s.glm("y ~ group * x", **k),
    "logistic": lambda s, **k: s.glm("sick ~ group + x", "binomial", **k),
    "domain_logistic": lambda s, **k: s.glm("sick ~ x", "binomial", where=RARE, **k),
}
ANALYSES = ON_BOTH_ENGINES | {
    "contrast": lambda s: s.mean("y", by="group").t_test({"a": 1, "c": -1}),
    "quantile": lambda s: s.quantile("y", [0.3, 0.5]),
    "domain_quantile": lambda s: s.quantile("y", where=RARE),
    "standardised": lambda s: s.mean(
        "y", standardize={"age": {"young": 0.5, "middle": 0.3, "old": 0.2}}
    ),
    "probit": lambda s: s.glm("sick ~ x", families.Binomial(families.links.Probit())),
    "poisson": lambda s: s.glm("visits ~ sick", "poisson", exposure="x"),
    "gamma": lambda s: s.glm("y ~ x", families.Gamma(families.links.Log())),
    "ordinal": lambda s: s.glm("C(group, levels=['a', 'b', 'c']) ~ x + sick", "ordinal"),
    "multinomial": lambda s: s.glm("group ~ x", "multinomial"),
    "margins": lambda s: s.margins("sick ~ group + x", "group", "binomial"),
}


@cache
def survey(design):
    long = pd.read_csv(FOLDER / "simulated.csv")
    if design in R["factors"]:
        factors = np.array(R["factors"][design])[long["unit"] - 1]
        long = long.join(pd.DataFrame(factors * long[["w"]].to_numpy()).add_prefix("r"))
    return svymi.ImputedSurvey.from_long(long, DESIGNS[design], "imputation", "id")


def assert_matches_r(result, design, analysis):
    frame = result.to_frame()
    for column, expected in R["results"][design][analysis].items():
        tolerance = 1e-4 if analysis == "ordinal" else 1e-6
        assert_allclose(frame[column], expected, rtol=tolerance, err_msg=column)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("design", DESIGNS)
def test_default_engine(design, analysis):
    assert_matches_r(ANALYSES[analysis](survey(design)), design, analysis)


@pytest.mark.parametrize(
    ("design", "analysis"),
    [
        (design, analysis)
        for design in ("clustered", "stratified", "unstratified", "fpc", "brr", "fay", "jk1")
        for analysis in ON_BOTH_ENGINES
        if design not in R["factors"] or not analysis.endswith(("linear", "logistic"))
    ],
)
def test_samplics_engine(design, analysis):
    assert_matches_r(ANALYSES[analysis](survey(design), engine="samplics"), design, analysis)


@pytest.mark.parametrize("design", DESIGNS)
def test_tests_and_intervals_on_complete_data(design):
    expected = R["results"][design]["complete"]
    one = svymi.ImputedSurvey.from_frames([survey(design).completed(0)], DESIGNS[design])

    test = one.association("group", "sick")
    assert_allclose(
        [test.statistic, test.df_num, test.df_denom, test.p_value], expected["association"], 1e-6
    )
    # R's F is not scaled for the rank of the covariance; ours is, by (df - 1)/df for two terms.
    wald = one.glm("y ~ group + x").wald_test_terms().loc["group"]
    unscaled = wald["statistic"] * (wald["df_denom"] + 1) / wald["df_denom"]
    assert_allclose(unscaled, np.ravel(expected["wald_f"]), 1e-6)

    ratio = one.mean("y", by="sick").delta_method(lambda p: p[1, "y"] / p[0, "y"])
    assert_allclose([*ratio.params, *ratio.bse], expected["ratio_of_means"], 1e-6)

    share = one.proportion("sick").to_frame().loc[1]
    limits = share[["ci_low", "ci_high"]].astype(float)
    low, high = expected["korn_graubard"]
    # R lets the effective sample size exceed n, which NCHS's standard does not.
    if share["deff_com"] >= 1:
        assert_allclose(limits, [low, high], 1e-6)
    else:
        assert limits.iloc[0] <= low + 1e-9 and limits.iloc[1] >= high - 1e-9

    assert_allclose(survey(design).mean("y").to_frame()["deff_obs"], expected["deff_obs"], 1e-6)


def test_margins_are_near_svypredmeans_which_leaves_out_a_covariance():
    one = svymi.ImputedSurvey.from_frames([survey("clustered").completed(0)], DESIGNS["clustered"])
    margins = one.margins("sick ~ group + x", "group", "binomial")
    assert_allclose(margins.bse, R["results"]["clustered"]["complete"]["svypredmeans_se"], 0.05)


@pytest.mark.parametrize(("name", "df", "scale"), [("infinite", np.inf, 1), ("df_29", 30, 29 / 30)])
def test_joint_test_against_mitml(name, df, scale):
    joint = R["joint"]
    test = svymi.pool(joint["estimates"], joint["covariances"], df).wald_test(np.eye(2))
    assert_allclose([test.statistic / scale, test.df_num, test.df_denom], joint[name], 1e-6)
