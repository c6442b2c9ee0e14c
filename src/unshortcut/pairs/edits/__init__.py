"""Pairs made by editing inputs. A new image edit is a function or a file, and a line below."""

from collections.abc import Callable, Sequence

from unshortcut._errors import UnshortcutError, listing, suggestion
from unshortcut.data import Inputs
from unshortcut.pairs.edits import captions, pixels
from unshortcut.pairs.edits.background import Background, MaskedBackground
from unshortcut.pairs.edits.base import Edit, ImageEdit, PixelEdit
from unshortcut.pairs.edits.function import FunctionEdit
from unshortcut.pairs.edits.style import Style
from unshortcut.pairs.edits.tangent import TangentFourier
from unshortcut.pairs.edits.terms import TermSwap
from unshortcut.pairs.masks import Masks

IMAGE_EDITS: list[ImageEdit] = [
    Background(),
    PixelEdit("color", pixels.color, noun="colour"),
    PixelEdit("lighting", pixels.lighting),
    Style(),
    PixelEdit("fourier", pixels.fourier, borrows=True),
    TangentFourier(),
    PixelEdit("strong", pixels.strong),
    PixelEdit("blur", pixels.blur, "blur", adds_cue=True),
    PixelEdit("noise", pixels.noise, "noise", adds_cue=True),
    PixelEdit("jpeg", pixels.jpeg, "JPEG compression", adds_cue=True),
    PixelEdit("text", captions.text, "writing on the image", adds_cue=True),
    PixelEdit("border", pixels.border, "borders", adds_cue=True),
    PixelEdit("resolution", pixels.resolution, "the resolution", adds_cue=True),
    PixelEdit("aspect", pixels.aspect, "the aspect ratio"),
    PixelEdit("grey", pixels.grey, "whether the image is grey", adds_cue=True),
]


def edit_sources(
    kind: str,
    ignore: str | Callable | Sequence[str | Callable] | None,
    swaps: Sequence[Sequence[str]] = (),
    like: Inputs | None = None,
    masks: Masks | None = None,
) -> list[Edit]:
    """The distinct edits that were asked for, or the reason why inputs of this kind take none."""
    asked = _listed(ignore)
    if (asked or swaps) and kind not in ("image", "text"):
        raise UnshortcutError(
            f"--ignore and --swap edit images or text, but the input is of kind {kind!r}. "
            "Give --pairs or --attribute instead, or --drop the column that must not matter."
        )
    edits = [FunctionEdit(each) if callable(each) else _named(each, kind) for each in asked]
    if masks is not None:
        found = [edit for edit in edits if not isinstance(edit, Background)]
        edits = [MaskedBackground(masks), *found]
    if swaps and kind == "image":
        raise UnshortcutError("--swap edits text, but the input is images. Use --ignore instead.")
    if like is not None:
        _check_like(like, edits)
    return [*dict.fromkeys(edits), *([TermSwap(swaps)] if swaps else [])]


def _listed(ignore: str | Callable | Sequence[str | Callable] | None) -> list[str | Callable]:
    items = [ignore] if isinstance(ignore, str) or callable(ignore) else ignore or ()
    parts = [
        part for item in items for part in ([item] if callable(item) else str(item).split(","))
    ]
    return list(dict.fromkeys(part for part in parts if callable(part) or part.strip()))


def _named(given: str, kind: str) -> Edit:
    given = given.strip()
    if kind == "text":
        raise UnshortcutError(
            f"--ignore {given} edits images, but the input is text. For text, list "
            "interchangeable terms with --swap FILE or, in Python, pass a function."
        )
    by_name = {edit.name: edit for edit in IMAGE_EDITS}
    name = given.lower().replace("_", "-").replace("colour", "color").replace("gray", "grey")
    if name not in by_name:
        raise UnshortcutError(f"Unknown --ignore kind {given!r}. {suggestion(name, list(by_name))}")
    return by_name[name]


def _check_like(like: Inputs, edits: list[Edit]) -> None:
    if not any(edit.borrows for edit in edits):
        names = listing(edit.name for edit in IMAGE_EDITS if edit.borrows)
        raise UnshortcutError(f"--like lends images to --ignore {names}. Add one, or leave it out.")
    if like.kind != "image" or not len(like):
        raise UnshortcutError("--like holds no images. Give a folder of unlabelled images.")
