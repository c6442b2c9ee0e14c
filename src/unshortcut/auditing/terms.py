"""The terms that tell the classes of texts apart, and whether one of them carries the model."""

import re
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from unshortcut._hashing import mix
from unshortcut._text import percent
from unshortcut.auditing.case import Case, Lead, excerpt, rate
from unshortcut.auditing.strongest import MOST_CLASSES
from unshortcut.data import text_inputs

_TERMS = 8
_TELLING = 4.0  # standard errors
_MARKER_SHARE = 0.25
_EXCLUSIVE = 5
_DELETED = 150


def find_terms(case: Case) -> tuple[list[dict[str, Any]], list[Lead]]:
    texts = case.rows.inputs.values
    counter = CountVectorizer(
        binary=True, token_pattern=r"\w+", min_df=min(3, len(texts)), max_features=20_000
    )
    try:
        present = counter.fit_transform(texts).tocsc()
    except ValueError:  # no term occurs often enough
        return [], []
    words, total = counter.get_feature_names_out(), present.sum(axis=0).A1
    by_class, markers = [], list[Any]()
    for label in np.sort(np.argsort(-np.bincount(case.y), kind="stable")[:MOST_CLASSES]):
        members = case.y == label
        inside = members.astype(float) @ present
        share, elsewhere = (
            inside / max(members.sum(), 1),
            (total - inside) / max((~members).sum(), 1),
        )
        overall = total / len(texts)
        error = np.sqrt(
            overall * (1 - overall) * (1 / max(members.sum(), 1) + 1 / max((~members).sum(), 1))
        )
        scores = (share - elsewhere) / np.where(error > 0, error, 1)
        best = [i for i in np.argsort(-scores, kind="stable")[:_TERMS] if scores[i] > _TELLING]
        terms = [
            {"term": words[i], "share": share[i], "share_elsewhere": elsewhere[i]} for i in best
        ]
        by_class.append({"label": case.classes[label], "terms": terms})
        marker = [i for i in best if share[i] >= max(_MARKER_SHARE, _EXCLUSIVE * elsewhere[i])]
        if marker:
            holders = np.flatnonzero(members & (present[:, marker[0]].toarray().ravel() > 0))
            markers.append((scores[marker[0]], label, holders, terms[best.index(marker[0])]))
    markers.sort(key=lambda marker: -marker[0])
    tested = [(_deletion_test(case, *marker), marker[-1]) for _, *marker in markers[:2]]
    tested.sort(key=lambda test: -test[1]["flips_when_deleted"]["rate"])
    return by_class, [lead for lead, _ in tested if lead]


def _deletion_test(
    case: Case, label: int, holders: np.ndarray, term: dict[str, Any]
) -> Lead | None:
    rows = holders[np.argsort(mix(case.rows.inputs.hashes[holders]))[:_DELETED]]
    pattern = re.compile(rf"(?<!\w){re.escape(term['term'])}(?!\w)", re.IGNORECASE)
    texts = case.rows.inputs.values[rows]
    without = case.encoder.encode(text_inputs(pattern.sub("", text) for text in texts))
    term["flips_when_deleted"] = flips = rate(
        case.decide_edited(without, rows) != case.decided[rows], case.units[rows]
    )
    found = pattern.search(texts[0])
    term["_shown"] = excerpt(texts[0], found.start() if found else 0)
    if flips["interval"][0] < 0.05 and term["share"] < 0.6:
        return None
    evidence = (
        f"It is in {percent(term['share'])} of class {case.classes[label]} and "
        f"{percent(term['share_elsewhere'])} of the rest. Deleting it changes "
        f"{percent(flips['rate'], flips['interval'])} of those answers."
    )
    caveat = (
        "If it should not matter, write it and terms that could replace it on a line of terms.txt."
    )
    return Lead(
        "suspect", "term", f"the term “{term['term']}”", evidence, ("--swap", "terms.txt"), caveat
    )
