"""Small uses of the public API, whose outputs `same_outputs.py` compares between revisions.

python output_cases.py FOLDER CASE...    writes FOLDER/CASE.json, and its inputs where it runs
"""

import html
import json
import os
import re
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from output_inputs import (
    LABELS,
    NUMBERS,
    Record,
    array_pairs,
    arrays,
    bert,
    both_frames,
    frame,
    images,
    letter_counts,
    letters,
    network,
    several_labels,
    spectra,
    table,
    texts,
    their_bert,
    their_function,
    their_module,
    their_onnx,
    their_pipeline,
    their_timm,
    unsplit,
)  # fmt: skip

import unshortcut

ROLES = {"label": "y", "split": "split"}
SITE = {"attribute": "site", **ROLES}
MULTILABEL = {**SITE, "task": "multilabel", "label": LABELS}
COMMANDS = ["demo", "audit", "fit", "repair", "evaluate", "predict", "compare", "embed", "export"]
UNPAIRED = [
    "auto", "plain", "balanced", "grit-random", "grit-nearest", "fsr", "fsr-paper", "erm",
    "erm-upweighted", "irm", "ib-irm", "rex", "groupdro", "fish", "lisa", "coral", "swad",
    "random-subset", "craig", "dfr", "jtt", "afr", "xrm",
]  # fmt: skip
PAIRED = ["auto", "grit", "grit-soft", "kernel-grit", "matchdg", "fsr"]


def lines(text: object) -> list[str]:
    """Without timings, which differ from run to run, or the size of a rounding error."""
    steady = re.sub(r"(?<=to within )\d[\de+-]*", "ROUNDING", str(text))
    return re.sub(r"\b\d[\d.,]* ?(s|seconds?|minutes?)\b", "TIME", steady).splitlines()


def shown(result: Any) -> Record:
    return {**result, "printed": lines(result)}


def page(source: str) -> list[str]:
    """The words of a page, a line for each block."""
    source = re.sub(r"(?s)<(style|script|svg)\b.*?</\1>", "", source)
    source = re.sub(r"</(p|h\d|li|tr|div|pre|summary|figcaption)>", "\0", source)
    blocks = html.unescape(re.sub(r"<[^>]*>", " ", source)).split("\0")
    return lines("\n".join(" ".join(block.split()) for block in blocks if block.strip()))


def fitted(train: Any, test: Any, check: bool = False, **options: Any) -> Record:
    model = unshortcut.fit(train, output="case.model", **options)
    given = {"encoder": options["encoder"]} if callable(options.get("encoder")) else {}
    return {
        "card": model.card,
        "printed": lines(model),
        "predict": unshortcut.predict("case.model", test, check=check, **given).to_dict("list"),
        "evaluate": shown(unshortcut.evaluate("case.model", test, **given)),
    }


def on_arrays(classes: int = 2, **options: Any) -> Record:
    shape = {"classes": classes, "regression": options.get("task") == "regression"}
    return fitted(arrays(0, **shape), arrays(1, 40, **shape), **options)


def on_table(**options: Any) -> Record:
    return fitted(table(0), table(1), **ROLES, **options)


def on_images(**options: Any) -> Record:
    return fitted(images(0), images(1), input="path", **ROLES, **network(), **options)


def on_folders() -> Record:
    return fitted(Path(images(0)).stem, Path(images(1)).stem, **network())


