"""Spectra: the steps, the range, another instrument's wavelengths, and calibration transfer."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

import unshortcut
from tests.problems import run
from unshortcut import UnshortcutError

GRID = np.arange(940.0, 1060, 2)  # as text, 1000 sorts before 940
REGRESSION = {"label": "y", "task": "regression"}


def spectra(grid=GRID, *, n=60, seed=0, noise=0.0, scatter=0.0, header="{:g}"):
    """Three bands on a slope, of which the first one's height is `y`."""
    rng = np.random.default_rng(seed)
    amounts, gains = rng.random((n, 3)), np.exp(scatter * rng.normal(size=(n, 1)))
    bands = np.exp(-(((grid - np.array([[970], [1000], [1030]])) / 15) ** 2))
    X = gains * (amounts @ bands + grid / 30 - 30) + noise * rng.normal(size=(n, len(grid)))
    return pd.DataFrame(X, columns=map(header.format, grid)).assign(y=amounts[:, 0])


def values(frame):
    return frame.drop(columns="y").to_numpy()


def features(data, **flags):
    return unshortcut.embed(data, **REGRESSION, **flags)["X"]


@pytest.fixture(scope="module")
def model():
    rows = spectra(noise=1e-3)
    return unshortcut.fit(rows, **REGRESSION, range="950:1050", preprocess="savgol")


@pytest.mark.parametrize(
    ("step", "settings"),
    [("savgol", (15, 2, 1)), ("savgol:7", (7, 2, 1)), ("savgol:21:4:2", (21, 4, 2)),
     ("savgol:5:1:0", (5, 1, 0))],
)  # fmt: skip
def test_savgol_is_scipys(step, settings):
    rows = spectra(noise=0.1)
    expected = savgol_filter(values(rows), *settings)
    np.testing.assert_allclose(features(rows, preprocess=step), expected, atol=1e-9)


def test_the_steps_are_chemotools_in_the_order_given():
    scatter = pytest.importorskip("chemotools.scatter")
    rows = spectra(noise=0.01, scatter=0.3)
    snv, msc = scatter.StandardNormalVariate(), scatter.MultiplicativeScatterCorrection()
    derivative = savgol_filter(values(rows), 15, 2, 1)
    for steps, expected in {
        "snv": snv.fit_transform(values(rows)),
        "msc": msc.fit_transform(values(rows)),
        "savgol, SNV": snv.fit_transform(derivative),
        ("savgol", "msc"): msc.fit_transform(derivative),
    }.items():
        np.testing.assert_allclose(features(rows, preprocess=steps), expected, atol=1e-9)


@pytest.mark.parametrize("header", ["{:g}", "{:.1f}", "{:g}nm", "x{:g}", "{:g} cm-1", "{:e}"])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_range_goes_by_wavelength_whatever_the_headers(header, direction):
    found = features(spectra(GRID[::direction], header=header), range="990:1010")
    np.testing.assert_allclose(found, values(spectra(np.arange(990.0, 1011, 2))))


def test_an_arrays_range_goes_by_position():
    X = values(spectra())
    for bounds in ("10:19", (10, 19), "19:10"):
        np.testing.assert_array_equal(unshortcut.embed(X, range=bounds)["X"], X[:, 10:20])


def test_columns_beside_the_spectrum_stay_inputs_and_are_named(caplog):
    rng, rows = np.random.default_rng(1), spectra()
    rows = rows.assign(heat=rng.normal(300, 20, 60), kind=rng.choice(["a", "b"], 60))
    rows["y"] += rows.heat / 20 + (rows.kind == "a")
    with caplog.at_level("INFO", "unshortcut"):
        model = unshortcut.fit(rows[:50], **REGRESSION, preprocess="savgol")
    assert "rescaled: heat, kind" in caplog.text
    np.testing.assert_allclose(model.predict(rows[50:]), rows.y[50:], atol=0.02)


