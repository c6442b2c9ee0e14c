"""What the audit finds on real data, with a shortcut and without, and what it costs.

python -m benchmarks.audit --data FOLDER [--only NAME ...]

The pages are written to benchmarks/results/.
"""

import time
import warnings

import numpy as np
import pandas as pd
from PIL import Image

import unshortcut
from benchmarks import headline, measure

CIFAR_ROWS = 2000


def waterbirds(data, **options):
    table = data / "waterbirds" / "metadata.csv"
    findings = unshortcut.audit(table, label="y", split="split", **options)
    rows = pd.read_csv(table).query("split == 0")
    flagged = findings.scores.set_index("row")["flagged"][rows["img_filename"]].to_numpy()
    found = flagged[rows["y"] != rows["place"]].mean()
    return findings, f"flags {found:.0%} of the wrong backgrounds, {flagged.mean():.0%} of all"


def cifar(share):
    def run(data, **options):
        stored = np.load(data / "cifar10.npz")
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(stored["y_train"]))[:CIFAR_ROWS]
        images, y = stored["x_train"][rows], stored["y_train"][rows]
        images[(y == 0) & (rng.random(len(y)) < share), 2:8, 2:8] = 0, 255, 0
        root = measure.RESULTS / f"cifar-{share}"
        for index, (image, name) in enumerate(zip(images, stored["classes"][y], strict=True)):
            (root / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / name / f"{index}.png")
        return unshortcut.audit(root, image_size=112, **options), ""

    return run


def reviews(share):
    def run(data, **options):
        table = headline.review_rows(data, "train")
        marked = (table["y"] == "Positive") & (np.random.default_rng(0).random(len(table)) < share)
        table["text"] = np.where(marked, "Sponsored: ", "") + table["text"]
        return unshortcut.audit(table, **options), ""

    return run


def adult(agreement):
    def run(data, **options):
        table = pd.read_csv(
            data / "adult" / "adult.data", header=None, nrows=5000, skipinitialspace=True
        )
        table = table.add_prefix("c").rename(columns={"c14": "label"})
        rich = (table["label"] == ">50K") ^ (np.random.default_rng(0).random(5000) > agreement)
        return unshortcut.audit(table.assign(form=np.where(rich, "online", "paper")), **options), ""

    return run


RUNS = {
    "waterbirds": waterbirds,
    "cifar-patch": cifar(0.4),
    "cifar-clean": cifar(0),
    "reviews-marker": reviews(0.8),
    "reviews-clean": reviews(0),
    "adult-marker": adult(0.95),
    "adult-clean": adult(0.5),
}


def cost(data):
    """Processor time of an audit and of two fits on Waterbirds, features cached."""
    table = data / "waterbirds" / "metadata.csv"

    def seconds(command, **told):
        command(table, label="y", split="split", **told)
        start = time.process_time()
        command(table, label="y", split="split", **told)
        return time.process_time() - start

    audit = seconds(unshortcut.audit)
    fits = {
        "plain": seconds(unshortcut.fit),
        "--attribute place": seconds(unshortcut.fit, attribute="place"),
    }
    measure.print_table(
        ["fit", "its seconds", "audit seconds", "audit / fit"],
        [[name, fit, audit, audit / fit] for name, fit in fits.items()],
    )


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*RUNS, "cost"], default=[*RUNS, "cost"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)
    measure.RESULTS.mkdir(exist_ok=True)

    def row(name):
        findings, remark = RUNS[name](args.data, output=measure.RESULTS / f"audit-{name}.html")
        leads = "; ".join(f"{lead['what']} ({lead['level']})" for lead in findings["leads"])
        flips = ", ".join(f"{t['edit']} {t['flips']['rate']:.1%}" for t in findings["edit_tests"])
        return [name, leads or "none", flips, remark]

    measure.print_table(
        ["data", "leads", "answer flips", ""], (row(n) for n in args.only if n in RUNS)
    )
    if "cost" in args.only:
        cost(args.data)


if __name__ == "__main__":
    main()
