"""How often the answer changes when something that should not matter is changed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from unshortcut._text import percent
from unshortcut.auditing.case import THUMBNAIL, Case, Lead, excerpt, rate
from unshortcut.data import Inputs, Pairs, image_inputs, open_image, text_inputs
from unshortcut.pairs import MadePairs
from unshortcut.units import UNKNOWN, find_keys

IMAGE_TESTS = ("background", "color", "style")
_EXAMPLES = 4
_FAILED_CUT_OUTS = 0.3
_NOUNS = {"color": "colour", "swap": "the swapped terms", "pairs": "what differs within the pairs"}


def as_inputs(items: list[Any]) -> Inputs:
    return text_inputs(items) if isinstance(items[0], str) else image_inputs(items)


def made_tests(
    made: MadePairs,
    y: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    classes: tuple[Any, ...],
    units: np.ndarray,
) -> list[dict[str, Any]]:
    """A test for each kind of edit. `y` and `units` are by input, the answers by pair."""
    tests = []
    for kind in dict.fromkeys(made.kind):
        pairs = np.flatnonzero(made.kind == kind)
        source = made.source[pairs]
        test = _test(
            kind, before[pairs], after[pairs], classes, units[source], partial(_remade, made, pairs)
        )
        test["accuracy_before"] = np.mean(before[pairs] == y[source])
        test["accuracy_after"] = np.mean(after[pairs] == y[source])
        if kind == "background" and made.lenders is not None:
            test |= _lender_effect(
                y[source], y[made.lenders], before[pairs], after[pairs], units[source]
            )
        tests.append(test)
    return tests


def _remade(made: MadePairs, pairs: np.ndarray, index: int) -> tuple[Any, Any]:
    return made.examples([pairs[index]])[0]


def _lender_effect(
    own: np.ndarray, lent: np.ndarray, before: np.ndarray, after: np.ndarray, units: np.ndarray
) -> dict[str, Any]:
    """A crude cut-out flips answers anyhow. A shortcut flips them to the background's class."""
    foreign, native = (own != lent) & (before != lent), own == lent
    if not (foreign.any() and native.any()):
        return {}
    return {
        "cut_out_fails": np.mean((after != before)[native]) > _FAILED_CUT_OUTS,
        "follows_background": rate((after == lent)[foreign], units[foreign]),
        "flips_on_own_background": rate((after != before)[native], units[native]),
    }


def given_test(
    case: Case, pairs: Pairs, decide: Callable[[Inputs], np.ndarray] | None = None
) -> dict[str, Any]:
    """The user's own pairs, judged by `decide`, or else by the plain model that held them out."""
    a_rows, b_rows = (
        find_keys(side.hashes, case.rows.inputs.hashes) for side in (pairs.a, pairs.b)
    )
    rows = np.where(a_rows != UNKNOWN, a_rows, b_rows)
    before, after = (
        decide(side) if decide else case.decide_edited(case.encoder.encode(side), rows.clip(0))
        for side in (pairs.a, pairs.b)
    )

    def show(index: int) -> Any:
        if pairs.a.kind not in ("image", "text"):
            return f"pair {index + 1}, side A", f"pair {index + 1}, side B"
        return pairs.a.values[index], pairs.b.values[index]

    return _test(
        "pairs", before, after, case.classes, pairs.a.hashes, show, images=pairs.a.kind == "image"
    )


def _test(
    kind: str,
    before: np.ndarray,
    after: np.ndarray,
    classes: tuple[Any, ...],
    units: np.ndarray,
    show: Callable[[int], tuple[Any, Any]],
    *,
    images: bool = False,
) -> dict[str, Any]:
    flipped, examples = before != after, []
    for index in np.argsort(~flipped, kind="stable")[:_EXAMPLES]:
        sides = show(index)
        if isinstance(sides[1], str) and not images:
            differs = next((i for i, (a, b) in enumerate(zip(*sides, strict=False)) if a != b), 0)
            shown = [excerpt(side, differs) for side in sides]
        else:
            shown = [open_image(side, THUMBNAIL) for side in sides]  # type: ignore[misc]
        examples.append(
            {"before": classes[before[index]], "after": classes[after[index]], "_shown": shown}
        )
    return {"edit": kind, "flips": rate(flipped, units), "examples": examples}


def edit_leads(tests: list[dict[str, Any]], asked: set[str], error_rate: float) -> list[Lead]:
    """`asked` holds the edits that the user said must not matter."""
    leads = []
    for test in tests:
        kind, flips = test["edit"], test["flips"]
        noun = _NOUNS.get(kind, f"the {kind}" if kind in IMAGE_TESTS else f"what {kind} changes")
        evidence = f"Changing it flips {percent(flips['rate'], flips['interval'])} of answers."
        flags = () if kind in ("pairs", "swap") else ("--ignore", kind)
        if "follows_background" in test:
            follows, control = test["follows_background"], test["flips_on_own_background"]
            if follows["interval"][0] > max(0.05, control["interval"][1]):
                evidence += (
                    " On a background from another class, "
                    f"{percent(follows['rate'], follows['interval'])} switch to "
                    f"that class; on one from their own, {percent(control['rate'])} change."
                )
                leads.append(Lead("shortcut", kind, noun, evidence, flags))
        # An unsure model changes its answer under any edit, so the bar rises with its error rate.
        elif kind in asked and flips["interval"][0] > 0.03 + error_rate / 3:
            leads.append(Lead("shortcut", kind, noun, evidence, flags))
        elif kind not in asked and flips["interval"][0] > 0.1 + error_rate:
            caveat = f"If {noun} should not matter for this task, that is a shortcut."
            leads.append(Lead("suspect", kind, noun, evidence, flags, caveat))
    return leads