@pytest.mark.parametrize("as_array", [False, True])
def test_the_steps_are_saved_and_exported(as_array, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    rows = spectra(GRID[::-1], noise=0.01, scatter=0.2).assign(heat=np.linspace(1, 2, 60) ** 2)
    data = {"X": values(rows), "y": rows.y} if as_array else rows
    flags = {"preprocess": "msc,savgol:7,snv", "range": "5:50" if as_array else "950:1050"}
    model = unshortcut.fit(data, **REGRESSION, **flags, output=tmp_path / "m")
    np.testing.assert_array_equal(
        unshortcut.load(tmp_path / "m").predict(data), model.predict(data)
    )
    run("export", tmp_path / "m", "-o", tmp_path / "m.onnx")
    session = runtime.InferenceSession(tmp_path / "m.onnx")
    if as_array:
        X = values(rows).astype("f4")
    else:
        X = rows[json.loads(session.get_modelmeta().custom_metadata_map["columns"])].to_numpy()
    np.testing.assert_allclose(session.run(None, {"X": X})[0][:, 0], model.predict(data), atol=1e-4)


@pytest.mark.parametrize(
    "grid", [np.arange(945.5, 1056, 1.3), GRID[::-2] - 2, 1e7 / np.arange(9400.0, 10700, 16)]
)
def test_another_grid_is_interpolated(model, grid, tmp_path):
    new = spectra(grid, seed=1, header="{:.3f} nm")
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(model.predict(new), model.predict(spectra(seed=1)), atol=1e-3)
    model.save(tmp_path / "m")
    assert "Interpolated the spectra" in run("predict", tmp_path / "m", tmp_path / "new.csv").stderr
    assert unshortcut.evaluate(model, tmp_path / "new.csv")["rmse"] < 0.01


def test_columns_outside_the_range_need_not_be_there(model):
    rows = spectra(seed=1)
    inside = rows[[f"{value}" for value in range(950, 1051, 2)]]
    np.testing.assert_array_equal(model.predict(inside), model.predict(rows))
    np.testing.assert_array_equal(model.predict(inside.add_suffix(".0")), model.predict(rows))


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        (np.arange(961.0, 1070, 2), "do not cover .* --range 961:1050"),
        (GRID / 1000, "check their unit"),
        (np.delete(GRID, 30), "no wavelengths between 998 and 1002"),
        (np.delete(GRID + 1, range(20, 30)), "no wavelengths between 979 and 1001"),
    ],
)
def test_a_grid_that_does_not_cover_the_range_is_refused(model, grid, cause):
    with pytest.raises(UnshortcutError, match=cause):
        model.predict(spectra(grid))


def test_numbered_features_are_never_interpolated():
    rows = spectra(np.arange(1.0, 21), noise=1, header="x{:g}")
    with pytest.raises(UnshortcutError, match="lacks the input columns 'x10'"):
        unshortcut.fit(rows, **REGRESSION).predict(rows.iloc[:, ::2])


def other_instrument(grid=GRID, **given):
    rows = spectra(grid - 1.5, **given)
    rows.iloc[:, :-1] = 1.1 * values(rows) + 0.3 * np.sin(grid / 20)
    return rows.set_axis([*map("{:g}".format, grid), "y"], axis=1)


