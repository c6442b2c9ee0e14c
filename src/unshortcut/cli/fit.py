"""unshortcut fit"""

from typing import Annotated

from unshortcut.cli import common
from unshortcut.cli.common import option


def fit(
    data: common.Data,
    output: Annotated[str, option("--output", "MODEL", "The model file to write.", "-o")],
    label: common.Label = None,
    attribute: common.Attribute = None,
    no_attribute: common.NoAttribute = False,
    split: common.Split = None,
    unit: common.Unit = None,
    input: common.Input = None,
    drop: common.Drop = None,
    task: common.Task = "classification",
    no_header: common.NoHeader = False,
    skip_bad: common.SkipBad = False,
    pairs: common.Pairs = None,
    pair_id: common.PairId = None,
    ignore: common.Ignore = None,
    swap: common.Swap = None,
    like: common.Like = None,
    n_pairs: common.NPairs = 400,
    contact_sheet: Annotated[
        str | None, option("--contact-sheet", "PNG", "Write examples of the pairs that were made.")
    ] = None,
    method: Annotated[
        str,
        option(
            "--method",
            "NAME",
            "auto (default: by what you gave), plain, balanced, grit, grit-soft, kernel-grit, "
            "grit-random, grit-nearest, fsr, fsr-paper, or a baseline such as groupdro or dfr.",
        ),
    ] = "auto",
    rank: Annotated[
        int | None, option("--rank", "N", "Directions to project out (default: chosen).")
    ] = None,
    alpha: Annotated[
        float | None, option("--alpha", "X", "The weight penalty (default: chosen).")
    ] = None,
    pair_penalty: Annotated[
        float | None,
        option("--pair-penalty", "X", "A soft penalty on pairs, in place of the projection."),
    ] = None,
    kernel: Annotated[
        str, option("--kernel", "NAME", "For kernel-grit: rbf (default), linear or poly.")
    ] = "rbf",
    n_models: Annotated[
        int | None,
        option(
            "--n-models",
            "N",
            "For fsr-paper: subset models to sample, in place of the closed form.",
        ),
    ] = None,
    scale: common.Scale = "auto",
    holdout: Annotated[
        float | None,
        option("--holdout", "SHARE", "Set this share aside as test rows, and evaluate on them."),
    ] = None,
    train_on_val: Annotated[
        bool, option("--train-on-val", None, "Train on the validation rows too.")
    ] = False,
    positive: common.Positive = None,
    threshold: Annotated[
        str | None,
        option("--threshold", "GOAL", "sensitivity=0.9, specificity=0.9 or a probability."),
    ] = None,
    encoder: common.Encoder = None,
    image_size: common.ImageSize = None,
    finetune: Annotated[bool, option("--finetune", None, "Train the whole image network.")] = False,
    epochs: Annotated[int | None, option("--epochs", "N", "With --finetune.")] = None,
    batch_size: Annotated[int | None, option("--batch-size", "N", "With --finetune.")] = None,
    learning_rate: Annotated[
        float | None, option("--learning-rate", "X", "With --finetune.")
    ] = None,
    device: common.Device = "auto",
    ray: common.Ray = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Fit a model that avoids a shortcut, and the plain model beside it."""
    keywords = common.keywords(locals())
    with common.reporting(stdout_is_data=as_json):
        keywords["pairs"] = common.pair_sources(pairs)
        from unshortcut.workflows import fit as workflow

        model = workflow.fit(**keywords)
        if not workflow.is_main_process():
            return
        common.print_result(model.card if as_json else model, as_json)
        if not as_json:
            if "holdout" in model.card:
                print(
                    f"\nOn the {model.card['holdout']['n']:,} rows set "
                    f"aside:\n{model.card['holdout']}"
                )
            print(f"\nWrote {output}.")
