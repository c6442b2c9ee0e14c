import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import unshortcut
from tests.methods.baselines.problems import shortcut_rows
from unshortcut import UnshortcutError, UnshortcutWarning
from unshortcut.cli.app import app
from unshortcut.comparison import trials
from unshortcut.methods.base import Method
from unshortcut.methods.registry import METHODS
from unshortcut.methods.weighted import PLAIN, fit_plain
from unshortcut.selection.search import GridSearch
from unshortcut.units import UNKNOWN

SPLIT = np.repeat([0, 1, 2], [300, 120, 200])
X, Y, SITE = map(
    np.concatenate, zip(shortcut_rows(300, 0.9), shortcut_rows(320, 0.5, seed=1), strict=True)
)
DATA = {"X": X, "y": Y, "attribute": SITE, "split": SPLIT}
PAIRS = (X[:40], X[:40] + np.array([0, 0, 8, -8, 0, 0]))


@pytest.fixture(autouse=True)
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def given(monkeypatch):
    """Each problem that reaches a method, by the method's name."""
    seen = {}

    def spy(name):
        def fit(problem, settings):
            seen.setdefault(name, []).append(problem)
            return fit_plain(problem, PLAIN.settings(alpha=0.01))

        return replace(METHODS[name], fitters=dict.fromkeys(METHODS[name].fitters, fit))

    for name in list(METHODS):
        monkeypatch.setitem(METHODS, name, spy(name))
    return seen


def by_method(result):
    return {row["method"]: row for row in result.methods}


def has_test_rows(problem):
    return np.isin(problem.X[:, 0].astype(np.float32), X[SPLIT == 2, 0].astype(np.float32))


@pytest.mark.parametrize("method", ["groupdro", "dfr"])
def test_figures_are_those_of_a_saved_model_of_the_same_method(method, tmp_path):
    (row,) = unshortcut.compare(DATA, methods=method).methods
    unshortcut.fit(DATA, method=method, output=tmp_path / "m.model")
    right = (unshortcut.load(tmp_path / "m.model").predict(X) == Y)[SPLIT == 2]
    groups = pd.Series(right).groupby([Y[SPLIT == 2], SITE[SPLIT == 2]]).mean()
    assert row["accuracy"] == pytest.approx(right.mean())
    assert row["worst_group_accuracy"] == pytest.approx(groups.min())
    assert row["mean_group_accuracy"] == pytest.approx(groups.mean())


@pytest.mark.parametrize("selection", [None, "in-domain", "groups"])
def test_each_method_is_given_what_its_column_says_and_no_test_row(given, selection):
    rows = by_method(unshortcut.compare(DATA, pairs=PAIRS, selection=selection))
    assert set(rows) == {
        name for name, method in METHODS.items() if "classification" in method.fitters
    }
    for name, (problem,) in given.items():
        told, known = rows[name]["told"].split(", "), (problem.attributes != UNKNOWN).any(axis=1)
        assert (problem.pairs is not None) == ("pairs" in told)
        assert known[problem.trains].any() == ("attribute" in told)
        assert known.any() == ("attribute" in told or "validation attribute" in told)
        assert not has_test_rows(problem).any()
    usual = "validation attribute" if selection == "groups" else "nothing"
    told = [rows[name]["told"] for name in ("auto", "irm", "dfr", "jtt")]
    assert told == ["pairs, attribute", "attribute", "validation attribute", usual]


def test_the_oracle_sees_test_rows_never_trains_on_them_and_is_marked(given):
    result = unshortcut.compare(DATA, methods="erm,dfr", selection="oracle")
    for name, trained in (("erm", 300), ("dfr", 120)):
        (problem,) = given[name]
        np.testing.assert_array_equal(has_test_rows(problem), ~problem.trains)
        assert (problem.trains.sum(), len(problem)) == (trained, trained + 200)
        assert "TEST ROWS" in by_method(result)[name]["told"]
    assert "ORACLE" in str(result)


