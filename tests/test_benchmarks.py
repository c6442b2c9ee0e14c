"""The benchmarks are too slow for CI, but they must keep up with the code that they call."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from benchmarks import grit_tables, knowledge, measure, sets
from benchmarks.runs import Case
from tests.methods.baselines.problems import shortcut_rows

NAMES = sorted(path.stem for path in Path(measure.__file__).parent.glob("[a-z]*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_every_benchmark_imports(name):
    try:
        importlib.import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        if error.name.startswith(("unshortcut", "benchmarks")):
            raise
        pytest.skip(f"needs {error.name}")


def test_the_papers_protocols_run():
    X, y, site = map(
        np.concatenate, zip(shortcut_rows(300, 0.9), shortcut_rows(200, 0.5, 1), strict=True)
    )
    pairs = X[:40], X[:40] + np.array([0, 0, 8, -8, 0, 0])
    rows = sets.FeatureSet(X, y, site, np.repeat([sets.TRAIN, sets.TEST], [300, 200]), pairs)
    case = Case("planted", 0, lambda: rows)
    plain = knowledge.result(case, "erm", "nothing")
    paired = grit_tables.paper_result(case, "grit", "clean", oracle=True, figure="worst")
    assert (plain["told"], paired["told"]) == ("nothing", "pairs, TEST ROWS")
    assert paired["worst"] > plain["worst"]


def test_a_result_is_reused_only_by_the_code_that_made_it(tmp_path, monkeypatch):
    answers = iter(range(3))
    assert [measure.kept("count", 1, next, answers) for _ in range(2)] == [0, 0]
    assert measure.kept("count", 2, next, answers) == 1
    (tmp_path / "measure.py").write_text("# another version")
    monkeypatch.setattr(measure, "__file__", str(tmp_path / "measure.py"))
    assert measure.kept("count", 1, next, answers) == 2
