"""Which columns predict a column, and which of them nearly repeat it."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from svymi.arrays import Floats
from svymi.imputation import screening
from svymi.imputation.encoders import Encoder
from svymi.imputation.model_data import ModelData

# Partners are sought among the columns that this share of a column's missing rows lack too, and a
# pattern of them gets a model of its own if it has this share of those rows.
LEAST_SHARED_GAPS = 0.05


def choose_predictors(data: ModelData, name: str, outcomes: Collection[str]) -> list[str]:
    """All the other columns, or on a wide file the best. Its `outcomes` guide it instead."""
    specification = data.specification
    # A follow-up is empty exactly where its gate is shut, so it would freeze the gate's draws.
    barred = {n for each in (name, *outcomes) for n in (each, *data.follow_ups(each))}
    chosen = (specification.formulas.get(name) or specification.rule(name)).predictors
    allowed = [
        n for n in specification.columns if n not in barred and (chosen is None or n in chosen)
    ]
    widths = {n: sum(each.width for each in data.terms.encoders[n].unshrunk) for n in allowed}
    is_narrow = sum(widths.values()) <= screening.MOST_FEATURES
    if chosen is not None or is_narrow or not _response(data, name).width:
        return allowed
    required = specification.declared_columns
    shortlist = _shortlist(data, name, {n: width for n, width in widths.items() if width})
    best = screening.best_predictors(*_main_features(data, name, shortlist), required)
    return [n for n in allowed if n in best or not widths[n]]


def find_partners(
    data: ModelData, name: str, predictors: Sequence[str], modelled: Collection[str]
) -> set[str]:
    """The columns that nearly repeat it and are missing with it."""
    gaps = data.missing[name]
    candidates = [
        other
        for other in predictors
        if other in modelled
        and data.levels.get(other) == data.levels.get(name)
        and not (name in data.gates and other in data.gates[name].upstream)
        and np.isin(gaps, data.missing[other], kind="table").sum()
        >= max(LEAST_SHARED_GAPS * len(gaps), 1)
    ]
    if not (candidates and data.has_built_in_model(name) and _response(data, name).width):
        return set()
    return screening.partners(*_main_features(data, name, predictors), candidates)


def _shortlist(data: ModelData, name: str, widths: Mapping[str, int]) -> list[str]:
    """The columns that are most correlated with it, which are all that selection need try."""
    required = data.specification.declared_columns
    observed = (~np.isnan(data.columns[name].values)).astype(np.float32)
    response = data.store[_response(data, name)] * observed
    response -= response.sum(axis=1, keepdims=True) / observed.sum() * observed

    def strength(other: str) -> float:
        if other in required:
            return np.inf
        features = data.store[data.terms.encoders[other].unshrunk[0]]
        squares = np.square(features) @ observed - np.square(features @ observed) / observed.sum()
        explained = np.sum((response @ features.T) ** 2 / (squares.clip(0) + 1))
        return float(explained / np.sqrt(widths[other]))

    ranked = sorted(widths, key=strength, reverse=True)
    room = np.cumsum([widths[other] for other in ranked]) <= 2 * screening.MOST_FEATURES
    return [other for other, fits in zip(ranked, room, strict=True) if fits or other in required]


def _main_features(
    data: ModelData, name: str, others: Sequence[str]
) -> tuple[dict[str, Floats], Floats]:
    """Some columns' main effects in the rows where this one is observed, and its own."""
    rows, _ = data.training(name, data.terms.layout(()))
    features = {
        other: np.concatenate([rows.encoded(each) for each in data.terms.encoders[other].unshrunk])
        for other in others
    }
    return features, rows.encoded(_response(data, name))


def _response(data: ModelData, name: str) -> Encoder:
    encoders = data.terms.encoders[name]
    return encoders.unshrunk[0] if encoders.is_category else encoders.crossable[0]
