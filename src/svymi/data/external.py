"""Reading imputations that were made elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from svymi.arrays import Mask
from svymi.data.columns import missing_cells, read_column
from svymi.data.comparison import differing_cells, varying_cells
from svymi.data.completed import Variable
from svymi.data.expressions import Expression
from svymi.data.frames import as_frame, as_names, require_columns
from svymi.errors import SvymiError, listing

# The column that numbers the data sets and the one that identifies a row, in mice and in Stata.
LONG_LAYOUTS = {".imp": ".id", "_mi_m": "_mi_id"}
# The column of `to_long` that marks the rows inside `impute`'s `where`.
UNIVERSE = ".universe"
LEAST_CHANCE_ALIKE = 1e-3


def stack(
    versions: Sequence[pd.Series], imputed: Mask, counted: Mask
) -> tuple[pd.Series, Variable]:
    """The first version of a column in a dtype that holds them all, and its imputed cells."""
    name, size, rows = str(versions[0].name), len(imputed), np.flatnonzero(imputed)
    parts = [
        versions[0],
        *(pd.Series(v.array.take(rows), dtype=v.dtype, copy=False) for v in versions),
    ]
    if any(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        dtypes = [part.astype("category").dtype for part in parts]
        widest = sorted(dtypes, key=lambda dtype: -len(dtype.categories))
        levels = pd.Index(dict.fromkeys(level for d in widest for level in d.categories))
        parts = [
            part.astype("category").cat.set_categories(levels, widest[0].ordered) for part in parts
        ]
    joined = pd.concat(parts, ignore_index=True).rename(name)
    column = read_column(joined, np.concatenate([counted, np.tile(counted[rows], len(versions))]))
    draws = column.values[size:].reshape(len(versions), len(rows))
    variable = Variable(
        column.with_values(column.values[:size].copy()), rows, draws, frozenset([name])
    )
    return joined.iloc[:size].copy().set_axis(versions[0].index), variable


def merge_frames(
    frames: Sequence[pd.DataFrame], observed: pd.DataFrame | None, counted: Mask
) -> tuple[pd.DataFrame, dict[str, Variable]]:
    """One frame and the imputed cells: those that vary, or that `observed` lacks."""
    merged, stored = {}, {}
    for name in frames[0].columns:
        versions = [frame[name] for frame in frames]
        imputed = varying_cells(versions)
        if observed is not None and name in observed:
            absent = missing_cells(observed[name])
            imputed |= absent & ~missing_cells(versions[0])
            _require_observed_kept(observed[name], versions[0], ~absent & ~imputed)
        if imputed.any():
            merged[name], stored[name] = stack(versions, imputed, counted)
        else:
            merged[name] = versions[0].copy()
    return pd.DataFrame(merged, copy=False), stored


def require_variation(variables: Iterable[Variable], counted: Mask) -> None:
    """Refuse a column that was filled alike in every data set, unless that could be chance."""
    alike = []
    for variable in variables:
        draws = variable.draws[:, counted[variable.rows]]
        if (draws == draws[0]).all():
            observed = variable.observed()[counted]
            shares = pd.Series(observed).value_counts(normalize=True).to_numpy()
            if np.sum(shares ** len(draws)) ** draws.shape[1] < LEAST_CHANCE_ALIKE:
                alike.append(variable.name)
    if alike:
        raise SvymiError(
            f"The missing values of {listing(alike)} were filled alike in every data set, as by a "
            "mean or a prediction, so the standard errors would be too small.",
            "Use svymi.impute, or an imputer that draws at random. If the values are known for "
            "certain, fill them in the observed data too.",
        )


def aligned_frames(
    frames: Iterable[Any], observed: Any
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """The completed frames and the observed one, checked to hold the same rows in one order."""
    if hasattr(frames, "columns") or not isinstance(frames, Iterable):
        raise SvymiError("frames must be a list of DataFrames. For one data set, pass [frame].")
    completed = [as_frame(frame, "each of frames") for frame in frames]
    if not completed:
        raise SvymiError("frames is empty. Pass one DataFrame for each imputation.")
    if len({id(frame) for frame in completed}) < len(completed) and completed[0] is completed[-1]:
        raise SvymiError(
            "frames holds the same object more than once, so it has no variation between "
            "imputations. MICEData.next_sample() reuses its frame: use from_mice, or .copy() each."
        )
    first = completed[0]
    for frame in completed[1:]:
        if odd := set(frame.columns) ^ set(first.columns):
            raise SvymiError(f"The column(s) {listing(sorted(odd))} are not in every data set.")

    def align(frame: pd.DataFrame) -> pd.DataFrame:
        if len(frame) != len(first):
            raise SvymiError(
                f"The data sets must hold the same rows; found {len(first):,} and {len(frame):,}."
            )
        shuffled = not frame.index.equals(first.index) and frame.index.is_unique
        return frame.loc[first.index] if shuffled and first.index.isin(frame.index).all() else frame

    original = None if observed is None else align(as_frame(observed, "observed"))
    return [align(frame) for frame in completed], original


def split_long(
    data: Any, imputation: str | None, identifier: str | Sequence[str] | None
) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    """Stacked data sets as frames in one row order, and data set 0 if it is the observed."""
    frame = as_frame(data, "frame")
    imputation = imputation or next((name for name in LONG_LAYOUTS if name in frame), None)
    keys = list(as_names(identifier or LONG_LAYOUTS.get(imputation or ""), "id"))
    if imputation is None or not keys:
        raise SvymiError(
            "Pass imputation=, the column that numbers the data sets, and id=, the column that "
            "identifies a respondent across them."
        )
    require_columns([imputation, *keys], frame.columns)
    for name in (imputation, *keys):
        if absent := int(missing_cells(frame[name]).sum()):
            raise SvymiError(
                f"Column {name!r} is missing in {absent:,} row(s). Every row needs it."
            )
    respondent = frame.groupby(keys, sort=True, observed=True).ngroup().to_numpy()
    if frame[imputation].nunique() > max(respondent.max() + 1, 100):
        raise SvymiError(
            f"imputation={imputation!r} has more values than id={listing(keys)}. Are they swapped?"
        )
    parts = {}
    for number, rows in frame.groupby(imputation, sort=True, observed=True).indices.items():
        counts = np.bincount(respondent[rows], minlength=respondent.max() + 1)
        if (counts != 1).any():
            raise SvymiError(
                f"Each {listing(keys)} must appear once in every data set, but in {imputation} = "
                f"{number}, {(counts == 0).sum():,} are absent and {(counts > 1).sum():,} "
                "repeated. From Stata, convert to the flong style first."
            )
        part = frame.iloc[rows[np.argsort(respondent[rows])]].drop(
            columns=[imputation, "_mi_miss"], errors="ignore"
        )
        parts[number] = part.reset_index(drop=True)
    zero = next((number for number in parts if str(number) in ("0", "0.0")), None)
    others = [part for number, part in parts.items() if number != zero]
    is_observed = (
        zero is not None
        and others
        and _is_observed(parts[zero], others, imputation in LONG_LAYOUTS)
    )
    observed = parts.pop(zero) if is_observed else None
    return list(parts.values()), observed


def _is_observed(zero: pd.DataFrame, others: Sequence[pd.DataFrame], expected: bool) -> bool:
    """Python users number imputations from 0, and skip patterns leave gaps in those too."""
    gaps = {name: missing_cells(zero[name]) for name in zero}
    if any(
        gap.any() and not any(missing_cells(o[name]).any() for o in others)
        for name, gap in gaps.items()
    ):
        return True
    varying = {name: varying_cells([frame[name] for frame in (zero, *others)]) for name in zero}
    only_gaps_vary = not any((varying[name] & ~gap).any() for name, gap in gaps.items())
    return only_gaps_vary and (expected or any(cells.any() for cells in varying.values()))


def plausible_values(
    frame: pd.DataFrame, scales: Mapping[str, Sequence[str]], counted: Mask
) -> tuple[pd.DataFrame, dict[str, Variable]]:
    """A new, wholly imputed column for each scale."""
    if not isinstance(scales, Mapping) or not scales:
        raise SvymiError("Name each scale and its columns, as in {'math': ['pv1math', 'pv2math']}.")
    columns = {scale: as_names(names, scale) for scale, names in scales.items()}
    sizes = {len(names) for names in columns.values()}
    if len(sizes) > 1 or min(sizes) < 2:
        raise SvymiError(
            "Every scale needs the same number of plausible values, at least 2; found "
            f"{listing(sorted(sizes))}."
        )
    merged, stored = frame.copy(), {}
    for scale, names in columns.items():
        require_columns(names, frame.columns)
        if scale in frame:
            raise SvymiError(f"There is already a column {scale!r}. Give the scale another name.")
        versions = [frame[name].rename(scale) for name in names]
        merged[scale], stored[scale] = stack(versions, np.ones(len(frame), dtype=bool), counted)
    return merged, stored


def flagged_cells(
    frame: pd.DataFrame, flags: Mapping[str, str], counted: Mask
) -> dict[str, Variable]:
    """The cells of a singly imputed file that its flags mark."""
    if not isinstance(flags, Mapping) or not flags:
        raise SvymiError("Give each imputed column its flag, as in {'RACER': 'RACEFL == 1'}.")
    require_columns(flags, frame.columns)
    stored = {}
    for name, text in flags.items():
        condition = Expression.parse(text, list(frame.columns))
        columns = {flag: read_column(frame[flag], counted) for flag in condition.columns}
        flagged = condition.holds(columns, may_match_nothing=False)
        if unknown := np.count_nonzero(np.isnan(flagged) & counted):
            raise SvymiError(
                f"The flag {text!r} is missing in {unknown:,} row(s). If a blank means 'not "
                "imputed', fill it with .fillna(0)."
            )
        _, stored[name] = stack([frame[name]], flagged == 1, counted)
    return stored


def _require_observed_kept(observed: pd.Series, completed: pd.Series, kept: Mask) -> None:
    changed = differing_cells(observed, completed) & kept
    if (
        changed.any()
        and types.is_float_dtype(observed.dtype)
        and types.is_float_dtype(completed.dtype)
    ):
        # A round trip through text or single precision is no change.
        old, new = (
            series.to_numpy(dtype=float, na_value=np.nan) for series in (observed, completed)
        )
        changed &= ~np.isclose(old, new, rtol=1e-6)
    if changed.any():
        raise SvymiError(
            f"Column {observed.name!r} has {changed.sum():,} observed value(s) that differ in the "
            "completed data. Check that the frames hold the same rows in the same order."
        )
