"""Models that earlier releases saved give the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import unshortcut
from tests.encoders.tiny import exact_and_uncached  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
FORMAT_VERSION = 3


def answers(model, rows):
    return model.predict_proba(rows) if len(model.classes_) else model.predict(rows)


def as_saved_and_saved_again(path, tmp_path, **keywords):
    loaded = unshortcut.load(path, **keywords)
    loaded.save(tmp_path / "again")
    again = unshortcut.load(tmp_path / "again")
    assert again.card["format_version"] == FORMAT_VERSION
    return loaded, again


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.model")))
def test_models_of_every_format_version_still_open(name, tmp_path, monkeypatch):
    expected = EXPECTED[name]
    for module in expected.get("needs", ()):
        pytest.importorskip(module)
    monkeypatch.chdir(FIXTURES)  # the paths of images and of encoders start there
    path, rows = f"{name}.model", expected["rows"]
    models = as_saved_and_saved_again(path, tmp_path, encoder=expected.get("encoder"))
    assert models[0].card["format_version"] == int(name[1 : name.index("-")])
    for model in models:
        numbers = expected.get("probabilities", expected["predictions"])
        tolerance = 1e-4 if "needs" in expected else 1e-6
        np.testing.assert_allclose(answers(model, rows), numbers, atol=tolerance)
        if "probabilities" in expected:
            assert model.predict(rows).tolist() == expected["predictions"]


def test_there_is_a_fixture_for_the_current_format():
    assert list(FIXTURES.glob(f"v{FORMAT_VERSION}-*.model"))


@pytest.mark.parametrize("name", ["table", "spectra", "images", "finetuned", "texts"])
def test_released_models_give_their_stored_answers(shared, tmp_path, name):
    folder = shared.parent / "released" / "v1"
    expected = json.loads((folder / "answers.json").read_text())[name]
    if name not in ("table", "spectra"):
        pytest.importorskip("torch")
    for model in as_saved_and_saved_again(folder / f"{name}.model", tmp_path):
        found = answers(model, folder / expected["data"])
        np.testing.assert_allclose(found, expected["answers"], atol=1e-4)
