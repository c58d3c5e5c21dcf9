import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, refused, simulated, with_blanks
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import svymi


def imputations(frame, column, learner, columns, design=DESIGN, count=6, **rule):
    """The imputed rows of some sweeps of one chain, end to end."""
    rules = {column: svymi.Rule(method=learner, **rule)}
    chain = svymi.SurveyMICEData(frame, design, [column, *columns], rules=rules, rng=1)
    chain.update_all(4)
    return pd.concat(chain.next_sample()[frame[column].isna()] for _ in range(count))


def test_a_noisy_learner_does_not_weaken_associations():
    """Draws from the predictions alone of an unpruned tree have slopes of about 0.15."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "c"])
    frame["y"] = (frame.sum(axis=1) / 2 + rng.normal(size=3000)).mask(
        rng.random(3000) < expit(frame["a"])
    )
    drawn = imputations(frame, "y", DecisionTreeRegressor(), "abc", svymi.Design())
    assert [drawn["y"].cov(drawn[name]) / drawn[name].var() for name in "abc"] == pytest.approx(
        [0.5] * 3, abs=0.1
    )


@pytest.mark.parametrize(
    ("column", "learner"),
    [
        ("y", DecisionTreeRegressor(min_samples_leaf=10)),
        ("sick", DecisionTreeClassifier(min_samples_leaf=10)),
    ],
)
def test_the_draws_follow_what_only_the_learner_can_find(column, learner):
    frame = simulated(size=40).assign(band=lambda d: d["x"].abs() < 0.7)
    frame["y"] = 4 * frame["band"] + np.random.default_rng(1).normal(size=len(frame))
    frame["sick"] = frame["y"] > 2
    drawn = imputations(with_blanks(frame, column), column, learner, ["x"])
    assert drawn[column].astype(float).corr(drawn["band"]) > 0.7


def test_the_draws_know_the_clusters():
    frame = simulated(size=30)
    frame["effect"] = np.sin(7.0 * (3 * frame["stratum"] + frame["psu"]) ** 2) * 3
    frame["y"] += frame["effect"]
    drawn = imputations(with_blanks(frame, "y"), "y", Ridge(), ["x"])
    assert drawn["y"].cov(drawn["effect"]) / drawn["effect"].var() == pytest.approx(1, abs=0.15)


def test_a_pipeline_imputes_a_category_with_a_rare_level():
    frame = simulated().assign(grade=lambda d: np.where(d["y"] > 0, "high", "low"))
    frame = with_blanks(frame, "grade")
    frame.loc[frame["grade"].first_valid_index(), "grade"] = "rare"
    learner = make_pipeline(StandardScaler(), LogisticRegression())
    drawn = imputations(frame, "grade", learner, ["y"])
    assert ((drawn["grade"] == "high") == (drawn["y"] > 0)).mean() > 0.85


def test_whole_numbers_stay_whole_and_within_their_bounds():
    frame = with_blanks(
        simulated().assign(days=lambda d: (3 + 2 * d["y"]).round().clip(0, 7)), "days"
    )
    drawn = imputations(frame, "days", Ridge(), ["x"], bounds=(0, 7))
    assert set(drawn["days"]) == set(range(8))


def test_one_seed_gives_one_result_and_the_learner_stays_unfitted():
    learner, frame = DecisionTreeRegressor(splitter="random"), with_blanks(simulated(), "y")
    first, second = (imputations(frame, "y", learner, ["x"], count=1) for _ in range(2))
    assert first.equals(second)
    assert not hasattr(learner, "tree_")


def test_a_learner_can_serve_the_outcome_of_an_interaction():
    frame = simulated(size=30)
    frame["y"] = 2 * frame["x"] * (frame["sex"] == "Male") + np.random.default_rng(1).normal(
        size=720
    )
    rules = {"y": svymi.Rule(method=DecisionTreeRegressor(max_depth=4))}
    chain = svymi.SurveyMICEData(
        with_blanks(frame, "x", "y"), DESIGN, ["x"], rules=rules, analyses="y ~ x * sex", rng=1
    )
    chain.update("x")
    chain.update_all(10)
    rows = np.setdiff1d(chain.ix_miss["x"], chain.ix_miss["y"])
    drawn = pd.concat(chain.next_sample().iloc[rows] for _ in range(12))
    observed = frame.drop(index=frame.index[np.union1d(chain.ix_miss["x"], chain.ix_miss["y"])])
    correlations, expected = (
        [each["x"].corr(each["y"]) for _, each in part.groupby("sex")] for part in (drawn, observed)
    )
    assert correlations == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(
    ("column", "learner", "message"),
    [
        ("sick", Ridge(), "no classifier"),
        ("sick", RidgeClassifier(), "no predict_proba"),
        ("y", LogisticRegression(), "Use a regressor"),
        ("y", Ridge, "must be a name, an instance"),
    ],
)
def test_a_learner_that_does_not_suit_the_column_is_refused(column, learner, message):
    with refused(message):
        imputations(with_blanks(simulated(), column), column, learner, ["x"])
