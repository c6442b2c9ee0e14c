"""What the evaluation's page says. tests/test_pages.py opens it in a browser."""

import html
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import unshortcut
from tests.problems import mean_pixels, run, shortcut_table
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
TABLE = shortcut_table(450)
TEST = TABLE[TABLE["split"] == "test"]
FIXTURES = Path(__file__).parents[1] / "model" / "fixtures"


@pytest.fixture(scope="module")
def model():
    return unshortcut.fit(TABLE, attribute="site")


def inside(tag, page):
    return re.search(rf"<{tag}[ >].*?</{tag.split()[0]}>", page, re.DOTALL)[0]


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def test_the_verdict_its_trade_and_the_limits_come_first(model):
    result = unshortcut.evaluate(model, TABLE, fail_under={"accuracy": 1})
    header = words(inside("header", result.html))
    assert "does better" in header
    before, after = (figures["worst_group_accuracy"] for figures in (result.plain, result))
    assert f"worst group {before:.1%} {after:.1%} {100 * (after - before):+.1f} points [" in header
    assert "held-out rows" in header  # the price that `fit` measured
    assert "FAILED: accuracy" in header and f"unshortcut {unshortcut.__version__}, 20" in header
    for group, plain in zip(result.groups, result.plain["groups"], strict=True):
        low, high = (100 * end for end in plain["interval"])
        line = f"{group['name']} {group['n']} {plain['accuracy']:.1%} [{low:.1f}, {high:.1f}]"
        assert f"{line} {group['accuracy']:.1%}" in words(result.html)
    assert f"{TEST['label'].value_counts(normalize=True).max():.1%} accurate" in result.html
    assert pickle.loads(pickle.dumps(result)).html == result.html


def test_the_price_and_the_changed_rows_are_against_the_users_own_answers(model):
    right = model.predict(TEST) == TEST["label"]
    theirs = TEST["label"].copy()
    mended = theirs.index[right][:2]
    theirs[mended] = theirs[mended].map({"yes": "no", "no": "yes"})
    page = unshortcut.evaluate(model, TEST, predictions=theirs).html
    price = 100 * ((theirs == TEST["label"]).mean() - right.mean())
    assert f"The price: {price:.1f} points" in words(inside("article", page))
    shown = words(inside('section id="mended"', page))
    assert "Mended: 2 of 150" in shown and f"Broken: {(~right).sum()} of 150" in page
    assert all(f"x0: {value:.5g}" in shown for value in TEST.loc[mended, "x0"])


def test_small_groups_stand_beside_the_headline(model):
    rare = (TEST["label"] == "yes") & (TEST["site"] == "north")
    page = unshortcut.evaluate(model, pd.concat([TEST[~rare], TEST[rare][:3]])).html
    assert "(label=yes, site=north: 3)" in inside("header", page)


def test_rows_that_the_model_trained_on_are_owned_up_to_beside_the_verdict(model):
    page = unshortcut.evaluate(model, TABLE, rows="all", keep_seen=True).html
    assert "too good" in inside("header", page)


def test_the_roc_curve_has_the_area_that_scikit_learn_finds():
    page = unshortcut.evaluate(TEST, predictions="x1", label="label").html
    points = re.search(r'<polyline[^>]*points="([^"]*)', page)[1].replace(",", " ").split()
    across, up = np.array(points, float).reshape(-1, 2).T / 200
    area = roc_auc_score(TEST["label"], TEST["x1"])
    assert np.trapezoid(up, across) == pytest.approx(area, abs=0.005)
    assert "no verdict" in page and "gets wrong" in page


def test_a_regression_plots_each_row_for_each_target_and_model():
    rows = TABLE.drop(columns="label").assign(a=TABLE["x0"] * 3 + 100, b=TABLE["x1"])
    model = unshortcut.fit(rows, label=["a", "b"], task="regression", attribute="site")
    result = unshortcut.evaluate(model, rows)
    assert result.html.count("<circle") == 150 * 2 * (1 + (result.method != "plain"))
    dots = re.findall(r'cx="(.*?)" cy="(.*?)"', inside("svg", result.html))
    true = np.sort(rows["a"][rows["split"] == "test"])
    assert np.corrcoef(np.sort(np.array(dots, float)[:, 0]), true)[0, 1] > 0.9999


def test_the_plain_model_alone_gets_no_verdict():
    page = unshortcut.evaluate(unshortcut.fit(TABLE, drop="site"), TABLE).html
    assert words(inside("h1", page)).startswith("The plain model is ") and "no verdict" in page


def test_excerpts_can_be_hidden():
    def encoder(texts):
        return np.array([["good" in text, len(text) % 3] for text in texts], float)

    texts = [f"a private and {'good' if i % 2 else 'bad'} note, {i}" for i in range(80)]
    rows = pd.DataFrame({"text": texts, "label": np.arange(80) % 2})
    model = unshortcut.fit(rows[:60], encoder=encoder)
    flipped = rows[60:].assign(label=1 - rows["label"])
    assert "private" in unshortcut.evaluate(model, flipped).html
    assert "private" not in unshortcut.evaluate(model, flipped, no_excerpts=True).html


def test_the_command_writes_the_page_and_never_over_an_input(model, tmp_path):
    saved, data, page = tmp_path / "model", tmp_path / "rows.csv", tmp_path / "report.html"
    model.save(saved)
    TABLE.to_csv(data, index=False)
    failed = run("evaluate", saved, data, "-o", page, "--fail-under", "accuracy=1", code=1)
    assert f"Wrote {page}" in failed.stdout and "FAILED" in page.read_text()
    before = saved.read_bytes(), data.read_bytes()
    for output, error in ((saved, "overwrite"), (data, "overwrite"), (f"{data}.pdf", "HTML")):
        assert error in run("evaluate", saved, data, "-o", output, code=2).stderr
    with pytest.raises(UnshortcutError, match="overwrite"):
        unshortcut.evaluate(saved, data).save(data)
    assert (saved.read_bytes(), data.read_bytes()) == before


def test_an_image_that_the_table_lists_is_not_overwritten(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(20)]
    for index, path in enumerate(paths):
        Image.new("L", (8, 8), index % 2 * 200 + index).save(path)
    rows = pd.DataFrame({"path": map(str, paths), "label": np.arange(20) % 2})
    model = unshortcut.fit(rows, encoder=mean_pixels)
    (link := tmp_path / "report.html").symlink_to(paths[0])
    with pytest.raises(UnshortcutError, match="overwrite"):
        unshortcut.evaluate(model, rows, keep_seen=True, output=link)


@pytest.mark.parametrize("name", ["v1-table", "v1-regression"])
def test_a_model_of_format_1_gets_a_page_with_its_card(name):
    expected = json.loads((FIXTURES / "expected.json").read_text())[name]
    model, y = unshortcut.load(FIXTURES / f"{name}.model"), np.array(expected["predictions"])
    rows = pd.DataFrame(expected["rows"])
    labelled = rows.assign(label=y) if y.ndim == 1 else {"X": rows.to_numpy(), "y": y}
    page = words(unshortcut.evaluate(model, labelled, keep_seen=True).html)
    assert f"Trained on {model.card['rows']['trained_on']:,} rows" in page
    assert f"Method {model.card['method']}" in page
