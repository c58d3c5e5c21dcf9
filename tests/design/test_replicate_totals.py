import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from svymi.design import replicate_totals
from svymi.design.replicate_totals import FunctionOfTotals, SteadyRows


@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 1]), st.integers(1, 6))
def test_remembered_totals_are_the_plain_ones(seed, share_imputed, quantities):
    rng, size = np.random.default_rng(seed), 12
    weights, imputed = rng.random((size, 4)), rng.random(size) < share_imputed
    observed, steady = rng.integers(2, size=(3, size)).astype(float), SteadyRows(~imputed)
    observed[2, 0] = np.nan
    for _ in range(8):
        rows = [np.arange(size), np.flatnonzero(~imputed), np.arange(0, size, 2)][rng.integers(3)]
        # Now and then a quantity differs in the steady rows too, as a quantile's indicator does.
        changed = imputed | (rng.random(size) < 0.05)
        fresh = rng.random((quantities, size))
        summed = np.where(changed, fresh, observed[rng.integers(3, size=quantities)])[:, rows]
        found = FunctionOfTotals(summed.copy).of_rows(weights, rows, steady)
        assert_allclose(found, (summed @ weights[rows]).T)


def test_observed_rows_are_summed_once_for_all_the_imputations(monkeypatch):
    rng, rows, cells = np.random.default_rng(1), np.arange(100), []
    weights, observed, plain = rng.random((100, 4)), rng.random(100), replicate_totals._totals

    def counting(summed, *arguments):
        cells.append(np.size(summed))
        return plain(summed, *arguments)

    monkeypatch.setattr(replicate_totals, "_totals", counting)
    steady = SteadyRows(rows >= 10)
    for _ in range(2):
        steady.totals(np.where(rows < 10, rng.random((5, 100)), observed), weights, rows)
    assert sum(cells) == 90 + 2 * 5 * 10
