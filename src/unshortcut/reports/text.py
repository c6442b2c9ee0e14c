"""An evaluation as text."""

from unshortcut.core.metrics import SMALLEST_JUDGED_GROUP
from unshortcut.core.tasks import make_task
from unshortcut.core.tasks.scoring import Figures
from unshortcut.reports.reliance import describe_reliance
from unshortcut.utils.errors import listing
from unshortcut.utils.formatting import number, percent

MOVED_THRESHOLD = (
    "The gain is not clear once both give each answer equally often, so a moved threshold may "
    "explain it."
)
_OWN = "your predictions"
NO_VERDICT = "This is the plain model, so there is no verdict against it."


def render_evaluation(result: Figures) -> str:
    models = {_OWN if result["method"] == "predictions" else result["method"]: result}
    if "plain" in result and result["method"] != "plain":
        models["plain"] = result["plain"]
    if "predictions" in result:
        models[_OWN] = result["predictions"]
    parts = make_task(result["task"]).tables(models)
    parts[0] = "\n".join([parts[0], *lines_under_table(result)])
    for name, other in list(models.items())[1:]:
        comparison = result["comparison"] if name == "plain" else other["comparison"]
        parts.append(_verdict(result, comparison, "the plain model" if name == "plain" else name))
    if result["method"] == "plain":
        parts.append(NO_VERDICT)
    if caveat := caveat_on_groups(result):
        parts.append(caveat)
    return "\n\n".join([*parts, *result["caveats"], *gate_lines(result)])


def as_given_lines(result: Figures) -> list[str]:
    if not (given := result.get("as_given")):
        return []
    name, show = ("accuracy", percent) if "accuracy" in given else ("rmse", number)
    return [
        f"As given, with the {given['n'] - result['n']:,} rows that copy a training row or share "
        f"its subject, {'RMSE' if name == 'rmse' else name} is {show(given[name])}."
    ]


def gate_lines(result: Figures) -> list[str]:
    return ["\n".join(gate["summary"] for gate in result["gates"])] if result.get("gates") else []


def more_rows_hint(folds: int | None) -> str:
    if folds:
        return "Every row was tested, so only more rows of those groups can tell."
    return "Test on more rows: `fit --cross-validate 5` tests every row once."


def caveat_on_groups(result: Figures, other: str = "the plain model") -> str:
    """Why a repair may show no gain here, if the only groups are the classes."""
    gained = result["method"] == "plain" or result.get("verdict", "better") == "better"
    if gained or result["groups"][0]["attribute"] is not None:
        return ""
    return (
        f"If the shortcut still holds in these rows, they favour {other}. To see a "
        "gain, test on rows that break it, or group them with --attribute."
    )


def lines_under_table(result: Figures, mark: str = "* ") -> list[str]:
    """What qualifies the figures. `mark` starts the lines that explain a starred group."""
    lines = as_given_lines(result)
    if result["all_groups_small"]:
        lines.append(
            f"Every group has under {SMALLEST_JUDGED_GROUP} rows, so the worst group says little."
        )
    elif result["small_groups"]:
        small = listing((f"({group['name']}: {group['n']})" for group in result["small_groups"]), 6)
        lines.append(
            f"{mark}Too small to judge, with under {SMALLEST_JUDGED_GROUP} rows: {small}. The "
            "worst group and the mean leave these out, so the true worst group may be lower."
        )
    if result["small_groups"]:
        lines.append(more_rows_hint(result.get("folds")))
    if any(group["attribute"] and group["value"] is None for group in result["groups"]):
        lines.append(
            f"{mark}A group with an unknown value counts for neither the worst nor the mean."
        )
    return lines


def _verdict(result: Figures, comparison: Figures, other: str) -> str:
    line = f"Verdict on the worst group, against {other}: {comparison['verdict']}"
    if result["small_groups"] and not result["all_groups_small"]:
        line += f", leaving out {len(result['small_groups'])} group(s) too small to judge"
    lines = [f"{line}.", comparison["trade"]]
    equal = comparison.get("at_equal_sensitivity")
    if equal and result["threshold"]:
        first, second = (
            percent(equal[name], equal[f"{name}_interval"])
            for name in ("false_positive_rate", "other_false_positive_rate")
        )
        lines.append(
            f"At equal sensitivity ({percent(equal['sensitivity'])}), the false-positive rate is "
            f"{first} against {second}."
        )
    lines.append(describe_reliance(comparison.get("leans_more_on", ()), other))
    return "\n".join(filter(None, lines))
