"""`--finetune` beside the head on the same frozen encoder, on test rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks import measure, sets
from benchmarks.measure import kept, percent, summary
from unshortcut.core.dataset import TEST, VAL
from unshortcut.core.recipe import EncoderSpec, Hardware, PairSpec, Recipe
from unshortcut.deep import loop
from unshortcut.deep.finetune import Trainer
from unshortcut.deep.network import Network
from unshortcut.deep.training import Training, plan_training
from unshortcut.encoders.registry import make_encoder
from unshortcut.encoders.rows import EncodedRows
from unshortcut.fitting.rows import read_training_data
from unshortcut.hints.plan import add_pairs, plan_pairs
from unshortcut.methods.base import FinetuneSettings
from unshortcut.methods.defaults import Finetune
from unshortcut.methods.registry import fit_method
from unshortcut.utils.hashing import mix

BACKGROUNDS = PairSpec(ignore="background")
PAPER = Training(
    "erm", 300, 128, 1e-3, 500.0, pairs_per_batch=1.0, optimizer="sgd", cosine=False,
    head_speed=1.0, bottleneck=True,
)  # fmt: skip


def read(data, pairing=PairSpec(), **roles):  # noqa: B008
    dataset = read_training_data(data, Recipe.of(**roles))
    return dataset.take(dataset.split != TEST), dataset.take(dataset.split == TEST), pairing


def waterbirds(data, seed, pairing=PairSpec()):  # noqa: B008
    table = data / "waterbirds" / "metadata.csv"
    return read(table, pairing, label="y", attribute="place", split="split", input="img_filename")


def bar(data, seed):
    return read(data / "bar" / "metadata.csv", label="action", split="split", input="path")


def paintings_to_photos(data, seed):
    files = sorted((data / "pacs" / "images").glob("*/*/*"))
    split = {"art_painting": "train", "photo": "test"}
    rows = [(str(f), f.parts[-2], split[f.parts[-3]]) for f in files if f.parts[-3] in split]
    return read(pd.DataFrame(rows, columns=["path", "y", "split"]), label="y", split="split")


def mnist_m(data, seed):
    """The rows of `field`'s run of that name: 7,000 of MNIST, 500 unlabelled pairs, 3,000 tests."""
    source, target = (np.load(data / "digits" / f"{name}.npz") for name in ("mnist", "mnist_m"))
    paired, test = np.split(np.random.default_rng(seed).permutation(len(target["y"]))[:3500], [500])
    padded = np.pad(source["x_train"][:11_000], ((0, 0), (2, 2), (2, 2)))
    digits, photos = ([Image.fromarray(x) for x in images] for images in (padded, target["x"]))
    rows = {
        "image": digits[4000:] + [photos[row] for row in test],
        "y": np.append(source["y_train"][4000:11_000], target["y"][test]),
        "split": np.repeat(["train", "test"], [7000, len(test)]),
    }
    pairs = tuple([side[row] for row in paired] for side in (digits, photos))
    return read(pd.DataFrame(rows), PairSpec(pairs), label="y", split="split", input="image")


def reviews(data, seed):
    parts = [sets.review_rows(data, split).assign(split=split) for split in ("train", "test")]
    return read(pd.concat(parts, ignore_index=True), label="y", split="split", input="text")


@dataclass(frozen=True)
class Case:
    load: Callable
    method: str
    told_attribute: bool = False
    features: EncoderSpec = field(default=EncoderSpec(Finetune.IMAGE_ENCODER))


birds_with_pairs = partial(waterbirds, pairing=BACKGROUNDS)
CASES = {
    "birds": Case(waterbirds, "erm"),
    "birds-classes": Case(waterbirds, "erm-upweighted"),
    "birds-pairs": Case(birds_with_pairs, "grit"),
    "birds-attribute": Case(waterbirds, "erm-upweighted", True),
    "birds-attribute-pairs": Case(birds_with_pairs, "grit", True),
    "birds-fsr": Case(waterbirds, "fsr"),
    **{f"birds-{name}": Case(waterbirds, name, True) for name in ("groupdro", "irm", "matchdg")},
    "bar": Case(bar, "erm"),
    "paintings": Case(paintings_to_photos, "erm"),
    "mnist-m": Case(mnist_m, "grit", features=EncoderSpec(Finetune.IMAGE_ENCODER, 32)),
    "reviews": Case(reviews, "erm", features=EncoderSpec()),
}


