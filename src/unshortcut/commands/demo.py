"""Find a shortcut, remove it and prove the change, on made-up data."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from unshortcut.commands.audit import audit
from unshortcut.commands.declaring import command, output_flag
from unshortcut.commands.evaluate import evaluate
from unshortcut.commands.fit import fit
from unshortcut.core.flags import Flag, changed_flags
from unshortcut.core.recipe import SEED, check_seed
from unshortcut.data.writing import write_table
from unshortcut.reports.result import Result, check_page_path
from unshortcut.reports.text import NO_VERDICT
from unshortcut.utils.errors import UnshortcutError
from unshortcut.utils.files import PathLike, check_outputs
from unshortcut.utils.formatting import percent, table
from unshortcut.utils.messages import silently

_VISITS, _NEW_VISITS, _PAIRS, _LABEL = "visits.csv", "new-visits.csv", "twice.csv", "infected"
_PATIENTS, _NEW_PATIENTS, _PAIRED_PATIENTS = 1000, 400, 40
_REFERRED = 0.88  # the share of infected patients at the north hospital, and of others at the south
_FOLDER = Flag("FOLDER", "Optional: a new folder in which to leave the data.")


@command()
def demo(
    folder: Annotated[PathLike | None, _FOLDER] = None,
    *,
    output: Annotated[PathLike | None, output_flag("HTML", "Also write the audit's page.")] = None,
    seed: Annotated[int, SEED] = 0,
) -> Result:
    """Audit made-up hospital visits, run the fit that the audit advises, and test it on new ones.

    Returns
    -------
    dict
        The `audit`, the advised model's `card`, and its `evaluation` on the new visits.
        `told_nothing` has the last two for a model that took the data as they came.
    """
    check_outputs(output)
    check_page_path(output)
    check_seed(seed)
    # The closing table shows what their warnings would say.
    with _workspace(folder), silently():
        for name, rows in made_up_tables(np.random.default_rng(seed)).items():
            write_table(rows, name)
        found = audit(_VISITS, label=_LABEL, seed=seed)
        advised = changed_flags(found.advised)
        told_nothing = {"label": _LABEL, "holdout": advised["holdout"], "seed": seed}
        content = {"audit": found, **_tested(advised), "told_nothing": _tested(told_nothing)}
    if output is not None:
        found.save(output)
    return Result(content | {"summary": str(found), "folder": folder and str(folder)}, _render)


def _tested(flags: dict[str, Any]) -> dict[str, Any]:
    model = fit(_VISITS, **flags)
    return {"card": model.card, "evaluation": evaluate(model, _NEW_VISITS, attribute="hospital")}


@contextmanager
def _workspace(folder: PathLike | None) -> Iterator[None]:
    """Work beside the data, so that the printed commands are those that a reader would type."""
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch if folder is None else folder)
        try:
            place.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnshortcutError(
                f"Cannot make the folder {place}: {error.strerror}. Name another."
            ) from None
        if any(place.iterdir()):
            raise UnshortcutError(f"The folder {place} is not empty. Name a new one.")
        with chdir(place):
            yield


def made_up_tables(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    n = _PATIENTS + _NEW_PATIENTS + _PAIRED_PATIENTS
    infected = rng.random(n) < 0.5
    age = rng.normal(55 + 5 * infected, 11).round().astype(int)
    pulse, temperature = rng.normal(1.25 * infected, 0.9, (2, n))
    glucose, oxygen = rng.normal(0, 0.9, (2, n))

    def visits(who: np.ndarray, at_north: np.ndarray) -> pd.DataFrame:
        def measured(usual: float, spread: float, own: np.ndarray) -> np.ndarray:
            return usual + spread * rng.normal(own[who], 0.4)

        return pd.DataFrame(
            {
                "patient_id": [f"P{index:04}" for index in who],
                "hospital": np.where(at_north, "north", "south"),
                "age": age[who],
                "pulse": measured(72, 8, pulse).round().astype(int),
                "temperature": measured(36.8, 0.4, temperature).round(1),
                "glucose": (measured(5.5, 0.5, glucose) + 2 * at_north).round(2),
                "oxygen": np.where(at_north, measured(96, 1, oxygen).round(1), np.nan),
                "antibiotic": "",
                _LABEL: np.where(infected[who], "yes", "no"),
            }
        )

    def three_visits_each(patients: np.ndarray, referred: float) -> pd.DataFrame:
        at_north = infected == (rng.random(n) < referred)
        who = rng.permutation(patients.repeat(3))
        return visits(who, at_north[who])

    old, new, paired = np.split(np.arange(n), [_PATIENTS, _PATIENTS + _NEW_PATIENTS])
    past = three_visits_each(old, _REFERRED)
    treated = (past[_LABEL] == "yes") & (rng.random(len(past)) < 0.9)
    past["antibiotic"] = np.where(treated, rng.choice(["oral", "drip"], len(past)), "")
    return {
        _VISITS: past,
        _NEW_VISITS: three_visits_each(new, 0.5),
        _PAIRS: visits(paired.repeat(2), np.tile([True, False], len(paired))),
    }


def _render(result: dict[str, Any]) -> str:
    def row(name: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
        figures = old["accuracy"], new["accuracy"], new["worst_group_accuracy"]
        return [name, *map(percent, figures)]

    untold, old, new = result["told_nothing"], result["card"]["holdout"], result["evaluation"]
    rows = [row("told nothing", untold["card"]["holdout"], untold["evaluation"])]
    verdict = NO_VERDICT
    if new["method"] != "plain":
        rows.append(row("plain: without the leak", old["plain"], new["plain"]))
        verdict = f"Verdict on the worst group, against the plain model: {new['verdict']}."
    rows.append(row("as advised", old, new))
    where = f"The data are in {result['folder']}: run these commands there."
    where = where if result["folder"] else "To keep the data and run these: unshortcut demo FOLDER"
    return "\n\n".join(
        [
            f"Made-up data: {_PATIENTS:,} patients visit two hospitals. Who is infected?",
            f"1. Find\n$ unshortcut audit {_VISITS} --label {_LABEL}",
            result["summary"],
            f"2. Remove\n$ {result['audit']['command']}",
            f"3. Prove\n$ unshortcut evaluate robust.model {_NEW_VISITS} --attribute hospital",
            f"{_NEW_PATIENTS} new patients have had no antibiotic yet, and go to either hospital.",
            table(
                ["accuracy", "old patients, held out", "new patients", "their worst group"], rows
            ),
            verdict,
            f"{where}\nOn your own data: unshortcut audit DATA --label COL",
        ]
    )
