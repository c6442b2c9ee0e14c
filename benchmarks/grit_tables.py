"""The GRIT paper's tables 1 and 5 to 7, with our solver and with the paper's Adam probe."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from sklearn.metrics import euclidean_distances

from benchmarks import samples
from benchmarks.adam_probe import Recipe, probe_answers
from benchmarks.measure import print_table
from benchmarks.runs import (
    Case,
    arguments,
    by_environment,
    figures,
    mean,
    under_rule,
    with_validation,
)
from benchmarks.sets import TEST, TRAIN, VAL
from unshortcut.core.recipe import Hardware
from unshortcut.encoders.images import DEFAULT_IMAGE_ENCODER, image_encoder
from unshortcut.methods.baselines.trainer import LINEAR_ALPHAS

PAPER_RANKS = (2, 6, 12, 24)
WITHOUT_PAIRS = ("erm", "erm-upweighted", "irm", "rex", "groupdro", "fish", "swad", "lisa")
# The paper's probing MatchDG is linear, which here is `grit-soft`.
METHODS = (*WITHOUT_PAIRS, "grit-soft", "grit", "auto")
KINDS = ("any-label", "random", "nearest", "clean")
DIGITS = {
    "authors": "a fifth of the training colours are flipped, and the domain is the colour",
    "halves": "the domains are two halves, with a tenth and a fifth flipped",
    "halves-by-colour": "the rows of `halves`, but the domain is the colour",
}


@dataclass(frozen=True)
class Table:
    figure: str
    recipe: Recipe
    siglip_size: int


TABLES = {
    "colored-mnist": Table("accuracy", Recipe(0.001, 40, 30_000), 96),
    "waterbirds-cf": Table("worst", Recipe(0.001, 100, 4795), 160),
    "pacs": Table("accuracy", Recipe(0.01, 100, 6000), 160),
}


def matched_pairs(rows, kind, seed):
    """Each training row, and its partner.

    `nearest` and `random` take it from the same class in another domain, as the authors' code
    does, and `any-label` from all the training rows.
    """
    rng, trains = np.random.default_rng(seed), rows.split == TRAIN
    X, y, domain = rows.X[trains], rows.y[trains], rows.attribute[trains]
    if kind == "any-label":
        return X, rng.permutation(X)
    partner = np.arange(len(X))
    for label, value in np.unique(np.c_[y, domain], axis=0):
        anchors = (y == label) & (domain == value)
        others = np.flatnonzero((y == label) & (domain != value))
        if not len(others):
            continue
        if kind == "nearest":
            partner[anchors] = others[euclidean_distances(X[anchors], X[others]).argmin(axis=1)]
        else:
            partner[anchors] = rng.choice(others, anchors.sum())
    return X, X[partner]


def paper_rows(case, kind):
    rows = with_validation(by_environment(case.rows), case.seed)
    if kind in ("", "clean"):
        return rows
    # Bare differences belong to no row. So many pairs of rows would chain them all into one unit.
    differences = np.subtract(*matched_pairs(rows, kind, case.seed))
    return replace(rows, pairs=(differences, np.zeros_like(differences)))


def paper_result(case, method, kind, *, oracle, figure):
    """As published: no class balancing, ranks from 2 to 24, and one validation set.

    Settings are chosen by `figure` on the validation rows or, for the oracle, on the test rows.
    """

    def compute():
        split = under_rule(paper_rows(case, kind), case.seed, oracle)
        rule = "oracle" if figure == "worst" else "in-domain"
        grid = {"alpha": LINEAR_ALPHAS, "rank": PAPER_RANKS} if method == "grit" else {}
        return case.run(method, split, selection=rule, balance=False, **grid)

    return case.kept(method, compute, f"paper {kind} {figure} {'oracle' if oracle else ''}")


def probe_result(case, method, kind, *, oracle, figure, recipe):
    """The same with the Adam probe, whose epoch is chosen as well as its rank."""

    def compute():
        rows = paper_rows(case, kind)
        ranks = PAPER_RANKS if method == "grit" else (0,)
        answers = probe_answers(rows, ranks, recipe, case.seed).reshape(-1, len(rows.y))
        validating = rows.split == VAL
        as_test = replace(case.rows, split=np.where(validating, TEST, TRAIN))
        on_test = [figures(case.rows, each[rows.split == TEST]) for each in answers]
        on_validation = [figures(as_test, each[validating]) for each in answers]
        return {
            f"{name} {by}": on_test[np.argmax([each[by] for each in judged])]
            for name, judged in (("validation", on_validation), ("test", on_test))
            for by in ("accuracy", "worst")
        }

    by_rule = case.kept(method, compute, f"adam {kind}")
    return by_rule[f"{'test' if oracle else 'validation'} {figure}"]


def default_result(case, method="auto"):
    return case.kept(method, lambda: case.run(method, case.split(attribute=False)), "pairs")


def print_results(cases, table, methods, kinds):
    """Each figure is the mean over the cases: the seeds, and the domains left out."""
    rules = {"in-domain": (False, "accuracy")}
    if table.figure == "worst":
        rules["validation's worst group"] = (False, "worst")
    rules["ORACLE"] = (True, table.figure)

    def cell(result, method, kind):
        found = (
            mean((result(c, method, kind, oracle=o, figure=by) for c in cases), table.figure)
            for o, by in rules.values()
        )
        return " / ".join(f"{value:.1f}" for value in found)

    def lines():
        for method in methods:
            if method == "auto":
                if "clean" in kinds:
                    yield ["the default", "clean", mean(map(default_result, cases), table.figure)]
                continue
            for kind in ("",) if method in WITHOUT_PAIRS else kinds:
                probed = partial(probe_result, recipe=table.recipe)
                adam = cell(probed, method, kind) if method in ("erm", "grit") else ""
                yield [method, kind, cell(paper_result, method, kind), adam]

    print(f"{table.figure.capitalize()} on the test rows, chosen by: {' / '.join(rules)}\n")
    print_table(["method", "pairs", "our solver", "Adam"], lines())


def add_sample_flags(options):
    source = options.add_mutually_exclusive_group()
    source.add_argument("--encoder", default=samples.SIGLIP)
    source.add_argument(
        "--stored", action="store_true", help="DINOv2-small, with the rows' features from DATA"
    )
    options.add_argument("--image-size", type=int, help="default: for SigLIP, 96 (digits) or 160")
    options.add_argument("--scale", type=float, default=1, help="multiplies the sample's sizes")


def sample_cases(flags, name, *, digits="authors", n_pairs=256):
    """The named set's cases. Any name but the paper's three is a folder of domains in DATA."""
    table = TABLES.get(name, TABLES["pacs"])
    size = flags.image_size or (table.siglip_size if flags.encoder == samples.SIGLIP else None)
    network = (DEFAULT_IMAGE_ENCODER, None) if flags.stored else (flags.encoder, size)
    encoder = image_encoder(*network, Hardware())
    how = {"encoder": encoder, "scale": flags.scale, "stored": flags.stored}

    def colored_mnist():
        halves = digits != "authors"
        rows = samples.colored_mnist(flags.data, encoder, flags.scale, n_pairs, halves=halves)
        return rows if digits == "halves" else replace(rows, domain=None)

    if name == "colored-mnist":
        loaders = {f"{digits}, {n_pairs} pairs": colored_mnist}
    elif name == "waterbirds-cf":
        loaders = {"": partial(samples.waterbirds_cf, flags.data, **how)}
    else:
        folder = flags.data / ("pacs/images" if name == "pacs" else name)
        left_out = samples.domain_folders(folder, **how)
        loaders = {domain: partial(left_out.get, domain) for domain in left_out}
    sample = f"{name} x{flags.scale:g}, {'stored ' * flags.stored}{encoder.describe()}"
    return [
        Case(f"{sample}, {part}", seed, load, flags.redo)
        for part, load in zip(loaders, map(cache, loaders.values()), strict=True)
        for seed in range(flags.seeds)
    ]


def main():
    options = arguments(__doc__, seeds=1)
    options.add_argument("table", help=f"{', '.join(TABLES)}, or a folder of domains in DATA")
    add_sample_flags(options)
    options.add_argument("--methods", default=",".join(METHODS))
    options.add_argument("--pairs", default=",".join(KINDS))
    options.add_argument("--digits", choices=DIGITS, default="authors", help=str(DIGITS))
    flags = options.parse_args()
    table = TABLES.get(flags.table, TABLES["pacs"])
    kinds = [k for k in flags.pairs.split(",") if k != "clean" or table is not TABLES["pacs"]]
    cases = sample_cases(flags, flags.table, digits=flags.digits)
    print_results(cases, table, flags.methods.split(","), kinds)


if __name__ == "__main__":
    main()
