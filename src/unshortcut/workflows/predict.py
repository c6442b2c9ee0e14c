"""`predict`: a table of answers for new rows."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from unshortcut._files import PathLike
from unshortcut._result import say
from unshortcut.data import check_table_path, write_table
from unshortcut.data.summary import describe
from unshortcut.fitting.prepare import protect_inputs
from unshortcut.model.model import Model
from unshortcut.model.storage import open_contents
from unshortcut.specs import LABEL_FLAGS, EncoderSpec, Hardware, Roles, with_flags


@with_flags(without=LABEL_FLAGS)
def predict(
    model: Model | PathLike,
    data: Any,
    *,
    output: PathLike | None = None,
    roles: Roles,
    encoder: str | Callable | None = None,
    hardware: Hardware,
) -> pd.DataFrame:
    """Answers for every row, in order. The keywords are the flags of `unshortcut predict`.

    Returns
    -------
    DataFrame
        `row` (a path or a line), any `unit`, `prediction`, and a `p_CLASS` for each class. With
        several regression targets, a `prediction_TARGET` for each. A frame keeps its index.
    """
    protect_inputs(output, model, data, EncoderSpec(encoder))
    if output is not None:
        check_table_path(output)
    contents = open_contents(model, encoder=encoder, hardware=hardware)
    dataset, task = contents.read(data, roles), contents.schema.task
    say(*describe(dataset))
    scores = contents.robust.scores(dataset.inputs)
    if task.classes and contents.card["balanced"]:
        say("The probabilities assume that classes are balanced.")
    columns = task.columns(scores, contents.robust.decide(scores, task))
    answers = pd.DataFrame({"row": dataset.names} | columns)
    if dataset.unit is not None:
        answers.insert(1, "unit", dataset.unit)
    if isinstance(data, pd.DataFrame) and len(data) == len(answers):
        answers.index = data.index
    if output is not None:
        write_table(answers, output)
    return answers
