"""The GRIT paper's tables 1 and 5 to 7: every method under in-domain and under oracle selection."""

from functools import partial

import numpy as np

from benchmarks import domains, sets
from benchmarks.measure import print_table
from benchmarks.runs import Case, arguments, by_environment, mean, under_rule, with_validation
from unshortcut.data import read_dataset
from unshortcut.encoders import make_encoder
from unshortcut.methods.baselines.trainer import LINEAR_ALPHAS
from unshortcut.pairs import make_pairs
from unshortcut.specs import EncoderSpec, Hardware, Roles

PAPER_RANKS = (2, 6, 12, 24)
WITHOUT_PAIRS = ("erm", "erm-upweighted", "irm", "rex", "groupdro", "fish", "swad", "lisa")
# The paper's probing MatchDG is linear, which here is `grit-soft`.
WITH_PAIRS = [(m, kind) for m in ("grit-soft", "grit") for kind in ("random", "nearest", "clean")]
_COMPOSITES = {0: 184, 1: 56}  # by label
_BACKGROUNDS = 28


def waterbirds_cf(data):
    """Waterbirds, its 240 minority training rows replaced by majority birds on the other ground."""
    rows = sets.waterbirds(data)
    images = read_dataset(data / "waterbirds" / "metadata.csv", Roles(("y",), input="img_filename"))
    encoder = make_encoder(images.inputs, images.schema, EncoderSpec(), Hardware())
    rng, majority = (
        np.random.default_rng(0),
        (rows.split == sets.TRAIN) & (rows.y == rows.attribute),
    )
    sources, composites = [], []
    for label, count in _COMPOSITES.items():
        birds = rng.choice(np.flatnonzero(majority & (rows.y == label)), count, replace=False)
        grounds = rng.choice(
            np.flatnonzero(majority & (rows.y != label)), _BACKGROUNDS, replace=False
        )
        like = images.inputs.take(grounds)
        made = make_pairs(
            images.inputs.take(birds), encoder, ["background"], like=like, n_pairs=count
        )
        sources.append(birds[made.rows])
        composites.append(made.b)
    source, edited = np.concatenate(sources), np.concatenate(composites)
    kept = majority | (rows.split != sets.TRAIN)
    return sets.FeatureSet(
        np.concatenate([rows.X[kept], edited]),
        np.r_[rows.y[kept], rows.y[source]],
        np.r_[rows.attribute[kept], 1 - rows.y[source]],
        np.r_[rows.split[kept], rows.split[source]],
        (rows.X[source], edited),
    )


def paper_result(case, method, kind, *, oracle, figure):
    """As published: no class balancing, ranks from 2 to 24, and one validation set."""

    def compute():
        rows = with_validation(by_environment(case.rows), case.seed)
        if kind in ("random", "nearest"):
            rows = domains.with_matched_pairs(rows, case.seed, nearest=kind == "nearest")
        # With the test rows as validation rows, the in-domain rule takes their best accuracy.
        rule = "oracle" if oracle and figure == "worst" else "in-domain"
        grid = {"alpha": LINEAR_ALPHAS, "rank": PAPER_RANKS} if method == "grit" else {}
        split = under_rule(rows, case.seed, oracle)
        return case.run(method, split, selection=rule, balance=False, **grid)

    return case.kept(method, compute, f"paper {kind} {'oracle' if oracle else 'in-domain'}")


def default_result(case, method="auto"):
    return case.kept(method, lambda: case.run(method, case.split(attribute=False)), "pairs")


def table(columns, figure, *, clean_pairs=True):
    """`columns` holds the cases of each column; several columns also get their mean."""

    def cells(result):
        found = [mean(map(result, cases), figure) for cases in columns.values()]
        return found + [float(np.mean(found))] * (len(found) > 1)

    names = [*columns, *["mean"] * (len(columns) > 1)]
    rows = []
    for method, kind in [(m, "") for m in WITHOUT_PAIRS] + WITH_PAIRS + [("matchdg", "clean")]:
        if clean_pairs or kind != "clean":
            result = partial(paper_result, method=method, kind=kind, figure=figure)
            both = cells(partial(result, oracle=False)) + cells(partial(result, oracle=True))
            rows.append([f"{method}, {kind} pairs" if kind else method, *both])
    if clean_pairs:
        rows.append(["the default, clean pairs", *cells(default_result), *["-"] * len(names)])
    print("Worst-group accuracy\n" if figure == "worst" else "Test accuracy\n")
    print_table(
        ["method", *(f"{n} {rule}" for rule in ("in-domain", "ORACLE") for n in names)], rows
    )


def main():
    options = arguments(__doc__)
    options.add_argument(
        "table",
        help="colored-mnist, waterbirds, waterbirds-cf, pacs, or a folder of domains in DATA",
    )
    flags = options.parse_args()
    data, seeds = flags.data, range(flags.seeds)
    single = {
        "colored-mnist": ("ColoredMNIST", "accuracy", lambda seed: sets.colored_mnist(data, seed)),
        "waterbirds": ("Waterbirds DINOv2", "worst", lambda seed: sets.waterbirds(data)),
        "waterbirds-cf": ("Waterbirds-CF", "worst", lambda seed: waterbirds_cf(data)),
    }
    if flags.table in single:
        name, figure, load = single[flags.table]
        table({name: [Case(name, seed, partial(load, seed), flags.redo) for seed in seeds]}, figure)
    elif columns := domains.cases(flags, flags.table):
        table(columns, "accuracy", clean_pairs=False)


if __name__ == "__main__":
    main()
