import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused

import svymi
from svymi import ImputedSurvey

COLUMNS = ["estimate", "se", "df", "p_missing", "deff_obs"]


@pytest.mark.parametrize("names", [{}, {".imp": "_mi_m", ".id": "_mi_id"}])
def test_the_long_layouts_of_mice_and_stata_are_read_in_any_order(survey, names):
    long = survey.to_long().rename(columns=names).sample(frac=1, random_state=1)
    read = ImputedSurvey.from_long(long, DESIGN)
    assert read.m == survey.m
    assert_allclose(*(s.proportion("sick", by="group").to_frame()[COLUMNS] for s in (read, survey)))


def test_to_long_starts_with_the_observed_data(survey):
    long = survey.to_long()
    assert list(long.columns[:2]) == [".imp", ".id"]
    assert long.groupby(".imp")["y"].count().tolist()[1:] == [360] * 5
    assert long.loc[long[".imp"] == 0, "y"].isna().any()


def test_imputations_numbered_from_zero_are_all_used(survey):
    long = pd.concat(survey.completed(i).assign(draw=i).reset_index() for i in range(5))
    read = ImputedSurvey.from_long(long, DESIGN, "draw", "index")
    assert read.m == 5
    assert "inferred from what varies" in " ".join(str(read.mean("y")).split())
    assert_allclose(*(s.mean("y").to_frame()[COLUMNS] for s in (read, survey)))


def test_each_implicate_uses_its_own_weights(frame):
    frames = [frame, frame.assign(w=frame["w"] * (1 + frame["x"] ** 2))]
    alone = [complete(each).mean("y") for each in frames]
    row = ImputedSurvey.from_frames(frames, DESIGN).mean("y").to_frame().loc["y"]
    assert row["estimate"] == pytest.approx(np.mean([a.params for a in alone]))
    assert row["within"] == pytest.approx(np.mean([a.bse**2 for a in alone]))


def test_plausible_values_are_imputations_of_every_row(frame):
    survey = ImputedSurvey.from_plausible_values(frame, DESIGN, {"score": ["x", "y"]})
    row = survey.mean("score").to_frame().loc["score"]
    assert row["estimate"] == pytest.approx(
        np.average(frame[["x", "y"]].mean(axis=1), weights=frame["w"])
    )
    assert row["p_missing"] == 1


def test_flags_correct_the_naive_se_by_hes_formula(frame):
    frame["flag"] = (frame.index % 4 == 0).astype(int)
    result = ImputedSurvey.from_flags(frame, DESIGN, {"y": "flag == 1"}).mean("y")
    row, naive = result.to_frame().loc["y"], complete(frame).mean("y").to_frame().loc["y"]
    fmi = svymi.he_fmi(0.25, naive["deff_com"], "completed")
    assert (row["se_naive"], row["se_he"]) == pytest.approx(
        (naive["se"], naive["se"] / np.sqrt(1 - fmi))
    )
    assert row["se"] == pytest.approx(row["se_he"], rel=0.1) and "single imputation" in str(result)


def test_data_sets_that_do_not_match_are_refused(survey, frame):
    with refused("1 are absent"):
        ImputedSurvey.from_long(survey.to_long().iloc[:-1], DESIGN)
    with refused("swapped"):
        ImputedSurvey.from_long(survey.to_long(), DESIGN, ".id", ".imp")
    with refused("same object"):
        ImputedSurvey.from_frames([frame] * 3, DESIGN)
    with refused("differ between the data sets"):
        ImputedSurvey.from_frames([frame, frame[::-1].reset_index(drop=True)], DESIGN)
    with refused("differ in the completed data"):
        ImputedSurvey.from_frames([frame, frame.copy()], DESIGN, frame.assign(y=frame["y"] + 1))


def test_an_imputation_numbered_zero_is_not_lost_to_its_skipped_cells(frame):
    sets = [
        frame.assign(y=frame["y"].mask(frame.index < 9 - i) + i * (frame.index == 20))
        for i in range(3)
    ]
    long = pd.concat(each.assign(**{".imp": i, ".id": frame.index}) for i, each in enumerate(sets))
    assert ImputedSurvey.from_long(long, DESIGN).m == 3


def test_statas_own_marker_of_incomplete_rows_is_ignored(survey):
    long = survey.to_long().rename(columns={".imp": "_mi_m", ".id": "_mi_id"})
    long["_mi_miss"] = long["y"].isna().astype(float).where(long["_mi_m"] == 0)
    assert ImputedSurvey.from_long(long, DESIGN).m == survey.m
