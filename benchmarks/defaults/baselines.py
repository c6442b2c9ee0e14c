"""The default beside every method that is told the same, and beside their authors' recipes."""

from functools import cache

import numpy as np

from benchmarks import SEEDS
from benchmarks.defaults import recipes
from benchmarks.measure import summary
from benchmarks.protocol import figures, when_told
from benchmarks.sets import features
from benchmarks.sets.features import TEST
from benchmarks.tables import table

# The first of each level is the product's.
LEVELS = {
    "pairs": ["auto", "grit", "grit-soft", "matchdg"],
    "attribute": [
        "auto", "erm-upweighted", "groupdro", "lisa", "dfr", "irm", "ib-irm", "rex", "fish",
        "coral",
    ],
    "nothing": ["fsr", "plain", "balanced", "jtt", "afr", "xrm", "swad"],
    "validation attribute": ["fsr", "jtt", "afr", "xrm"],
}  # fmt: skip
RECIPES = {"attribute": ["dfr"], "nothing": ["xrm"], "validation attribute": ["jtt", "xrm"]}
COLUMNS = "Waterbirds, DINOv2", "Waterbirds, ResNet-18", "ColoredMNIST"


def columns(data):
    """For each: the figure that counts, and the rows for each seed."""
    birds = (features.waterbirds(data, encoder) for encoder in ("dinov2", "resnet18"))
    digits = [features.colored_mnist(data, seed) for seed in SEEDS]
    return [*(("worst", [rows] * len(SEEDS)) for rows in birds), ("accuracy", digits)]


@table("Beside every baseline")
def baselines(data):
    """The worst group on Waterbirds, and accuracy on ColoredMNIST. These are stored features, so
    `fsr` looks for the shortcut in them, and not in the images' surroundings. [Comparing
    methods](methods.md#the-baselines) describes the baselines and their tuning. A *recipe* follows
    its authors' training and their choice of settings, with none of the product's code. `dfr`
    trains on Waterbirds' validation rows, which the default does not. The grids of `rex` and `afr`
    were adjusted with test figures in view, which can only flatter those two.
    """
    sets = columns(data)

    @cache
    def by_recipe(method, column, seed):
        """XRM's one run serves two levels: its first answers use no validation attribute."""
        rows = sets[column][1][seed]
        if method == "xrm":
            answers = recipes.xrm(rows, seed)
        else:
            answers = [recipes.jtt(rows) if method == "jtt" else recipes.dfr(rows, seed)]
        return [figures(rows, each[rows.split == TEST])["worst"] for each in answers]

    yield "Told", "Method", *COLUMNS, "Mean"
    for level, methods in LEVELS.items():
        for method in methods:
            found = [
                [when_told(level, rows, seed, method)[figure] for seed, rows in enumerate(each)]
                for figure, each in sets
            ]
            name = f"**`{method}`**" if method == methods[0] else f"`{method}`"
            yield level, name, *map(summary, found), np.mean(found)
        for method in RECIPES.get(level, ()):
            at = 0 if level == "nothing" else -1
            found = [[by_recipe(method, column, seed)[at] for seed in SEEDS] for column in (0, 1)]
            yield level, f"`{method}`, by its recipe", *map(summary, found), "", ""
