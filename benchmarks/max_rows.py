"""What `fit --max-rows` saves on Waterbirds, and what it costs in worst-group accuracy."""

import json
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np

import unshortcut
from benchmarks import sets
from benchmarks.measure import in_new_process, parser, print_table, summary


def accuracy(data, limits, seeds):
    """On the default encoder's features, which the data set brings ready."""
    arrays = sets.waterbirds(data).arrays()
    for limit in (None, *limits):
        found = []
        for seed in range(seeds):
            result = unshortcut.evaluate(unshortcut.fit(arrays, max_rows=limit, seed=seed), arrays)
            found.append(result["worst_group_accuracy"])
        yield [limit or "all", summary(100 * np.array(found))]


def cold_fit(data, flags):
    """The images encoded, CPU seconds and peak bytes of the command, with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "unshortcut", "fit", str(data / "waterbirds" / "metadata.csv"), "--json"]
        command += ["--attribute", "place", "-o", str(Path(folder, "model")), *flags]
        run = in_new_process(command, os.environ | {"UNSHORTCUT_CACHE": folder})
    rows = json.loads(run.output)["rows"]
    return rows["trained_on"] + rows["validation"], run.cpu_seconds, run.peak_bytes


def cold_times(data, limits):
    whole = None
    for limit in (None, *limits):
        count, seconds, peak = cold_fit(data, ["--max-rows", str(limit)] * bool(limit))
        whole = whole or seconds
        yield [limit or "all", count, seconds, f"{seconds / whole:.0%}", round(peak / 1e6)]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--max-rows", type=int, nargs="+", default=[1500])
    arguments.add_argument("--seeds", type=int, default=5)
    arguments.add_argument("--only", choices=["accuracy", "time"])
    given = arguments.parse_args()
    warnings.simplefilter("ignore", unshortcut.UnshortcutWarning)
    if given.only != "time":
        header = ["`--max-rows`", "Worst group"]
        print_table(header, accuracy(given.data, given.max_rows, given.seeds))
    if given.only != "accuracy":
        header = ["`--max-rows`", "Images encoded", "CPU seconds", "Share", "Peak, MB"]
        print_table(header, cold_times(given.data, given.max_rows))


if __name__ == "__main__":
    main()
