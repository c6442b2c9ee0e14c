"""Pairs made by editing inputs. A new image edit is a function or a file, and a line below."""

from collections.abc import Callable, Sequence

from unshortcut.core.inputs import Inputs, TextInputs
from unshortcut.core.recipe import Recipe
from unshortcut.data.images import ImageInputs
from unshortcut.hints.edits import captions, pixels
from unshortcut.hints.edits.background import Background, MaskedBackground
from unshortcut.hints.edits.base import Edit, FunctionEdit, ImageEdit, PixelEdit
from unshortcut.hints.edits.matched import Look, Source, Stamp
from unshortcut.hints.edits.style import Style, TangentFourier
from unshortcut.hints.edits.terms import TermSwap
from unshortcut.hints.masks import Masks
from unshortcut.utils.errors import UnshortcutError, listing, suggestion

MATCHED_EDITS = (Source(), Stamp(), Look())
IMAGE_EDITS: list[ImageEdit] = [
    *MATCHED_EDITS,
    Background(),
    PixelEdit("color", pixels.color, noun="colour"),
    PixelEdit("lighting", pixels.lighting),
    Style(),
    PixelEdit("fourier", pixels.fourier, borrows=True),
    TangentFourier(),
    PixelEdit("strong", pixels.strong),
    PixelEdit("blur", pixels.blur, "blur"),
    PixelEdit("noise", pixels.noise, "noise"),
    PixelEdit("jpeg", pixels.jpeg, "JPEG compression"),
    PixelEdit("text", captions.text, "writing on the image"),
    PixelEdit("border", pixels.border, "borders"),
    PixelEdit("resolution", pixels.resolution, "the resolution"),
    PixelEdit("aspect", pixels.aspect, "the aspect ratio"),
    PixelEdit("grey", pixels.grey, "whether the image is grey"),
]


def is_matched(remedy: Recipe) -> bool:
    """Whether its pairs copy the very cue, so that a model which fails on them does lean on it."""
    return any(edit.name in remedy.pairing.edits for edit in MATCHED_EDITS)


def edit_sources(
    inputs: Inputs,
    asked: Sequence[str | Callable],
    swaps: Sequence[Sequence[str]] = (),
    like: Inputs | None = None,
    masks: Masks | None = None,
) -> list[Edit]:
    """The distinct edits that were asked for, or the reason why inputs of this kind take none."""
    if (asked or swaps) and inputs.is_tabular:
        raise UnshortcutError(
            f"--ignore and --swap edit images or text, but the input is {inputs.noun}. "
            "Give --pairs or --attribute instead, or --drop the column that must not matter."
        )
    edits = [FunctionEdit(each) if callable(each) else _named(each, inputs) for each in asked]
    if masks is not None:
        found = [edit for edit in edits if not isinstance(edit, Background)]
        edits = [MaskedBackground(masks), *found]
    if swaps and isinstance(inputs, ImageInputs):
        raise UnshortcutError("--swap edits text, but the input is images. Use --ignore instead.")
    if like is not None:
        _check_like(edits)
    return [*dict.fromkeys(edits), *([TermSwap(swaps)] if swaps else [])]


def _named(given: str, inputs: Inputs) -> Edit:
    if isinstance(inputs, TextInputs):
        raise UnshortcutError(
            f"--ignore {given} edits images, but the input is text. For text, list "
            "interchangeable terms with --swap FILE or, in Python, pass a function."
        )
    by_name = {edit.name: edit for edit in IMAGE_EDITS}
    name = given.lower().replace("_", "-").replace("colour", "color").replace("gray", "grey")
    if name not in by_name:
        raise UnshortcutError(f"Unknown --ignore kind {given!r}. {suggestion(name, list(by_name))}")
    return by_name[name]


def _check_like(edits: list[Edit]) -> None:
    if not any(edit.borrows for edit in edits):
        names = listing(edit.name for edit in IMAGE_EDITS if edit.borrows)
        raise UnshortcutError(f"--like lends images to --ignore {names}. Add one, or leave it out.")
