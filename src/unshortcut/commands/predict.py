"""Answer for new rows."""

import sys
from typing import Annotated, Any

import numpy as np
import pandas as pd

from unshortcut.commands.declaring import Data, ModelFile, MovedEncoder, command, output_flag
from unshortcut.commands.terminal import show, show_json, write
from unshortcut.core.dataset import Dataset
from unshortcut.core.flags import Flag
from unshortcut.core.recipe import Hardware, Recipe, Roles
from unshortcut.core.tasks.regression import Regression
from unshortcut.data.cells import Column
from unshortcut.data.ids import is_id_like, may_name_ids
from unshortcut.data.summary import describe
from unshortcut.data.writing import check_table_path, write_table
from unshortcut.fitting.rows import protect_inputs
from unshortcut.models.intervals import LEVEL, HalfWidths
from unshortcut.models.model import checked_scores, open_model, read_like_model
from unshortcut.utils.errors import UnshortcutError, printable, warn
from unshortcut.utils.files import PathLike
from unshortcut.utils.messages import say

_OUTPUT = output_flag("FILE", "A .csv, .tsv, .xlsx, .parquet or .jsonl (default: CSV on stdout).")
_CHECK = Flag(
    None, "Flag rows far from the training data; for regression, add 95% intervals.", bool
)
_OF_LABELS = (
    *("label", "attribute", "split", "unit", "time", "random_split"),
    *("drop", "keep", "task", "exact_labels"),
)


def _show(answers: pd.DataFrame, output: Any, as_json: bool) -> None:
    if as_json:
        show_json(answers.to_dict("records"))
    elif output is None:
        text = write_table(answers, None) or ""
        write(printable(text.replace("\r\n", "\n")) if sys.stdout.isatty() else text)
    else:
        show(f"Wrote {len(answers):,} predictions to {output}.")


@command(most_used=("output", "check"), without=_OF_LABELS, show=_show, prints_data=True)
def predict(
    model: ModelFile,
    data: Data,
    *,
    output: Annotated[PathLike | None, _OUTPUT] = None,
    check: Annotated[bool, _CHECK] = False,
    encoder: MovedEncoder = None,
    roles: Roles,
    hardware: Hardware,
) -> pd.DataFrame:
    """Answers for every row, in order. The keywords are the flags of `unshortcut predict`.

    Returns
    -------
    DataFrame
        `row` (a path or a line), any id column and `unit`, `prediction`, and a `p_CLASS` for each
        class. With several regression targets, a `prediction_TARGET` for each. For multilabel,
        `prediction` joins the labels found with |, and each has a `p_LABEL`. A frame keeps its
        index.
        `check` adds `outside`, which is true for a row far from the training data, and for
        regression `lower` and `upper`, the ends of a 95% prediction interval.
    """
    protect_inputs(output, model, data, Recipe.of(encoder=encoder))
    if output is not None:
        check_table_path(output)
    fitted = open_model(model, encoder=encoder, hardware=hardware)
    if check and fitted.domain is None:
        raise UnshortcutError(
            "--check needs a summary of the training rows, and this model has none: it is from an "
            "earlier release, or had under 10 rows. Fit it again, or leave out --check."
        )
    dataset, task = read_like_model(fitted, data, roles), fitted.schema.task
    say(*describe(dataset))
    scores, outside = checked_scores(fitted, dataset)
    if not isinstance(task, Regression) and fitted.card["balanced"]:
        say("The probabilities are given as if the classes were equally common.")
    if fitted.robust.decision.offsets is not None and not fitted.card["threshold"]:
        say("The answers count classes equally, so they may not be the most probable class.")
    columns = task.columns(scores, fitted.robust.decide(scores))
    answers = pd.DataFrame({"row": dataset.names} | columns)
    if check:
        answers["outside"] = outside
    if check and isinstance(task, Regression):
        answers = answers.assign(**_intervals(columns, fitted.margins, dataset))
    if dataset.unit is not None:
        answers.insert(1, "unit", dataset.unit)
    for name in reversed(_id_columns(dataset)):
        if name not in answers:
            answers.insert(1, name, dataset.other_columns[name].to_numpy())
    if isinstance(data, pd.DataFrame) and len(data) == len(answers):
        answers.index = data.index
    if output is not None:
        write_table(answers, output)
    return answers


def _id_columns(dataset: Dataset) -> list[str]:
    """Those by which the answers can be joined to the rows."""
    roles, others = dataset.schema.roles, dataset.other_columns
    return [
        name
        for name in others
        if name not in (*roles.label, *roles.attribute, roles.unit)
        and (may_name_ids(name) or is_id_like(name, Column.of(others[name].to_numpy())))
    ]


def _intervals(
    predictions: dict[str, np.ndarray], margins: HalfWidths | None, dataset: Dataset
) -> dict[str, np.ndarray]:
    if margins is None:
        warn(f"There is no {LEVEL:.0%} interval: too few rows were held out. Fit on more rows.")
        return {}
    each = f", in each group of {' and of '.join(margins.by_value)}" * bool(margins.by_value)
    say(f"The intervals hold {LEVEL:.0%} of true values{each}, for rows like those of the fit.")
    return {
        end + name.removeprefix("prediction"): values + sign * margin
        for (name, values), margin in zip(
            predictions.items(), margins.of_rows(dataset).T, strict=True
        )
        for end, sign in (("lower", -1), ("upper", 1))
    }
