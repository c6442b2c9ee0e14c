"""Kinds of prediction. A new one is a file here, and a line in `TASKS`."""

from collections.abc import Sequence
from typing import Any

from unshortcut._errors import check_choice
from unshortcut.tasks.base import Task
from unshortcut.tasks.classification import Classification
from unshortcut.tasks.multilabel import Multilabel
from unshortcut.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Regression, Multilabel)
}


def make_task(name: str, classes: Sequence[Any] = (), labels: Sequence[str] = ()) -> Task:
    check_choice("task", name, list(TASKS))
    return TASKS[name](tuple(classes), tuple(labels))
