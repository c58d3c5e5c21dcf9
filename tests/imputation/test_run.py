import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi.imputation import run

INCOMPLETE = with_blanks(simulated(), "y", "sick")


def test_a_seed_gives_one_result_and_touches_no_global_state():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        svymi.impute(INCOMPLETE, DESIGN, m=2, seed=s).to_long() for s in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_rescaled_weights_give_the_same_imputations():
    plain, small = (
        svymi.impute(INCOMPLETE.assign(w=INCOMPLETE["w"] * scale), DESIGN, m=2, seed=1).to_long()
        for scale in (1, 1e-6)
    )
    assert plain.drop(columns="w").equals(small.drop(columns="w"))


def test_extend_leaves_the_earlier_imputations_unchanged(survey):
    derived = survey.assign(high="y > 0")
    longer = derived.extend(3).extend(3)
    assert (derived.m, longer.m) == (5, 11)
    pd.testing.assert_frame_equal(longer.completed(4), derived.completed(4))
    assert len({longer.completed(i)["y"].sum() for i in range(11)}) == 11
    assert (longer.completed(10)["high"] == (longer.completed(10)["y"] > 0)).all()


def nearly_repeated():
    """Two columns that are mostly missing together hold each other still."""
    rng = np.random.default_rng(1)
    a = rng.normal(size=400)
    frame = pd.DataFrame({"a": a, "b": a + 0.2 * rng.normal(size=400)})
    frame.loc[:199] = np.nan
    return frame


def test_slow_chains_are_lengthened():
    diagnostics = svymi.impute(nearly_repeated(), svymi.Design(), seed=1).diagnostics()
    assert diagnostics["converged"].all() and (diagnostics["thin"] >= 20).all()


def test_chains_that_do_not_converge_say_so(monkeypatch):
    monkeypatch.setattr(run, "MOST_SWEEPS_JUDGED", 20)
    with pytest.warns(UserWarning, match="did not converge"):
        survey = svymi.impute(nearly_repeated(), svymi.Design(), seed=1)
    assert "NOT CONVERGED" in str(survey.mean("a"))


def test_diagnostics_recover_the_intraclass_correlation():
    frame = with_blanks(simulated(strata=40, size=20), "y")
    row = svymi.impute(frame, DESIGN, ["y", "x"], seed=1).diagnostics().loc["y"]
    assert row["p_missing"] == frame["y"].isna().mean()
    assert row["icc_psu"] + row["icc_stratum"] == pytest.approx(0.16 / 1.16, abs=0.05)


def test_no_progress_bar_reaches_a_log(capfd):
    svymi.impute(INCOMPLETE, DESIGN, m=2, seed=1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "options", [{"m": 1}, {"m": 2.5}, {"m": 10**6}, {"seed": "one"}, {"n_jobs": 0}]
)
def test_impossible_settings_are_refused(options):
    with refused(f"^{next(iter(options))} must be"):
        svymi.impute(INCOMPLETE, DESIGN, **options)
