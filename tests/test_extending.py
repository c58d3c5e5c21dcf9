"""The classes of docs/extend.md, and the contracts behind them."""

import ast
import re
import sys
import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, ROOT, complete, refused, simulated, with_blanks

import svymi

BLOCKS = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs" / "extend.md").read_text("utf-8"), re.S | re.M
)
FRAME = simulated(strata=20).assign(income=lambda d: np.exp(d["y"] / 2))


@pytest.fixture(scope="module")
def page():
    """The page's imports and classes, as a module of the user's."""
    tree = ast.parse("\n".join(BLOCKS))
    tree.body = [n for n in tree.body if isinstance(n, ast.Import | ast.ImportFrom | ast.ClassDef)]
    module = sys.modules["extensions"] = types.ModuleType("extensions")
    exec(compile(tree, "extend.md", "exec"), vars(module))
    yield module
    del sys.modules["extensions"]


def gini_by_definition(y, weights):
    y, weights = np.asarray(y), np.asarray(weights)
    return weights @ np.abs(y[:, None] - y) @ weights / (2 * weights.sum() * (weights @ y))


def jackknife_weights(frame):
    return {
        f"r{number}": frame["w"]
        * np.where(frame["stratum"] == stratum, 1.5 * (frame["psu"] != psu), 1)
        for number, (stratum, psu) in enumerate(frame.groupby(["stratum", "psu"]).groups, 1)
    }


def jackknife_se(frame, rows):
    full, *replicates = (
        gini_by_definition(frame["income"][rows], weights[rows])
        for weights in (frame["w"], *jackknife_weights(frame).values())
    )
    return np.sqrt(2 / 3 * np.sum(np.square(np.array(replicates) - full)))


def test_each_extension_is_short_and_uses_public_names():
    assert max(len(block.splitlines()) for block in BLOCKS) < 30
    code = "\n".join(BLOCKS)
    assert set(re.findall(r"svymi\.(\w+)", code)) <= set(svymi.__all__)
    assert not re.search(r"from svymi|\._[a-z]", code)


@given(st.lists(st.tuples(st.integers(1, 6), st.floats(0.5, 9)), min_size=2, max_size=12))
def test_the_ginis_influence_values_are_its_derivatives(page, rows):
    y, weights = np.array(rows).T
    found = page.Gini("y").estimate(y, weights)
    moved = [gini_by_definition(y, weights + step) for step in 1e-7 * np.eye(len(y))]
    assert found.values == pytest.approx(gini_by_definition(y, weights), abs=1e-12)
    assert_allclose(found.influence, (np.array(moved) - found.values) / 1e-7, atol=1e-6)


def test_the_ginis_se_agrees_with_a_jackknife_in_each_domain(page):
    expected = [jackknife_se(FRAME, FRAME["sex"] == sex) for sex in ("Female", "Male")]
    assert_allclose(complete(FRAME).estimate(page.Gini("income"), by="sex").bse, expected, 0.02)
    design = svymi.ReplicateDesign("w", r"r\d+", "jkn", rscales=2 / 3)
    replicated = complete(FRAME.assign(**jackknife_weights(FRAME)), design)
    assert_allclose(replicated.estimate(page.Gini("income"), by="sex").bse, expected, 1e-9)


def test_without_influence_values_the_design_jackknifes(page):
    class Bare(page.Gini):
        def estimate(self, y, weights):
            return svymi.Estimate(super().estimate(y, weights).values)

    found = complete(FRAME).estimate(Bare("income"), where="sex == 'Male'").bse.item()
    assert found == pytest.approx(jackknife_se(FRAME, FRAME["sex"] == "Male"), rel=1e-3)


def test_the_ginis_design_effect_counts_copies_of_a_row_as_one(page):
    copies = FRAME.loc[FRAME.index.repeat(4)].reset_index(names="person")
    result = complete(copies, svymi.Design(psu="person")).estimate(page.Gini("income"))
    assert result.to_frame()["deff_com"].item() == pytest.approx(4, rel=0.002)


