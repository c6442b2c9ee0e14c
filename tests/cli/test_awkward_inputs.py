"""In every command, awkward files give the clean file's result or a clear refusal."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

from tests.problems import run, shortcut_table
from tests.samples import picture

TABLE = shortcut_table(240).assign(
    ward=lambda table: np.array(["NA", "EU", "None"])[table.index % 3]
)
SITE = ["--attribute", "site"]
SMALL_NETWORK = ["--encoder", "timm/resnet18.a1_in1k", "--image-size", 32]
READERS = ["fit", "audit", "compare", "embed", "evaluate", "predict"]
NEED_LABELS = ["fit", "audit", "compare", "evaluate"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("clean.csv", index=False)
    run("fit", "clean.csv", *SITE, "--method", "balanced", "-o", "m")


def command(name, data, *flags, roles=SITE, code=0):
    arguments = {
        "fit": ["fit", data, *roles, "--method", "balanced", "-o", "new.model"],
        "audit": ["audit", data, *roles],
        "compare": ["compare", data, *roles, "--methods", "erm"],
        "embed": ["embed", data, *roles, "-o", "features.npz"],
        "evaluate": ["evaluate", "m", data],
        "predict": ["predict", "m", data],
    }
    return run(*arguments[name], *flags, "--json", code=code)


def outcome(name, data, *flags, **keywords):
    """The numbers that a command gives, without the names of rows."""
    result = json.loads(command(name, data, *flags, **keywords).stdout)
    return {
        "fit": lambda: [result["settings"], result["diagnostics"], result["classes"]],
        "audit": lambda: [result["plain_accuracy"], result["verdict"]],
        "compare": lambda: [method["worst_group_accuracy"] for method in result["methods"]],
        "embed": lambda: np.load("features.npz")["X"].tolist(),
        "evaluate": lambda: result["groups"],
        "predict": lambda: [list(row.values())[1:] for row in result],
    }[name]()


def as_a_spreadsheet_saves_it(path):
    lines = TABLE.to_csv(index=False, sep=";", decimal=",").replace(";", " ; ").splitlines()
    text = "\r\n".join(["Ward survey", "", *lines, "", ""])
    Path(path).write_bytes(text.encode("utf-16"))


def with_labels_retyped(path):
    retyped = np.where(TABLE.index % 7, TABLE["label"], " " + TABLE["label"].str.upper() + ".")
    TABLE.assign(label=retyped)[TABLE.columns[::-1]].to_csv(
        path, index=False, sep="\t", encoding="utf-8-sig"
    )


FORMS = {
    "survey.csv": as_a_spreadsheet_saves_it,
    "retyped.tsv": with_labels_retyped,
    "table.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "table.parquet": TABLE.to_parquet,
    "table.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", READERS)
def test_every_form_of_a_table_gives_the_clean_result(name):
    expected = outcome(name, "clean.csv")
    for path, write in FORMS.items():
        write(path)
        assert outcome(name, path) == expected, path


@pytest.mark.parametrize("name", READERS)
def test_missing_cells_are_counted_and_make_no_class(name):
    gaps = TABLE.astype({"x0": object})
    gaps.loc[[0, 1, 200], "x0"], gaps.loc[[2, 201], "label"], gaps.loc[[3, 202], "site"] = (
        ["?", "NA", None],
        None,
        None,
    )
    gaps.to_csv("gaps.csv", index=False)
    done = command(name, "gaps.csv")
    assert (
        re.search(r"Classes of label: no: \d+, yes: \d+\n", done.stderr)
        and "unknown: 2" in done.stderr
    )
    assert re.search(r"(?i)missing.*x0|x0.*missing", done.stderr) and "NaN" not in done.stdout


@pytest.mark.parametrize("name", ["fit", "audit", "compare", "embed", "evaluate"])
def test_a_misspelt_column_gets_the_nearest_name(name):
    assert "Did you mean 'label'" in command(name, "clean.csv", "--label", "lable", code=2).stderr


@pytest.mark.parametrize("name", READERS)
def test_a_missing_header_is_named_as_the_cause(name):
    TABLE.to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in command(name, "bare.csv", code=2).stderr


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_ids_and_leaks_are_warned_of_by_name(name):
    TABLE.assign(patient_id=TABLE.index + 1000, billed=TABLE["label"] == "yes").to_csv(
        "leaky.csv", index=False
    )
    warnings = [
        line
        for line in command(name, "leaky.csv").stderr.splitlines()
        if line.startswith("Warning")
    ]
    assert any("patient_id" in line for line in warnings) and any(
        "billed" in line for line in warnings
    )


@pytest.mark.parametrize("name", NEED_LABELS)
def test_a_row_in_two_splits_with_two_labels_is_reported(name):
    copy = TABLE[:1].assign(split="test").replace({"label": {"yes": "no", "no": "yes"}})
    pd.concat([TABLE, copy]).to_csv("copied.csv", index=False)
    said = command(name, "copied.csv").stderr
    assert re.search(
        r"different labels.*line 2\b.*line 242|different labels.*line 242.*line 2\b", said
    )
    assert "more than one split" in said


@pytest.mark.parametrize("name", ["evaluate", "predict"])
def test_later_data_is_matched_by_name(name):
    TABLE.assign(extra="ignored").to_csv("wider.csv", index=False)
    assert outcome(name, "wider.csv") == outcome(name, "clean.csv")
    TABLE.assign(ward="APAC").to_csv("new-category.csv", index=False)
    assert outcome(name, "new-category.csv")
    TABLE.drop(columns="x4").to_csv("narrow.csv", index=False)
    assert "x4" in command(name, "narrow.csv", code=2).stderr


@pytest.mark.parametrize("name", READERS)
def test_nan_in_an_array_is_refused_with_its_row(name):
    X = TABLE.iloc[:, :7].to_numpy().copy()
    np.savez("clean.npz", X=X, y=TABLE.index % 2)
    run("fit", "clean.npz", "-o", "m")
    X[37, 1] = np.nan
    np.savez("nan.npz", X=X, y=TABLE.index % 2)
    assert re.search(r"NaN.*37", command(name, "nan.npz", roles=[], code=2).stderr)


def test_a_formula_stays_text_in_every_table_written():
    TABLE.replace({"label": {"yes": "=SUM(A1)"}}).to_csv("formula.csv", index=False)
    run("fit", "formula.csv", *SITE, "-o", "m")
    run("predict", "m", "formula.csv", "-o", "answers.xlsx")
    run("audit", "formula.csv", *SITE, "--scores", "scores.csv")
    assert {cell.data_type for cell in openpyxl.load_workbook("answers.xlsx").active["B"]} == {"s"}
    printed = pd.read_csv(io.StringIO(run("predict", "m", "formula.csv").stdout))
    assert (
        set(printed["prediction"]) == set(pd.read_csv("scores.csv")["label"]) == {"no", "'=SUM(A1)"}
    )


@pytest.fixture
def photos(tmp_path):
    pytest.importorskip("timm")
    rng = np.random.default_rng(0)
    for index in range(36):
        label = index % 3
        folder = (
            tmp_path
            / "photos"
            / ("train" if index < 24 or not label else "test")
            / ("ant", "bee", "çat")[label]
        )
        folder.mkdir(parents=True, exist_ok=True)
        picture(rng, label == 1, label == 2).save(folder / f"photo é {index}.PNG")
    run("fit", "photos", *SMALL_NETWORK, "-o", "m")
    return tmp_path / "photos"


@pytest.mark.parametrize("name", READERS)
def test_a_messy_folder(photos, name):
    roles = [*SMALL_NETWORK, *["--ignore", "jpeg", "--n-pairs", 8] * (name == "audit")]
    expected = outcome(name, "photos", roles=roles)
    if (
        name == "evaluate"
    ):  # the test split lacks the first class, and the others keep their meaning
        assert [(group["label"], group["accuracy"]) for group in expected] == [
            ("bee", 1),
            ("çat", 1),
        ]
    (photos / "train" / "empty").mkdir()
    for junk in ("train/.ipynb_checkpoints/a.png", "__MACOSX/train/ant/b.png"):
        (photos / junk).parent.mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(photos / junk)
    for junk in ("README.md", "train/ant/Thumbs.db"):
        (photos / junk).write_text("junk")
    one = next((photos / "train" / "ant").glob("*.PNG"))
    (photos / "train" / "ant" / "cut.png").write_bytes(one.read_bytes()[:200])
    (photos / "train" / "bee" / "page.jpg").write_text("<html>404</html>")
    refusal = command(name, "photos", roles=roles, code=2).stderr
    assert all(word in refusal for word in ("cut.png", "page.jpg", "--skip-bad"))
    assert outcome(name, "photos", "--skip-bad", roles=roles) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
@pytest.mark.parametrize(
    ("call", "way_round"),
    [
        ("KernelGRITClassifier(n_components=30_000).fit(X, y)", "Nyström"),
        ("Datamodels().fit(X, y).influence()", "some rows"),
    ],
)
def test_what_cannot_fit_is_refused_under_a_real_memory_cap(call, way_round):
    code = f"""
import resource
import numpy as np
from unshortcut import Datamodels
from unshortcut import KernelGRITClassifier
resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
X, y = np.random.default_rng(0).normal(size=(30_000, 4)), np.arange(30_000) % 2
{call}
"""
    last_line = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stderr.splitlines()[-1]
    assert re.search(rf"UnshortcutError.*limit here is [0-2]\.\d GB.*{way_round}", last_line)
