"""The simulated surveys of the coverage study.

Each scenario draws a complete sample and says which cells go missing. Strata keep their effects
from sample to sample; PSUs and rows are drawn afresh. `scale` multiplies the number of PSUs, and a
sample at a large scale gives the true value.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import svymi

DESIGN = svymi.Design(strata="stratum", psu="psu", weights="w")


@dataclass(frozen=True)
class Scenario:
    """`draw(rng, scale)` gives a frame, and each incomplete column's chances of a blank."""

    draw: Callable
    formula: str
    labels: tuple
    options: dict = field(default_factory=dict)
    stock_can_run: bool = True


def sample(rng, scale, strata=20, psus=3, size=20, unequal=False):
    """The design columns, and two covariates: x is continuous and g is 0 or 1."""
    count = strata * psus * scale
    sizes = 3 + rng.negative_binomial(2, 2 / (size - 1), count) if unequal else np.full(count, size)
    psu = np.repeat(np.arange(count), sizes)
    frame = pd.DataFrame({"stratum": psu // (psus * scale), "psu": psu})
    frame["w"] = rng.uniform(1, 3, len(psu))
    frame["x"] = rng.normal(size=len(psu)) + effects(rng, frame, 0, 0.3)
    frame["g"] = rng.integers(2, size=len(psu))
    return frame


def effects(rng, frame, stratum_sd=0.3, psu_sd=0.3):
    strata = frame["stratum"].max() + 1
    fixed = stratum_sd * ndtri((np.arange(strata) + 0.5) / strata)
    return fixed[frame["stratum"]] + psu_sd * rng.normal(size=frame["psu"].max() + 1)[frame["psu"]]


def noise(rng, frame, **sds):
    return effects(rng, frame, **sds) + rng.normal(size=len(frame))


def by(values):
    """About 30% missing, more often where `values` is high."""
    return expit(-1 + 0.8 * (values - values.mean()) / values.std())


def by_whole_clusters(rng, frame):
    """A quarter of the PSUs are wholly missing, and a tenth of the other rows."""
    return np.where(rng.random(frame["psu"].max() + 1) < 0.25, 1, 0.1)[frame["psu"]]


def two_psus(rng, scale):
    frame = sample(rng, scale, strata=30, psus=2)
    return frame.assign(y=noise(rng, frame, stratum_sd=1, psu_sd=0.15)), {"y": 0.3}


def unequal_clusters(rng, scale):
    frame = sample(rng, scale, unequal=True)
    return frame.assign(y=noise(rng, frame, psu_sd=0.4)), {"y": 0.3}


def informative_weights(rng, scale):
    frame = sample(rng, scale)
    frame["w"] = np.exp(rng.uniform(0, 2.5, len(frame)))
    return frame.assign(y=0.2 * frame["w"] + noise(rng, frame)), {"y": by(frame["w"])}


def at_random_on_covariate(rng, scale):
    frame = sample(rng, scale)
    return frame.assign(y=frame["x"] + noise(rng, frame)), {"y": by(frame["x"])}


def slope_by_weight(rng, scale):
    """Heavily weighted rows have a steeper slope on x, which no analysis declares."""
    frame = sample(rng, scale)
    frame["w"] = np.exp(rng.uniform(0, 2.5, len(frame)))
    y = 0.1 * frame["w"] * frame["x"] + noise(rng, frame)
    return frame.assign(y=y), {"y": by(frame["x"])}


def curve_in_weight(rng, scale):
    """Weights about as skewed as NHANES's, and an answer that follows their square root."""
    frame = sample(rng, scale)
    frame["w"] = np.exp(0.85 * rng.normal(size=len(frame))).clip(max=12)
    return frame.assign(y=np.sqrt(frame["w"]) + noise(rng, frame)), {"y": by(np.log(frame["w"]))}


def missing_clusters(rng, scale):
    frame = sample(rng, scale)
    chances = by_whole_clusters(rng, frame)
    return frame.assign(y=noise(rng, frame, psu_sd=0.5)), {"y": chances}


def informative_cluster_size(rng, scale):
    frame = sample(rng, scale, unequal=True)
    sizes = frame.groupby("psu")["w"].transform("size")
    y = 0.03 * sizes + noise(rng, frame, psu_sd=0.5)
    return frame.assign(y=y), {"y": by_whole_clusters(rng, frame)}


def rare_binary(rng, scale):
    frame = sample(rng, scale, size=30)
    chance = expit(-3.7 + 0.5 * frame["x"] + effects(rng, frame, psu_sd=0.4))
    return frame.assign(y=rng.random(len(frame)) < chance), {"y": by(frame["x"])}


def five_levels(rng, scale):
    frame = sample(rng, scale)
    utilities = [
        base + slope * frame["x"] + effects(rng, frame, 0.2, 0.4) + rng.gumbel(size=len(frame))
        for base, slope in [(1, 0), (0.5, 0.6), (0, -0.5), (-0.7, 0.3), (-2, 0)]
    ]
    y = pd.Categorical.from_codes(np.argmax(utilities, axis=0), list("abcde"))
    return frame.assign(y=y), {"y": by(frame["x"])}


def ordered_category(rng, scale):
    frame = sample(rng, scale)
    latent = frame["x"] + 1.5 * effects(rng, frame) + rng.logistic(size=len(frame))
    y = pd.cut(latent, [-np.inf, -2, -0.5, 1, 2.5, np.inf], labels=list("abcde"))
    return frame.assign(y=y), {"y": by(frame["x"])}


def ordered_in_missing_clusters(rng, scale):
    frame = sample(rng, scale, psus=6, size=10)
    latent = noise(rng, frame, psu_sd=0.8)
    y = pd.cut(latent, [-np.inf, -0.5, 0.5, 1.5, np.inf], labels=list("abcd"))
    return frame.assign(y=y), {"y": by_whole_clusters(rng, frame)}


def amount_with_zeros(rng, scale):
    frame = sample(rng, scale)
    spends = rng.random(len(frame)) < expit(0.5 - 0.5 * frame["x"] + effects(rng, frame))
    amount = np.exp(5 + 0.4 * frame["x"] + 0.8 * noise(rng, frame)).round()
    return frame.assign(y=spends * amount), {"y": by(frame["x"])}


def top_coded_amount(rng, scale):
    frame = sample(rng, scale)
    amount = np.exp(0.7 + 0.4 * frame["x"] + 0.7 * noise(rng, frame))
    return frame.assign(y=amount.clip(upper=5).round(2)), {"y": by(frame["x"])}


def count(rng, scale):
    frame = sample(rng, scale)
    rate = np.exp(0.5 + 0.4 * frame["x"] + effects(rng, frame, 0.2, 0.2)) * rng.gamma(
        3, 1 / 3, len(frame)
    )
    return frame.assign(y=rng.poisson(rate)), {"y": by(frame["x"])}


def small_domain(rng, scale):
    frame = sample(rng, scale)
    frame["small"] = (rng.random(len(frame)) < 0.06).astype(int)
    return frame.assign(y=frame["small"] + 0.5 * frame["x"] + noise(rng, frame)), {
        "y": by(frame["x"])
    }


def slope_by_domain(rng, scale):
    """As blood pressure climbs faster with age in women than in men."""
    frame = sample(rng, scale)
    y = (0.3 + 0.6 * frame["g"]) * frame["x"] + noise(rng, frame)
    return frame.assign(y=y), {"y": by(frame["x"])}


def logistic_covariate(rng, scale):
    frame = sample(rng, scale)
    chance = expit(-0.8 + 0.8 * frame["x"] + 0.5 * frame["g"] + effects(rng, frame))
    frame["y"] = (rng.random(len(frame)) < chance).astype(int)
    return frame, {"x": by(frame["y"] + frame["g"])}


def skewed_covariate(rng, scale):
    frame = sample(rng, scale, size=12)
    frame["x"] = np.exp(0.6 * frame["x"])
    frame["y"] = 0.7 * frame["x"] + noise(rng, frame)
    return frame, {"x": by(frame["y"])}


def interaction(rng, scale):
    frame = sample(rng, scale)
    frame["y"] = (
        0.3 * frame["x"] + 0.5 * frame["g"] + 0.8 * frame["x"] * frame["g"] + noise(rng, frame)
    )
    return frame, {"x": by(frame["y"])}


def squared_term(rng, scale):
    frame = sample(rng, scale, size=12)
    frame["y"] = 0.5 * frame["x"] + 0.5 * frame["x"] ** 2 + noise(rng, frame)
    return frame, {"x": by(frame["y"])}


def several_incomplete(rng, scale):
    frame = sample(rng, scale, size=12)
    frame["z"] = 0.5 * frame["x"] + noise(rng, frame)
    frame["g"] = (rng.random(len(frame)) < expit(0.6 * frame["x"] + effects(rng, frame))).astype(
        int
    )
    frame["y"] = 0.5 * frame["x"] + 0.4 * frame["z"] + 0.5 * frame["g"] + noise(rng, frame)
    return frame, {"y": 0.7 * by(frame["x"]), "z": 0.7 * by(-frame["x"]), "g": 0.2}


def he_model(correlation):
    """He's model (1): 60 clusters of 50 with equal weights, and 15 rows missing in each."""

    def draw(rng, scale):
        psu = np.repeat(np.arange(60 * scale), 50)
        shared = np.sqrt(correlation) * rng.normal(size=60 * scale)[psu]
        y = shared + np.sqrt(1 - correlation) * rng.normal(size=len(psu))
        frame = pd.DataFrame({"stratum": 0, "psu": psu, "w": 1.0, "y": y})
        return frame, {"y": np.arange(len(psu)) % 50 < 15}

    return Scenario(draw, "y ~ 1", ("y",))


WITH_X = {"auxiliary": ["x"]}
SCENARIOS = {
    "He's model, correlation 0": he_model(0),
    "He's model, correlation 0.05": he_model(0.05),
    "He's model, correlation 0.3": he_model(0.3),
    "2 PSUs per stratum": Scenario(two_psus, "y ~ 1", ("y",)),
    "Unequal clusters": Scenario(unequal_clusters, "y ~ 1", ("y",)),
    "Informative weights": Scenario(informative_weights, "y ~ 1", ("y",)),
    "Missing at random on x": Scenario(at_random_on_covariate, "y ~ 1", ("y",), WITH_X),
    "Slope that grows with the weight": Scenario(slope_by_weight, "y ~ 1", ("y",), WITH_X),
    "Curve in the weight": Scenario(curve_in_weight, "y ~ 1", ("y",)),
    "Wholly missing clusters": Scenario(missing_clusters, "y ~ 1", ("y",)),
    "Missing clusters, informative size": Scenario(informative_cluster_size, "y ~ 1", ("y",)),
    "Missing clusters, ordered category": Scenario(ordered_in_missing_clusters, "y ~ 1", ("d",)),
    "Rare binary (3%)": Scenario(rare_binary, "y ~ 1", (True,), WITH_X),
    "Five unordered levels": Scenario(
        five_levels, "y ~ 1", ("b", "e"), WITH_X, stock_can_run=False
    ),
    "Ordered category": Scenario(ordered_category, "y ~ 1", ("a", "e"), WITH_X),
    "Skewed amount with zeros": Scenario(amount_with_zeros, "y ~ 1", ("y",), WITH_X),
    "Top-coded amount": Scenario(top_coded_amount, "y ~ 1", ("y",), WITH_X),
    "Overdispersed count": Scenario(count, "y ~ 1", ("y",), WITH_X),
    "Small domain (6%)": Scenario(small_domain, "y ~ 1", ((1, "y"),), {**WITH_X, "by": "small"}),
    "Slope that differs by domain": Scenario(
        slope_by_domain, "y ~ 1", ((1, "y"),), {**WITH_X, "by": "g"}
    ),
    "Logistic, incomplete covariate": Scenario(
        logistic_covariate, "y ~ x + g", ("x",), {"family": "binomial"}
    ),
    "Skewed incomplete covariate": Scenario(skewed_covariate, "y ~ x", ("x",)),
    "Interaction": Scenario(interaction, "y ~ x * g", ("x:g",)),
    "Squared term": Scenario(squared_term, "y ~ x + I(x ** 2)", ("I(x ** 2)",)),
    "Several incomplete variables": Scenario(several_incomplete, "y ~ x + z + g", ("z", "g")),
}