def test_the_gini_is_pooled_by_rubins_rules(page):
    blanked = with_blanks(FRAME, "income")
    survey = svymi.impute(blanked, DESIGN, ["income"], domains="sex", m=4, seed=1)
    result = survey.estimate(page.Gini("income"), by="sex")
    each = [complete(survey.completed(i)).estimate(page.Gini("income"), by="sex") for i in range(4)]
    estimates = np.array([one.params for one in each])
    total = np.mean([one.cov_params() for one in each], axis=0) + 1.25 * np.cov(estimates.T)
    assert_allclose(result.params, estimates.mean(axis=0))
    assert_allclose(result.cov_params(), total)
    assert result.t_test([1, -1]).bse.item() ** 2 == pytest.approx([1, -1] @ total @ [1, -1])


def test_a_users_design_gives_its_own_variance(page):
    result = complete(FRAME, page.PoissonDesign("w")).total("y", by="sex")
    parts = (1 - 1 / FRAME["w"]) * (FRAME["w"] * FRAME["y"]) ** 2
    assert_allclose(result.cov_params(), np.diag(parts.groupby(FRAME["sex"]).sum()), atol=1e-9)


@pytest.fixture(scope="module")
def poisson_survey(page):
    blanked = with_blanks(FRAME[:300], "income")
    return svymi.impute(blanked, page.PoissonDesign("w"), ["income", "x", "sex"], m=2, seed=1)


@pytest.mark.parametrize(
    "analyse",
    [
        lambda s: s.quantile("income"),
        lambda s: s.proportion("sex"),
        lambda s: s.glm("income ~ x"),
        lambda s: s.calibrate({"sex": {"Female": 400, "Male": 400}}).mean("income"),
    ],
)
def test_a_users_design_serves_the_built_in_estimators(poisson_survey, analyse):
    """With weights from 1 to 4, 1 − π is about 0.68 on average over the squared weights."""
    frames = [poisson_survey.completed(0)]
    designs = poisson_survey.design, svymi.Design(weights="w")
    own, with_replacement = (analyse(svymi.ImputedSurvey.from_frames(frames, d)) for d in designs)
    assert_allclose(own.params, with_replacement.params)
    assert_allclose(own.bse / with_replacement.bse, np.sqrt(0.68), rtol=0.25)


def test_a_users_design_is_saved_and_loaded(page, poisson_survey, tmp_path):
    poisson_survey.save(tmp_path / "survey.parquet")
    loaded = svymi.load(tmp_path / "survey.parquet")
    assert loaded.design == page.PoissonDesign("w")
    before, after = (s.estimate(page.Gini("income")).to_frame() for s in (poisson_survey, loaded))
    pd.testing.assert_frame_equal(before, after)
    assert loaded.extend(1).completed(2).equals(poisson_survey.extend(1).completed(2))


def test_a_users_column_model_makes_the_draws(page):
    blanked = with_blanks(FRAME, "y")
    rules = {"y": svymi.Rule(method=page.HotDeck("sex"))}
    survey = svymi.impute(blanked, DESIGN, ["y", "sex"], rules=rules, m=2, seed=1)
    for sex, rows in survey.completed(1).groupby("sex"):
        assert rows["y"].isin(blanked["y"][blanked["sex"] == sex]).all()
    assert "ignores the design" in " ".join(str(survey.mean("y")).split())


def test_a_design_that_lacks_a_method_is_told_which():
    class Unfinished(svymi.SurveyDesign):
        weights = "w"

        def columns(self, known):
            return ["w"]

    with refused("Unfinished must define index"):
        complete(FRAME, Unfinished())


def test_a_design_that_is_no_dataclass_is_told_how_to_be_saved(page, tmp_path):
    class Plain(svymi.SurveyDesign):
        weights, columns, index = "w", page.PoissonDesign.columns, page.PoissonDesign.index

    with refused("dataclass"):
        complete(FRAME, Plain()).save(tmp_path / "survey.parquet")
