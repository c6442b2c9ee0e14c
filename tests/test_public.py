"""Whatever is public stays working, so a change to it must be made on purpose."""

import inspect

import pytest

import unshortcut
from tests.problems import run_python

FUNCTIONS = {
    "audit",
    "compare",
    "demo",
    "embed",
    "evaluate",
    "export",
    "fit",
    "load",
    "predict",
    "repair",
}
ESTIMATORS = {
    "Datamodels", "FSRClassifier", "GRITClassifier", "GRITProjection", "GRITRegressor",
    "KernelGRITClassifier", "RobustClassifier",
}  # fmt: skip


def test_the_public_names():
    assert set(unshortcut.__all__) == FUNCTIONS | ESTIMATORS | {
        "UnshortcutError",
        "UnshortcutWarning",
    }
    assert unshortcut.datasets.__all__ == [
        "Planted",
        "make_colored_digits",
        "make_colored_mnist",
        "make_synthetic",
        "make_two_shortcuts",
    ]


@pytest.mark.parametrize("name", sorted(FUNCTIONS | ESTIMATORS))
def test_options_are_keyword_only(name):
    parameters = inspect.signature(getattr(unshortcut, name)).parameters.values()
    positional = {p.name for p in parameters if p.kind != p.KEYWORD_ONLY}
    assert positional <= (
        {"model", "data", "path", "output", "folder"} if name in FUNCTIONS else set()
    )


def test_the_core_loads_without_torch_and_changes_no_global_state():
    code = """
import logging, os, sys, warnings
os.environ.pop("OMP_WAIT_POLICY", None)  # a child would inherit it from an earlier import
import numpy, pandas, scipy.stats, sklearn.svm, sklearn.linear_model, PIL.Image
def state():
    return (list(warnings.filters), dict(os.environ), numpy.geterr(), sklearn.get_config(),
            list(logging.root.handlers), PIL.Image.MAX_IMAGE_PIXELS,
            numpy.random.get_state()[1].tolist())
before = state()
from unshortcut import *
assert state() == before and "torch" not in sys.modules
"""
    done = run_python(code)
    assert done.returncode == 0, done.stderr
