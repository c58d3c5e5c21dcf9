import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import svy
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi import ImputedSurvey

FRAME = simulated(psus=2).assign(
    psus=6,
    schools=20,
    school=lambda d: d.index % 5,
    case=lambda d: d.index // 2,
    wave=lambda d: d.index % 2,
    half=lambda d: d["stratum"] // 4,
    quarter=lambda d: d["stratum"] % 4,
    lonely=lambda d: d["stratum"].mask((d["stratum"] == 0) & (d["psu"] == 1), 99),
)
CLUSTERED = {"stratum": "stratum", "psu": "psu", "wgt": "w"}


def sample_of(**arguments):
    return svy.Sample(pl.from_pandas(FRAME), svy.Design(**arguments))


def assert_same_mean(sample, **options):
    theirs = sample.estimation.mean("y", **options).to_polars().to_dicts()[0]
    ours = ImputedSurvey.from_frames([sample.data], sample.design).mean("y").to_frame().iloc[0]
    assert [ours["estimate"], ours["se"], ours["df"]] == pytest.approx(
        [theirs["est"], theirs["se"], theirs["df"]], rel=1e-10
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        CLUSTERED,
        CLUSTERED | {"stratum": ("half", "quarter")},
        CLUSTERED | {"pop_size": "psus"},
        CLUSTERED | {"ssu": "school"},
        CLUSTERED | {"ssu": "school", "pop_size": "psus"},
        CLUSTERED | {"ssu": "school", "pop_size": svy.PopSize("psus")},
        CLUSTERED | {"ssu": "school", "pop_size": svy.PopSize("psus", "schools")},
        CLUSTERED | {"pop_size": svy.PopSize("psus", "schools")},
        {"case_id": "case", "wave": "wave", "wgt": "w"},
        *(CLUSTERED | {"stratum": "lonely", "singleton": r} for r in ("center", "scale", "skip")),
    ],
)
def test_a_taylor_design_gives_svys_standard_error(arguments):
    assert_same_mean(sample_of(**arguments))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("create_jk_wgts", {}),
        ("create_jk_wgts", {"paired": True}),
        ("create_brr_wgts", {}),
        ("create_brr_wgts", {"fay_coef": 0.3}),
        ("create_bs_wgts", {"n_reps": 30, "rstate": np.random.default_rng(1)}),
        ("create_sdr_wgts", {"n_reps": 16}),
    ],
)
def test_replicate_weights_give_svys_standard_error(method, options):
    sample = getattr(sample_of(**CLUSTERED).weighting, method)(**options)
    assert_same_mean(sample, method="replication")


def test_every_call_that_takes_a_design_takes_svys(survey, tmp_path):
    design, frame = svy.Design(**CLUSTERED), with_blanks(simulated(), "y")
    whole = simulated().assign(flag=frame["y"].isna())
    chain = svymi.SurveyMICEData(frame, design, ["y"], rng=1)
    svymi.impute(frame, design, ["y"], m=2, seed=1).save(tmp_path / "survey.parquet")
    made = [
        svymi.load(tmp_path / "survey.parquet"),
        svymi.fit("y ~ 1", frame, design, m=2, seed=1).survey,
        svymi.SurveyMICE("y ~ x", sm.OLS, chain, design=design),
        ImputedSurvey.from_mice(chain, design, 2),
        ImputedSurvey.from_long(survey.to_long(), design),
        ImputedSurvey.from_flags(whole, design, {"y": "flag"}),
        ImputedSurvey.from_plausible_values(whole, design, {"score": ["x", "y"]}),
    ]
    assert [each.design for each in made] == [DESIGN] * len(made)
    assert svymi.forecast("y ~ 1", frame, design).equals(svymi.forecast("y ~ 1", frame, DESIGN))
    assert svymi.check(frame, design).findings.equals(svymi.check(frame, DESIGN).findings)


def test_what_does_not_carry_over_is_refused():
    sample = sample_of(**CLUSTERED)
    adjusted = sample.weighting.poststratify({"Female": 500, "Male": 500}, cells="sex")
    for design, message in [
        (svy.Design(**CLUSTERED, singleton="pool"), "no equivalent"),
        (adjusted.design, "call calibrate"),
        (sample, "sample.design"),
    ]:
        with refused(message):
            ImputedSurvey.from_frames([adjusted.data], design)
