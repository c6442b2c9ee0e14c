"""What a fitted model says about the rows, the encoder and the device that it is given later."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError, UnshortcutWarning

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    sex, x = rng.choice(["male", "female"], n), rng.normal(size=n)
    return pd.DataFrame({"sex": sex, "x": x, "label": np.where(x + (sex == "male") > 0.5, 1, 0)})


def unlearnt(call, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call(*arguments, **keywords)
    return [str(each.message) for each in caught if "did not learn" in str(each.message)]


@pytest.fixture(scope="module")
def model():
    return unshortcut.fit(people(200), method="plain")


@pytest.mark.parametrize(
    "call", [lambda model, rows: model.predict(rows), unshortcut.predict, unshortcut.evaluate]
)
def test_another_spelling_is_named_with_its_column_and_share(model, call):
    new = people(80, seed=1)
    assert not unlearnt(call, model, new.assign(sex=new.sex.str.upper()))
    new.loc[:19, "sex"] = ["M"] * 12 + ["F"] * 8
    (message,) = unlearnt(call, model, new)
    assert all(part in message for part in ("20 of 80", "25.0%", "'sex'", "'M', 'F'"))


def test_rare_training_categories_are_not_taken_for_new_ones(tmp_path):
    towns = [f"town {i}" for i in range(110)]
    table = people(420).assign(town=towns[:10] * 31 + towns)
    assert not unlearnt(unshortcut.fit, table, method="plain", output=tmp_path / "m")
    loaded = unshortcut.load(tmp_path / "m")
    assert not unlearnt(loaded.predict, table)
    assert "'Atlantis'" in unlearnt(loaded.predict, table.assign(town="Atlantis"))[0]


def test_fit_does_not_warn_of_its_own_held_out_rows():
    table = people(200)
    table.loc[:19, "sex"] = [f"other {i}" for i in range(20)]
    assert not unlearnt(unshortcut.fit, table, method="plain", holdout=0.4)


def test_a_function_given_with_a_model_is_used_and_the_model_is_left_alone(tmp_path):
    def lengths(texts):
        return [[len(text)] for text in texts]

    texts = pd.DataFrame({"text": ["a " * n + "b" for n in range(40)], "label": np.arange(40) > 19})
    fitted = unshortcut.fit(texts, input="text", encoder=lengths, output=tmp_path / "m")
    loaded = unshortcut.load(tmp_path / "m")
    answers = unshortcut.predict(loaded, texts, encoder=lengths)
    assert (answers.prediction == fitted.predict(texts)).all()
    with pytest.raises(UnshortcutError, match="pass it again"):
        loaded.predict(texts)


def test_a_folder_and_a_device_given_with_a_model_are_used(tmp_path):
    for seed, label in enumerate("ab"):
        tiny.picture_files(tmp_path / "data" / label, 6, seed)
    folder = tiny.timm_folder(tmp_path / "net")[0]
    unshortcut.fit(tmp_path / "data", encoder=folder, image_size=32, output=tmp_path / "m")
    moved, new = shutil.move(folder, str(tmp_path / "moved")), tiny.pictures(2, seed=5)
    loaded = unshortcut.load(tmp_path / "m")
    assert len(unshortcut.predict(loaded, new, encoder=moved)) == 2
    with pytest.raises(UnshortcutError, match="no device 'cuda:99'"):
        unshortcut.predict(loaded, new, device="cuda:99")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"encoder": "resnet18"}, "yours is not used"), ({"device": "cuda"}, "no effect")],
)
def test_what_a_model_cannot_use_is_warned_of(model, keywords, message):
    with pytest.warns(UnshortcutWarning, match=message):
        answers = unshortcut.predict(model, people(9), **keywords)
    assert (answers.prediction == model.predict(people(9))).all()
