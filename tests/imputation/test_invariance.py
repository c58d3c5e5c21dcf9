"""Shifting or rescaling a measurement, or renumbering a category, changes no inference."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import DESIGN, NAMCS, real_file, simulated, with_blanks

import svymi
from svymi import Design


def assert_same_inference(first, second, offset=0, factor=1):
    """Within four Monte Carlo errors, of the estimates and of the imputations' variance."""
    first, second = first.to_frame(), second.to_frame()
    between = first["between"].to_numpy(), second["between"].to_numpy() / factor**2
    difference = first["estimate"].to_numpy() - (second["estimate"].to_numpy() - offset) / factor
    assert (abs(difference) <= 4 * np.sqrt(sum(between) / 20)).all()
    assert (abs(np.log(between[0] / between[1])) <= 4 * np.sqrt(4 / 19)).all()


@settings(max_examples=8)
@given(
    st.sampled_from([-1e4, -50, 0, 3, 1e6]),
    st.sampled_from([-1, 1e-4, 2.54, 1e5]),
    st.sampled_from([lambda y: y, lambda y: np.exp(y / 2), lambda y: y.clip(lower=0)]),
)
def test_the_units_of_a_measurement_do_not_matter(offset, factor, shape):
    frame = simulated()
    frame = with_blanks(frame.assign(y=shape(frame["y"])), "y", "x")
    plain, other = (
        svymi.impute(data, DESIGN, ["y", "x", "sex"], seed=1)
        for data in (frame, frame.assign(y=offset + factor * frame["y"]))
    )
    assert_same_inference(plain.mean("y", by="sex"), other.mean("y", by="sex"), offset, factor)
    assert_same_inference(plain.mean("x"), other.mean("x"))


@settings(max_examples=6)
@given(st.permutations(range(5)), st.sampled_from([0, 1, 11]))
def test_the_codes_of_a_category_do_not_matter(codes, first):
    frame = simulated(size=30)
    level = pd.qcut(frame["y"], [0, 0.1, 0.25, 0.5, 0.8, 1], labels=False)
    codes = np.array(codes) + first
    plain, other = (
        svymi.impute(with_blanks(frame.assign(y=y), "y", "x"), DESIGN, ["y", "x"], seed=1)
        for y in (level.map("level {}".format), codes[level])
    )
    assert_same_inference(
        plain.mean("x", where="y == 'level 1'"), other.mean("x", where=f"y == {codes[1]}")
    )


@pytest.mark.parametrize(("limit", "decimals"), [(1, 9), (100, 9), (365, 9), (100, 0)])
def test_no_round_number_is_taken_for_a_limit(limit, decimals):
    """The observed values stop just short of it, and the missing ones go past."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    y = np.where(x > 1, np.nan, 85 + 8 * x + 2 * rng.normal(size=3000))
    scale = limit / (np.nanmax(y) + 0.1)
    frame = pd.DataFrame({"x": x, "y": (scale * y).round(decimals)})
    result = svymi.fit("y ~ x", frame, Design(), m=20, seed=1)
    assert result.params["x"] / scale == pytest.approx(8, abs=0.15)


def test_medicare_is_rare_under_65_however_the_payers_are_numbered():
    visits = pd.read_csv(real_file("namcs2018.csv.gz")).dropna(subset="payment")
    codes, labels = pd.factorize(visits["payment"], sort=True)
    medicare = list(labels.str.lower()).index("medicare")
    truth = np.average(codes == medicare, weights=visits["patwt"] * (visits["age"] < 65))
    hidden = with_blanks(visits.assign(payment=codes), "payment", share=0.3)
    survey = svymi.impute(hidden, NAMCS, ["payment", "age"], m=5, seed=1)
    shares = survey.proportion("payment", where="age < 65").params
    assert shares[medicare] == pytest.approx(truth, abs=0.01)
