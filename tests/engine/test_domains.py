import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, with_blanks

import svymi
from svymi import ImputedSurvey


def test_by_and_where_agree_on_imputed_data(survey):
    columns = ["estimate", "se", "df", "n", "p_missing", "deff_obs", "fmi"]
    by = survey.mean("y", by="group").to_frame().loc[("b", "y"), columns]
    where = survey.mean("y", where="group == 'b'").to_frame().loc["y", columns]
    assert_allclose(by.astype(float), where.astype(float))


def test_a_domain_in_one_psu_has_an_estimate_and_no_interval(frame):
    row = complete(frame).mean("y", where="stratum == 0 & psu == 1").to_frame().loc["y"]
    assert row["estimate"] == pytest.approx(np.average(frame["y"][:15], weights=frame["w"][:15]))
    assert np.isnan(row[["se", "ci_low", "ci_high"]].astype(float)).all()
    assert "one PSU" in row["note"]


def test_an_empty_domain_costs_only_its_own_row(frame):
    frame["group"] = pd.Categorical(frame["group"], ["a", "b", "c", "never"])
    other = frame.assign(group=frame["group"].mask(frame["group"] == "c", "b"))
    table = ImputedSurvey.from_frames([frame, other], DESIGN).mean("y", by="group").to_frame()
    assert table["estimate"].isna().tolist() == [False, False, True, True]
    assert table["note"].tolist()[2:] == [
        "the domain has no rows (in 1 of 2 imputations)",
        "the domain has no rows",
    ]


def test_a_domain_on_an_imputed_column_is_evaluated_in_each_imputation(survey):
    row = survey.mean("x", where="sick == 'Yes'").to_frame().loc["x"]
    parts = [survey.completed(i).query("sick == 'Yes'") for i in range(survey.m)]
    assert row["estimate"] == pytest.approx(np.mean([np.average(p.x, weights=p.w) for p in parts]))
    assert row["n"] == pytest.approx(np.mean([len(part) for part in parts]))
    assert 0.15 < row["p_missing"] < 0.35


def test_a_level_absent_from_one_imputation_is_zero_there(frame):
    other = frame.assign(group=frame["group"].replace("a", "b"))
    survey = ImputedSurvey.from_frames([other, frame], DESIGN)
    alone = complete(frame).proportion("group").params
    assert survey.proportion("group").params["a"] == pytest.approx(alone["a"] / 2)
    assert list(survey.glm("y ~ group").params.index) == ["Intercept", "group[T.b]", "group[T.c]"]


def test_missing_values_never_drop_out_silently(frame):
    incomplete = with_blanks(frame, "y")
    survey = complete(incomplete)
    with refused(r"'y' is missing in \d+ .*y.notna\(\)"):
        survey.mean("y")
    with refused("is unknown in"):
        survey.mean("x", where="y > 0")
    assert survey.mean("y", where="y.notna()").to_frame()["n"].item() == incomplete["y"].count()


def test_rows_outside_the_universe_keep_their_psus_in_the_design(frame):
    where = "stratum > 0 | psu == 1"
    imputed = svymi.impute(with_blanks(frame, "y"), DESIGN, ["y", "x"], where=where, m=2, seed=1)
    assert imputed.mean("x").bse["x"] == pytest.approx(
        complete(frame).mean("x", where=where).bse["x"]
    )
    assert imputed.completed(0)["y"][15:45].isna().any()


def test_values_outside_the_edges_of_cut_are_explained(frame):
    with refused("no value in 120 row.*upper edge"):
        complete(frame).assign(group_of="cut(psu, [1, 2, 3])").proportion("group_of")


def test_too_many_domains_are_refused(frame):
    with refused("it must make from 1 to 10,000"):
        complete(frame).mean("y", by=["x", "w"])


def test_a_subset_taken_beforehand_is_pointed_out(frame):
    assert "pass the whole file" in str(complete(frame[frame["x"] > 0]).mean("y"))
    assert "pass the whole file" not in str(complete(frame).mean("y"))


def test_notna_means_complete_cases_after_imputation_too(survey):
    observed = complete(survey.to_long().query("`.imp` == 0"))
    for analyse in (
        lambda s: s.mean("y", where="y.notna()"),
        lambda s: s.assign(gap="y.isna()").mean("gap"),
    ):
        assert_allclose(
            *(analyse(s).to_frame()[["estimate", "se", "n"]] for s in (survey, observed))
        )


def test_an_empty_where_gives_a_note(frame):
    incomplete = with_blanks(frame, "y")
    tables = (
        svymi.fit("C(group) ~ 1", frame, DESIGN, where="x > 99").to_frame(),
        svymi.forecast("y ~ 1", incomplete, DESIGN, where="x > 99"),
    )
    assert [set(table["note"]) for table in tables] == [{"the domain has no rows"}] * 2


def test_levels_come_from_every_implicates_weights(frame):
    without = frame.assign(w=frame["w"] * (frame["group"] != "b"))
    first, second = (
        ImputedSurvey.from_frames(frames, DESIGN).association("group", "sick").p_value
        for frames in ([without, frame], [frame, without])
    )
    assert first == pytest.approx(second)
