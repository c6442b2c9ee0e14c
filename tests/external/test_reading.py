"""A model is read as its own library reads it, and no repair rests on a guess."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import unshortcut
from tests.external.planted import (
    INPUTS,
    SIDE,
    WORDS,
    image_table,
    onnx_file,
    quiet,
    run_onnx,
    table,
    text_model,
    texts,
    worst_group,
)
from unshortcut import UnshortcutError

onnx = pytest.importorskip("onnx")
pytestmark = quiet
ROWS, NEW = table(240, 0.8), table(400, 0.5, seed=1)


def with_weights(path, weights, **graph):
    model = onnx.load(onnx_file(path, layer="MatMul", **graph))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(weights), "w"))
    onnx.save(model, path)
    return path


def test_no_repair_is_written_on_a_class_order_that_the_rows_do_not_confirm(tmp_path):
    theirs = with_weights(tmp_path / "a.onnx", [[1], [0], [1.2]], outputs=1, ending="Sigmoid")
    told = {"attribute": "site", "columns": INPUTS, "output": tmp_path / "b.onnx"}
    mostly_against = table(240, 0.45).replace({"label": {0: "well", 1: "ill"}})
    with pytest.raises(UnshortcutError, match="--classes"):
        unshortcut.repair(theirs, mostly_against, **told)
    with pytest.raises(UnshortcutError, match=r"what each of its outputs.*--classes"):
        unshortcut.repair(theirs, ROWS.assign(label=np.arange(240) // 120), **told)
    assert not told["output"].exists()
    unshortcut.repair(theirs, mostly_against, classes="well,ill", **told)
    assert worst_group(1 * (run_onnx(told["output"], NEW[INPUTS])[:, 0] > 0.5), NEW) > 0.9


@pytest.mark.parametrize("order", ["cue,noise,signal", "noise,signal,cue", "cue,signal,noise"])
def test_no_repair_is_written_on_columns_in_another_order(tmp_path, order):
    theirs = with_weights(tmp_path / "a.onnx", [[3], [0], [1]], outputs=1)
    with pytest.raises(UnshortcutError, match="give that as --columns"):
        rows = ROWS[[*order.split(","), "site", "label"]]
        unshortcut.repair(theirs, rows, attribute="site", classes="0,1")


def test_no_repair_is_written_where_a_swap_would_turn_it_towards_the_shortcut():
    """The model weighs both columns alike, and on these rows the shortcut costs nothing."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    site = y ^ (rng.random(600) < 0.15)
    signal, cue = rng.normal([1.3 * y, 2 * site])
    theirs = LogisticRegression().fit(np.c_[signal, cue], y)
    theirs.coef_[:] = 1
    swapped = pd.DataFrame({"cue": cue, "signal": signal, "site": site, "label": y})
    with pytest.raises(UnshortcutError, match="give that as --columns"):
        unshortcut.repair(theirs, swapped, attribute="site")
    repaired = unshortcut.repair(theirs, swapped, attribute="site", columns="signal,cue").model
    assert repaired.coef_[0, 0] > 3 * abs(repaired.coef_[0, 1])


def test_orders_that_the_rows_confirm_need_no_flag(tmp_path):
    theirs = with_weights(tmp_path / "a.onnx", [[3], [0], [1]], outputs=1)
    assert unshortcut.repair(theirs, ROWS, attribute="site", holdout=0.2).accuracy > 0.9


def test_the_label_overrules_probabilities_that_differ_on_a_few_rows():
    class Strict(LogisticRegression):
        def predict(self, X):
            return 1 * (self.predict_proba(X)[:, 1] > 0.8)

    model, X = Strict().fit(ROWS[INPUTS], ROWS.label), NEW[INPUTS]
    result, chances = unshortcut.evaluate(model, NEW), model.predict_proba(X)[:, 1]
    assert (
        result.accuracy
        == np.mean(model.predict(X) == NEW.label)
        != np.mean((chances > 0.5) == NEW.label)
    )
    assert result.auroc == pytest.approx(roc_auc_score(NEW.label, chances))
    moved = unshortcut.evaluate(model, NEW, threshold=0.6)
    assert moved.accuracy == np.mean((chances > 0.6) == NEW.label)