def test_pairs_may_be_on_another_grid():
    grid, rows = np.arange(939.0, 1062, 3), spectra(noise=1e-3)
    pairs = rows[:12], other_instrument(grid)[:12]
    result = unshortcut.evaluate(
        unshortcut.fit(rows, **REGRESSION, pairs=pairs), other_instrument(grid, seed=1)
    )
    assert result["rmse"] < 0.2 * result["plain"]["rmse"]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_auto_undoes_scatter_and_cuts_a_noisy_end(task):
    grid = np.arange(940.0, 1100, 2)
    rows = spectra(grid, n=80, noise=np.where(grid > 1070, 3, 1e-3), scatter=0.7)
    rows["y"] = rows.y if task == "regression" else rows.y > 0.5
    chosen = unshortcut.fit(rows, label="y", task=task, preprocess="auto").card["settings"]
    assert "snv" in chosen["preprocess"] and "940:1040" < chosen["range"] <= "940:1070"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"preprocess": "svn"}, "Did you mean 'snv'"),
        ({"preprocess": "auto,snv"}, "Give it alone"),
        ({"preprocess": "snv:3"}, "no settings"),
        ({"preprocess": "savgol:14"}, "window is odd"),
        ({"preprocess": "savgol:5:2:3"}, "at most the order"),
        ({"preprocess": "savgol:61"}, "have only 60"),
        ({"range": "600-1638"}, "with a colon"),
        ({"range": 7}, "with a colon"),
        ({"range": "10:50"}, "940 to 1058"),
    ],
)
def test_wrong_flags_are_explained(flags, cause):
    with pytest.raises(UnshortcutError, match=cause):
        unshortcut.fit(spectra(noise=0.1), **REGRESSION, **flags)


@pytest.mark.parametrize("flags", [{"preprocess": "snv"}, {"preprocess": "auto"}, {"range": "1:9"}])
def test_the_flags_are_refused_for_other_inputs(flags):
    rows = pd.DataFrame({"note": [f"a b c d e {i}" for i in range(30)], "label": [0, 1] * 15})
    with pytest.raises(UnshortcutError, match=r"spectra.*texts"):
        unshortcut.fit(rows, **flags)
    with pytest.raises(UnshortcutError, match="headers are different wavelengths"):
        unshortcut.fit(rows.assign(note=np.linspace(0, 1, 30)), **flags)


def test_pds_is_chemotools_in_front_of_ridge():
    adaptation = pytest.importorskip("chemotools.adaptation")
    rows, new = spectra(noise=0.01), other_instrument(noise=0.02)
    model = unshortcut.fit(rows, **REGRESSION, pairs=(new[:15], rows[:15]), method="pds")
    chosen = model.card["settings"]
    transfer = adaptation.PiecewiseDirectStandardization(
        chosen["half_window"], chosen["n_components"]
    ).fit(values(new[:15]), X_source=values(rows[:15]))
    mapped = pd.DataFrame(transfer.transform(values(new)), columns=rows.columns[:-1])
    ridge = unshortcut.fit(rows, **REGRESSION, method="ridge")
    np.testing.assert_allclose(model.predict(new), ridge.predict(mapped), atol=1e-6)


def test_compare_transfers_by_pds():
    rows, new = spectra(noise=0.01), other_instrument(noise=0.01)
    data = pd.concat([rows[:40].assign(split="train"), new[40:].assign(split="test")])
    pairs, flags = (rows[:15], new[:15]), {"split": "split", "preprocess": "savgol:5:2:0"}
    result = unshortcut.compare(data, **REGRESSION, pairs=pairs, methods="ridge,pds", **flags)
    rmse = {row["method"]: row["runs"][0]["rmse"] for row in result.methods}
    assert rmse["pds"] < 0.3 * rmse["ridge"]


def test_the_tablets_transfer_with_twenty_pairs(shared):
    old, new = (pd.read_csv(shared / "tablets" / f"instrument{i}.csv") for i in (1, 2))
    roles = {"label": "assay", "split": "SampleType", "drop": ["weight", "hardness"]}
    steps = {"range": "600:1638", "preprocess": "snv,savgol"}
    pairs = old[:140:7], new[:140:7]
    model = unshortcut.fit(old, task="regression", pairs=pairs, **roles, **steps)
    assert unshortcut.evaluate(model, new)["rmse"] < 4.3


def test_the_audit_takes_the_steps_that_auto_chose(caplog):
    rows = spectra(GRID[::3], n=120, noise=1e-3, scatter=0.7)
    with caplog.at_level("INFO", "unshortcut"):
        unshortcut.audit(rows.assign(y=rows.y > 0.5), label="y", preprocess="auto")
    (described,) = (line for line in caplog.messages if line.startswith("Features: spectra"))
    assert "snv" in described