def trainer_for(rows, start, seed, plan=None):
    """As `fit --finetune` makes it, so that the steps within can be measured."""
    rows = rows.take(np.lexsort((rows.within(VAL), rows.y, mix(rows.inputs.hashes))))
    encoded = EncodedRows.of(rows.take(rows.labelled), start, seed)
    encoded = add_pairs(encoded, plan, Hardware())[0] if plan else encoded
    return Trainer(rows, encoded, Hardware(), plan)


def usual_training(run, method, settings):
    return plan_training(method, run.trainable, settings, Hardware(), run.seed, run.examples)


def keep_short_runs():
    """So that `--blend 1` finds the training's checkpoint, and does not train again."""
    loop.SECONDS_BETWEEN_CHECKPOINTS = 10


def features_after(run, training, encoder, fit, inputs):
    """What `encoder.encode` gives, but with the frozen layers' work taken from the cache."""
    if fit.settings.get("blend") == 0:
        return run.start.encode(inputs)
    trainable = type(run.trainable)(encoder)
    network = Network(trainable.body(training.blocks, training.device), None, training.device)
    return network.infer(trainable.arrays(inputs.values), np.arange(len(inputs)), logits=False)


def figures(test, scores):
    right = scores.argmax(axis=1) == test.y
    if not test.attributes:
        return [percent(right)]
    by_group = 100 * pd.Series(right).groupby([test.y, *test.attributes.values()]).mean()
    return [by_group.min(), by_group.mean()]


def measured(data, name, seed, full):
    case = CASES[name]
    rows, test, pairing = case.load(data, seed)
    rows = rows if case.told_attribute else replace(rows, attributes={})
    features = EncoderSpec("timm/resnet50.a1_in1k") if full else case.features
    start = make_encoder(rows.inputs, rows.schema, features, Hardware())
    run = trainer_for(rows, start, seed, plan_pairs(rows, pairing))
    training = usual_training(run, case.method, FinetuneSettings())
    training = replace(PAPER, method=case.method, seed=seed) if full else training
    frozen = fit_method(training.frozen_method(run.problem), run.problem)
    began = time.process_time()
    encoder, fit = run.train(training)
    minutes = (time.process_time() - began) / 60

    def tested(encoder, fit):
        X = features_after(run, training, encoder, fit, test.inputs)
        return figures(test, fit.head.scores(X))

    tuned = unblended = tested(encoder, fit)
    penalty = fit.settings.get("pair_penalty")
    if fit.settings.get("blend", 1) < 1:
        unblended = tested(*run.train(replace(training, blend=1.0, pair_penalty=penalty)))
    return {
        "frozen": figures(test, frozen.head.scores(start.encode(test.inputs))),
        "tuned": tuned,
        "unblended": unblended,
        "blend": fit.settings.get("blend", 1.0),
        "penalty": penalty,
        "minutes": minutes,
    }


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--full", action="store_true", help="ResNet-50, SGD, 300 epochs")
    args = parser.parse_args()
    keep_short_runs()

    def row(name):
        runs = [(name, seed, args.full) for seed in range(args.seeds)]
        results = [kept(f"finetune-{name}", run, measured, args.data, *run) for run in runs]
        models = ("frozen", "tuned", "unblended")
        columns = (zip(*(each[key] for each in results), strict=True) for key in models)
        blends = ", ".join(f"{each['blend']:g}" for each in results)
        minutes = summary([each["minutes"] for each in results])
        return name, *(" / ".join(map(summary, column)) for column in columns), blends, minutes

    header = ["Run", "Frozen head", "Fine-tuned", "With --blend 1", "Blend", "Core-minutes"]
    measure.print_table(header, map(row, args.only))


if __name__ == "__main__":
    main()
