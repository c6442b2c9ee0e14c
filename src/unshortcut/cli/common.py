"""The flags that commands share, and how every command reports."""

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from unshortcut._errors import UnshortcutError, UnshortcutWarning


def option(flag: str, metavar: str | None, text: str, *aliases: str) -> Any:
    return typer.Option(*aliases, flag, metavar=metavar, help=text, show_default=False)


Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A folder of images, a table or an .npz.")
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]

Label = Annotated[
    list[str] | None, option("--label", "COL", "The label; repeat for several regression targets.")
]
Attribute = Annotated[
    list[str] | None,
    option("--attribute", "COL", "What must not matter, such as the site. Repeatable."),
]
NoAttribute = Annotated[
    bool, option("--no-attribute", None, "Hide the attribute that a folder or an .npz supplies.")
]
Split = Annotated[str | None, option("--split", "COL", "Holds train/val/test or 0/1/2.")]
Unit = Annotated[
    str | None, option("--unit", "COL", "Rows that share it, such as a patient, stay together.")
]
Input = Annotated[str | None, option("--input", "COL", "The column of image paths or of text.")]
Drop = Annotated[
    list[str] | None, option("--drop", "COL", "A column that is not an input. Repeatable.")
]
Task = Annotated[str, option("--task", "TASK", "classification (default) or regression.")]
NoHeader = Annotated[
    bool, option("--no-header", None, "The table has no header; columns are 0, 1, ...")
]
SkipBad = Annotated[
    bool, option("--skip-bad", None, "Go on without unreadable images, and list them.")
]

Pairs = Annotated[
    list[str] | None,
    option(
        "--pairs",
        "P",
        "Inputs that must get the same answer: a two-column table, an .npz with A and B, or two "
        "folders or tables (--pairs A B).",
    ),
]
PairId = Annotated[
    str | None,
    option(
        "--pair-id",
        "COL",
        "Joins two tables of pairs; alone, pairs the rows of DATA that share it.",
    ),
]
Ignore = Annotated[
    list[str] | None,
    option(
        "--ignore",
        "KIND,...",
        "Make pairs by editing images: background, color, lighting, style, fourier, "
        "tangent-fourier, strong, blur, noise, jpeg.",
    ),
]
Swap = Annotated[
    str | None,
    option("--swap", "FILE", "Make pairs of texts; each line is a set of interchangeable terms."),
]
Like = Annotated[
    str | None,
    option(
        "--like",
        "FOLDER",
        "Unlabelled images from where the model will run, for --ignore to borrow from.",
    ),
]
NPairs = Annotated[
    int, option("--n-pairs", "N", "Pairs to make for each kind of edit (default 400).")
]

Encoder = Annotated[
    str | None, option("--encoder", "NAME", "A timm or Hugging Face model, or a local folder.")
]
MovedEncoder = Annotated[
    str | None,
    option("--encoder", "FOLDER", "Where the model's own encoder now is, if not on the hub."),
]
ImageSize = Annotated[
    int | None, option("--image-size", "PIXELS", "The side to which whole images are resized.")
]
Scale = Annotated[
    str,
    option(
        "--scale", "HOW", "auto (default), global (spectra, embeddings) or columns (mixed units)."
    ),
]
Positive = Annotated[
    str | None,
    option(
        "--positive", "CLASS", "Which of two classes is being looked for (default: the second)."
    ),
]
Device = Annotated[str, option("--device", "DEVICE", "auto (default), cpu, cuda or mps.")]
Ray = Annotated[
    str | None, option("--ray", "ADDRESS", "Spread the work over a Ray cluster; local starts one.")
]
Seed = Annotated[
    int, typer.Option("--seed", metavar="N", min=0, help="Repeats the random choices.")
]
IdleSeed = Annotated[int, option("--seed", "N", "Accepted everywhere; nothing here is random.")]
Json = Annotated[bool, option("--json", None, "Print the result as JSON, and all else to stderr.")]


def pair_sources(given: list[str] | None) -> str | tuple[str, ...] | None:
    """One source of pairs, or the two sides."""
    if not given:
        return None
    if len(given) == 1 and "," in given[0] and not os.path.exists(given[0]):  # noqa: PTH110
        given = given[0].split(",")
    if len(given) > 2:
        raise UnshortcutError(f"--pairs takes one source or two sides, not {len(given)}.")
    return given[0] if len(given) == 1 else tuple(given)


@contextmanager
def reporting(*, stdout_is_data: bool) -> Iterator[None]:
    """Show what a workflow says and warns of, and end a user's mistake with exit code 2."""
    log, shown = logging.getLogger("unshortcut"), set()
    handler = logging.StreamHandler(sys.stderr if stdout_is_data else sys.stdout)
    log.addHandler(handler)
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.propagate = False
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a label may not fit a legacy console's encoding
            stream.reconfigure(errors="backslashreplace")

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown and log.isEnabledFor(logging.INFO):
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UnshortcutWarning)
            warnings.showwarning = show
            yield
    except UnshortcutError as error:
        _fail(str(error), 2)
    except MemoryError:
        _fail("The memory ran out. Use fewer rows or features, or a larger machine.", 2)
    except KeyboardInterrupt:
        _fail("Interrupted. Earlier files are intact, and a rerun resumes from finished work.", 130)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def _fail(message: str, code: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(code)


def print_result(result: Any, as_json: bool) -> None:
    print(json.dumps(result, indent=2, allow_nan=False) if as_json else f"\n{result}")


def keywords(flags: dict[str, Any], *unused: str) -> dict[str, Any]:
    """A command's flags as its workflow's keywords, which have the same names."""
    return {name: value for name, value in flags.items() if name not in ("as_json", *unused)}
