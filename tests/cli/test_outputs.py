"""What a command writes never harms an input, a file's owner or the terminal."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels, run, shortcut_table
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table()
FIT = ("fit", "data.csv", "--attribute", "site", "--method", "balanced", "--alpha", 0.01)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data.csv", "a.csv", "b.csv"):
        TABLE.to_csv(name, index=False)


@pytest.mark.parametrize(
    "command",
    [
        "audit data.csv --pairs a.csv b.csv --scores a.csv",
        "audit data.csv --new b.csv --scores ./b.csv",
        "audit data.csv --scores link.csv",
        "fit data.csv --pairs a.csv,b.csv -o b.csv",
        "fit data.csv --swap a.csv -o a.csv",
        "fit data.csv --ignore style --like a.csv -o a.csv",
        "fit data.csv --encoder . -o a.csv",
        "compare data.csv --pairs a.csv b.csv -o b.csv",
        "predict a.csv data.csv -o a.csv",
        "predict a.csv data.csv -o link.csv",
        "embed data.csv -o data.csv",
        "export a.csv -o a.csv",
    ],
)
def test_no_output_replaces_an_input(command):
    os.link("data.csv", "link.csv")
    assert "overwrite an input" in run(*command.split(), code=2).stderr


def test_no_output_replaces_an_image_of_the_data():
    for index in range(8):
        Path("photos", str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((4, 4), index, np.uint8)).save(f"photos/{index % 2}/{index}.png")
    with pytest.raises(UnshortcutError, match="overwrite an input"):
        unshortcut.fit("photos", encoder=mean_pixels, ignore="blur", contact_sheet="photos/0/2.png")


def test_two_outputs_may_not_share_a_name():
    assert "Two outputs" in run("compare", "data.csv", "-o", "t.md", "-o", "./t.md", code=2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions and links")
def test_an_overwritten_file_keeps_its_mode_and_its_link():
    Path("private").touch(0o600)
    Path("latest").symlink_to("private")
    run(*FIT, "-o", "latest")
    assert Path("latest").is_symlink() and stat.S_IMODE(Path("private").stat().st_mode) == 0o600
    assert unshortcut.load("private").card["method"] == "balanced"


def test_a_rank_without_a_launcher_changes_nothing(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert "Wrote m." in run(*FIT, "-o", "m").stdout and Path("m").exists()


def test_escape_codes_in_the_data_never_reach_the_terminal():
    evil = {"yes": "y\x1b[2Jes", "south": "so\x9buth\x07"}
    TABLE.replace(evil).rename(columns={"x1": "x\x1b]0;1"}).to_csv("data.csv", index=False)
    results = [
        run(*FIT, "-o", "m"),
        run("evaluate", "m", "data.csv"),
        run("audit", "data.csv", "--attribute", "site"),
        run("evaluate", "m", "data.csv", "--positive", "maybe", code=2),
    ]
    for result in results:
        shown = result.stdout + result.stderr
        assert r"y\x1b[2Jes" in shown and not set(shown) & set("\x1b\x9b\x07")
    assert evil["yes"] in unshortcut.load("m").classes_


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_under_stdout_gets_its_cause():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "unshortcut", *map(str, FIT), "-o", "m"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Cannot write the output: No space left")
    assert len(done.stderr.splitlines()) == 1


def test_a_missed_limit_ends_with_code_1():
    run(*FIT, "-o", "m")
    gate = ("evaluate", "m", "data.csv", "--fail-under", "accuracy=0.5")
    assert "Passed: accuracy" in run(*gate).stdout
    assert "FAILED" in run(*gate, "--fail-under", "worst_group_accuracy=0.999", code=1).stdout
