"""Few labels and an unseen domain: semi-supervised training, then probes on the frozen result."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks import measure
from benchmarks.measure import kept, percent, summary
from unshortcut.data.dataset import UNLABELLED
from unshortcut.deep.finetune import Run
from unshortcut.deep.recipes import Recipe
from unshortcut.encoders import image_encoder
from unshortcut.fitting.prepare import read_training_data
from unshortcut.methods.registry import fit_method
from unshortcut.pairs import make_pairs
from unshortcut.problem import make_problem
from unshortcut.specs import Hardware, PairSpec, Roles

METHODS = ("erm", "fixmatch", "stylematch", "fixmatch-upcsc", "stylematch-upcsc")
LABELS = 10  # for each class in each source domain
EDITS = ("strong", "style", "fourier", "tangent-fourier")


@dataclass(frozen=True)
class Size:
    network: str
    side: int
    n_pairs: int
    recipe: Recipe


SMALL = Size("timm/resnet18.a1_in1k", 64, 256, Recipe("fixmatch", 1, 16, 3e-4))
PAPER = Recipe("fixmatch", 20, 48, 3e-3, optimizer="sgd", weight_decay=5e-4, head_speed=10 / 3)
FULL = Size("timm/resnet50.a1_in1k", 224, 5000, PAPER)


@cache
def load(folder):
    return read_training_data(folder, Roles(), PairSpec())


def with_few_labels(rows, seed):
    order = np.random.default_rng(seed).permutation(len(rows))
    y, domains = np.full(len(rows), UNLABELLED), rows.attributes["domain"]
    for label, domain in set(zip(rows.y, domains, strict=True)):
        y[order[((rows.y == label) & (domains == domain))[order]][:LABELS]] = label
    return replace(rows, y=y)


def run(folder, size, target, method, seed):
    dataset = load(folder)
    unseen = dataset.attributes["domain"] == target
    if not unseen.any():
        raise SystemExit(f"Choose --targets from {sorted(set(dataset.attributes['domain']))}.")
    rows, test = with_few_labels(dataset.take(~unseen), seed), dataset.take(unseen)
    steps = Run(rows, image_encoder(size.network, size.side, Hardware()), seed)
    examples, recipe = steps.examples(None), replace(size.recipe, seed=seed)
    recipe = recipe.plain(examples) if method == "erm" else replace(recipe, method=method)
    encoder, fit = steps.train(examples, recipe)
    labelled = rows.take(rows.labelled)
    X, X_test = encoder.encode(labelled.inputs), encoder.encode(test.inputs)

    def accuracy(fit):
        return percent(fit.head.scores(X_test).argmax(axis=1) == test.y)

    result = {"Its own head": accuracy(fit)}
    result["Plain probe"] = accuracy(fit_method("plain", make_problem(X, labelled.y)))
    for edit in EDITS:
        pairs = make_pairs(rows.inputs, encoder, [edit], n_pairs=size.n_pairs, seed=seed)
        problem = make_problem(X, labelled.y, pairs=(pairs.a, pairs.b), seed=seed)
        result[f"GRIT, {edit}"] = accuracy(fit_method("grit", problem))
    return result


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--images", default="pacs/images", help="domain/class/ folders in --data")
    parser.add_argument("--targets", nargs="+", default=["cartoon"], help="domains to hold out")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--full", action="store_true", help="ResNet-50, 224 px, SGD, 20 epochs")
    args = parser.parse_args()
    size, folder, rows = FULL if args.full else SMALL, args.data / args.images, []
    for target in args.targets:
        for method in METHODS:
            runs = [(size, target, method, seed) for seed in range(args.seeds)]
            results = [kept(f"few-{method}", (args.images, r), run, folder, *r) for r in runs]
            rows.append([target, method, *(summary([r[k] for r in results]) for k in results[0])])
    measure.print_table(["Held out", "Method", *results[0]], rows)


if __name__ == "__main__":
    main()
