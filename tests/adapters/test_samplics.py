import pandas as pd
import pytest
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi.adapters import samplics


def test_both_engines_give_one_table():
    frame = with_blanks(simulated(), "group")
    default, other = (
        svymi.fit("group ~ 1", frame, DESIGN, by="sex", m=3, seed=1, engine=engine)
        for engine in ("default", "samplics")
    )
    pd.testing.assert_frame_equal(default.to_frame(), other.to_frame(), rtol=1e-8)
    assert "by samplics" in " ".join(str(other).split())


def test_the_numbers_come_from_samplics(survey, monkeypatch):
    estimator = samplics._samplics().TaylorEstimator
    original = estimator.estimate

    def doubled(self, y, **options):
        original(self, 2 * y, **options)

    monkeypatch.setattr(estimator, "estimate", doubled)
    theirs, ours = (survey.mean("y", engine=engine) for engine in ("samplics", "default"))
    assert [*theirs.params, *theirs.bse] == pytest.approx([*2 * ours.params, *2 * ours.bse])


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda s, **k: s.quantile("y", **k), "quantile"),
        (lambda s, **k: s.glm("w ~ x", "poisson", **k), "Poisson"),
        (lambda s, **k: s.glm("group ~ x", "multinomial", **k), "multinomial"),
        (lambda s, **k: s.apply(len, **k), "apply"),
        (lambda s, **k: s.mean("y", by="sex", **k).t_test([1, -1]), "covariances between"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(survey, call, named):
    with refused(f"(?i)samplics' cannot do .*{named}"):
        call(survey, engine="samplics")
