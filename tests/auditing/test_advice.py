"""The advised command, the summary, the per-row scores and new inputs."""

import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.auditing.tables import measurements
from tests.external.planted import table
from tests.problems import run, shortcut_arrays, shortcut_table
from unshortcut import UnshortcutError
from unshortcut.commands.demo import made_up_tables

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table()


def test_the_stated_gain_is_what_new_rows_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, flips in (("-train.csv", 0.07), ("test.csv", 0.5)):
        rows, y, rng = measurements(1500, seed=len(name))
        cue = y ^ (rng.random(1500) < flips)
        rows.assign(**{"the ward": cue, "cue": cue if flips == 0.5 else None}).to_csv(
            name, index=False
        )
    found = unshortcut.audit("-train.csv")
    run(*shlex.split(found["command"])[1:], "--head", "linear")
    measured = unshortcut.evaluate("robust.model", "test.csv", attribute="cue")
    stated = float(found["leads"][0]["advice"].split(" to ")[1].split("%")[0]) / 100
    assert stated == pytest.approx(measured["worst_group_accuracy"], abs=0.1)


def test_the_printed_command_runs_and_helps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("my data.csv", index=False)
    printed = run("audit", "my data.csv", "--attribute", "site", "--scores", "scores.csv").stdout
    assert printed.count("Next:") == 1 and len(printed.splitlines()) < 32
    run(*shlex.split(printed.split("Next: ")[1].splitlines()[0])[1:])
    assert unshortcut.evaluate("robust.model", "my data.csv")["verdict"] == "better"
    assert "Shortcut found" in (tmp_path / "audit.html").read_text()
    assert len(pd.read_csv("scores.csv")) == 600


@pytest.mark.parametrize(("signal", "is_advised"), [(0, False), (1.5, True)])
def test_advice_that_leaves_a_model_guessing_is_not_given(signal, is_advised):
    y = np.arange(600) % 2
    reading = signal * y + np.random.default_rng(0).normal(size=600)
    rows = pd.DataFrame({"reading": reading, "ward": y ^ (np.arange(600) < 40), "label": y})
    found = unshortcut.audit(rows.sample(frac=1, random_state=0))
    lead = found["leads"][0]
    assert "ward" in lead["what"]
    assert ("--drop ward" in found["command"]) == bool(lead["command"]) == is_advised
    assert ("did not clearly help" in lead["advice"]) != is_advised


def test_the_advice_ignores_test_rows():
    spoilt = TABLE.copy()
    spoilt.loc[spoilt["split"] == "test", ["x0", "label"]] = 99.0, "no"
    first, second = (unshortcut.audit(rows, attribute="site") for rows in (TABLE, spoilt))
    assert all(first[key] == second[key] for key in ("leads", "command", "splits", "rests_on"))
    pd.testing.assert_frame_equal(first.scores, second.scores)


def test_what_only_python_can_hold_is_a_placeholder():
    found = unshortcut.audit(measurements(100)[0])
    assert found["command"].startswith("unshortcut fit DATA") and "DATA" in found["command_note"]


def test_the_command_carries_how_to_read_the_file_and_keeps_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site = "-место $(x); 'y'"
    rows = shortcut_table(300).rename(columns={"site": site}).replace({"yes": "да", "no": "нет"})
    rows.to_csv("my data.txt", sep="\t", encoding="cp1251", index=False)
    found = unshortcut.audit("my data.txt", attribute=site, encoding="cp1251", separator="\t")
    run(*shlex.split(found["command"])[1:])
    assert f"--attribute {shlex.quote(site)} --encoding cp1251 --separator tab" in str(found)
    assert list(unshortcut.load("robust.model").classes_) == ["да", "нет"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_class_of_one_row_does_not_spoil_the_trial_of_the_advice():
    rows = table(300, 0.9)
    rows.loc[0, "label"] = 2
    assert (
        "Tried on held-out rows" in unshortcut.audit(rows, attribute="site")["leads"][0]["advice"]
    )


def test_a_keyword_of_none_is_not_in_the_advised_line():
    rows, nothing = table(100, 0.5), dict.fromkeys(("no_attribute", "skip_bad", "device"))
    assert unshortcut.audit(rows, **nothing)["command"] == unshortcut.audit(rows)["command"]


@pytest.mark.parametrize("victim", ["data.csv", "a.csv", "b.csv", "new.csv"])
def test_no_input_is_overwritten(tmp_path, monkeypatch, victim):
    monkeypatch.chdir(tmp_path)
    for name in ("data.csv", "a.csv", "b.csv", "new.csv"):
        TABLE.to_csv(name, index=False)
    with pytest.raises(UnshortcutError, match=victim):
        unshortcut.audit("data.csv", pairs=("a.csv", "b.csv"), new="new.csv", scores=victim)
    assert pd.read_csv(victim).shape == TABLE.shape


def test_scores_and_predictions_keep_a_frames_index():
    rows = TABLE[::-2]
    assert unshortcut.audit(rows).scores.index.equals(rows.index[rows["split"] == "train"])
    model = unshortcut.fit(rows)
    assert unshortcut.predict(model, rows).index.equals(rows.index)
    assert model.predict(rows.iloc[0]) == model.predict(rows)[:1]


def test_the_weights_help_another_learner():
    (X, y, site), test = shortcut_arrays(1000), shortcut_arrays(1000, agreement=0.5, seed=1)[:2]
    scores = unshortcut.audit({"X": X, "y": y}).scores
    plain, weighted = (
        LogisticRegression(C=0.01).fit(X, y, w).score(*test) for w in (None, scores["weight"])
    )
    assert weighted > plain + 0.1 and np.mean(scores["flagged"] == (site != y)) > 0.95


@pytest.mark.parametrize("moved", [True, False])
def test_new_inputs(moved):
    new = shortcut_table(450, seed=7)[:300].drop(columns=["label", "site", "split"])
    new[["x1", "x3"]] += 5 * moved
    found = unshortcut.audit(TABLE, attribute="site", new=new)
    drift = found["new"]
    assert drift["moved"] == ("far" if moved else "not detectably")
    assert (drift["predictions"][1]["new"] > drift["predictions"][1]["before"] + 0.1) == moved
    assert drift["accuracy"] is None and "is unknown" in str(found)
    assert len({row["name"] for row in drift["label_first"]}) == 12


def test_new_inputs_that_repeat_the_old_are_alike():
    X, y = np.random.default_rng(0).normal(size=(100, 50)), np.arange(100) % 2
    drift = unshortcut.audit({"X": X, "y": y}, new=X)["new"]
    assert drift["separability"] == pytest.approx(0.5, abs=0.02)


def test_with_two_units_the_command_sets_none_aside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    measurements()[0].assign(ward=np.arange(600) % 2).to_csv("rows.csv", index=False)
    run(*shlex.split(unshortcut.audit("rows.csv", unit="ward")["command"])[1:])
    assert unshortcut.load("robust.model").card["rows"]["trained_on"] == 600


def test_a_remedy_that_barely_helps_gives_way_to_one_that_closes_the_gap():
    """Dropping the column with gaps gains a little here, but another one still shows the site."""
    visits = made_up_tables(np.random.default_rng(4))["visits.csv"].replace("", None)
    assert "--attribute hospital" in unshortcut.audit(visits, label="infected", seed=4).command
