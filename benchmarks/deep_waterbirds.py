"""Fine-tuning on Waterbirds, with generated background pairs and beside the end-to-end rivals."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks import measure
from benchmarks.measure import kept, percent, summary
from unshortcut.data.dataset import TEST
from unshortcut.deep.finetune import Run
from unshortcut.deep.recipes import Recipe
from unshortcut.encoders import image_encoder
from unshortcut.fitting.prepare import read_training_data
from unshortcut.pairs import plan_pairs
from unshortcut.prepared import take
from unshortcut.specs import Hardware, PairSpec, Roles

SMALL = ("timm/resnet18.a1_in1k", 64, 1600, Recipe(epochs=3))
PAPER = Recipe("erm", 300, 128, 1e-3, 500.0, 1.0, optimizer="sgd", cosine=False, head_speed=1.0)
FULL = ("timm/resnet50.a1_in1k", 224, 240, replace(PAPER, bottleneck=True))

# Name: the method, whether it is told the attribute, and what it changes in the recipe.
METHODS = {
    "erm": ("erm", False, {}),
    "pairs": ("grit", False, {"balance": False}),
    "classes-balanced": ("erm-upweighted", False, {}),
    "pairs-classes-balanced": ("grit", False, {}),
    "upweighted": ("erm-upweighted", True, {}),
    "pairs-upweighted": ("grit", True, {}),
    "fsr": ("fsr", False, {}),
    "groupdro": ("groupdro", True, {}),
    "irm": ("irm", True, {}),
    "matchdg": ("matchdg", True, {}),
}


@cache
def load(data):
    roles = Roles(label="y", attribute="place", split="split", input="img_filename")
    dataset = read_training_data(data / "waterbirds" / "metadata.csv", roles, PairSpec())
    return take(dataset, dataset.split != TEST), take(dataset, dataset.split == TEST)


def run(data, size, name, seed):
    (network, side, n_pairs, recipe), (method, told, changes) = size, METHODS[name]
    rows, test = load(data)
    rows = rows if told else replace(rows, attributes={})
    steps = Run(rows, image_encoder(network, side, Hardware()), seed)
    pairing = PairSpec(ignore="background", n_pairs=n_pairs)
    plan = plan_pairs(rows, pairing) if method == "grit" else None
    recipe = replace(recipe, method=method, seed=seed, **changes)
    encoder, fit = steps.train(steps.examples(plan), recipe)
    right = fit.head.scores(encoder.encode(test.inputs)).argmax(axis=1) == test.y
    groups = 2 * test.y + test.attributes["place"].astype(int)
    by_group = [percent(right[groups == group]) for group in range(4)]
    return {"worst": min(by_group), "groups": np.mean(by_group), "rows": percent(right)}


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--full", action="store_true", help="ResNet-50, 224 px, SGD, 300 epochs")
    args = parser.parse_args()
    size = FULL if args.full else SMALL

    def row(name):
        runs = [(size, name, seed) for seed in range(args.seeds)]
        results = [kept(f"waterbirds-{name}", r, run, args.data, *r) for r in runs]
        return name, *(summary([result[key] for result in results]) for key in results[0])

    header = ["Method", "Worst group", "Mean over groups", "Mean over test rows"]
    measure.print_table(header, map(row, args.methods))


if __name__ == "__main__":
    main()
