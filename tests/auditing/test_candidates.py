"""The one test of a candidate, and the leads of tables, image files and regressions."""

import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unshortcut
from tests.problems import mean_pixels, run

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")


def measurements(n=600, positives=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(n) < positives)
    table = pd.DataFrame(0.8 * y[:, None] + rng.normal(size=(n, 5)), columns=list("abcde"))
    return table.assign(label=y), y, rng


def with_site(table, site, rng):
    labs = {f"lab{at}": 2 * site + rng.normal(size=len(site)) for at in range(4)}
    return table.assign(**labs, site=np.array(["north", "south"])[site])


def dropped(command):
    words = shlex.split(command)
    return {words[at + 1] for at, word in enumerate(words) if word == "--drop"}


def test_the_evidence_gives_the_true_and_the_false_positive_rate():
    table, y, rng = measurements(positives=0.1)
    cue = y ^ (rng.random(600) < 0.2)
    lead = unshortcut.audit(with_site(table, cue, rng), attribute="site")["leads"][0]
    assert all(f"{cue[y == label].mean():.1%}" in lead["evidence"] for label in (0, 1))


def test_rows_of_one_unit_count_once():
    person = np.arange(300) // 25
    y = person % 2
    site = y ^ (person < 2)
    trace = site + np.random.default_rng(0).normal(size=300) / 10
    table = pd.DataFrame({"trace": trace, "site": site, "label": y})
    assert unshortcut.audit(table, attribute="site", random_split=True)["shortcut_found"]
    assert not unshortcut.audit(table.assign(who=person), attribute="site", unit="who")["leads"]


def test_a_thousand_columns_of_noise_raise_no_lead():
    X = np.random.default_rng(0).integers(2, size=(120, 1000)).astype(float)
    assert not unshortcut.audit({"X": X, "y": np.arange(120) % 2})["leads"]


@pytest.mark.parametrize("agreement", [0.9, 0.5])
def test_a_named_site_is_judged_by_ranking_when_positives_are_rare(agreement):
    table, y, rng = measurements(3000, positives=0.01)
    table = with_site(table, y ^ (rng.random(3000) > agreement), rng)
    findings = unshortcut.audit(table, attribute="site")
    assert findings["shortcut_found"] == (agreement > 0.5)
    assert findings["beats_guessing"] and findings["majority_rate"] == np.mean(y == 0)


def test_a_site_is_known_by_its_traces():
    table, y, rng = measurements()
    (lead,) = unshortcut.audit(with_site(table, y ^ (rng.random(600) < 0.07), rng))["leads"]
    assert lead["level"] == "suspect" and "--attribute site" in lead["command"]
    assert all(name in lead["what"] for name in ("site", "lab0", "lab3"))


def test_where_no_row_disagrees_it_says_so():
    table, y, rng = measurements()
    lead = unshortcut.audit(with_site(table, y, rng), attribute="site")["leads"][0]
    assert lead["inseparable"] and "No row disagrees" in lead["evidence"]


def test_a_strong_graded_measurement_is_no_lead():
    table, y, rng = measurements()
    findings = unshortcut.audit(table.assign(troponin=3 * y + rng.normal(size=600)))
    assert not findings["leads"] and "rests most on troponin" in str(findings)
    assert "plain fit" in findings["command_note"]
    assert findings["not_tested"][0]["what"] == "The site or batch"
    assert "Not tested" in findings["verdict"] and "Tested: " in str(findings)


def test_twin_columns_do_not_hide_each_other():
    table, y, rng = measurements()
    cue = y ^ (rng.random(600) < 0.07)
    findings = unshortcut.audit(table.assign(ward=np.array(["x", "y"])[cue], floor=cue + 3))
    assert dropped(findings["command"]) == {"ward", "floor"} and len(findings["leads"]) == 1


def test_leaks_do_not_hide_each_other_and_real_signals_stay():
    table, y, rng = measurements()
    treated = (y == 1) | (rng.random(600) < 0.08)
    table = table.assign(
        treated=1 * treated,
        dose=np.where(treated & (rng.random(600) < 0.3), rng.random(600), np.nan),
        troponin=3 * y + rng.normal(size=600),
    )
    findings = unshortcut.audit(table)
    assert findings["shortcut_found"] and dropped(findings["command"]) == {"treated", "dose"}


def test_a_stand_in_for_missing_is_named():
    table, y, rng = measurements()
    assay = np.where(y ^ (rng.random(600) < 0.1), 0, rng.normal(200, 20, 600))
    assert unshortcut.audit(table.assign(assay=assay))["leads"][0]["what"] == "whether assay is 0"


