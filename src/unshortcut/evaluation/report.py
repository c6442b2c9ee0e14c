"""An evaluation as text."""

from typing import Any

from unshortcut._text import number, percent, table
from unshortcut.metrics import SMALLEST_JUDGED_GROUP

Figures = dict[str, Any]
_OWN = "your predictions"


def render_evaluation(result: Figures) -> str:
    models = {_OWN if result["method"] == "predictions" else result["method"]: result}
    if "plain" in result and result["method"] != "plain":
        models["plain"] = result["plain"]
    if "predictions" in result:
        models[_OWN] = result["predictions"]
    parts = _regression(models) if result["task"] == "regression" else _classification(models)
    if result["all_groups_small"]:
        parts.append(
            f"Every group has under {SMALLEST_JUDGED_GROUP} rows, so the worst group says little."
        )
    elif not all(group["judged"] for group in result["groups"]):
        parts.append(
            f"* Unknown, or under {SMALLEST_JUDGED_GROUP} rows: left out of the worst and the mean "
            "group."
        )
    for name, other in list(models.items())[1:]:
        comparison = result["comparison"] if name == "plain" else other["comparison"]
        parts.append(
            _verdict(result, other, comparison, "the plain model" if name == "plain" else name)
        )
    if (
        result.get("verdict") not in (None, "better")
        and result["method"] != "plain"
        and result["groups"][0]["attribute"] is None
    ):
        parts.append(
            "If the shortcut still holds in these rows, they favour the plain model. To see a "
            "gain, test on rows that break it, or group them with --attribute."
        )
    if result["method"] == "plain":
        parts.append("This is the plain model, so there is no verdict against it.")
    return "\n\n".join(parts)


def _name(group: Figures) -> str:
    return str(group["name"] + ("" if group["judged"] else " *"))


def _classification(models: dict[str, Figures]) -> list[str]:
    scored = list(models.values())
    first = scored[0]
    rows = [
        [
            _name(same[0]),
            f"{same[0]['n']:,}",
            *(percent(g["accuracy"], g["interval"]) for g in same),
        ]
        for same in zip(*(figures["groups"] for figures in scored), strict=True)
    ]
    rows += [
        [
            "over all rows",
            f"{first['n']:,}",
            *(percent(f["accuracy"], f["interval"]) for f in scored),
        ],
        ["mean over groups", "", *(percent(f["mean_group_accuracy"]) for f in scored)],
        ["worst group", "", *(percent(f["worst_group_accuracy"]) for f in scored)],
    ]
    parts = ["Accuracy, with 95% intervals\n" + table(["group", "rows", *models], rows)]
    if "positive" in first:
        parts.append(f"Finding class {first['positive']}\n{_detection(models)}")
    return parts + [
        f"Note: {name} predicts one class, {figures['only_answer']}, for every row."
        for name, figures in models.items()
        if figures["only_answer"] is not None
    ]


def _detection(models: dict[str, Figures]) -> str:
    by_model = [
        [*figures["by_attribute"], {**figures, "name": "all"}] for figures in models.values()
    ]
    rows = [
        [
            group["name"] if not index else "",
            name,
            number(group["auroc"], group["auroc_interval"], ".3f"),
            percent(group["sensitivity"], group["sensitivity_interval"]),
            percent(group["false_positive_rate"], group["false_positive_rate_interval"]),
        ]
        for same in zip(*by_model, strict=True)
        for index, (name, group) in enumerate(zip(models, same, strict=True))
    ]
    return table(["rows", "model", "AUROC", "sensitivity", "false-positive rate"], rows, left=2)


def _regression(models: dict[str, Figures]) -> list[str]:
    first, parts = next(iter(models.values())), []
    for target in first.get("targets", [None]):
        scored = [
            figures if target is None else figures["targets"][target] for figures in models.values()
        ]
        overall = {"name": "over all rows", "n": first["n"], "judged": True}
        by_model = [[*f["groups"] * (len(f["groups"]) > 1), f | overall] for f in scored]
        rows = [
            [
                _name(group) if not index else "",
                name,
                f"{group['n']:,}",
                number(group["rmse"], group["interval"]),
                number(group["r2"], form=".3f"),
                number(group["bias"], group["bias_interval"], "+.3g"),
            ]
            for same in zip(*by_model, strict=True)
            for index, (name, group) in enumerate(zip(models, same, strict=True))
        ]
        title = f"Errors{'' if target is None else f' on {target}'}, with 95% intervals\n"
        parts.append(title + table(["group", "model", "rows", "RMSE", "R²", "bias"], rows, left=2))
    return parts


def _verdict(ours: Figures, theirs: Figures, comparison: Figures, other: str) -> str:
    line = f"Verdict on the worst group, against {other}: {comparison['verdict']}"
    if ours["task"] == "regression":
        errors = f"{ours['worst_group_rmse']:.3g} against {theirs['worst_group_rmse']:.3g}"
        return f"{line} (RMSE {errors})."
    low, high = (100 * bound for bound in comparison["interval"])
    line += (
        f" ({100 * comparison['difference']:+.1f} points; 95% interval {low:+.1f} to {high:+.1f})."
    )
    equal = comparison.get("at_equal_sensitivity")
    if equal and ours["threshold"]:
        first, second = (
            percent(equal[name], equal[f"{name}_interval"])
            for name in ("false_positive_rate", "other_false_positive_rate")
        )
        line += (
            f"\nAt equal sensitivity ({percent(equal['sensitivity'])}), the false-positive rate is "
            f"{first} against {second}."
        )
    return line
