"""The product's own figures, at default settings, on test rows.

python -m benchmarks.headline --data FOLDER [--only NAME ...]
"""

import warnings

import numpy as np
import pandas as pd

import unshortcut
from benchmarks import measure, sets

WORST, MEAN = "worst_group_accuracy", "accuracy"
FILLER = ("Monday", "Friday")


def scored(data, figure, seed, **told):
    """The plain model's figure, then the robust model's."""
    result = unshortcut.evaluate(unshortcut.fit(data, seed=seed, **told), data)
    return 100 * result["plain"][figure], 100 * result[figure]


def birds(**told):
    def run(data, seed):
        table = data / "waterbirds" / "metadata.csv"
        return scored(table, WORST, seed, label="y", attribute="place", split="split", **told)

    return run


def features(load, figure, *, pairs=False, **told):
    def run(data, seed):
        rows = load(data, seed)
        given = {"pairs": rows.pairs} if pairs else {}
        return scored(rows.arrays(), figure, seed, **given, **told)

    return run


def corn(data, seed):
    """RMSE of protein on another instrument: 60 rows train, 15 of them are pairs, 20 test."""
    spectra, figures = np.load(data / "corn.npz"), []
    protein = spectra["targets"][:, list(spectra["target_names"]).index("protein")]
    for split in range(10):
        train, test = np.split(np.random.default_rng(split).permutation(80), [60])
        model = unshortcut.fit(
            {"X": spectra["m5"][train], "y": protein[train]},
            task="regression",
            pairs=(spectra["m5"][train[:15]], spectra["mp5"][train[:15]]),
            seed=seed,
        )
        result = unshortcut.evaluate(model, {"X": spectra["mp5"][test], "y": protein[test]})
        figures.append((result["plain"]["rmse"], result["rmse"]))
    return np.mean(figures, axis=0)


def mnist_m(data, seed):
    """Train on 7,000 MNIST rows; 500 others, unlabelled, are pairs; test on 3,000 of MNIST-M."""
    source, target = (np.load(data / "digits" / f"{name}.npz") for name in ("mnist", "mnist_m"))
    paired, test = np.split(np.random.default_rng(seed).permutation(len(target["y"]))[:3500], [500])
    padded = np.pad(source["x_train"][:11_000], ((0, 0), (2, 2), (2, 2)))
    digits, photos = sets.encode_pixels(padded), sets.encode_pixels(target["x"])
    model = unshortcut.fit(
        {"X": digits[4000:], "y": source["y_train"][4000:11_000]},
        pairs=(digits[paired], photos[paired]),
        seed=seed,
    )
    result = unshortcut.evaluate(model, {"X": photos[test], "y": target["y"][test]})
    return 100 * result["plain"][MEAN], 100 * result[MEAN]


def review_rows(data, split):
    """One review of each opposite pair, cut to its first 60 words."""
    rows = pd.read_csv(data / "reviews" / f"{split}_paired.tsv", sep="\t")
    rows = rows.sample(frac=1, random_state=0).drop_duplicates("batch_id")
    return pd.DataFrame(
        {"text": rows["Text"].str.split().str[:60].str.join(" "), "y": rows["Sentiment"]}
    )


def reviews(data, seed):
    """A first word agrees with the sentiment in 95% of training reviews, and half of the test."""
    rng, parts = np.random.default_rng(0), []
    for split, agreement in (("train", 0.95), ("test", 0.5)):
        part = review_rows(data, split)
        word = np.array(FILLER)[
            ((part["y"] == "Positive") ^ (rng.random(len(part)) > agreement)) * 1
        ]
        parts.append(part.assign(text=word + ": " + part["text"], word=word, split=split))
    table = pd.concat(parts, ignore_index=True)
    return scored(table, WORST, seed, attribute="word", no_attribute=True, swap=[FILLER])


def stored(encoder):
    return lambda data, seed: sets.waterbirds(data, encoder)


BLIND = {"no_attribute": True}
FSR = {"method": "fsr", **BLIND}
CLASSES = {"method": "balanced", **BLIND}
RUNS = {
    "birds-classes": birds(**CLASSES),
    "birds-attribute": birds(),
    "birds-background": birds(ignore="background", **BLIND),
    "birds-fsr": birds(**FSR),
    "dinov2-pairs": features(stored("dinov2"), WORST, pairs=True, **BLIND),
    "resnet18-classes": features(stored("resnet18"), WORST, **CLASSES),
    "resnet18-attribute": features(stored("resnet18"), WORST),
    "resnet18-pairs": features(stored("resnet18"), WORST, pairs=True, **BLIND),
    "resnet18-fsr": features(stored("resnet18"), WORST, **FSR),
    "cmnist-pairs": features(sets.colored_mnist, MEAN, pairs=True, **BLIND),
    "cmnist-fsr": features(sets.colored_mnist, MEAN, **FSR),
    "cmnist-kernel": features(
        lambda data, seed: sets.colored_mnist(data, seed, 1024),
        MEAN, pairs=True, method="kernel-grit", **BLIND,
    ),
    "digits-pairs": features(sets.colored_digits, MEAN, pairs=True, **BLIND),
    "digits-attribute": features(sets.colored_digits, MEAN),
    "digits-fsr": features(sets.colored_digits, MEAN, **FSR),
    "corn": corn,
    "mnist-m": mnist_m,
    "reviews": reviews,
}  # fmt: skip


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)

    def row(name):
        figures = np.array([RUNS[name](args.data, seed) for seed in range(args.seeds)])
        form = "{:.3f}" if name == "corn" else "{:.1f}"
        each = ", ".join(map(form.format, figures[:, 1]))
        return [name, *map(form.format, figures.mean(axis=0)), each]

    measure.print_table(["run", "plain", "robust", "each seed"], map(row, args.only))


if __name__ == "__main__":
    main()