def pairs_by_id() -> Record:
    train = frame(0).assign(person=np.arange(200) // 4 * 2 + np.arange(200) % 2)
    return fitted(train, frame(1), pair_id="person", drop="site", **ROLES)


def pairs_of_tables() -> Record:
    first = frame(0)[:20].drop(columns=["y", "site", "split"])
    return on_table(pairs=(first, first.assign(x1=first.x1 + 4)), drop="site")


def on_unsplit(columns: Record, **options: Any) -> Record:
    later = {name: values + 1000 for name, values in columns.items()}
    new = frame(1).assign(**later)
    return fitted(unsplit(**columns), new, label="y", attribute="site", **options)


def on_spectra(**options: Any) -> Record:
    return fitted(spectra(0), spectra(1, 12, 2), True, label="y", task="regression", **options)


def two_texts() -> Record:
    train, test = (letters(seed).assign(more=letters(seed + 2).text) for seed in (0, 1))
    return fitted(train, test, input=["text", "more"], encoder=bert(), **ROLES)


def finetuned_text(**options: Any) -> Record:
    options |= {"finetune": True, "epochs": 1, "batch_size": 16}
    return fitted(letters(0), letters(1), input="text", encoder=bert(), **ROLES, **options)


def audited(data: Any, **options: Any) -> Record:
    result = unshortcut.audit(data, **ROLES | options)
    return {**shown(result), "page": page(result.html), "row_scores": result.scores.to_dict("list")}


def audited_theirs(model: Any, data: Any, **options: Any) -> Record:
    result = unshortcut.audit(data, model=model, no_words=True, **options)
    return {**shown(result), "page": page(result.html)}


def evaluated(*arguments: Any, **options: Any) -> Record:
    result = unshortcut.evaluate(*arguments, output="case.html", **options)
    return {**shown(result), "page": page(Path("case.html").read_text())}


def judged(model: Any, data: Any, hints: Record | None = None, **options: Any) -> Record:
    return {
        "evaluate": evaluated(model, data, **options),
        "audit": audited_theirs(model, data, **options, **hints or {}),
    }


def repaired(model: Any, data: Any, answer: Callable[[Any], Any], **options: Any) -> Record:
    """`answer` runs the repaired model by its own library."""
    result = unshortcut.repair(model, data, report="case.html", **options)
    report = page(Path("case.html").read_text())
    return {**shown(result), "page": report, "answers": answer(result.model)}


def onnx_answers(path: str, *inputs: Any) -> Record:
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    given = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=True)}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, given), strict=True))


def torch_answers(module: Any, *shape: int) -> Any:
    import torch

    inputs = np.random.default_rng(0).normal(size=shape).astype("f4")
    return module.eval()(torch.tensor(inputs)).detach().numpy()


def timm_answers(_: Any) -> Any:
    import timm

    return torch_answers(timm.create_model("local-dir:new-timm", pretrained=True), 4, 3, 32, 32)


def bert_answers(_: Any) -> Any:
    import transformers

    return transformers.pipeline("text-classification", "new-bert")(list(letters(1).text[:8]))


def exported(model: Any, *inputs: Any) -> Record:
    result = shown(unshortcut.export(model, "case.onnx"))
    # The size follows the names inside the graph, which are private.
    printed = [re.sub(r"[\d.,]+ ?(\w?B|bytes)\b", "SIZE", line) for line in result["printed"]]
    return result | {"bytes": None, "printed": printed} | onnx_answers("case.onnx", *inputs)


def exported_table() -> Record:
    model, rows = unshortcut.fit(table(0), **SITE), frame(1)[:20]
    return exported(model, rows[[*NUMBERS, "x5"]].to_numpy(), rows[["kind"]].to_numpy(object))


def exported_images() -> Record:
    model = unshortcut.fit(images(0), input="path", **SITE, **network())
    return exported(model, np.random.default_rng(0).integers(256, size=(4, 40, 36, 3), dtype="u1"))


def command(*arguments: str) -> Record:
    line, wide = [sys.executable, "-m", "unshortcut", *arguments], os.environ | {"COLUMNS": "100"}
    done = subprocess.run(line, capture_output=True, text=True, env=wide)
    return {"code": done.returncode, "stdout": lines(done.stdout), "stderr": lines(done.stderr)}


def estimator(name: str, *hints: str) -> Record:
    data = arrays(0, regression="Regressor" in name) | {"pairs": array_pairs()}
    model = getattr(unshortcut, name)().fit(data["X"], data["y"], **{h: data[h] for h in hints})
    answer = getattr(model, "predict_proba", model.predict)
    return {"answers": answer(arrays(1, 40)["X"]), "settings": model.settings_}