def test_the_stated_gain_is_what_new_rows_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, flips in (("-train.csv", 0.07), ("test.csv", 0.5)):
        table, y, rng = measurements(1500, seed=len(name))
        cue = y ^ (rng.random(1500) < flips)
        table.assign(**{"the ward": cue, "cue": cue if flips == 0.5 else None}).to_csv(
            name, index=False
        )
    (lead,) = unshortcut.audit("-train.csv")["leads"]
    run(*shlex.split(lead["command"])[1:], "--head", "linear")
    measured = unshortcut.evaluate("robust.model", "test.csv", attribute="cue")
    stated = float(lead["advice"].split(" to ")[1].split("%")[0]) / 100
    assert stated == pytest.approx(measured["worst_group_accuracy"], abs=0.1)


def test_what_only_python_can_hold_is_a_placeholder():
    findings = unshortcut.audit(measurements(100)[0])
    assert findings["command"].startswith("unshortcut fit DATA")
    assert "DATA" in findings["command_note"]


def test_the_users_model_gets_its_own_verdict_first():
    table, y, rng = measurements()
    table = with_site(table, y ^ (rng.random(600) < 0.1), rng)
    findings = unshortcut.audit(table, attribute="site", model=lambda rows: rows["a"] - 0.4)
    assert findings["shortcut_found"] and not findings["model"]["shortcut_found"]
    assert set(findings["model"]) >= set(findings)
    assert str(findings).startswith(findings["model"]["verdict"])


def test_a_shortcut_learnt_elsewhere_is_found_on_rows_that_do_not_hold_it():
    table, _, rng = measurements()
    table = with_site(table, rng.integers(2, size=600), rng)
    findings = unshortcut.audit(table, attribute="site", model=lambda t: t["a"] + t["lab0"] - 1.4)
    assert findings["model"]["leads"][0]["what"] == "site" and not findings["leads"]


@pytest.mark.parametrize("planted", [True, False])
def test_the_shape_of_the_files(tmp_path, planted):
    rng = np.random.default_rng(0)
    for index in range(80):
        wide = index % 2 if planted else index // 2 % 2
        (folder := tmp_path / str(index % 2)).mkdir(exist_ok=True)
        pixels = rng.integers(256, size=(18, 32, 3) if wide else (24, 24, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    findings = unshortcut.audit(tmp_path, encoder=mean_pixels, image_size=16, ignore=[], n_pairs=20)
    assert ["aspect ratio" in lead["what"] for lead in findings["leads"]] == [True] * planted
    assert ("--ignore aspect" in findings["command"]) == planted


@pytest.mark.parametrize("planted", [True, False])
def test_a_regression_that_leans_on_its_instrument(planted):
    rng = np.random.default_rng(0)
    target = rng.normal(size=400)
    instrument = 1 * (target * planted + 0.7 * rng.normal(size=400) > 0)
    X = np.c_[target + rng.normal(size=400), instrument + 0.1 * rng.normal(size=400)]
    data = {"X": X, "y": target, "attribute": instrument}
    findings = unshortcut.audit(data, task="regression", pairs=(X[:30], X[:30] + np.array([0, 1])))
    shown = {lead["kind"] for lead in findings["leads"] if lead["level"] == "shortcut"}
    assert shown == ({"attribute", "pairs"} if planted else set())
    assert findings["residuals"]["pairs"][0]["mean_difference"] == pytest.approx([0, 1])
    assert findings["plain_rmse"] == pytest.approx(
        np.sqrt(np.mean(findings.scores["residual"] ** 2))
    )
    assert "--task regression" in findings["command"] and "<polyline" in findings.html


def test_a_regressions_bias_is_found_though_the_site_does_not_go_with_the_target():
    rng = np.random.default_rng(0)
    target, site = rng.normal(size=300), np.arange(300) % 2
    table = pd.DataFrame({"reading": target + site + 0.1 * rng.normal(size=300), "y": target})
    findings = unshortcut.audit(table.assign(site=site), task="regression", attribute="site")
    low, high = (group["bias"] for group in findings["residuals"]["attributes"][0]["groups"])
    assert findings["shortcut_found"] and high - low == pytest.approx(0.8, abs=0.15)


def test_every_leak_of_compas_is_dropped_and_no_clean_input(shared):
    table = pd.read_csv(shared / "compas.csv", nrows=2000).filter(regex="^(?!.*(desc|number))")
    gone = dropped(unshortcut.audit(table, label="two_year_recid")["command"])
    assert gone >= {"is_recid", "event", "end", "r_charge_degree", "r_jail_in", "vr_offense_date"}
    assert not gone & {"sex", "age", "juv_fel_count", "priors_count", "c_charge_degree"}


def test_empty_cells_reveal_the_hospital(shared):
    lead = unshortcut.audit(shared / "heart.csv", label="disease")["leads"][0]
    assert "--attribute site" in lead["command"]
    assert "whether ca is empty" in lead["evidence"] and "whether chol is 0" in lead["evidence"]