def test_no_attribute_hides_it_from_methods_but_still_scores_by_it(given):
    (row,) = unshortcut.compare(DATA, methods="auto", no_attribute=True).methods
    assert not given["auto"][0].attributes.size
    assert (row["told"], len(row["runs"][0]["groups"])) == ("nothing", 4)


def test_the_wider_searches_keep_to_the_budget(monkeypatch):
    tried, choose = [], GridSearch.choose

    def counting(self, weighting, alphas, scorer, candidates=None, *rest, **options):
        tried.append(len(alphas) * len(candidates or [None]))
        return choose(self, weighting, alphas, scorer, candidates, *rest, **options)

    monkeypatch.setattr(GridSearch, "choose", counting)
    wide = DATA | {"X": np.c_[X, np.random.default_rng(0).standard_normal((620, 40))]}
    moved = np.pad(PAIRS[1] - PAIRS[0], ((0, 0), (0, 40))) + 0.1 * wide["X"][40:80]
    for method in ("grit", "grit-soft", "grit-nearest", "jtt"):
        tried.clear()
        unshortcut.compare(wide, methods=method, pairs=(wide["X"][:40], wide["X"][:40] + moved))
        assert 0 < sum(tried) <= trials.BUDGET


def test_without_test_rows_each_seed_sets_its_own_aside_for_all_methods(given):
    result = unshortcut.compare({"X": X, "y": Y}, methods=["erm", "fsr"], seeds=3)
    np.testing.assert_array_equal(given["erm"][1].X, given["fsr"][1].X)
    assert [len(problem) for problem in given["erm"]] == [496] * 3
    assert not np.array_equal(given["erm"][0].X, given["erm"][1].X)
    row = result.methods[0]
    assert row["accuracy_spread"] == pytest.approx(pd.DataFrame(row["runs"])["accuracy"].std())


def test_leave_one_out_tests_each_folder_of_images_unseen(tmp_path, given):
    rng = np.random.default_rng(0)
    for blue, domain in enumerate(("lab", "ward", "home")):
        for label, name in enumerate(("cat", "dog")):
            (folder := tmp_path / "images" / domain / name).mkdir(parents=True)
            for i in range(10):
                colour = (200 * label + i, rng.integers(255), blue)
                Image.new("RGB", (8, 8), colour).save(folder / f"{i}.png")
    result = unshortcut.compare(
        tmp_path / "images",
        methods="erm",
        leave_one_out="domain",
        encoder=lambda images: np.array([image.getpixel((0, 0)) for image in images], float),
    )
    assert [run["left_out"] for run in result.methods[0]["runs"]] == ["home", "lab", "ward"]
    assert [set(problem.X[:, 2]) for problem in given["erm"]] == [{0, 1}, {1, 2}, {0, 2}]
    assert result.methods[0]["accuracy"] == 1
    assert "by the value left out" in str(result)


def test_regression_ranks_the_lowest_error_first(tmp_path):
    rng = np.random.default_rng(0)
    clean = rng.standard_normal((90, 8))
    drift, split = np.full(8, 2.0), np.repeat([0, 2], [60, 30])
    data = {"X": clean + (split[:, None] > 0) * drift, "y": clean[:, 0], "split": split}
    pairs = (clean[:10], clean[:10] + drift)
    result = unshortcut.compare(data, task="regression", pairs=pairs, output=tmp_path / "p.svg")
    rows = by_method(result)
    assert rows["slope-bias"]["rmse"] < 0.01 < rows["grit"]["rmse"] < 1.9 < rows["pls"]["rmse"]
    assert list(rows).index("grit") < list(rows).index("ridge")
    assert "RMSE" in str(result)


