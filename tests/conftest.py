import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot
from samples import DESIGN, simulated, with_blanks

import svymi

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def frame():
    return simulated()


@pytest.fixture(scope="session")
def survey():
    incomplete = with_blanks(simulated(), "y", "sick", "group")
    return svymi.impute(incomplete, DESIGN, domains=["sex", "group"], m=5, seed=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(autouse=True)
def no_workers_from_earlier_tests(monkeypatch):
    monkeypatch.setattr("svymi.parallel._workers_run_until", 0.0)