def test_a_threshold_needs_scores_that_agree_with_the_label():
    class Inverted(SVC):
        def decision_function(self, X):
            return -super().decision_function(X)

    model = Inverted().fit(ROWS[INPUTS], ROWS.label)
    assert unshortcut.evaluate(model, NEW).accuracy == model.score(NEW[INPUTS], NEW.label)
    with pytest.raises(UnshortcutError, match="no probabilities that agree"):
        unshortcut.evaluate(model, NEW, threshold=0.2)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), (-1, 1)])
def test_a_regressor_on_two_labels_answers_the_nearer(labels):
    own, new = (rows.assign(label=np.take(labels, rows.label)) for rows in (ROWS, NEW))
    model = LinearRegression().fit(own[INPUTS], own.label)
    nearer = np.take(labels, 1 * (model.predict(new[INPUTS]) > np.mean(labels)))
    assert unshortcut.evaluate(model, new).accuracy == np.mean(nearer == new.label) > 0.9


def test_of_several_outputs_the_one_that_fits_the_classes_answers(tmp_path):
    model = onnx.load(theirs := onnx_file(tmp_path / "a.onnx"))
    expected = np.mean(run_onnx(theirs, NEW[INPUTS]).argmax(axis=1) == NEW.label)
    model.graph.output.insert(0, onnx.helper.make_tensor_value_info("f", 1, ["n", 3]))
    onnx.save(model, theirs)
    assert unshortcut.evaluate(theirs, NEW, attribute="site").accuracy == expected
    repaired = unshortcut.repair(theirs, ROWS, attribute="site", columns=INPUTS, holdout=0.2)
    assert repaired.accuracy > 0.9

    model.graph.node.append(onnx.helper.make_node("Neg", ["y"], ["other"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("other", 1, ["n", 2]))
    onnx.save(model, theirs)
    with pytest.raises(UnshortcutError, match=r"f \(3 wide\), y \(2 wide\), other \(2 wide\)"):
        unshortcut.evaluate(theirs, NEW, attribute="site")


def test_a_graph_over_two_gigabytes_is_scored_from_its_files(tmp_path):
    model = onnx.load(theirs := onnx_file(tmp_path / "a.onnx"))
    expected = np.mean(run_onnx(theirs, NEW[INPUTS]).argmax(axis=1) == NEW.label)
    onnx.save(model, theirs, save_as_external_data=True, location="a.data", size_threshold=0)
    with (tmp_path / "a.data").open("ab") as file:
        file.truncate(2**31)
    assert unshortcut.evaluate(theirs, NEW, attribute="site").accuracy == expected
    with pytest.raises(UnshortcutError, match="over 2 GB"):
        unshortcut.repair(theirs, ROWS, attribute="site")


def test_ultralytics_metadata_says_how_images_are_prepared(tmp_path):
    stated = {"author": "Ultralytics", "task": "classify", "imgsz": f"[{SIDE}, {SIDE}]"}
    graph = {"shape": (1, 3, SIDE, SIDE), "metadata": stated | {"names": "{0: 'no', 1: 'yes'}"}}
    theirs = with_weights(tmp_path / "a.onnx", [[0, 1], [0, 0], [0, -1]], **graph)
    rows = pd.DataFrame(
        {"label": ["no", "yes"] * 10, "path": [tmp_path / f"{n}.png" for n in range(20)]}
    )
    for at, path in enumerate(rows.path):  # only its middle, as it is, shows the label
        middle, sides = (100 + 4 * (at % 2), at, 102), (200 * (1 - at % 2), 0, 100)
        image = Image.new("RGB", (3 * SIDE, SIDE), sides)
        image.paste(middle, (SIDE, 0, 2 * SIDE, SIDE))
        image.save(path)
    result = unshortcut.evaluate(theirs, rows.astype({"path": str}))
    assert result.accuracy == 1 and "assumed" not in " ".join(result.assumed)


def test_inception_takes_299_pixels(tmp_path):
    models = pytest.importorskip("torchvision").models
    module = models.Inception3(2, aux_logits=False, init_weights=False)
    result = unshortcut.evaluate(module, image_table(tmp_path, 2, 1.0))
    assert "299 × 299" in " ".join(result.assumed)


def text_folder(folder, module):
    transformers = pytest.importorskip("transformers")
    transformers.BertTokenizer({word: at for at, word in enumerate(WORDS)}).save_pretrained(folder)
    module.save_pretrained(folder)
    return transformers.pipeline("text-classification", str(folder), top_k=None)


def scores_of(pipeline, rows):
    return pd.DataFrame([{s["label"]: s["score"] for s in a} for a in pipeline(list(rows.text))])


def test_a_transformers_model_with_several_labels_answers_each_alone(tmp_path):
    labels = {"problem_type": "multi_label_classification", "id2label": dict(enumerate("pqr"))}
    module, rows = text_model("Bert", **labels), texts(120, 0.8, 0)
    module.classifier.bias.data -= module.classifier.bias.new_tensor(
        np.log(1 / (1 / scores_of(text_folder(tmp_path / "a", module), rows)[[*"pqr"]] - 1))
        .median()
        .values
    )
    before = scores_of(text_folder(tmp_path / "a", module), rows)
    faultless = rows[["text"]].join(1 * (before > 0.5))
    result = unshortcut.evaluate(tmp_path / "a", faultless, label=["r", "p"], task="multilabel")
    assert result.accuracy == 1 and "label by label" in result.html
    assert unshortcut.evaluate(tmp_path / "a", faultless, label="q").accuracy == 1

    rows = rows.rename(columns={"label": "q"})
    unshortcut.repair(tmp_path / "a", rows, label="q", attribute="site", output=tmp_path / "b")
    served = pytest.importorskip("transformers").pipeline(
        "text-classification", str(tmp_path / "b"), top_k=None
    )
    after = scores_of(served, rows)
    assert np.mean((after.q > 0.5) == (rows.q == "yes")) > 0.9
    assert after[["p", "r"]].to_numpy() == pytest.approx(before[["p", "r"]].to_numpy())


def test_a_transformers_regression_is_read_as_one(tmp_path):
    pipeline = text_folder(tmp_path, text_model("Bert", num_labels=1, problem_type="regression"))
    rows = texts(40, 0.8, 0).assign(label=np.linspace(0, 1, 40))
    result = unshortcut.evaluate(tmp_path, rows, task="regression")
    assert result.rmse == pytest.approx(
        root_mean_squared_error(rows.label, scores_of(pipeline, rows))
    )


def test_bertweet_s_tokenizer_is_kept(tmp_path):
    transformers, theirs = pytest.importorskip("transformers"), tmp_path / "a"
    (tmp_path / "vocab.txt").write_text("".join(f"{word} 1\n" for word in WORDS[5:]))
    merges = ["g o", "go o", "goo d</w>", "b a", "ba d</w>"]
    (tmp_path / "bpe.codes").write_text("".join(f"{merge} 1\n" for merge in merges))
    files = str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes")
    transformers.BertweetTokenizer(*files).save_pretrained(theirs)
    text_model("Roberta", pad_token_id=1).save_pretrained(theirs)
    rows = texts(60, 0.7, 0)
    unshortcut.repair(theirs, rows, attribute="site", classes="no,yes", output=tmp_path / "b")
    for name in ("vocab.txt", "bpe.codes"):
        assert (tmp_path / "b" / name).read_bytes() == (theirs / name).read_bytes()


def test_an_adapter_whose_base_is_gone_says_so(tmp_path):
    (tmp_path / "adapter_config.json").write_text(
        json.dumps({"base_model_name_or_path": "/no/where"})
    )
    (tmp_path / "adapter_model.safetensors").touch()
    pytest.importorskip("torch")
    with pytest.raises(UnshortcutError, match="adapter for the model /no/where, which is not here"):
        unshortcut.evaluate(tmp_path, ROWS)


def test_a_predict_that_needs_more_arguments_says_so():
    class Forecaster:
        def predict(self, rows, horizon):
            return rows

    with pytest.raises(UnshortcutError, match=r"'horizon'.*lambda inputs: model.predict"):
        unshortcut.evaluate(Forecaster(), ROWS)


def test_xgboost_without_its_categories_needs_them_from_the_frame():
    xgboost, sites = pytest.importorskip("xgboost"), pd.CategoricalDtype(["a", "b"])
    codes = 1 * (ROWS[["site"]] == "b").to_numpy()  # as a model from before 3.1 holds them
    data = xgboost.DMatrix(codes, ROWS.label, feature_names=["site"], feature_types=["c"])
    booster = xgboost.train({"objective": "binary:logistic"}, data, 3)
    at_b = ROWS[ROWS.site == "b"]
    with pytest.raises(UnshortcutError, match="does not hold the categories of site"):
        unshortcut.evaluate(booster, at_b)
    assert unshortcut.evaluate(booster, at_b.astype({"site": sites})).accuracy == at_b.label.mean()


def test_a_linear_regression_is_evaluated_audited_and_repaired():
    rows, new = (r.assign(label=r.signal + r.noise / 4, leak=0.0) for r in (ROWS, NEW))
    rows["leak"], read = rows.label + rows.cue / 50, ["signal", "leak"]
    rows, new = (r[[*read, "label"]] for r in (rows, new))
    model, told = Ridge().fit(rows[read], rows.label), {"task": "regression"}
    before = root_mean_squared_error(new.label, model.predict(new[read]))
    assert unshortcut.evaluate(model, new, **told).rmse == pytest.approx(before)
    assert "leak" in unshortcut.audit(rows, model=model, **told).model["rests_on"][0]["what"]
    result = unshortcut.repair(model, rows, drop="leak", **told)
    assert root_mean_squared_error(new.label, result.model.predict(new[read])) < 0.3 < before
    assert "the old figure was not real" in str(result).splitlines()[0]


def test_a_second_repair_is_not_tested_on_the_rows_of_the_first():
    model = LogisticRegression().fit(NEW[INPUTS], NEW.label)
    first = unshortcut.repair(model, ROWS, attribute="site").model
    with pytest.raises(UnshortcutError, match="earlier repair"):
        unshortcut.repair(first, ROWS, attribute="site")
    both = pd.concat([ROWS, table(100, 0.8, seed=5)], ignore_index=True)
    assert unshortcut.repair(first, both, attribute="site").n == 100


@pytest.mark.parametrize("options", [{}, {"skipinitialspace": True, "na_values": "?"}])
def test_a_file_s_cells_reach_the_model_as_it_learnt_them(tmp_path, options):
    lines = [
        f"{['True', 'False', ''][at % 3]}, {'ab'[at // 3 % 2]},{['None', '$5'][at // 6 % 2]},"
        f"{at % 12 % 5 % 2}"
        for at in range(120)
    ]
    (path := tmp_path / "rows.csv").write_text("\n".join(["smokes,ward,plan,label", *lines]))
    rows = pd.read_csv(path, **options)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    model.fit(rows.drop(columns="label"), rows.label)
    assert unshortcut.evaluate(model, path).accuracy == 1


def test_a_booster_s_regression_on_two_labels_answers_the_nearer():
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(ROWS[INPUTS], ROWS.label), 60)
    values = booster.predict(NEW[INPUTS])
    assert values.min() < 0
    assert unshortcut.evaluate(booster, NEW).accuracy == np.mean((values > 0.5) == NEW.label)
