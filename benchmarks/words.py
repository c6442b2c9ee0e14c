"""Waterbirds with phrases in place of its attribute, judged on the test rows by the true place."""

import unshortcut
from benchmarks.measure import parser, print_table

ATTRIBUTES = [
    "place",
    "shows:a garden|the ocean",
    "shows:a forest|the ocean",
    "shows:a lake or the ocean|a forest",
    "shows:ocean|trees",
    "shows:sea|woods",
    "shows:the seaside|a wood",
    "shows:waves|leaves",
    "shows:lake|bamboo",
    "shows:water|land",
]


def figures(birds, attribute):
    model = unshortcut.fit(birds, label="y", attribute=attribute)
    result = unshortcut.evaluate(model, birds, attribute="place")
    return [(attribute or "none").replace("|", "\\|"), 100.0 * result["worst_group_accuracy"]]


if __name__ == "__main__":
    birds = parser(__doc__).parse_args().data / "waterbirds" / "metadata.csv"
    print_table(["attribute", "worst group"], (figures(birds, a) for a in ((), *ATTRIBUTES)))