def test_a_rerun_resumes_unless_the_data_the_source_or_the_entry_changed(
    given, tmp_path, monkeypatch
):
    first = unshortcut.compare(DATA, methods="erm")
    assert unshortcut.compare(DATA, methods="erm,fsr").methods[0] == first.methods[0]
    assert len(given["erm"]) == 1
    for entry in (tmp_path / "cache" / "compare").iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"1, 0", b"0, 0"))
    assert (
        unshortcut.compare(DATA, methods="erm").methods[0]["accuracy"]
        == first.methods[0]["accuracy"]
    )
    unshortcut.compare(DATA | {"y": np.r_[1 - Y[:1], Y[1:]]}, methods="erm")
    unshortcut.compare(DATA, methods="erm", seed=1)
    monkeypatch.setattr(trials, "source_hash", lambda: "another")
    unshortcut.compare(DATA, methods="erm")
    assert len(given["erm"]) == 5


def test_a_failure_or_an_interruption_loses_no_other_method(given, monkeypatch, tmp_path):
    def stop(problem, settings):
        raise KeyboardInterrupt

    for name, fit in (("irm", lambda problem, settings: 1 / 0), ("rex", stop)):
        monkeypatch.setitem(METHODS, name, Method(name, {"classification": fit}))
    with pytest.raises(KeyboardInterrupt):
        unshortcut.compare(DATA, methods="erm,rex")
    with pytest.warns(UnshortcutWarning, match="irm failed: ZeroDivisionError"):
        result = unshortcut.compare(DATA, methods="irm,erm", output=tmp_path / "plot.png")
    assert [("error" in row, row["method"]) for row in result.methods] == [
        (False, "erm"),
        (True, "irm"),
    ]
    assert len(given["erm"]) == 1
    assert "irm failed" in str(result)
    with pytest.warns(UnshortcutWarning), pytest.raises(UnshortcutError, match="Every method"):
        unshortcut.compare(DATA, methods="irm")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"methods": "erm,gropdro"}, "Did you mean 'groupdro'"),
        ({"methods": "matchdg"}, "needs pairs"),
        ({"methods": "irm", "no_attribute": True}, "needs an attribute"),
        ({"methods": "pls"}, "does not do classification"),
        ({"output": "table.doc"}, "end its name with"),
        ({"seeds": 0}, "at least 1"),
        ({"selection": "best"}, "Unknown selection rule"),
        ({"holdout": 0.3}, "already has test rows"),
        ({"leave_one_out": "atribute"}, "attribute"),
        ({"leave_one_out": "attribute", "holdout": 0.3}, "Give one"),
    ],
)
def test_mistakes_are_refused_before_any_fit(given, keywords, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.compare(DATA, **keywords)
    assert not given


def test_the_command_writes_every_format_and_keeps_text_as_text(tmp_path):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y, site=np.array(["a|<b>", "$x^$"])[SITE])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    files = [tmp_path / f"out.{suffix}" for suffix in ("md", "csv", "json", "png")]
    flags = ["--label", "y", "--leave-one-out", "Site", "--methods", "erm,plain", "--json"]
    outputs = [part for file in files for part in ("-o", str(file))]
    run = CliRunner().invoke(app, ["compare", str(tmp_path / "rows.csv"), *flags, *outputs])
    assert run.exit_code == 0, run.output
    result = json.loads(run.stdout)
    assert json.loads(files[2].read_text()) == result
    assert r"a\|\<b\>" in files[0].read_text()
    assert f"{100 * result['methods'][0]['accuracy']:.1f}" in files[0].read_text()
    table = pd.read_csv(files[1])
    assert table["accuracy"].tolist() == pytest.approx([r["accuracy"] for r in result["methods"]])
    assert Image.open(files[3]).width > 600


def test_ray_gives_the_same_results(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    keywords = {"methods": "groupdro,grit", "pairs": PAIRS}
    here = unshortcut.compare(DATA, **keywords)
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "another"))
    there = unshortcut.compare(DATA, ray="local", **keywords)
    for ours, theirs in zip(here.methods, there.methods, strict=True):
        assert ours["runs"][0] | {"seconds": 0} == theirs["runs"][0] | {"seconds": 0}
