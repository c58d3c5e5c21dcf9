"""The caller's choice of joblib's backend and of `n_jobs` is honoured."""

import joblib
import pytest
from samples import DESIGN, simulated, with_blanks

import svymi

INCOMPLETE = with_blanks(simulated(strata=4), "y")


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_every_backend_gives_the_same_imputations(backend):
    def impute(n_jobs):
        return svymi.impute(INCOMPLETE, DESIGN, ["y", "x"], m=4, seed=1, n_jobs=n_jobs).to_long()

    expected = impute(1)
    with joblib.parallel_config(backend=backend):
        assert impute(2).equals(expected)


def test_fit_passes_n_jobs_on_to_a_chain():
    chain = svymi.SurveyMICEData(INCOMPLETE, DESIGN, ["y", "x"], rng=1)
    assert svymi.fit("y ~ x", chain, DESIGN, m=2, n_jobs=1).bse.notna().all()
    with pytest.raises(svymi.SvymiError, match="n_jobs"):
        svymi.fit("y ~ x", chain, DESIGN, m=2, n_jobs=0)
