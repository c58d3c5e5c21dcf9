"""A matrix that is kept up to date equals one that is built afresh."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from svymi.data.columns import Column
from svymi.imputation.encoders import Indicators, Linear, NormalScore, Skipped, Spline
from svymi.imputation.features import FeatureStore, Layout, multiply
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.predictors import ROWS_WORTH_SPARING, Predictors

SHARES = st.sampled_from([0, 0.02, 0.4])


@given(st.integers(0, 99), st.sampled_from([300, 2 * ROWS_WORTH_SPARING]), SHARES, SHARES, SHARES)
@settings(max_examples=40)
def test_a_matrix_follows_the_imputations(seed, size, of_count, of_amount, of_level):
    rng = np.random.default_rng(seed)
    whole = {
        "count": rng.poisson(9, size).astype(float),
        "amount": rng.lognormal(size=size),
        "level": rng.integers(4, size=size).astype(float),
    }
    gaps = {
        name: rng.random(size) < share
        for name, share in zip(whole, (of_count, of_amount, of_level), strict=True)
    }
    columns = {name: Column(name, np.where(gaps[name], np.nan, whole[name])) for name in whole}
    score, line = NormalScore.of("count", whole["count"]), Linear.of("amount", whole["amount"])
    levels, curve = Indicators.of("level", whole["level"]), Spline.parts(score, whole["count"])[1]
    terms = [(score,), (levels,), (Skipped("level", 0.1),), (curve, levels), (line, score, levels)]
    layout, rows = Layout(dict.fromkeys(terms, 1), 1), rng.permutation(size)[size // 4 :]
    store = FeatureStore(columns, {name: values.copy() for name, values in whole.items()})
    predictors = Predictors(store, layout, Hierarchy.build({}, size), rows)

    for changed in ([], ["count"], ["level", "amount"], list(whole)):
        for name in changed:
            draws = rng.choice(whole[name], gaps[name].sum())
            draws[::5] = np.nan  # A gate has shut.
            store.write(name, np.flatnonzero(gaps[name]), draws)
        values = {name: each[rows] for name, each in store.values.items()}
        afresh = [multiply([encoder.encode(values) for encoder in term]) for term in layout.spans]
        assert_allclose(predictors.matrix.T[1:], np.vstack(afresh), rtol=1e-5, atol=1e-5)
