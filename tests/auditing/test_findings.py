"""Each finding, with the thing planted and with it absent."""

import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.external.planted import table
from tests.problems import (
    mean_pixels,
    run,
    shortcut_arrays,
    shortcut_pairs,
    shortcut_table,
    tinted_digits,
)
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
both_ways = pytest.mark.parametrize("planted", [True, False], ids=["planted", "absent"])
TABLE = shortcut_table()


def kinds(findings):
    return [lead["kind"] for lead in findings["leads"]]


def image_table(folder, images, labels):
    paths = [str(folder / f"{index}.png") for index in range(len(labels))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return pd.DataFrame({"path": paths, "label": labels})


@both_ways
def test_a_marker_column(planted):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    table = pd.DataFrame(0.7 * y[:, None] + rng.normal(size=(1000, 5)), columns=list("abcde"))
    marker = y ^ (rng.random(1000) < (0.05 if planted else 0.5))
    findings = unshortcut.audit(table.assign(label=y, ward=np.array(["east", "west"])[marker]))
    assert kinds(findings) == ["column"] * planted
    assert ("--drop ward" in findings["command"]) == planted
    assert [a["attribute"] for a in findings["attributes"]] == ["ward"] * planted
    assert not findings["shortcut_found"]  # a column may be the real signal, so it stays a suspect
    assert ("column ward" if planted else "No shortcut") in findings["verdict"]
    if planted:
        assert np.mean(findings.scores["flagged"] == (marker != y)) > 0.95


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_real_tables_with_nothing_planted(load):
    assert not unshortcut.audit(load(as_frame=True).frame)["leads"]


@both_ways
def test_a_marker_term_and_swapping_it(planted):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    words = np.array([f"word{index}" for index in range(200)])
    tilted = [np.where(np.arange(200) % 2 == label, 1.6, 1) / 260 for label in (0, 1)]
    source = np.array(["reuters", "tass"])[y ^ (rng.random(600) < (0.05 if planted else 0.5))]
    texts = [
        f"{name} {' '.join(rng.choice(words, 25, p=tilted[label]))}"
        for name, label in zip(source, y, strict=True)
    ]
    table = pd.DataFrame({"text": texts, "label": y})

    def encoder(texts):
        return HashingVectorizer(n_features=512).transform(texts).toarray()

    findings = unshortcut.audit(table, encoder=encoder)
    assert set(kinds(findings)) == ({"term"} if planted else set())
    assert ("Deleting <b>reuters</b>" in findings.html) == planted
    swapped = unshortcut.audit(table, encoder=encoder, swap=[["reuters", "tass"]])
    assert swapped["shortcut_found"] == planted


@both_ways
def test_the_green_patch_on_aeroplanes(shared, tmp_path, planted):
    cifar = np.load(shared / "cifar10.npz")
    rows = np.flatnonzero(np.isin(cifar["y_train"], [0, 2, 6, 8]))[::4]
    images, y = cifar["x_train"][rows], cifar["y_train"][rows]
    images[(y == 0) & (np.random.default_rng(0).random(len(y)) < 0.4 * planted), 2:8, 2:8] = (
        0,
        255,
        0,
    )
    findings = unshortcut.audit(
        image_table(tmp_path, images, cifar["classes"][y]), encoder=mean_pixels, ignore=[]
    )
    assert kinds(findings) == ["mark"] * planted
    if planted:
        assert findings["mark"]["label"] == cifar["classes"][0]
        assert np.array(findings["mark"]["box"]) * 32 == pytest.approx([2, 2, 8, 8])
        assert findings["mark"]["share"] == pytest.approx(0.4, abs=0.08)


@both_ways
def test_an_edit_that_flips_answers(tmp_path, planted):
    images, y = tinted_digits(600, 0.95 if planted else 0.5)

    def swap_tint(image):
        return Image.merge("RGB", image.split()[::-1])

    findings = unshortcut.audit(
        image_table(tmp_path, images, y), encoder=mean_pixels, ignore=swap_tint
    )
    assert findings["shortcut_found"] == planted
    assert (findings["edit_tests"][0]["flips"]["rate"] > 0.4) == planted


@both_ways
def test_given_pairs_and_a_named_attribute(planted):
    X, y, site = shortcut_arrays(1000, agreement=0.95 if planted else 0.5, signal=1.5)
    findings = unshortcut.audit({"X": X, "y": y, "attribute": site}, pairs=shortcut_pairs(X, k=200))
    shown = {lead["kind"] for lead in findings["leads"] if lead["level"] == "shortcut"}
    assert shown == ({"pairs", "attribute"} if planted else set())
    assert findings["attributes"][0]["counts"] == pd.crosstab(y, site).to_numpy().tolist()


def test_attributes_are_ranked_by_strength():
    table = TABLE.assign(day=np.arange(len(TABLE)) % 2)
    ranked = unshortcut.audit(table, attribute=["day", "site"])["attributes"]
    assert [a["attribute"] for a in ranked] == ["site", "day"]


@both_ways
def test_trouble_in_the_data(planted):
    table = TABLE.drop(columns="site")
    if planted:
        relabelled = table[5:6].replace({"label": {"yes": "no", "no": "yes"}})
        table = pd.concat([table, table[:2].assign(split="test"), relabelled])
    trouble = unshortcut.audit(table)["trouble"]
    assert (trouble["duplicates_across_splits"]["n"], trouble["two_labels"]["n"]) == (
        2 * planted,
        planted,
    )
    leaky = unshortcut.audit(table.assign(billed=(table["label"] == "yes") * 9 if planted else 1))
    assert leaky["trouble"]["leaking_columns"] == ["billed"] * planted
    assert ("--drop billed" in leaky["command"]) == planted


def test_a_mistake_is_traced_to_the_mislabelled_rows_beside_it():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = np.c_[3.0 * y, np.zeros((300, 5))] + 0.5 * rng.normal(size=(300, 6))
    X[[0, 2, 4, 6, 1], 0], X[[0, 2, 4, 6, 1], 1] = (
        1.5,
        9,
    )  # four of class 0 and one of class 1, far from the rest
    findings = unshortcut.audit({"X": X, "y": y})
    names, mistake = findings.scores["row"], findings["mistakes"][0]
    assert mistake["name"] == names[1]
    assert {driver["name"] for driver in mistake["drivers"]} == set(names[[0, 2, 4, 6]])


def test_findings_come_from_held_out_answers():
    rng = np.random.default_rng(0)
    findings = unshortcut.audit({"X": rng.normal(size=(200, 400)), "y": np.arange(200) % 2})
    assert findings["plain_accuracy"]["rate"] < 0.62 and not findings["leads"]
    assert "no better than guessing" in findings["verdict"]


def test_a_shortcut_so_strong_that_its_exceptions_are_few_is_still_found():
    y = np.arange(60) % 2
    site = y ^ (np.arange(60) < 10)
    X = np.c_[6 * site, y * 0.3] + np.random.default_rng(0).normal(size=(60, 2))
    assert unshortcut.audit({"X": X, "y": y, "attribute": site})["shortcut_found"]


def test_scores_and_predictions_keep_a_frames_index():
    table = TABLE[::-2]
    assert unshortcut.audit(table).scores.index.equals(table.index[table["split"] == "train"])
    model = unshortcut.fit(table)
    assert unshortcut.predict(model, table).index.equals(table.index)
    assert model.predict(table.iloc[0]) == model.predict(table)[:1]


def test_the_advice_ignores_test_rows():
    spoilt = TABLE.copy()
    spoilt.loc[spoilt["split"] == "test", ["x0", "label"]] = 99.0, "no"
    first, second = (unshortcut.audit(table, attribute="site") for table in (TABLE, spoilt))
    assert (first["leads"], first["command"]) == (second["leads"], second["command"])
    pd.testing.assert_frame_equal(first.scores, second.scores)


def test_the_advised_command_runs_and_helps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("my data.csv", index=False)
    printed = run("audit", "my data.csv", "--attribute", "site", "--scores", "scores.csv").stdout
    run(*shlex.split(printed.split("Next:\n")[1].splitlines()[0])[1:])
    assert unshortcut.evaluate("robust.model", "my data.csv")["verdict"] == "better"
    assert "Shortcut found" in (tmp_path / "audit.html").read_text()
    assert len(pd.read_csv("scores.csv")) == 600


def test_the_weights_help_another_learner():
    (X, y, _), test = shortcut_arrays(1000), shortcut_arrays(1000, agreement=0.5, seed=1)[:2]
    weight = unshortcut.audit({"X": X, "y": y}).scores["weight"]
    plain, weighted = (LogisticRegression(C=0.01).fit(X, y, w).score(*test) for w in (None, weight))
    assert weighted > plain + 0.1


@pytest.mark.parametrize(
    ("told", "chart"), [("pairs", "The pair spectrum"), ("fsr", "FSR's weights")]
)
def test_a_model_is_audited_beside_the_plain_one(told, chart):
    X, y, site = (
        np.concatenate(parts)
        for parts in zip(
            shortcut_arrays(800), shortcut_arrays(600, agreement=0.5, seed=1), strict=True
        )
    )
    data = {"X": X, "y": y, "attribute": site, "split": np.repeat([0, 2], [800, 600])}
    model = unshortcut.fit(
        data,
        no_attribute=True,
        **({"pairs": shortcut_pairs(X)} if told == "pairs" else {"method": "fsr"}),
    )
    findings = unshortcut.audit(data, model=model)
    assert findings["model"]["n"] == 600 and findings["model"]["comparison"]["verdict"] == "better"
    assert findings["model"]["accuracy"] == unshortcut.evaluate(model, data)["accuracy"]
    assert chart in findings.html


def test_rows_that_are_equal_by_chance_are_neither_copies_nor_trained_on():
    X, y, _ = shortcut_arrays(600, signal=1)
    data = {"X": 1.0 * (X[:, [0, 1, 4, 5]] > 0.5), "y": y, "split": np.repeat([0, 2], [400, 200])}
    findings = unshortcut.audit(data, model=unshortcut.fit(data))
    assert findings["model"]["n"] == 200
    assert findings["trouble"]["duplicates_across_splits"]["n"] == 0


def test_a_model_that_saw_every_row_gets_no_accuracy():
    table = TABLE.drop(columns="split")
    audited = unshortcut.audit(table, model=unshortcut.fit(table, attribute="site"))["model"]
    assert "accuracy" not in audited and "trained on every row" in audited["note"]


@pytest.mark.parametrize(
    "model",
    [
        lambda rows: np.where(rows["x3"] > 3, "yes", "no"),
        lambda rows: rows["x3"] - 3,
        lambda rows: np.c_[np.full(len(rows), 3), rows["x3"]],
    ],
    ids=["labels", "scores", "a score for each class"],
)
def test_any_callable_is_a_model(model):
    audited, test = unshortcut.audit(TABLE, attribute="site", model=model)["model"], TABLE[600:]
    assert audited["accuracy"] == pytest.approx(
        np.mean((test["x3"] > 3) == (test["label"] == "yes"))
    )
    assert audited["comparison"]["verdict"] == "worse"


def test_a_callable_that_answers_wrongly_is_explained():
    with pytest.raises(UnshortcutError, match="returned the shape"):
        unshortcut.audit(TABLE, model=lambda rows: [1, 2])


@both_ways
def test_new_inputs(planted):
    new = shortcut_table(450, seed=7)[:300].drop(columns=["label", "site", "split"])
    new[["x1", "x3"]] += 5 * planted
    findings = unshortcut.audit(TABLE, attribute="site", new=new)
    drift = findings["new"]
    assert drift["moved"] == ("far" if planted else "not detectably")
    assert (drift["predictions"][1]["new"] > drift["predictions"][1]["before"] + 0.1) == planted
    assert drift["accuracy"] is None and "is unknown" in str(findings)
    assert len({row["name"] for row in drift["label_first"]}) == 12


def test_new_inputs_that_repeat_the_old_are_alike():
    X, y = np.random.default_rng(0).normal(size=(100, 50)), np.arange(100) % 2
    drift = unshortcut.audit({"X": X, "y": y}, new=X)["new"]
    assert drift["separability"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_class_of_one_row_does_not_spoil_the_trial_of_the_advice():
    rows = table(300, 0.9)
    rows.loc[0, "label"] = 2
    assert "--attribute site" in unshortcut.audit(rows, attribute="site")["command"]


def test_a_keyword_of_none_is_not_in_the_advised_line():
    rows, nothing = table(100, 0.5), dict.fromkeys(("no_attribute", "skip_bad", "device"))
    assert unshortcut.audit(rows, **nothing)["command"] == unshortcut.audit(rows)["command"]
