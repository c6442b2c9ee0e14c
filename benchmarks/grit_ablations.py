"""The GRIT paper's table 2 (kernel), figure 3 (rank) and figure 4 (number of pairs)."""

from functools import partial

from benchmarks import sets
from benchmarks.grit_tables import default_result, waterbirds_cf
from benchmarks.measure import print_table
from benchmarks.runs import Case, arguments, mean, under_rule


def coloured(flags, n_pairs):
    load = partial(sets.colored_mnist, flags.data, n_pairs=n_pairs)
    name = "ColoredMNIST" + f" {n_pairs} pairs" * (n_pairs != 256)
    return [Case(name, seed, partial(load, seed), flags.redo) for seed in range(flags.seeds)]


def in_domain(case, method, **settings):
    def compute():
        split = under_rule(case.rows, case.seed, False)
        return case.run(
            method, split, budget=False, selection="in-domain", balance=False, **settings
        )

    return case.kept(method, compute, f"ablation {' '.join(map(str, settings.values()))}")


def kernel(flags):
    cases = coloured(flags, 1024)
    rows = [
        [
            m,
            *(
                mean((result(c, m) for c in cases), "accuracy")
                for result in (in_domain, default_result)
            ),
        ]
        for m in ("plain", "grit", "kernel-grit")
    ]
    print_table(["method", "in-domain selection", "the default selection"], rows)


def rank(flags):
    load, ranks = partial(waterbirds_cf, flags.data), (0, 1, 2, 4, 8, 16, 32, 64, 128, 240)
    cases = [Case("Waterbirds-CF", seed, load, flags.redo) for seed in range(flags.seeds)]
    rows = [
        [figure, *(mean((in_domain(c, "grit", rank=r) for c in cases), figure) for r in ranks)]
        for figure in ("accuracy", "worst")
    ]
    print_table(["rank", *ranks], rows)


def pairs(flags):
    counts = (32, 64, 128, 256, 512)
    scores = [mean(map(default_result, coloured(flags, count)), "accuracy") for count in counts]
    print_table(["pairs", *counts], [["accuracy", *scores]])


def main():
    tables = {"kernel": kernel, "rank": rank, "pairs": pairs}
    options = arguments(__doc__)
    options.add_argument("table", choices=tables)
    flags = options.parse_args()
    tables[flags.table](flags)


if __name__ == "__main__":
    main()
