"""Values that are missing not at random: `Rule(shift=)` and `sensitivity`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks
from scipy.special import logit

import svymi

SHOWN = ["estimate", "se", "df", "ci_low", "ci_high", "fmi"]


def imputed(frame, columns, **options):
    return svymi.impute(frame, DESIGN, columns, m=10, seed=1, n_jobs=1, **options)


@pytest.fixture(scope="module")
def blanked():
    return with_blanks(simulated(size=30), "y", "sick", share=0.3)


@pytest.fixture(scope="module")
def plain(blanked):
    return imputed(blanked, ["y", "x", "sick"])


def test_a_shift_moves_the_imputed_values_and_no_others(blanked):
    surveys = [imputed(blanked, ["y", "x"], rules={"y": svymi.Rule(shift=s)}) for s in (None, -0.5)]
    before, after = (each.mean("y", where="y.isna()", strict=False).params["y"] for each in surveys)
    assert after - before == pytest.approx(-0.5, abs=0.1)
    observed = blanked["y"].dropna()
    assert surveys[1].completed(0)["y"][observed.index].equals(observed)


def test_a_categorys_shift_is_in_its_log_odds():
    """With no predictor and no clusters, the shares' log odds differ by the shift itself."""
    frame = with_blanks(simulated(size=200)[["sick"]], "sick", share=0.5)
    rules = {"sick": svymi.Rule(shift={"Yes": 0.7})}
    survey = svymi.impute(frame, svymi.Design(), rules=rules, seed=1, n_jobs=1)
    shares = [
        survey.proportion("sick", where=where, strict=False).params["Yes"]
        for where in ("sick.notna()", "sick.isna()")
    ]
    assert np.diff(logit(shares)).item() == pytest.approx(0.7, abs=0.08)


def test_a_shifted_value_is_still_a_possible_answer(blanked):
    scores = blanked.assign(y=blanked["y"].round().clip(-2, 2) + 3)
    survey = imputed(scores, ["y", "x"], rules={"y": svymi.Rule(shift=0.6)})
    assert set(survey.completed(0)["y"]) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("column", "shift", "message"),
    [
        ("sick", 0.7, r"Write shift=\{'Yes': 0.7\}"),
        ("coded", 0.7, r"log odds.*Write shift=\{1.0: 0.7\}"),
        ("sick", {"yes": 0.7}, "names 'yes', but its answers are 'No', 'Yes'"),
    ],
)
def test_a_shift_must_suit_its_column(blanked, column, shift, message):
    frame = blanked.assign(coded=blanked["sick"].map({"No": 0, "Yes": 1}))
    with refused(message):
        imputed(frame, [column, "x"], rules={column: svymi.Rule(shift=shift)})


@pytest.mark.parametrize(
    "analyse",
    [lambda s: s.glm("y ~ x + sick"), lambda s: s.quantile("y"), lambda s: s.proportion("sick")],
)
def test_the_curve_passes_through_the_result(plain, analyse):
    result = analyse(plain)
    found = result.sensitivity("y", [0, 1]).to_frame().loc[0.0]
    assert_allclose(found[SHOWN], result.to_frame()[SHOWN], rtol=1e-9)


def test_a_mean_moves_by_the_shift_times_the_share_imputed(plain, blanked):
    shifts = np.linspace(-1, 1, 5)
    found = plain.mean("y").sensitivity("y", shifts).to_frame()["estimate"]
    share = np.average(blanked["y"].isna(), weights=blanked["w"])
    assert_allclose(found - found[0.0].item(), share * shifts, atol=0.01)


def test_at_the_tipping_point_the_interval_ends_at_the_null(plain):
    result = plain.mean("y")
    null = result.conf_int().iloc[0, 0] - 0.1
    found = result.sensitivity("y", [-1, -0.5, 0, 0.5], null=null)
    there = result.sensitivity("y", [found.tipping_point]).to_frame()
    assert there["ci_low"].item() == pytest.approx(null, abs=0.005)
    assert f"at a shift of {found.tipping_point:.3g}" in str(found)
    (ax,) = found.plot().axes
    assert_allclose(ax.lines[0].get_ydata(), found.to_frame()["estimate"])
    assert ax.lines[-1].get_xdata()[0] == found.tipping_point
    assert np.isnan(result.sensitivity("y", [0, 0.5], null=null).tipping_point)


def test_it_follows_the_estimate_that_the_column_bears_on(plain):
    shares = plain.proportion("sick").sensitivity("sick", [-1, 0, 1])
    assert shares.term == "Yes"
    assert shares.to_frame()["estimate"].xs("Yes", level="term").is_monotonic_increasing
    assert plain.glm("x ~ sick + y").sensitivity("y", [0]).term == "y"


def test_a_covariate_of_a_cox_model_can_be_shifted(blanked):
    frame = blanked.assign(time=np.exp(-blanked["x"]).round(1), dead=blanked.index % 3 > 0)
    model = svymi.fit("Surv(time, dead) ~ y", frame, DESIGN, m=5, seed=1, n_jobs=1)
    unshifted, shifted = model.sensitivity("y", [0, 3]).to_frame()["estimate"]
    assert unshifted == pytest.approx(model.params["y"])
    assert 0 < shifted < 0.7 * unshifted  # The shift adds variance that has no effect.


def test_what_cannot_be_shifted_is_refused(plain, frame):
    with refused("'x' has no imputed values"):
        plain.mean("y").sensitivity("x", [1])
    with refused("shifts is a list"):
        plain.mean("y").sensitivity("y", [0, np.nan])
    with refused("only on a survey from impute or fit"):
        complete(frame).mean("y").sensitivity("y", [1])
