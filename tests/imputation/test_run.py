import io
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi import parallel
from svymi.imputation import run
from svymi.imputation.convergence import ChainHistory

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


class Sluggish(svymi.ColumnModel):
    """Its parameter is an autoregression, which forgets its start at this rate."""

    def __init__(self, memory):
        self.memory, self.mean = memory, None

    def update(self, predictors, values, rng):
        fresh = rng.normal()
        self.mean = (
            fresh
            if self.mean is None
            else self.memory * self.mean + np.sqrt(1 - self.memory**2) * fresh
        )

    def draw(self, predictors, rng, shift=0):
        return self.mean + rng.normal(size=len(predictors))


def impute_slowly(memory):
    return svymi.impute(
        INCOMPLETE, DESIGN, ["y"], rules={"y": svymi.Rule(method=Sluggish(memory))}, seed=1
    )


def test_slow_chains_are_lengthened():
    row = impute_slowly(0.9).diagnostics().loc["y"]
    assert row["converged"] and row["thin"] >= 10
    assert (
        row["rhat"] <= row["rhat_limit"] and row["autocorrelation"] <= row["autocorrelation_limit"]
    )


def test_an_estimate_on_which_the_chains_disagree_is_withheld(monkeypatch):
    monkeypatch.setattr(run, "MOST_SWEEPS_JUDGED", 20)
    with pytest.warns(UserWarning, match="did not converge"):
        survey = impute_slowly(0.9999)
    result = survey.mean(["y", "x"])
    assert "NOT CONVERGED" in str(result) and result.params.isna().tolist() == [True, False]
    assert "chains disagree" in result.to_frame().loc["y", "note"]
    with refused("has no test.*chains disagree"):
        survey.assign(high="y > 0").association("high", "sex", strict=False)


def test_diagnostics_recover_the_intraclass_correlation():
    frame = with_blanks(simulated(strata=40, size=20), "y")
    row = svymi.impute(frame, DESIGN, ["y", "x"], seed=1).diagnostics().loc["y"]
    assert row["p_missing"] == frame["y"].isna().mean()
    assert row["icc_psu"] + row["icc_stratum"] == pytest.approx(0.16 / 1.16, abs=0.05)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_progress_bar_reaches_a_terminal_and_no_log(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(parallel, "SECONDS_BEFORE_A_BAR", 0)
    svymi.impute(INCOMPLETE, DESIGN, m=2, seed=1)
    assert "Imputing" in stream.getvalue() if is_terminal else stream.getvalue() == ""


@pytest.mark.parametrize(
    "options", [{"m": 1}, {"m": 2.5}, {"m": 10**6}, {"seed": "one"}, {"n_jobs": 0}]
)
def test_impossible_settings_are_refused(options):
    with refused(f"^{next(iter(options))} must be"):
        svymi.impute(INCOMPLETE, DESIGN, **options)


@pytest.mark.parametrize("slow", ["sick", "y"])
def test_a_follow_up_agrees_with_its_gate_when_only_one_of_them_goes_on(monkeypatch, slow):
    unconverged = property(lambda run: [slow] * (run.thin < 10 and slow in run.traces))
    monkeypatch.setattr(ChainHistory, "unconverged", unconverged)
    frame = simulated()
    frame = with_blanks(frame.assign(y=frame["y"].where(frame["sick"] == "Yes")), "sick", "y")
    rules = {"y": svymi.Rule(when="sick == 'Yes'")}
    survey = svymi.impute(frame, DESIGN, ["sick", "y", "x"], rules=rules, seed=1)
    found = survey.to_long().query("`.imp` > 0")
    assert survey.diagnostics().loc[slow, "thin"] == 10
    assert found["y"].notna().equals(found["sick"] == "Yes")


@given(st.integers(0, 3), st.integers(0, 6), st.integers(5, 8))
def test_a_later_round_sees_many_backgrounds_and_ends_on_its_own(chain, doublings, draws):
    thin, slots = 5 * 2**doublings, np.arange(draws)[::-1] * 4 + chain
    keep = range(100 + thin, 100 + thin * draws + 1, thin)
    later = run.Round(frozenset("y"), range(101, keep[-1] + 1), keep, slow=frozenset("y"))
    for slot, kept in zip(slots, keep, strict=True):
        settling = range(kept - max(thin // 2, 5) + 1, kept + 1)
        assert {later.background(sweep, slots) for sweep in settling} == {slot}
    seen = {later.background(sweep, slots) for sweep in later.sweeps}
    assert seen <= {*slots, *range(run.FEWEST_DRAWS)}
    assert len(seen) > draws or thin == 5
    first = replace(later, slow=frozenset())
    assert {first.background(sweep, slots) for sweep in first.sweeps} == {*slots}


def test_a_guided_column_gets_one_plain_round_before_it_hurries_its_outcome(monkeypatch):
    rounds, advance_all = [], run._advance_all

    def recording(plan, chains, round_, *rest):
        rounds.append((round_.hurried, round_.keep.step))
        return advance_all(plan, chains, round_, *rest)

    def unconverged(history):
        return ["x", "sick"] if len(rounds) < 3 else []

    monkeypatch.setattr(run, "_advance_all", recording)
    monkeypatch.setattr(ChainHistory, "unconverged", property(unconverged))
    frame = with_blanks(simulated(), "x", "sick")
    svymi.impute(frame, DESIGN, ["sick"], analyses="y ~ x + I(x**2)", m=2, seed=1, n_jobs=1)
    assert rounds == [(set(), 5), ({"sick"}, 5), ({"sick", "x", "y"}, 10)]
