"""What is listed in a registry works, and is in the help and the manual."""

from pathlib import Path

import numpy as np
import pytest

import unshortcut
from tests.problems import EDITS, run, shortcut_table
from unshortcut.heads.registry import LEARNERS

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
@pytest.mark.parametrize("hint", [{}, {"attribute": "site"}])
@pytest.mark.parametrize("head", LEARNERS)
def test_the_head_that_is_asked_for_is_fitted_and_stored(head, hint, tmp_path):
    rows = shortcut_table(200)
    model = unshortcut.fit(rows, head=head, output=tmp_path / "a.model", **hint)
    assert model.card["diagnostics"]["head"] == head
    stored = unshortcut.load(tmp_path / "a.model")
    np.testing.assert_array_equal(stored.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(("names", "page"), [(LEARNERS, "formats.md"), (EDITS, "remove.md")])
def test_the_help_and_the_manual_name_each(names, page):
    shown = "".join(run("fit", "--help").output.split())  # a line may break at a hyphen
    manual = (DOCS / page).read_text()
    assert [name for name in names if name not in shown or f"`{name}`" not in manual] == []
