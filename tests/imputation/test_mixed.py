"""The sums-only algebra and the truncated normal, against their plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from svymi.imputation.convergence import judge
from svymi.imputation.mixed.hierarchy import Covariance, Hierarchy, marginal_terms
from svymi.imputation.mixed.truncated import draw_below, draw_between


@given(st.integers(0, 1000), st.booleans())
def test_elimination_equals_the_dense_inverse(seed, uneven):
    rng, n = np.random.default_rng(seed), 40
    hierarchy = Hierarchy.build({name: rng.integers(2, size=n) for name in "abc"}, n)
    variances, matrix = rng.exponential(size=3), rng.normal(size=(n, 2))
    groups = zip(variances, hierarchy.groups(), strict=True)
    shared = sum(variance * (group[:, None] == group) for variance, group in groups)
    precisions = rng.uniform(0.2, 3, n) if uneven else np.ones(n)
    inverse = np.linalg.inv(np.diag(1 / precisions) + shared)
    counts = np.bincount(hierarchy.cluster, precisions)
    sums = np.column_stack([np.bincount(hierarchy.cluster, precisions * x) for x in matrix.T])

    covariance = Covariance(hierarchy, variances, counts)
    reduction = covariance.reduction(sums)
    assert_allclose(
        (matrix.T * precisions) @ matrix - reduction, matrix.T @ inverse @ matrix, atol=1e-9
    )
    effects = covariance.effects(sums[:, 0])[hierarchy.cluster]
    assert_allclose(effects, shared @ inverse @ matrix[:, 0], atol=1e-9)
    log_determinant, explained = marginal_terms(hierarchy, variances[None], counts, sums[:, 0])
    log_determinant -= np.log(precisions).sum()
    assert_allclose(
        [*log_determinant, *explained], [-np.linalg.slogdet(inverse)[1], reduction[0, 0]]
    )


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, -5), (-np.inf, 1), (-1, 2), (9, 10), (3, np.inf)]
)
def test_truncated_draws_have_the_right_distribution(low, high):
    rng, lows, highs = np.random.default_rng(1), np.full(5000, low), np.full(5000, high)
    draws = draw_below(highs, rng) if low == -np.inf else draw_between(lows, highs, rng)
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).pvalue > 0.001


def test_chains_that_drift_or_sit_apart_fail():
    noise = np.random.default_rng(1).normal(size=(4, 100, 1))
    apart, drifting = noise + np.arange(4)[:, None, None], noise.cumsum(axis=1)
    assert [judge(traces, 2).converged for traces in (noise, apart, drifting)] == [
        True,
        False,
        False,
    ]
