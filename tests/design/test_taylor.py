import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import complete, refused, simulated, with_blanks

from svymi import Design, impute

LONELY = pd.DataFrame({"y": [1, 2, 3, 4, 5, 7], "stratum": [1, 1, 2, 2, 3, 4]})
FIGURES = ["estimate", "se", "df", "deff_com"]


def test_lonely_psus_are_named_with_the_remedies():
    with refused(r"strata 3, 4 .*'certainty', 'adjust' or 'average'"):
        complete(LONELY, Design(strata="stratum"))


@pytest.mark.parametrize(("rule", "se"), [("certainty", 1.414), ("adjust", 3.859), ("average", 2)])
def test_lonely_psu_rules(rule, se):
    total = complete(LONELY, Design(strata="stratum", lonely_psu=rule)).total("y")
    assert total.bse["y"] == pytest.approx(se, abs=5e-4)


def test_psus_numbered_within_strata_are_nested(frame):
    unique = frame.assign(psu=frame["stratum"] * 10 + frame["psu"])
    result = complete(frame).mean("y").to_frame()
    assert result.loc["y", "df"] == 24 - 8
    pd.testing.assert_frame_equal(result, complete(unique).mean("y").to_frame())


@given(st.integers(0, 1000), st.sampled_from([1e-6, 0.37, 1e6]))
def test_row_order_labels_and_weight_scale_do_not_matter(seed, scale):
    frame = simulated(seed, strata=3, size=4)
    changed = frame.sample(frac=1, random_state=seed).assign(
        w=lambda d: d["w"] * scale, stratum=lambda d: "s" + (9 - d["stratum"]).astype(str)
    )
    before, after = (complete(d).mean("y", by="sex").to_frame()[FIGURES] for d in (frame, changed))
    assert_allclose(before, after, rtol=1e-9)


@given(st.integers(0, 1000))
def test_a_domain_mean_a_ratio_and_a_coefficient_share_one_se(seed):
    frame = simulated(seed, strata=3, size=6)
    male = (frame["sex"] == "Male").astype(float)
    survey = complete(frame.assign(male=male, male_y=male * frame["y"]))
    results = [
        survey.mean("y", by="sex").to_frame().loc[("Male", "y")],
        survey.mean("y", where="sex == 'Male'").to_frame().iloc[0],
        survey.ratio("male_y", "male").to_frame().iloc[0],
        survey.glm("y ~ 0 + sex").to_frame().loc["sex[Male]"],
    ]
    for result in results[1:]:
        assert_allclose([result["estimate"], result["se"]], list(results[0][["estimate", "se"]]))
    assert results[0]["df"] == results[1]["df"]


@given(st.integers(0, 1000))
def test_domain_totals_add_up_with_their_covariances(seed):
    survey = complete(simulated(seed, strata=3, size=4))
    parts, whole = survey.total("y", by="group"), survey.total("y")
    summed = parts.t_test(np.ones(3))
    assert_allclose([*summed.params, *summed.bse], [*whole.params, *whole.bse])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("w", np.nan, "'w' has 2 missing"),
        ("w", -1.0, "'w' has 2 negative"),
        ("w", np.inf, "'w' has 2 infinite"),
        ("stratum", np.nan, "'stratum' is missing in 2"),
        ("psu", np.nan, "'psu' is missing in 2"),
        ("y", np.inf, "'y' has 2 infinite"),
    ],
)
def test_bad_values_are_counted(frame, column, value, message):
    frame[column] = frame[column].mask(frame.index < 2, value)
    with refused(message):
        complete(frame).mean("y")


@pytest.mark.parametrize("weight", [0, 16.0**-65])
def test_rows_without_weight_count_nowhere(frame, weight):
    extra = frame.head(4).assign(w=weight, y=999.0)
    padded = complete(pd.concat([frame, extra], ignore_index=True))
    for analyse in (lambda s: s.mean("y"), lambda s: s.quantile("y", [0.5, 1])):
        pd.testing.assert_frame_equal(
            analyse(padded).to_frame(), analyse(complete(frame)).to_frame()
        )


def test_fpc_is_a_count_or_a_fraction(frame):
    plain = complete(frame).mean("y").bse["y"]
    for value in (12, 0.25):
        survey = complete(
            frame.assign(f=value), Design(strata="stratum", psu="psu", weights="w", fpc="f")
        )
        assert survey.mean("y").bse["y"] == pytest.approx(plain * np.sqrt(0.75))
    with refused("below the number of sampled PSUs or later"):
        complete(frame.assign(f=2), Design(strata="stratum", psu="psu", weights="w", fpc="f"))
    with refused("varies within"):
        complete(
            frame.assign(f=frame["w"] + 9),
            Design(strata="stratum", psu="psu", weights="w", fpc="f"),
        )


def test_a_design_holds_names_only(frame):
    with refused("name of one column"):
        Design(weights=frame["w"])
    with refused("'w' has fractions, like a weight"):
        complete(frame, Design(strata="stratum", psu="w"))
    with refused("Did you mean 'stratum'"):
        complete(frame, Design(strata="Stratum"))


def test_crossed_strata_are_their_combinations(frame):
    parts = frame.assign(round=frame["stratum"] // 4, region=frame["stratum"] % 4)
    crossed = complete(parts, Design(strata=("round", "region"), psu="psu", weights="w"))
    assert_allclose(crossed.mean("y").bse, complete(frame).mean("y").bse)
    with refused(r"use a tuple: strata=\('round', 'region'\)"):
        Design(strata=["round", "region"], psu="psu")


def two_stages(**options):
    return Design(strata="stratum", psu=["psu", "school"], fpc=["psus", "schools"], **options)


@pytest.fixture
def schools(frame):
    return frame.assign(school=frame.index % 5, psus=6, schools=20)


def test_a_census_of_psus_makes_them_strata(schools):
    as_strata = Design(strata=("stratum", "psu"), psu="school", fpc="schools", weights="w")
    census = complete(schools.assign(psus=3), two_stages(weights="w")).mean("y", by="sex")
    assert_allclose(
        census.cov_params(), complete(schools, as_strata).mean("y", by="sex").cov_params()
    )


def test_the_jackknife_of_a_total_has_the_variance_of_all_stages(schools):
    survey = complete(schools, two_stages(weights="w"))
    own = survey.apply(lambda rows, weights: weights @ rows["y"], columns="y")
    assert own.bse.item() == pytest.approx(survey.total("y").bse.item())


def test_a_later_stage_names_its_lonely_units_and_its_wrong_fpc(schools):
    lonely = schools.assign(school=schools["school"].mask(schools.index < 15, 0))
    with refused(r"\(0, 1\) of 'stratum', 'psu' have one unit of the next stage"):
        complete(lonely, two_stages(weights="w"))
    with refused("'schools' is below the number"):
        complete(schools.assign(schools=4), two_stages(weights="w"))


def test_unequal_chances_need_weights(schools):
    assert complete(schools, two_stages()).mean("y").params["y"] == pytest.approx(
        schools["y"].mean()
    )
    with refused("from 0.0417 to 0.125, but the design has no weights"):
        complete(schools.assign(schools=20 * schools["psu"]), two_stages())


def test_later_stages_are_levels_of_the_imputation_model(schools):
    design = two_stages(weights="w")
    survey = impute(with_blanks(schools, "y"), design, ["y", "x"], m=2, seed=1)
    assert "stratum, PSU, school" in " ".join(str(survey.mean("y")).split())
