"""Which head a table gets, and tables with categories or trees in a file and in ONNX."""

import json

import numpy as np
import pandas as pd
import pytest

import unshortcut
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def table(n, curved=True, seed=0):
    rng = np.random.default_rng(seed)
    dose, age = rng.normal(size=(2, n))
    ward = rng.choice(["East", "West", "Nörth", "South", None], n)
    signal = (dose * age if curved else dose) + np.isin(ward, ["East", "South"]) - 0.4
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D")
    return pd.DataFrame(
        {
            "ward": ward,
            "dose": np.where(rng.random(n) < 0.05, np.nan, dose),
            "arm": rng.choice(["a", "b"], n),
            "age": age,
            "seen": dates,
            "y": np.where(signal + 0.3 * rng.logistic(size=n) > 0, "ill", "well"),
        }
    )


def head_of(model):
    return model.card["diagnostics"].get("head")


def test_auto_takes_trees_where_they_win_and_the_plain_model_follows(tmp_path):
    data = table(1000).assign(site=["u", "v"] * 500)
    unshortcut.fit(data, label="y", attribute="site", output=tmp_path / "m")
    model = unshortcut.load(tmp_path / "m")
    assert head_of(model) == "trees" and "below a linear head's" in model.card["notes"][0]
    result = unshortcut.evaluate(model, table(500, seed=1).assign(site=["u", "v"] * 250))
    assert min(result["accuracy"], result["plain"]["accuracy"]) > 0.74  # a linear head has 0.69


@pytest.mark.parametrize(
    ("data", "keywords", "reason"),
    [
        (table(1000, curved=False), {}, "clearly lower"),
        (table(300), {}, "only tried from 1,000"),
        (table(1000), {"head": "linear"}, "you asked"),
        (table(1000), {"alpha": 0.01}, "--alpha"),
        (table(1000), {"method": "erm"}, "erm"),
    ],
)
def test_the_card_says_why_the_head_is_linear(data, keywords, reason):
    model = unshortcut.fit(data, label="y", **keywords)
    assert head_of(model) == "linear" and reason in model.card["diagnostics"]["head_reason"]


def test_many_columns_on_one_scale_stay_linear():
    X = np.random.default_rng(0).normal(size=(1000, 20))
    data = pd.DataFrame(X).add_prefix("f").assign(y=X[:, 0] * X[:, 1] > 0)
    assert head_of(unshortcut.fit(data, label="y")) == "linear"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"head": "tree"}, "Did you mean 'trees'"),
        ({"head": "trees", "alpha": 0.1}, "--alpha.*trees"),
        ({"head": "trees", "method": "jtt"}, "jtt.*trees"),
    ],
)
def test_what_needs_a_linear_head_refuses_trees(keywords, message):
    with pytest.raises(UnshortcutError, match=message):
        unshortcut.fit(table(60), label="y", **keywords)


def dose_pairs():
    first = table(12, seed=4).drop(columns="y").assign(dose=1.0)
    return first, first.assign(dose=2.0, age=first["age"] + 1)


@pytest.mark.parametrize(
    "keywords",
    [
        {"head": "linear"},
        {"head": "trees"},
        {"head": "trees", "pairs": dose_pairs(), "rank": 1},
        {"head": "trees", "drop": ["dose", "age", "seen"]},
        {"head": "trees", "task": "regression", "label": ["age"]},
    ],
    ids=["linear", "trees", "pairs", "only categories", "regression"],
)
def test_onnx_answers_as_predict_does(keywords, tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model, path = unshortcut.fit(table(200), **{"label": "y", **keywords}), tmp_path / "m.onnx"
    unshortcut.export(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = runtime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert about["category_columns"][:2] == ["ward", "arm"]

    new = table(80, seed=2)
    new.loc[:3, "ward"] = ["Annexe", "EAST", "south", "NÖRTH"]
    cells = new.assign(seen=(new["seen"] - pd.Timestamp("1899-12-30")).dt.days)
    given = {"categories": cells[about["category_columns"]].fillna("").to_numpy(object)}
    if about["columns"]:
        given["X"] = cells[about["columns"]].to_numpy(float)
    if "task" in keywords:
        np.testing.assert_allclose(session.run(None, given)[0].ravel(), model.predict(new).ravel())
    else:
        label, probabilities, _ = session.run(None, given)
        np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-12)
        assert label.tolist() == model.predict(new).tolist()
