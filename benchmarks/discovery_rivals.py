"""cleanlab's spurious-correlation check and ShortKit-ML on the cases of `benchmarks.discovery`.

python -m benchmarks.discovery_rivals --data FOLDER [--seed N]

It needs an environment of its own: see requirements-discovery.txt.
"""

import contextlib
import io
import re

import datasets
import pandas as pd
from cleanlab import Datalab
from shortcut_detect import ShortcutDetector

import unshortcut
from benchmarks import measure
from benchmarks.discovery import chosen_cases, encoder_of, write_case

CLEANLAB_THRESHOLD = 0.3  # its default


def cleanlab(file):
    """The properties that it says go with the label."""
    rows = pd.read_csv(file)
    images = datasets.Dataset.from_dict({"image": list(rows["path"]), "label": list(rows["label"])})
    lab = Datalab(
        images.cast_column("image", datasets.Image()), label_name="label", image_key="image"
    )
    lab.find_issues()
    scores = lab.get_info("spurious_correlations")["correlations_df"]
    return list(scores["property"][scores["score"] < CLEANLAB_THRESHOLD])


def shortkit(file, case):
    """Its overall risk, from the features and labels that the audit had."""
    rows = unshortcut.embed(file, **encoder_of(case))
    detector = ShortcutDetector()
    detector.fit(rows["X"].astype(float), pd.factorize(rows["y"])[0])
    return re.findall(r"(HIGH|MODERATE|LOW) RISK", detector.summary())[-1].lower()


def run_case(case, data, seed):
    file = write_case(case, data, seed) / "train.csv"
    with contextlib.redirect_stdout(io.StringIO()):
        return [cleanlab(file) if case.kind == "image" else None, shortkit(file, case)]


def main():
    cases, data, seed = chosen_cases(__doc__)
    found = {c.name: measure.kept(f"rivals {c.name}", seed, run_case, c, data, seed) for c in cases}
    measure.print_table(
        ["case", "planted", "cleanlab", "ShortKit-ML"],
        ([case.name, bool(case.names), *found[case.name]] for case in cases),
    )


if __name__ == "__main__":
    main()
