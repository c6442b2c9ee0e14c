"""`predict`: a table of answers for new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unshortcut._errors import UnshortcutError, warn
from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.data import Dataset, check_table_path, write_table
from unshortcut.data.summary import describe
from unshortcut.fitting.prepare import protect_inputs
from unshortcut.model.checks import LEVEL, Margins
from unshortcut.model.model import Model
from unshortcut.model.storage import open_contents
from unshortcut.specs import LABEL_FLAGS, EncoderSpec, Hardware, Roles, with_flags
from unshortcut.tasks import Regression


@with_flags(without=LABEL_FLAGS)
def predict(
    model: Model | PathLike,
    data: Any,
    *,
    output: PathLike | None = None,
    check: bool = False,
    roles: Roles,
    encoder: str | Callable | None = None,
    hardware: Hardware,
) -> pd.DataFrame:
    """Answers for every row, in order. The keywords are the flags of `unshortcut predict`.

    Returns
    -------
    DataFrame
        `row` (a path or a line), any `unit`, `prediction`, and a `p_CLASS` for each class. With
        several regression targets, a `prediction_TARGET` for each. For multilabel, `prediction`
        joins the labels found with |, and each has a `p_LABEL`. A frame keeps its index.
        `check` adds `outside`, which is true for a row far from the training data, and for
        regression `lower` and `upper`, the ends of a 95% prediction interval.
    """
    protect_inputs(output, model, data, EncoderSpec(encoder))
    if output is not None:
        check_table_path(output)
    contents = open_contents(model, encoder=encoder, hardware=hardware)
    if check and contents.extent is None:
        raise UnshortcutError(
            "--check needs a summary of the training rows, and this model has none: it is from an "
            "earlier release, or had under 10 rows. Fit it again, or leave out --check."
        )
    dataset, task = contents.read(data, roles), contents.schema.task
    say(*describe(dataset))
    scores, outside = contents.checked_scores(dataset)
    if not isinstance(task, Regression) and contents.card["balanced"]:
        say("The probabilities assume that classes are balanced.")
    if contents.robust.decision.offsets is not None and not contents.card["threshold"]:
        say("The answers count classes equally, so a rare class wins at a lower probability.")
    columns = task.columns(scores, contents.robust.decide(scores, task))
    answers = pd.DataFrame({"row": dataset.names} | columns)
    if check:
        answers["outside"] = outside
    if check and isinstance(task, Regression):
        answers = answers.assign(**_intervals(columns, contents.margins, dataset))
    if dataset.unit is not None:
        answers.insert(1, "unit", dataset.unit)
    if isinstance(data, pd.DataFrame) and len(data) == len(answers):
        answers.index = data.index
    if output is not None:
        write_table(answers, output)
    return answers


def _intervals(
    predictions: dict[str, np.ndarray], margins: Margins | None, dataset: Dataset
) -> dict[str, np.ndarray]:
    if margins is None:
        warn(f"There is no {LEVEL:.0%} interval: too few rows were held out. Fit on more rows.")
        return {}
    each = f", in each group of {' and of '.join(margins.by_value)}" * bool(margins.by_value)
    say(f"The intervals hold {LEVEL:.0%} of true values{each}, for rows like those of the fit.")
    return {
        name.replace("prediction", end, 1): values + sign * margin
        for (name, values), margin in zip(
            predictions.items(), margins.of_rows(dataset).T, strict=True
        )
        for end, sign in (("lower", -1), ("upper", 1))
    }
