"""A comparison of methods as text, Markdown, CSV, JSON or a plot."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unshortcut.core.tasks import TASKS
from unshortcut.core.tasks.scoring import Figures
from unshortcut.data.writing import write_table
from unshortcut.utils.errors import UnshortcutError, listing
from unshortcut.utils.files import PathLike, atomic_write
from unshortcut.utils.formatting import table

_FORMATS = (".md", ".csv", ".json", ".png", ".svg", ".pdf")
_HEADINGS = {"worst_group": "worst group", "mean_group": "mean over groups", "": "over all rows"}


def check_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _FORMATS:
        raise UnshortcutError(f"Cannot write {path}: end its name with one of {listing(_FORMATS)}.")


def render_comparison(result: Figures) -> str:
    parts = [
        f"{title}\n{table(head, rows, left=left)}" for title, head, rows, left in _tables(result)
    ]
    return "\n\n".join([*parts, "\n".join(_notes(result))])


def write_comparison(result: Figures, path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        rows = [{k: v for k, v in row.items() if k != "runs"} for row in result["methods"]]
        write_table(pd.DataFrame(rows), path)
        return
    with atomic_write(path) as partial:
        if suffix == ".md":
            partial.write_text(_markdown(result), "utf-8")
        elif suffix == ".json":
            partial.write_text(json.dumps(result, indent=2, allow_nan=False) + "\n", "utf-8")
        else:
            _plot(result).savefig(partial, dpi=150)


def _headings(result: Figures) -> dict[str, str]:
    """The task's figures by JSON key, from the worst group's to that of all rows."""
    return {key: _HEADINGS[key.rpartition("_")[0]] for key in TASKS[result["task"]].summary_keys}


def _is_share(result: Figures) -> bool:
    return TASKS[result["task"]].higher_is_better


def _measure(result: Figures) -> str:
    measure = TASKS[result["task"]].measure
    return f"{measure.capitalize()} (%)" if _is_share(result) else measure.upper()


def _cell(result: Figures, value: float | None, spread: float | None = None) -> str:
    if value is None:
        return "failed"
    factor, form = (100, ".1f") if _is_share(result) else (1, ".3g")
    return " ± ".join(f"{factor * part:{form}}" for part in (value, spread) if part is not None)


def _tables(result: Figures) -> list[tuple[str, list[str], list[list[str]], int]]:
    """Each table's title, header and rows, and how many of its columns are words."""
    headings, methods = _headings(result), result["methods"]
    rows = [
        [
            row["method"],
            row["told"],
            *(_cell(result, row.get(name), row.get(f"{name}_spread")) for name in headings),
            f"{row['seconds']:.1f}" if "seconds" in row else "-",
        ]
        for row in methods
    ]
    header = ["method", "told", *headings.values(), "seconds"]
    tables = [(f"{_measure(result)} on {result['tested_on']}", header, rows, 2)]
    values = list(dict.fromkeys(run["left_out"] for run in methods[0]["runs"]))
    if values != [None]:
        *_, overall = headings

        def mean(row: Figures, value: str) -> str:
            found = [run.get(overall) for run in row["runs"] if run["left_out"] == value]
            return _cell(result, None if None in found else float(np.mean(found)))

        rows = [[row["method"], *(mean(row, value) for value in values)] for row in methods]
        title = f"{_measure(result)} over all rows, by the value left out"
        tables.append((title, ["method", *values], rows, 1))
    return tables


def _notes(result: Figures) -> list[str]:
    methods, rule = result["methods"], result["selection"]
    but = " (auto searches as fit does)" * any(row["method"] == "auto" for row in methods)
    notes = [
        *result["notes"],
        f"Each method chose among at most {result['budget']} settings{but}, "
        + (f"by the {rule} rule." if rule else "by its own rule."),
        f"± is the standard deviation over {result['seeds']} seeds."
        if result["seeds"] > 1
        else "One seed: --seeds 3 shows the spread.",
    ]
    if moved := [r["method"] for r in methods if r["runs"][0].get("moved_threshold")]:
        notes.append(
            f"The thresholds of {listing(moved, 20)} were moved to count classes equally, as the "
            "other methods do."
        )
    if rule == "oracle":
        notes.append(
            "ORACLE: the settings were chosen on the test rows, so the figures are too good."
        )
    for row in methods:
        if "error" in row:
            notes.append(f"{row['method']} failed: {row['error']}")
        elif any(run["only_answer"] is not None for run in row["runs"]):
            notes.append(
                f"{row['method']} gave one answer for every test row, in at least one run."
            )
    return notes


def _markdown(result: Figures) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))

    def line(cells: list[str]) -> str:
        return "| " + " | ".join(map(escaped, cells)) + " |"

    parts = []
    for title, header, rows, left in _tables(result):
        rule = ["---"] * left + ["---:"] * (len(header) - left)
        parts += [escaped(title), "\n".join(map(line, (header, rule, *rows)))]
    return "\n\n".join([*parts, *map(escaped, _notes(result))]) + "\n"


def _plot(result: Figures) -> Any:
    # A bare Figure needs no display, and leaves pyplot's global state alone.
    from matplotlib.figure import Figure

    rows = [row for row in result["methods"] if "error" not in row][::-1]
    (worst, *_, overall), places = _headings(result), np.arange(len(rows))
    factor = 100 if _is_share(result) else 1
    low, high, spread = (
        factor * np.array([row[name] or 0 for row in rows])
        for name in (worst, overall, f"{worst}_spread")
    )
    figure = Figure(figsize=(8, 1.6 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.scatter(high, places, facecolor="white", edgecolor="0.35", label="over all rows", zorder=3)
    axes.errorbar(low, places, xerr=spread, fmt="o", color="#1f63b0", label="worst group", zorder=4)
    axes.set_yticks(places, [row["method"] for row in rows])
    axes.set(xlabel=_measure(result), ylim=(-0.6, len(rows) - 0.4))
    axes.grid(color="0.92")
    told = axes.secondary_yaxis("right")
    told.set_yticks(places, [f"told {row['told']}" for row in rows], color="0.4", fontsize=9)
    told.tick_params(length=0)
    bars = f"; bars: one deviation over {result['seeds']} seeds" * (result["seeds"] > 1)
    figure.suptitle(f"Tested on {result['tested_on']}{bars}", fontsize=10, parse_math=False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
