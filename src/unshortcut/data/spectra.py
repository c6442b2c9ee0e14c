"""Columns whose headers are wavelengths, and another instrument's grid of them."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from unshortcut.core.dataset import Schema
from unshortcut.data.cells import Column
from unshortcut.data.column_formats import fit_format, read_cells
from unshortcut.data.roles import free_columns
from unshortcut.data.table import Table
from unshortcut.utils.errors import UnshortcutError

FEWEST_POINTS = 5
_HEADER = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)(\D*|\D*cm\D*1\W?)", re.I)


def wavelengths(names: Iterable[str]) -> dict[str, float]:
    """The largest set of headers that differ only by a number, in rising order. It may be empty.

    >>> wavelengths(["age", "1000nm", "998nm", "996nm", "994nm", "992.5nm", "pc1"])
    {'992.5nm': 992.5, '994nm': 994.0, '996nm': 996.0, '998nm': 998.0, '1000nm': 1000.0}
    """
    families: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for name in sorted(names):
        if found := _HEADER.fullmatch(name):
            families[found[1].lower(), found[3].lower()][name] = float(found[2].replace(",", "."))
    largest = max(families.values(), key=len, default={})
    if len(largest) < FEWEST_POINTS or len(set(largest.values())) < len(largest):
        return {}
    return dict(sorted(largest.items(), key=lambda item: item[1]))


def match_wavelengths(table: Table, like: Schema) -> None:
    """Replace the table's spectrum by one on the model's wavelengths, interpolated if need be."""
    known = wavelengths(like.columns) if like.table_columns else {}
    inputs = set(like.numeric)
    wanted = {name: value for name, value in known.items() if name in inputs}
    if not wanted or known.keys() & set(like.categorical) or not _is_grid(known):
        return  # numbered features, which go by name alone
    beside = set(like.columns) - known.keys()
    given = wavelengths(name for name in free_columns(table, like.roles) if name not in beside)
    by_value = {value: name for name, value in given.items()}
    if all(name in table.columns for name in wanted):
        columns = {name: table.columns[name] for name in wanted}
    elif all(value in by_value for value in wanted.values()):
        columns = {name: table.columns[by_value[value]] for name, value in wanted.items()}
    elif given:
        columns = _interpolated(table, given, wanted, like)
    else:
        return  # it has no spectrum, which the reader reports
    table.columns = {n: c for n, c in table.columns.items() if n not in given} | columns


def _is_grid(axis: dict[str, float]) -> bool:
    """Whether the numbers rise steadily, and do not merely count the columns."""
    points = np.array([*axis.values()])
    steps = np.diff(points)
    counts = points[0] in (0, 1) and np.median(steps) == 1
    return not counts and bool(np.mean(_step_ratios(steps) <= 2) >= 0.95)


def _step_ratios(steps: np.ndarray) -> np.ndarray:
    """Each step between wavelengths, as a multiple of the median of those around it."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 2, mode="reflect"), 5)
    return steps / np.median(around, axis=1)


def _interpolated(
    table: Table, given: dict[str, float], wanted: dict[str, float], like: Schema
) -> dict[str, Column]:
    from scipy.interpolate import CubicSpline

    have, want = np.array([*given.values()]), np.array([*wanted.values()])
    _check_cover(table, have, want)
    # Points far outside the model's range have no bearing on it, so they are not even read.
    first, last = np.searchsorted(have, want[[0, -1]])
    near = slice(max(first - FEWEST_POINTS, 0), last + FEWEST_POINTS)
    names, models = list(given)[near], list(wanted)
    nearest = np.searchsorted(want, have[near]).clip(max=len(want) - 1)
    forms = (like.formats.get(models[at]) for at in nearest)
    spectra = np.array(
        [
            read_cells(table, name, form or fit_format(table.columns[name], name))
            for name, form in zip(names, forms, strict=True)
        ]
    )
    gaps = np.isnan(spectra)
    for row in np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)):
        there = ~gaps[:, row]
        spectra[:, row] = np.interp(have[near], have[near][there], spectra[there, row])
    values = CubicSpline(have[near], np.nan_to_num(spectra))(want)
    # Beside an empty cell a value stays missing, and is reported like any other.
    below = (np.searchsorted(have[near], want) - 1).clip(0, len(names) - 2)
    values[gaps[below] | gaps[below + 1]] = np.nan
    table.notes.append(f"Interpolated the spectra from {_span(have)} to the model's {_span(want)}.")
    return {name: Column.of(column) for name, column in zip(wanted, values, strict=True)}


def _check_cover(table: Table, have: np.ndarray, want: np.ndarray) -> None:
    steps, slack = np.diff(have), 0.5 + 1e-6  # a reading stands for half a step on each side
    if have[0] - want[0] > slack * steps[0] or want[-1] - have[-1] > slack * steps[-1]:
        low, high = max(have[0], want[0]), min(have[-1], want[-1])
        refit = f"fit again with --range {low:g}:{high:g}" if low < high else "check their unit"
        raise UnshortcutError(
            f"{table.source} has {_span(have)}, which do not cover the model's {_span(want)}. "
            f"Give spectra that do, or {refit}."
        )
    # On the model's own grid one skipped point is a lost column; on another it may be rounding.
    is_own_grid = np.isin(have[(have >= want[0]) & (have <= want[-1])], want).all()
    for hole in np.flatnonzero(_step_ratios(steps) > (1.5 if is_own_grid else 2.5)):
        low, high = have[hole : hole + 2]
        if len(needed := want[(want > low) & (want < high)]):
            raise UnshortcutError(
                f"{table.source} has no wavelengths between {low:g} and {high:g}, where the model "
                f"reads {len(needed):,}, such as {needed[0]:g}. Add those columns."
            )


def _span(points: np.ndarray) -> str:
    return f"{len(points):,} wavelengths ({points[0]:g} to {points[-1]:g})"
