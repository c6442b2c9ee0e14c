"""The audit's short summary."""

from typing import Any

from unshortcut._errors import listing
from unshortcut._text import percent, table

FAILED_CUT_OUT = (
    "Cutting out the object does not work on these images, so the background test says little."
)


def render_summary(audit: dict[str, Any]) -> str:
    strongest, accuracy = audit["strongest_feature"], audit["plain_accuracy"]
    lines = [
        audit["verdict"],
        *(f"- {lead['what']}: {lead['evidence']}" for lead in audit["leads"]),
        "",
    ]
    lines.append(
        f"Plain model, held out: {percent(accuracy['rate'], accuracy['interval'])} accurate."
    )
    lines.append(
        f"Training rows that contradict the strongest feature: {strongest['n_flagged']:,} "
        f"({percent(strongest['share_flagged'])})."
    )
    for attribute in audit["attributes"]:
        if attribute["named"]:
            worst = min(attribute["groups"], key=lambda group: group["interval"][1])
            figure = percent(worst["accuracy"], worst["interval"])
            lines.append(f"Weakest group: {worst['name']}, {figure} of {worst['n']:,} rows.")
    if candidates := [a["attribute"] for a in audit["attributes"] if not a["named"]]:
        lines.append(f"Columns that might be an attribute: {listing(candidates)}.")
    lines += trouble_lines(audit["trouble"])
    if audit["edit_tests"]:
        rows = [
            [test["edit"], test["flips"]["n"], _rate(test["flips"])] for test in audit["edit_tests"]
        ]
        lines += ["", table(["edit", "pairs", "answer flips"], rows)]
    if any(test.get("cut_out_fails") for test in audit["edit_tests"]):
        lines.append(FAILED_CUT_OUT)
    if audit["model"]:
        lines += ["", *_model_lines(audit["model"])]
    if audit["new"]:
        new = audit["new"]
        shifts = (
            f"{p['label']}: {percent(p['before'])} to {percent(p['new'])}"
            for p in new["predictions"]
        )
        lines += ["", drift_line(new), f"Predictions: {listing(shifts)}."]
        lines += [
            f"Label first: {listing((row['name'] for row in new['label_first']), 5)}.",
            new["note"],
        ]
    return "\n".join([*lines, "", "Next:", f"  {audit['command']}"])


def _rate(rate: dict[str, Any]) -> str:
    return percent(rate["rate"], rate["interval"])


def _model_lines(model: dict[str, Any]) -> list[str]:
    lines = [f"The model ({model['method']}). {model['note']}"]
    if "comparison" in model:
        lines.append(
            f"Worst group: {percent(model['worst_group_accuracy'])} against the plain model's "
            f"{percent(model['plain']['worst_group_accuracy'])}: {model['comparison']['verdict']}."
        )
    if model["edit_tests"]:
        rows = [
            [t["edit"], _rate(t["flips"]), _rate(t["plain_flips"])] for t in model["edit_tests"]
        ]
        lines.append(table(["edit", "its answer flips", "the plain model's"], rows))
    return lines


def trouble_lines(trouble: dict[str, Any]) -> list[str]:
    counts = (
        ("Inputs that are in more than one split", trouble["duplicates_across_splits"]["n"]),
        ("Inputs that have two labels", trouble["two_labels"]["n"]),
    )
    lines = [f"{text}: {count:,}." for text, count in counts if count]
    return lines + [f"The column {name} leaks the label." for name in trouble["leaking_columns"]]


def drift_line(new: dict[str, Any]) -> str:
    if new["separability"] is None:
        return f"The {new['n']:,} new inputs are too few to tell how far they have moved."
    moved = (
        "have not moved detectably"
        if new["moved"] == "not detectably"
        else f"have moved {new['moved']}"
    )
    return (
        f"The {new['n']:,} new inputs {moved}: a classifier tells them from the old ones with an "
        f"AUROC of {new['separability']:.2f} (0.5 is alike, 1 is wholly apart)."
    )
