import pytest
from samples import DESIGN, refused, simulated, with_blanks

import svymi

INCOMPLETE = with_blanks(simulated(), "y")


def impute(**options):
    return svymi.impute(INCOMPLETE, DESIGN, ["y", "x", "sex"], m=2, seed=1, **options)


CROSSINGS = [
    lambda s: s.mean("y", by="group"),
    lambda s: s.mean("y", where="group == 'a'"),
    lambda s: s.glm("y ~ group"),
    lambda s: s.assign(high="y > 0").association("high", "group"),
    lambda s: s.apply(lambda frame, weights: weights @ frame["y"], by="group"),
    lambda s: s.table_one(["y"], by="group"),
]


@pytest.mark.parametrize("analyse", CROSSINGS)
def test_crossing_an_imputed_column_with_one_left_out_is_refused(analyse):
    with refused("'y' was imputed without 'group'"):
        analyse(impute())
    assert str(analyse(impute(strict=False)))
    assert str(analyse(impute(domains="group")))


def test_complete_columns_may_be_crossed_freely():
    assert len(impute().mean("x", by="group").params) == 3


@pytest.mark.parametrize("formula", ["y ~ x * sex", "y ~ x + I(x**2)"])
def test_interactions_and_curves_must_be_declared(formula):
    with refused(r"lacks .* analyses=\["):
        impute().glm(formula)
    assert impute(analyses=formula).glm(formula).bse.notna().all()


def test_an_unplanned_domain_gets_a_note():
    assert "did not plan" in str(impute().mean("y", by="sex"))
    assert "did not plan" not in str(impute(domains="sex").mean("y", by="sex"))


@pytest.mark.parametrize("subgroup", [{"by": "sex"}, {"where": "sex == 'Male'"}])
def test_a_regression_in_a_subgroup_must_be_declared(subgroup):
    with refused("lacks 'x × sex'"):
        impute().glm("y ~ x", **subgroup)
    assert impute(analyses="y ~ (x) * C(sex)").glm("y ~ x", **subgroup).bse.notna().all()
    assert impute().glm("y ~ x", where="x < 2").bse.notna().all()
