"""Kinds of prediction. A new one is a file here, and a line in `TASKS`."""

from collections.abc import Sequence
from typing import Any

from unshortcut.core.tasks.base import Task
from unshortcut.core.tasks.classification import Classification
from unshortcut.core.tasks.multilabel import Multilabel
from unshortcut.core.tasks.regression import Regression
from unshortcut.utils.errors import check_choice

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classification, Regression, Multilabel)
}


def make_task(name: str, classes: Sequence[Any] = (), labels: Sequence[str] = ()) -> Task:
    check_choice("task", name, list(TASKS))
    return TASKS[name](tuple(classes), tuple(labels))
