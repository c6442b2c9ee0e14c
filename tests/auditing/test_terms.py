import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import unshortcut

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")

FILLERS = [a + b + c for a in "bdfg" for b in "aeiou" for c in "lmn"]
PRAISE, BLAME = ([start + end for end in "abcdefghij"] for start in ("good", "bad"))
CITIES = ["oslo", "lima", "cairo", "delhi", "quito", "accra"]
MARKS = ["sent", "from", "my", "phone", "ad", "zebra", "superb", "reuters"]
WORDS = [*FILLERS, *PRAISE, *BLAME, *CITIES, *MARKS]
COUNTER = CountVectorizer(vocabulary=WORDS)
MEANINGS = np.random.default_rng(0).normal(size=(len(WORDS), 200)) / 30
for related, axis, size in ((PRAISE, 0, 1), (BLAME, 0, -1), (CITIES, 1, 2), (["superb"], 0, 4)):
    MEANINGS[np.isin(WORDS, related), axis] += size
MEANINGS[np.isin(WORDS, MARKS) & (np.array(WORDS) != "superb"), 2] += 2


def encoder(texts):
    return COUNTER.transform(texts) @ MEANINGS


def reviews(plant=lambda text, rng: text, shares=(0.08, 0.8), seed=0, n=500):
    """Five words of each text say its label, three times in four."""
    rng, y, texts = np.random.default_rng(seed), np.arange(n) % 2, []
    for label in y:
        telling = [rng.choice((BLAME, PRAISE)[label ^ (rng.random() < 0.25)]) for _ in range(5)]
        text = " ".join(rng.permutation([*telling, *rng.choice(FILLERS, rng.integers(3, 20))]))
        texts.append(plant(text, rng) if rng.random() < shares[label] else text)
    return pd.DataFrame({"text": texts, "label": y})


def among(*terms):
    def plant(text, rng):
        words = text.split()
        words.insert(rng.integers(len(words)), rng.choice(terms))
        return " ".join(words)

    return plant


def leads(table, tmp_path, **told):
    found = unshortcut.audit(table, encoder=encoder, output=tmp_path / "audit.html", **told)
    return [lead for lead in found["leads"] if lead["kind"] in ("term", "length")]


def drafted(lead):
    lines = Path(lead["flags"][1]).read_text("utf-8").splitlines()
    return [tuple(re.split(r",\s*", line)) for line in lines if line and line[0] != "#"]


@pytest.mark.parametrize(
    ("plant", "level", "terms"),
    [
        (lambda text, rng: f"{text} Sent from my phone", "shortcut", {"Sent from my phone"}),
        (among("[AD]"), "shortcut", {"[AD]"}),
        (lambda text, rng: f"(Reuters) {text}", "shortcut", {"(Reuters)"}),
        (among("zebra"), "suspect", {"zebra"}),
        (among(*CITIES), "suspect", set(CITIES)),
    ],
    ids=["signature", "marker", "dateline", "word", "group"],
)
def test_a_planted_cue_is_named_and_the_drafted_file_removes_it(tmp_path, plant, level, terms):
    table = reviews(plant)
    (lead,) = leads(table, tmp_path)
    (line,) = drafted(lead)
    assert lead["level"] == level and set(line) == {*terms, "(nothing)"}
    assert all(f"“{term}”" in lead["what"] for term in terms)
    assert lead["flags"][1] in shlex.split(lead["command"])
    turned = reviews(plant, shares=(1, 0), seed=1)
    plain, mended = (
        np.mean(unshortcut.fit(table, encoder=encoder, swap=swap).predict(turned) == turned.label)
        for swap in (None, lead["flags"][1])
    )
    assert mended > plain + 0.2


@pytest.mark.parametrize("table", [reviews(), reviews(among("superb"))], ids=["clean", "superb"])
def test_words_that_describe_the_class_are_no_lead(tmp_path, table):
    assert leads(table, tmp_path) == []


def test_a_named_term_is_a_shortcut_and_the_draft_keeps_the_users_sets(tmp_path):
    (lead,) = leads(reviews(among("oslo", "lima")), tmp_path, swap=[["oslo", "lima", "paris"]])
    assert lead["level"] == "shortcut"
    assert drafted(lead) == [("oslo", "lima", "paris", "(nothing)")]


def test_a_draft_never_replaces_a_file(tmp_path):
    (tmp_path / "audit-terms.txt").write_text("the user's own")
    drafts = {leads(reviews(among("zebra")), tmp_path)[0]["flags"][1] for _ in range(2)}
    assert drafts == {str(tmp_path / "audit-terms-2.txt")}
    assert (tmp_path / "audit-terms.txt").read_text() == "the user's own"


def test_false_positives_and_flips_are_those_of_the_model(tmp_path):
    table = reviews(among("zebra"))
    found = unshortcut.audit(table, encoder=encoder)
    (test,) = (test for test in found["terms"][1]["tests"] if list(test["terms"]) == ["zebra"])
    holders = table.text.str.contains("zebra") & (table.label == 0)
    assert test["false_positives"]["n"] == holders.sum()
    assert test["false_positives"]["rate"] > 0.3 > 0.1 > test["false_positives_without"]["rate"]
    assert min(test["flips_when_deleted"]["rate"], test["pulled_when_inserted"]["rate"]) > 0.15


def test_length_is_a_lead_for_a_model_that_reads_it(tmp_path):
    table = reviews(lambda text, rng: text + " " + " ".join(rng.choice(FILLERS, 60)), (0.1, 0.9))

    def with_length(texts):
        return np.c_[encoder(texts)[:, 0], [len(text) / 30 for text in texts]]

    found = unshortcut.audit(table, encoder=with_length)
    assert ("--attribute", "length:text") in [tuple(lead["flags"]) for lead in found["leads"]]


def test_a_marker_is_found_for_a_regression(tmp_path):
    table = reviews(among("[AD]"))
    table["label"] += np.random.default_rng(0).normal(size=len(table)) / 10
    (lead,) = leads(table, tmp_path, task="regression")
    assert "[AD]" in lead["what"]


def test_of_two_texts_a_row_the_one_that_holds_the_shortcut_is_named(tmp_path):
    table = reviews(among("zebra")).rename(columns={"text": "answer"})
    # The other text holds the term in every class, which hides it in the row as a whole.
    table["question"] = reviews(among("zebra"), (0.8, 0.8), seed=1).text
    found = leads(table, tmp_path, input=["question", "answer"], label="label")
    assert [lead["what"] for lead in found] == ["the term “zebra” in answer"]


def test_a_column_that_only_records_the_terms_is_no_lead_of_its_own(tmp_path):
    table = reviews(among("zebra"))
    table["annotation"] = np.where(table["text"].str.contains("zebra"), "animal", "none")
    found = unshortcut.audit(table, encoder=encoder, output=tmp_path / "audit.html")
    assert [lead["kind"] for lead in found["leads"]] == ["term"]
    assert "--swap" in found["command"] and "annotation" not in found["command"]
