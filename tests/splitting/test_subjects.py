"""A subject's rows stay together and an id is no input, with nothing said."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unshortcut
from tests.problems import mean_pixels, run
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
QUICK = {"alpha": 0.001}
PATIENT = np.arange(60).repeat(5)
IDS = [f"P{number:03}" for number in PATIENT]


def visits(seed=0, **columns):
    """Each patient's visits are alike, and the label is a coin: only a leak can beat chance."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 50))[PATIENT] + 0.1 * rng.normal(size=(300, 50))
    rows = pd.DataFrame(X).add_prefix("x").assign(label=rng.integers(2, size=60)[PATIENT])
    return rows.assign(**columns).sample(frac=1, random_state=seed).reset_index(drop=True)


def reads(model, rows, name):
    try:
        model.predict(rows.drop(columns=name))
    except UnshortcutError:
        return True
    return False


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", IDS),
        ("PatientID", PATIENT * 7 + 1000),
        ("subject#", PATIENT),
        ("MRN", pd.Categorical(PATIENT)),
        ("patient", IDS),
        ("contact", [f"{name}@example.org" for name in IDS]),
        ("USUBJID", IDS),
        ("full_name", [f"Name {name}" for name in IDS]),
        ("code", IDS),  # only its rows' likeness shows these two
        ("k", PATIENT * 37 % 61),
    ],
)
def test_a_subject_is_the_unit_and_no_input(name, values):
    rows = visits(**{name: values})
    model = unshortcut.fit(rows, cross_validate=3, **QUICK)
    assert model.card["split"]["unit"] == name and not reads(model, rows, name)
    assert model.card["holdout"]["accuracy"] < 0.65
    with pytest.raises(UnshortcutError, match=f"share their {name}"):
        unshortcut.evaluate(model, rows.round(1))


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("MRN", {"visit_id": np.arange(300) % 5}),
        ("ID", {"trial_id": np.arange(300) % 97}),
        ("patient_id", {"user_id": np.arange(300) % 7}),
        ("study_id", {"series_id": np.arange(300) // 5 * 2 + np.arange(300) % 2}),
        ("mouse", {"session_id": np.arange(300) % 5}),
        ("mouse", {"session_id": np.arange(300) // 5 * 2 + np.arange(300) % 2}),
    ],
)
def test_of_two_ids_the_subject_is_taken(name, others):
    card = unshortcut.fit(visits(**{name: IDS}, **others), cross_validate=3, **QUICK).card
    assert card["split"]["unit"] == name and card["holdout"]["accuracy"] < 0.65


@pytest.mark.parametrize(("name", "is_subject"), [("rat", True), ("batch", False)])
def test_a_dozen_codes_are_subjects_unless_they_name_batches(name, is_subject):
    rng, code = np.random.default_rng(0), np.arange(360) % 12
    rows = pd.DataFrame(rng.normal(size=(12, 20))[code] + 0.1 * rng.normal(size=(360, 20)))
    rows = rows.add_prefix("x").assign(label=code % 2, **{name: [f"R{each}" for each in code]})
    assert (unshortcut.fit(rows, **QUICK).card["split"]["unit"] == name) == is_subject


def test_a_device_does_not_take_the_place_of_a_patient():
    rng, device = np.random.default_rng(0), np.arange(600) % 25
    rows = pd.DataFrame(rng.normal(size=(25, 20))[device] + 0.1 * rng.normal(size=(600, 20)))
    rows = rows.add_prefix("x").assign(label=device % 2, k=device, patient_id=np.arange(600) // 4)
    assert unshortcut.fit(rows, **QUICK).card["split"]["unit"] == "patient_id"


def test_what_describes_a_city_is_no_subject():
    rng, city = np.random.default_rng(0), np.arange(900) % 30
    rows = pd.DataFrame(rng.normal(size=(30, 2))[city], columns=["lat", "lon"])
    rows["city"], rows["population"] = city.astype(str) + "ton", rng.integers(10**6, size=30)[city]
    rows["label"], rows["age"] = rng.integers(2, size=30)[city], rng.normal(size=900)
    model = unshortcut.fit(rows.sample(frac=1, random_state=0), holdout=0.3, **QUICK)
    assert model.card["split"]["unit"] is None and model.card["holdout"]["accuracy"] > 0.9


def test_a_row_number_that_was_entered_twice_is_still_one():
    rows = pd.DataFrame({"record": np.r_[1000, 1000:1299], "label": np.arange(300) // 150})
    rows["x"] = np.random.default_rng(0).normal(size=300)
    assert not reads(unshortcut.fit(rows, **QUICK), rows, "record")


@pytest.mark.parametrize(("name", "flags"), [("is_test", (0, 1)), ("in_train", (True, False))])
def test_a_yes_or_no_column_may_be_the_split(name, flags):
    rows = visits().assign(**{name: np.repeat(flags, (200, 100))})
    assert unshortcut.fit(rows, **QUICK).card["rows"]["test"] == 100


def test_a_copy_of_one_of_several_labels_is_no_input():
    rows = visits().assign(other=np.arange(300) % 2, said=["no", "yes"] * 150)
    model = unshortcut.fit(rows, label=["label", "other"], task="multilabel", **QUICK)
    assert not reads(model, rows, "said")


def test_embedding_hides_no_subject_and_no_leak():
    rows = visits(mouse=IDS)
    arrays = unshortcut.embed(rows.assign(outcome=rows["label"] * 7))
    assert arrays["X"].shape == (300, 50)
    assert unshortcut.fit(arrays, cross_validate=3, **QUICK).card["holdout"]["accuracy"] < 0.65


def test_the_flags_undo_it():
    rows = visits(patient_id=IDS)
    known = unshortcut.fit(rows, holdout=0.3, random_split=True, **QUICK)
    assert known.card["holdout"]["accuracy"] > 0.9 and not reads(known, rows, "patient_id")
    assert unshortcut.evaluate(known, rows)["accuracy"] == known.card["holdout"]["accuracy"]
    rows = rows[["patient_id", "label"]].assign(noise=np.random.default_rng(0).normal(size=300))
    kept = unshortcut.fit(rows, holdout=0.3, keep="patient_id", **QUICK)
    assert kept.card["holdout"]["accuracy"] > 0.9


@pytest.mark.parametrize("told", [{"drop": "patient_id"}, {"attribute": "site"}])
def test_neither_a_dropped_id_nor_a_hint_changes_the_test_rows(told):
    rows = visits(patient_id=IDS, site=PATIENT % 2, weight=np.arange(300) ** 2 / 7)
    usual, other = (unshortcut.fit(rows, holdout=0.3, **flags, **QUICK) for flags in ({}, told))

    def tested(model):
        return unshortcut.evaluate(model, rows, predictions=rows["x0"], positive=1)["predictions"]

    assert tested(usual)["auroc"] == tested(other)["auroc"]


def test_of_two_ids_the_person_is_the_unit():
    rows = visits(study_id=np.arange(300) // 3, doctor_id=PATIENT % 9, patient_id=IDS)
    assert unshortcut.fit(rows, **QUICK).card["split"]["unit"] == "patient_id"


@pytest.mark.parametrize("name", ["city", "brand", "site_id", "week_number"])
def test_a_category_that_tells_the_label_stays_an_input(name):
    rng = np.random.default_rng(0)
    values = rng.integers(40, size=800)
    rows = pd.DataFrame(rng.normal(size=(800, 4))).add_prefix("x").assign(label=values % 2)
    rows.loc[:40, "label"] = 0
    model = unshortcut.fit(rows.assign(**{name: values}), categorical=name, holdout=0.3, **QUICK)
    assert model.card["split"]["unit"] is None and model.card["holdout"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", np.arange(400)),
        ("MRN", np.arange(400) * 1013 + 10**6),
        ("accession", np.arange(400) ** 2),
        ("ref", np.arange(400) * 3 + np.arange(400) % 2),
        ("record_no", np.where(np.arange(400) % 50, np.arange(400) * 1013, np.nan)),
    ],
)
def test_ids_in_the_order_of_the_labels_tell_nothing(name, values):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 4))).add_prefix("x")
    rows = rows.assign(label=np.arange(400) // 200, **{name: values})
    assert unshortcut.fit(rows, holdout=0.3, **QUICK).card["holdout"]["accuracy"] < 0.62
    assert unshortcut.fit(rows, holdout=0.3, keep=name).card["holdout"]["accuracy"] > 0.9


def test_the_label_again_is_left_out_of_a_fit_and_found_by_the_audit():
    rows = visits().iloc[:, -4:].assign(ward=lambda t: np.array(["east", "west"])[t["label"]])
    assert not reads(unshortcut.fit(rows, **QUICK), rows, "ward")
    assert unshortcut.fit(rows, holdout=0.3, keep="ward").card["holdout"]["accuracy"] == 1
    assert unshortcut.compare(rows, methods="plain").methods[0]["accuracy"] < 0.8
    assert unshortcut.audit(rows)["leads"][0]["columns"] == ["ward"]


@pytest.mark.parametrize("name", ["set", "Subset", "partition", "phase"])
def test_a_split_column_is_known_by_its_values(name):
    rows = visits().assign(**{name: ["Training"] * 200 + ["TEST"] * 100})
    assert unshortcut.fit(rows, **QUICK).card["rows"]["trained_on"] == 200
    assert unshortcut.fit(rows, keep=name, **QUICK).card["rows"]["trained_on"] == 300
    with pytest.raises(UnshortcutError, match=r"several columns.*split"):
        unshortcut.fit(rows.assign(other=rows[name]))
    rows.loc[299, name] = "tset"
    with pytest.raises(UnshortcutError, match=r"split.*row 299"):
        unshortcut.fit(rows)


def test_a_way_to_travel_is_no_split():
    rows = visits().assign(mode=["train", "bus", "car"] * 100)
    assert reads(unshortcut.fit(rows, **QUICK), rows, "mode")


def test_dicom_files_stay_with_their_patient(tmp_path):
    from tests.data.test_dicom import save

    rng = np.random.default_rng(0)
    for patient in range(24):
        for scan in range(3):
            pixels = rng.integers(255, size=(8, 8), dtype="u1")
            save(
                tmp_path / "ab"[patient % 2] / f"{patient}-{scan}.dcm",
                pixels,
                PatientID=f"Z{patient}",
            )
    model = unshortcut.fit(tmp_path, encoder=mean_pixels, holdout=0.25, **QUICK)
    assert model.card["split"]["unit"] == "dicom:PatientID"
    units = unshortcut.embed(tmp_path, encoder=mean_pixels)["unit"]
    assert len(set(units)) == 24 and "Z1" not in set(units)
    assert unshortcut.evaluate(model, tmp_path)["n"] == 18


def test_every_command_says_how_it_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = visits(patient_id=IDS, site=PATIENT % 2).iloc[:, -8:]
    rows.to_csv("visits.csv", index=False)
    theirs = LogisticRegression().fit(rows.iloc[:, :5], rows["label"])
    for printed in (
        run("fit", "visits.csv", "--holdout", 0.3, "-o", "m").stdout,
        run("evaluate", "m", "visits.csv").stdout,
        run("compare", "visits.csv", "--methods", "plain").stdout,
        run("audit", "visits.csv").stdout,
        str(unshortcut.repair(theirs, rows, attribute="site")),
    ):
        (line,) = [line for line in printed.splitlines() if line.startswith("Split:")]
        assert "patient_id" in line and "--random-split" in line


def test_parkinsons_is_tested_on_new_people(shared):
    told = {"label": "total_UPDRS", "task": "regression", "drop": "motor_UPDRS"}
    model = unshortcut.fit(shared / "cases" / "parkinsons.csv.gz", cross_validate=5, **told)
    assert abs(model.card["holdout"]["r2"]) < 0.2