def datamodels(**settings: Any) -> Record:
    data = arrays(0, 60)
    model = unshortcut.Datamodels(**settings).fit(data["X"], data["y"])
    return {"influence": model.influence(), "strength": model.strength(np.arange(10))}


finetuned = partial(on_images, finetune=True, epochs=1, batch_size=16)
on_texts = partial(fitted, texts(0), texts(1), input="text", encoder=letter_counts, **ROLES)
regressed = partial(on_arrays, task="regression")
SWAPS = [["he", "she"]]
THEIR_IMAGES = {"input": "path", "classes": "0,1", "label": "y", "attribute": "site"}
CASES: dict[str, Callable[[], Record]] = {
    **{f"method-{name}": partial(on_arrays, method=name) for name in UNPAIRED},
    **{f"paired-{name}": partial(on_arrays, method=name, pairs=array_pairs()) for name in PAIRED},
    "three-classes": partial(on_arrays, 3),
    "threshold": partial(on_arrays, positive=1, threshold=0.3),
    **{
        f"regression-{name}": partial(regressed, method=name)
        for name in ("auto", "plain", "ridge", "pls")
    },
    **{
        f"regression-{name}": partial(regressed, method=name, pairs=array_pairs())
        for name in ("grit", "grit-soft", "slope-bias")
    },
    "table": partial(on_table, attribute="site"),
    "table-pairs": pairs_of_tables,
    "table-pair-id": pairs_by_id,
    "text": on_texts,
    "text-swap": partial(on_texts, swap=SWAPS),
    "image-folders": on_folders,
    "image-edits": partial(on_images, ignore="color,blur,fourier", n_pairs=8),
    "image-like": lambda: on_images(ignore="style", like=Path(images(1)).stem, n_pairs=8),
    "finetune-pairs": partial(finetuned, ignore="color", n_pairs=8),
    "finetune-groupdro": partial(finetuned, method="groupdro", attribute="site"),
    "finetune-fsr": partial(finetuned, method="fsr"),
    "finetune-text": partial(finetuned_text, swap=[["c", "d"]]),
    "two-texts": two_texts,
    "holdout": partial(on_unsplit, {}, holdout=0.25),
    "unit": partial(on_unsplit, {"person": np.arange(200) // 4}, unit="person", holdout=0.25),
    "time": partial(on_unsplit, {"day": np.arange(200) // 5}, time="day", holdout=0.25),
    "max-rows": partial(on_table, attribute="site", max_rows=100),
    "trees": partial(on_table, attribute="site", head="trees"),
    "predict-check": partial(on_table, attribute="site", check=True),
    "spectra-auto": partial(on_spectra, preprocess="auto"),
    "spectra-pairs": partial(
        on_spectra, preprocess="auto", pairs=[spectra(2, 10, at).drop(columns="y") for at in (0, 2)]
    ),
    "multilabel": lambda: fitted(several_labels(0), several_labels(1), **MULTILABEL),
    "compare": lambda: shown(
        unshortcut.compare(pd.concat([frame(0), frame(1)]), methods="balanced,erm,dfr", **SITE)
    ),
    "compare-pairs": lambda: shown(
        unshortcut.compare(
            arrays(0), methods="grit,groupdro", pairs=array_pairs(), holdout=0.3, seeds=2
        )
    ),
    "audit-table": lambda: audited(table(0), attribute="site"),
    "audit-leak": lambda: audited(frame(0).assign(billed=lambda t: 90.0 * (t.y == "ill") + t.x4)),
    "audit-multilabel": lambda: audited(several_labels(0), **MULTILABEL),
    "audit-text": lambda: audited(texts(0), input="text", encoder=letter_counts, swap=SWAPS),
    "audit-images": lambda: audited(
        images(0), input="path", ignore="color", n_pairs=8, **network()
    ),
    "audit-model": lambda: audited_theirs(unshortcut.fit(table(0), **SITE), both_frames(), **SITE),
    "evaluate-gates": lambda: evaluated(
        unshortcut.fit(table(0), **SITE),
        both_frames(),
        fail_under=["accuracy=0.5", "worst_group_accuracy=0.99"],
    ),
    "evaluate-edits": lambda: evaluated(
        unshortcut.fit(images(0), input="path", ignore="color", n_pairs=8, **SITE, **network()),
        images(1),
    ),
    "evaluate-predictions": lambda: evaluated(
        frame(1).assign(answer=their_function), predictions="answer", **SITE
    ),
    "their-pipeline": lambda: judged(their_pipeline(), both_frames(), **SITE),
    "their-function": lambda: judged(their_function, both_frames(), **SITE),
    "their-onnx": lambda: judged(their_onnx(), both_frames(), columns=NUMBERS, **SITE),
    "their-timm": lambda: judged(
        their_timm(),
        pd.read_csv(images(1)).drop(columns="split"),
        {"ignore": "color", "n_pairs": 8},
        **THEIR_IMAGES,
    ),
    "repair-pipeline": lambda: repaired(
        their_pipeline(), both_frames(), lambda new: new.predict_proba(frame(3)[NUMBERS]), **SITE
    ),
    "repair-onnx": lambda: repaired(
        their_onnx(),
        both_frames(),
        lambda _: onnx_answers("new.onnx", frame(3)[NUMBERS].to_numpy("f4")),
        **{"columns": NUMBERS, "output": "new.onnx", **SITE},
    ),
    "repair-module": lambda: repaired(
        their_module(), arrays(0), lambda new: torch_answers(new, 8, 6), pairs=array_pairs()
    ),
    "repair-timm": lambda: repaired(
        their_timm(), images(0), timm_answers, ignore="color", output="new-timm", **THEIR_IMAGES
    ),
    "repair-text": lambda: repaired(
        their_bert(), letters(0), bert_answers, swap=[["c", "d"]], output="new-bert", **ROLES
    ),
    "demo": lambda: shown(unshortcut.demo()),
    "help": lambda: {name: command(*name.split(), "--help") for name in ["", *COMMANDS]},
    "commands": lambda: {
        "fit": command("fit", table(0), "--label=y", "--attribute=site", "-o", "line.model"),
        "evaluate": command("evaluate", "line.model", table(1), "--fail-under=accuracy=0.99"),
        "mistake": command("fit", table(0), "--label=z", "-o", "line.model"),
    },
    "embed-table": lambda: unshortcut.embed(table(0), attribute="site", **ROLES),
    "embed-images": lambda: unshortcut.embed(images(0), input="path", **ROLES, **network()),
    "export": lambda: exported(
        unshortcut.fit(arrays(0), pairs=array_pairs()), arrays(1, 40)["X"].astype("f4")
    ),
    "export-table": exported_table,
    "export-images": exported_images,
    "estimator-robust": partial(estimator, "RobustClassifier", "attribute"),
    "estimator-grit": partial(estimator, "GRITClassifier", "pairs"),
    "estimator-kernel": partial(estimator, "KernelGRITClassifier", "pairs"),
    "estimator-regressor": partial(estimator, "GRITRegressor", "pairs"),
    "estimator-fsr": partial(estimator, "FSRClassifier"),
    "datamodels-closed-form": datamodels,
    "datamodels-sampled": partial(datamodels, n_models=100),
}


def record(name: str) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outputs = dict(CASES[name]())
        except Exception:
            outputs = {"failure": traceback.format_exc(limit=-3)}
    ours = [str(w.message) for w in caught if w.category is unshortcut.UnshortcutWarning]
    text = json.dumps({**outputs, "warned": ours}, default=lambda value: value.tolist())
    return re.sub(r"\b\d{4}-\d\d-\d\d\b", "DATE", text.replace(str(Path.cwd()), "."))


if __name__ == "__main__":
    for case in sys.argv[2:]:
        Path(sys.argv[1], f"{case}.json").write_text(record(case))
