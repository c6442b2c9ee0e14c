"""Plant a shortcut in small digits and remove it three ways. No download, no torch."""

import tempfile
from typing import Annotated, Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_digits

from unshortcut.commands.audit import audit
from unshortcut.commands.declaring import command, output_flag
from unshortcut.commands.evaluate import evaluate
from unshortcut.commands.fit import fit
from unshortcut.commands.terminal import show_result
from unshortcut.core.recipe import SEED, check_seed
from unshortcut.datasets import Planted
from unshortcut.reports.result import Result
from unshortcut.utils.files import PathLike, check_outputs
from unshortcut.utils.formatting import percent, table
from unshortcut.utils.messages import silently

_TINTS = np.array([[1.0, 0.55, 0.4], [0.4, 0.55, 1.0]])
_TINT_NAMES, _CLASSES = np.array(["red", "blue"]), np.array(["0-4", "5-9"])
_AGREEMENT = 0.95
_N_TEST, _N_PAIRS = 600, 200


def tinted_digits(seed: int) -> Planted:
    """Low digits are mostly on red paper and high ones on blue; at test, on either."""
    rng, digits = np.random.default_rng(seed), load_digits()
    order = rng.permutation(len(digits.target))
    ink, y = digits.images[order, ..., None] / 16, (digits.target[order] >= 5) * 1
    tint = y ^ (rng.random(len(y)) > _AGREEMENT)
    tint[-_N_TEST:] = rng.integers(2, size=_N_TEST)

    def paint(rows: slice, tints: np.ndarray) -> np.ndarray:
        paper = _TINTS[tints[rows], None, None]
        return np.uint8(255 * paper * (1 - ink[rows]))  # type: ignore[return-value]

    train, test, paired = slice(-_N_TEST), slice(-_N_TEST, None), slice(_N_PAIRS)
    return Planted(
        paint(train, tint), _CLASSES[y[train]], _TINT_NAMES[tint[train]],
        paint(test, tint), _CLASSES[y[test]], _TINT_NAMES[tint[test]],
        (paint(paired, tint), paint(paired, 1 - tint)),
    )  # fmt: skip


@command(show=lambda result, output, as_json: show_result(result, None, as_json))
def demo(
    *,
    output: Annotated[PathLike | None, output_flag("HTML", "Also write the audit page.")] = None,
    seed: Annotated[int, SEED] = 0,
) -> Result:
    """Fit and evaluate the plain model beside pairs, an attribute and FSR. Print the result.

    `output` also writes the audit of the same images, as an HTML page.
    """
    check_outputs(output)
    check_seed(seed)
    digits = tinted_digits(seed)

    def flat(images: np.ndarray) -> np.ndarray:
        return images.reshape(len(images), -1)

    train = {"X": flat(digits.X), "y": digits.y}
    test = {"X": flat(digits.X_test), "y": digits.y_test, "attribute": digits.attribute_test}
    told: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "plain": (train, {}),
        "pairs": (train, {"pairs": tuple(map(flat, digits.pairs))}),
        "attribute": (train | {"attribute": digits.attribute}, {}),
        "fsr": (train, {"method": "fsr"}),
    }
    results = {}
    # The table shows what each one costs, so their warnings are left out.
    with silently():
        for name, (data, keywords) in told.items():
            results[name] = evaluate(fit(data, seed=seed, **keywords), test)
        if output is not None:
            _write_audit(digits, output, seed)
    content = {
        "n_train": len(digits.y),
        "n_test": _N_TEST,
        "n_pairs": _N_PAIRS,
        "agreement": _AGREEMENT,
    }
    return Result({**content, "results": results}, render_demo)


def _write_audit(digits: Planted, output: PathLike, seed: int) -> None:
    def pixels(images: list[Image.Image]) -> np.ndarray:
        return np.array([np.asarray(image).ravel() for image in images], float)

    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{index}.png" for index in range(len(digits.y))]
        for path, image in zip(paths, digits.X, strict=True):
            Image.fromarray(image).save(path)
        frame = pd.DataFrame({"image": paths, "label": digits.y, "tint": digits.attribute})
        audit(
            frame, attribute="tint", encoder=pixels, ignore="color,noise", output=output, seed=seed
        )


def render_demo(result: dict[str, Any]) -> str:
    told = {
        "plain": ("plain", "nothing"),
        "pairs": ("pairs (GRIT)", f"{result['n_pairs']} digits in both tints"),
        "attribute": ("attribute", "each row's tint"),
        "fsr": ("FSR", "only a suspicion"),
    }
    rows = [
        [
            *told[name],
            percent(f["accuracy"]),
            percent(f["worst_group_accuracy"]),
            "" if name == "plain" else f["verdict"],
        ]
        for name, f in result["results"].items()
    ]
    return "\n".join(
        [
            "Task: is a handwritten digit 0-4 or 5-9?",
            f"Shortcut: in {result['agreement']:.0%} of {result['n_train']:,} training rows, low "
            "digits have a red tint and high ones a blue.",
            f"In the {result['n_test']} test rows the tint is random. Groups are class × tint.",
            "",
            table(["model", "was told", "accuracy", "worst group", "verdict"], rows, left=2),
            "",
            "Next, on your own data: unshortcut audit DATA",
        ]
    )
