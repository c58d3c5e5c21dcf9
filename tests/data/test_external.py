import io
import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, ROOT, complete, real_file, refused, with_blanks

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


@pytest.mark.parametrize(("name", "filling"), [("y", 0.1), ("y", "x"), ("sick", "No")])
def test_a_deterministic_imputer_is_refused_by_column(frame, name, filling):
    observed = with_blanks(frame, name)
    filled = observed.fillna({name: observed.get(filling, filling)})
    with refused(f"{name!r} were filled alike"):
        ImputedSurvey.from_frames([filled.copy() for _ in range(5)], DESIGN, observed)


def test_one_deterministic_column_is_found_among_random_ones(survey):
    observed = survey.to_long().query("`.imp` == 0")
    frames = [survey.completed(i).assign(y=observed["y"].fillna(0)) for i in range(5)]
    with refused("values of 'y' were filled alike"):
        ImputedSurvey.from_frames(frames, DESIGN, observed)


def test_a_few_cells_of_a_rare_answer_may_agree_by_chance(frame):
    frame["sick"] = np.where(frame.index % 50 == 49, "Yes", "No")
    observed = frame.assign(sick=frame["sick"].mask(frame.index < 3))
    assert ImputedSurvey.from_frames([frame.copy() for _ in range(5)], DESIGN, observed).m == 5


@pytest.mark.parametrize("calibrated", [False, True])
def test_the_universe_survives_the_long_layout_and_a_csv(frame, calibrated):
    survey = svymi.impute(with_blanks(frame, "y"), DESIGN, ["y", "x"], where="x > 0", m=3, seed=1)
    if calibrated:
        survey = survey.calibrate({"sex": {"Female": 100, "Male": 900}})
    text = survey.to_long().to_csv(index=False)
    read = ImputedSurvey.from_long(pd.read_csv(io.StringIO(text)), DESIGN)
    compared = ["estimate", "n"] if calibrated else COLUMNS
    for name in ("x", "y"):
        assert_allclose(*(s.mean(name, strict=False).to_frame()[compared] for s in (read, survey)))


@pytest.mark.parametrize("live", [False, True])
def test_r_gives_the_same_estimates_from_the_long_layout(live, tmp_path):
    """The survey has a universe, an imputed category and a skip pattern."""
    survey = svymi.load(ROOT / "tests" / "saved" / "version_1_rules.parquet")
    script = ROOT / "tests" / "reference" / "long.R"
    printed = script.with_suffix(".json").read_text()
    if live:
        if not shutil.which("Rscript"):
            pytest.skip("R is not installed")
        survey.to_long().to_csv(tmp_path / "long.csv", index=False)
        printed = subprocess.check_output(["Rscript", script, tmp_path / "long.csv"])
    for name, expected in json.loads(printed).items():
        result = (survey.proportion if name == "smokes" else survey.mean)(name, strict=False)
        assert_allclose([result.params, result.bse], [expected["estimate"], expected["se"]])


def test_flags_give_the_standard_error_of_a_full_imputation_of_namcs():
    visits = pd.read_csv(real_file("namcs2008_nchs_codes.csv.gz"))
    design = svymi.Design(strata="CSTRATM", psu="CPSUM", weights="PATWT")
    survey = ImputedSurvey.from_flags(visits, design, {"RACER": "RACEFL == 1"})
    white = survey.proportion("RACER").to_frame().loc[1]
    assert white["se"] == pytest.approx(0.015, rel=0.1)
    assert white["se_naive"] == pytest.approx(0.0124121, rel=1e-5)
    assert white["se_naive"] < white["se_he"] < white["se"]


def test_lists_and_records_are_carried_along_in_any_data_set(frame):
    records = [{"codes": np.arange(n % 3), "note": None} for n in frame.index]
    frame = frame.assign(records=records, lists=[[np.nan, n] for n in frame.index])
    survey = ImputedSurvey.from_frames([frame, frame.assign(y=frame["y"][::-1].array)], DESIGN)
    assert repr(ImputedSurvey.from_long(survey.to_long(), DESIGN)).endswith("imputed: y>")
