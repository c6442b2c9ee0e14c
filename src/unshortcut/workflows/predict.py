"""`predict`: a table of answers for new rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from unshortcut._files import PathLike, check_writable
from unshortcut._result import say
from unshortcut.data import check_table_path, write_table
from unshortcut.data.summary import describe
from unshortcut.model.model import Model
from unshortcut.model.storage import open_contents
from unshortcut.specs import Hardware
from unshortcut.workflows.prepare import make_roles


def predict(
    model: Model | PathLike,
    data: Any,
    *,
    output: PathLike | None = None,
    input: str | None = None,
    no_header: bool = False,
    skip_bad: bool = False,
    encoder: str | Callable | None = None,
    device: str = "auto",
    ray: str | None = None,
) -> pd.DataFrame:
    """Answers for every row, in order. The keywords are the flags of `unshortcut predict`.

    Returns
    -------
    DataFrame
        `row` (a path or a line), any `unit`, `prediction`, and a `p_CLASS` for each class. With
        several regression targets, a `prediction_TARGET` for each. A frame keeps its index.
    """
    if output is not None:
        check_writable(output, inputs=(model, data))
        check_table_path(output)
    parts = open_contents(model, encoder=encoder, hardware=Hardware(device, ray))
    dataset = parts.read(data, make_roles(input=input, no_header=no_header, skip_bad=skip_bad))
    say(*describe(dataset))
    scores, classes = parts.robust.scores(dataset.inputs), parts.schema.classes
    columns: dict[str, Any] = {"row": dataset.names}
    if classes:
        columns["prediction"] = np.array(classes)[parts.robust.decide(scores)]
        columns |= {
            f"p_{name}": p for name, p in zip(classes, softmax(scores, axis=1).T, strict=True)
        }
        if parts.card["balanced"]:
            say("The probabilities assume that classes are balanced.")
    elif scores.shape[1] == 1:
        columns["prediction"] = scores[:, 0]
    else:
        names = parts.schema.roles.label
        targets = names if len(names) == scores.shape[1] else range(scores.shape[1])
        columns |= {
            f"prediction_{name}": column for name, column in zip(targets, scores.T, strict=True)
        }
    answers = pd.DataFrame(columns)
    if dataset.unit is not None:
        answers.insert(1, "unit", dataset.unit)
    if isinstance(data, pd.DataFrame) and len(data) == len(answers):
        answers.index = data.index
    if output is not None:
        write_table(answers, output)
    return answers
