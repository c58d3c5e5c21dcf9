"""The sums-only algebra and the truncated normal, against their plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from svymi.imputation.convergence import judge
from svymi.imputation.nested import Hierarchy, cluster_effects, eliminate, marginal_terms
from svymi.imputation.training import Answers, Training
from svymi.imputation.truncated import draw_below, draw_between


@given(st.integers(0, 1000), st.booleans())
def test_elimination_equals_the_dense_inverse(seed, uneven):
    rng, n = np.random.default_rng(seed), 40
    hierarchy = Hierarchy.build({name: rng.integers(2, size=n) for name in "abc"}, n)
    variances, matrix = rng.exponential(size=3), rng.normal(size=(n, 2))
    groups = zip(variances, hierarchy.groups(), strict=True)
    shared = sum(variance * (group[:, None] == group) for variance, group in groups)
    precisions = rng.uniform(0.2, 3, n) if uneven else np.ones(n)
    inverse = np.linalg.inv(np.diag(1 / precisions) + shared)
    training = Training(Answers(matrix[:, 0], hierarchy.cluster, hierarchy), matrix, seed % 3)
    training = training.with_precisions(precisions) if uneven else training
    counts = training.answers.counts

    levels, reduction = eliminate(hierarchy, variances, counts, training.sums)
    assert_allclose(training.gram - reduction, matrix.T @ inverse @ matrix, atol=1e-9)
    effects = cluster_effects(hierarchy, levels, np.array([1.0, 0]))[hierarchy.cluster]
    assert_allclose(effects, shared @ inverse @ matrix[:, 0], atol=1e-9)
    log_determinant, explained = marginal_terms(
        hierarchy, variances[None], counts, training.answers.totals(matrix[:, 0])
    )
    log_determinant -= np.log(precisions).sum()
    assert_allclose(
        [*log_determinant, *explained], [-np.linalg.slogdet(inverse)[1], reduction[0, 0]]
    )


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, -7), (-np.inf, 1), (-1, 2), (9, 10), (3, np.inf)]
)
def test_truncated_draws_have_the_right_distribution(low, high):
    rng, lows, highs = np.random.default_rng(1), np.full(5000, low), np.full(5000, high)
    draws = draw_below(highs, rng) if low == -np.inf else draw_between(lows, highs, rng)
    assert stats.kstest(draws, stats.truncnorm(low, high).cdf).pvalue > 0.001


def test_chains_that_drift_or_sit_apart_fail():
    noise = np.random.default_rng(1).normal(size=(4, 100, 1))
    apart, drifting = noise + np.arange(4)[:, None, None], noise.cumsum(axis=1)
    assert judge(np.dstack([noise, apart, drifting]), 2)[2].tolist() == [True, False, False]
