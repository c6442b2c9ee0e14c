"""The demo's result as text."""

from typing import Any

from unshortcut._text import percent, table


def render_demo(result: dict[str, Any]) -> str:
    told = {
        "plain": ("plain", "nothing"),
        "pairs": ("pairs (GRIT)", f"{result['n_pairs']} digits in both tints"),
        "attribute": ("attribute", "each row's tint"),
        "fsr": ("FSR", "only a suspicion"),
    }
    rows = [
        [
            *told[name],
            percent(f["accuracy"]),
            percent(f["worst_group_accuracy"]),
            "" if name == "plain" else f["verdict"],
        ]
        for name, f in result["results"].items()
    ]
    return "\n".join(
        [
            "Task: is a handwritten digit 0-4 or 5-9?",
            f"Shortcut: in {result['agreement']:.0%} of {result['n_train']:,} training rows, low "
            "digits have a red tint and high ones a blue.",
            f"In the {result['n_test']} test rows the tint is random. Groups are class × tint.",
            "",
            table(["model", "was told", "accuracy", "worst group", "verdict"], rows, left=2),
            "",
            "Next, on your own data: unshortcut audit DATA",
        ]
    )
