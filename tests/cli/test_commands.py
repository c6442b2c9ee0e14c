"""Each command, as a user types it."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.problems import (
    MAIN,
    flags_by_command,
    run,
    run_python,
    shortcut_arrays,
    shortcut_pairs,
    shortcut_table,
)

TABLE = shortcut_table()


def imported_by(*arguments):
    """The command's output, and the modules that it has imported when it ends."""
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = run_python(f"{listing}\n{MAIN}", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)


def test_fit_evaluate_and_predict():
    fitted = run(
        "fit", "data.csv", "--label", "label", "--attribute", "site", "--split", "split", "-o", "m"
    )
    assert fitted.stdout.startswith("Rows: 900 (train: 600, test: 300)\nInputs: 7 numeric")
    assert ": better" in run("evaluate", "m", "data.csv").stdout
    result = json.loads(run("evaluate", "m", "data.csv", "--json").stdout)
    for figures in (result, result["plain"]):
        assert {"accuracy", "worst_group_accuracy"} <= figures.keys()
        assert {"name", "n", "accuracy", "interval"} <= figures["groups"][0].keys()
    answers = pd.read_csv(io.StringIO(run("predict", "m", "data.csv").stdout))
    assert list(answers) == ["row", "prediction", "p_no", "p_yes"]
    assert (answers["prediction"] == TABLE["label"])[600:].mean() == pytest.approx(
        result["accuracy"]
    )
    assert (
        json.loads(run("predict", "m", "data.csv", "--json").stdout)[0]["prediction"]
        == answers["prediction"][0]
    )


def test_a_seed_repeats_the_result():
    def answers(seed):
        run("fit", "data.csv", "--drop", "site", "--method", "fsr", "-o", "m", "--seed", seed)
        return run("predict", "m", "data.csv").stdout

    assert answers(3) == answers(3) != answers(4)


@pytest.mark.parametrize(
    "flags",
    [
        ["--pairs", "a.csv", "--pairs", "b.csv"],
        ["--pairs", "a.csv,b.csv"],
        ["--pairs", "a.csv", "b.csv"],
    ],
)
def test_two_sides_of_pairs(flags):
    columns = TABLE.columns[:7]
    for name, side in zip("ab", shortcut_pairs(TABLE[columns].to_numpy()), strict=True):
        pd.DataFrame(side, columns=columns).to_csv(f"{name}.csv", index=False)
    card = json.loads(run("fit", "data.csv", "--drop", "site", *flags, "-o", "m", "--json").stdout)
    assert card["method"] == "grit" and card["diagnostics"]["n_pairs"] == 40


def test_embed_writes_what_fit_reads():
    run("embed", "data.csv", "--attribute", "site", "-o", "features.npz")
    figures = []
    for data, flags in (("features.npz", []), ("data.csv", ["--attribute", "site"])):
        run("fit", data, *flags, "--method", "balanced", "--alpha", 0.01, "-o", "m")
        figures.append(
            json.loads(run("evaluate", "m", data, "--json").stdout)["worst_group_accuracy"]
        )
    assert figures[0] == figures[1]


def test_no_attribute_hides_it_from_fit_but_not_from_evaluate():
    X, y, site = shortcut_arrays(400)
    np.savez("data.npz", X=X, y=y, attribute=site)
    fitted = run("fit", "data.npz", "--no-attribute", "--holdout", 0.25, "-o", "m")
    assert "Method: plain" in fitted.stdout and "100 rows" in fitted.stdout
    assert "attribute=1" in run("evaluate", "m", "data.npz").stdout


def test_the_demo_finds_both_planted_faults_and_proves_its_fit_without_torch():
    files = set(Path().iterdir())
    printed, modules = imported_by("demo", "--json", "--seed", "1")
    assert "pandas" in modules and "torch" not in modules and set(Path().iterdir()) == files
    found, proof, untold = map(json.loads(printed).get, ("audit", "evaluation", "told_nothing"))
    assert "--attribute hospital --drop antibiotic" in found["command"]
    assert proof["verdict"] == "better" and proof["worst_group_accuracy"] > 0.7
    assert untold["card"]["holdout"]["accuracy"] > 0.95 > 0.75 > untold["evaluation"]["accuracy"]


def test_the_demo_replaces_no_file():
    Path("mine").mkdir()
    Path("mine/visits.csv").write_text("my own")
    assert "not empty" in run("demo", "mine", code=2).stderr
    assert "Cannot make the folder" in run("demo", "mine/visits.csv", code=2).stderr
    assert Path("mine/visits.csv").read_text() == "my own"


@pytest.mark.parametrize("name", ["audit", "fit", "repair", "evaluate", "compare"])
def test_help_opens_with_six_flags_and_lists_each_flag_once(name):
    sections = run(name, "--help").output.partition("Most used:")[2].split("\n\n")
    listed = [re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", section) for section in sections]
    flags = {flag for flag in flags_by_command()[name] if flag.startswith("--")} | {"--help"}
    assert len(listed[0]) == 6 and max(map(len, listed)) < 10
    assert sorted(flag for section in listed for flag in section) == sorted(flags)


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")[1]
    assert "unshortcut" in modules and not {"torch", "sklearn", "numpy", "pandas"} & modules


def test_a_missing_extra_gets_its_install_line():
    pd.DataFrame(
        {
            "text": [f"a long enough text about thing number {i}" for i in range(20)],
            "label": [0, 1] * 10,
        }
    ).to_csv("texts.csv", index=False)
    code = """
import sys
class Absent:
    def find_spec(self, name, *where):
        if name in ("torch", "transformers", "huggingface_hub"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
"""
    done = run_python(code + MAIN, "fit", "texts.csv", "-o", "m")
    assert done.returncode == 2 and 'pip install ".[text]"' in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nothing.csv", "-o", "m"], "nothing.csv"),
        (["fit", "data.csv", "--attribute", "sight", "-o", "m"], "'site'"),
        (["evaluate", "data.csv", "data.csv"], "not an unshortcut model"),
        (["evaluate", "data.csv"], "needs a model and data"),
        (["predict", "absent.model", "data.csv"], "does not exist"),
        (["embed", "data.csv", "-o", "features.csv"], ".npz"),
        (["audit", "data.csv", "-o", "data.csv"], "overwrite an input"),
    ],
)
def test_a_mistake_ends_with_code_2_and_a_message(arguments, message):
    failed = run(*arguments, code=2)
    assert failed.stderr.startswith("Error: ") and message in failed.stderr


def test_the_adult_files_work_unedited(shared):
    adult = shared / "adult"
    assert (
        "--no-header"
        in run("fit", adult / "adult.data", "--label", "income", "-o", "m", code=2).stderr
    )
    run("fit", adult / "adult.data", "--no-header", "--label", 14, "--attribute", 9, "-o", "m")
    result = json.loads(run("evaluate", "m", adult / "adult.test", "--json").stdout)
    assert (
        result["n"] > 16_200
        and result["plain"]["accuracy"] > 0.82
        and result["verdict"] == "better"
    )
    assert result["accuracy"] >= 0.835 and result["worst_group_accuracy"] >= 0.79


def test_stored_waterbirds_features_with_pairs(shared):
    birds = shared / "waterbirds"
    run(
        "fit",
        birds / "dinov2.npz",
        "--no-attribute",
        "--pairs",
        birds / "dinov2_pairs.npz",
        "-o",
        "m",
    )
    result = json.loads(run("evaluate", "m", birds / "dinov2.npz", "--json").stdout)
    assert result["worst_group_accuracy"] > 0.85 > 0.75 > result["plain"]["worst_group_accuracy"]
