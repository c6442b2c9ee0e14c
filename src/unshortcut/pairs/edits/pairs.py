"""Pairs that make themselves: inputs beside their edited copies, as features."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError
from unshortcut._hashing import hash_bytes, mix
from unshortcut._progress import progress
from unshortcut.data.dataset import Inputs
from unshortcut.data.images import open_image, text_inputs
from unshortcut.encoders.base import Encoder
from unshortcut.encoders.batches import Runner
from unshortcut.encoders.direct import FunctionEncoder
from unshortcut.encoders.images import ImageEncoder
from unshortcut.pairs.edits import background
from unshortcut.pairs.edits.plan import WITH_DONOR, Edited, Planner
from unshortcut.specs import Hardware


@dataclass(frozen=True)
class MadePairs:
    """Features of inputs (`a`) and of their edited copies (`b`)."""

    a: np.ndarray
    b: np.ndarray
    source: np.ndarray  # the index of each pair's input
    kind: np.ndarray  # the name of each pair's edit
    notes: tuple[str, ...]
    lenders: np.ndarray | None  # for each background pair, the image that gave the background
    _remake: Callable[[int], tuple[Any, Any]] = field(repr=False)

    def __len__(self) -> int:
        return len(self.source)

    def examples(self, indices: Iterable[int]) -> list[tuple[Any, Any]]:
        """(before, after) as images or texts. A style swap is shown by a likeness in colour."""
        return [self._remake(int(index)) for index in indices]


def make_pairs(
    inputs: Inputs,
    encoder: Encoder,
    edits: Sequence[str | Callable],
    *,
    swaps: Sequence[Sequence[str]] = (),
    like: Inputs | None = None,
    n_pairs: int = 400,
    seed: int = 0,
    hardware: Hardware = Hardware(),
) -> MadePairs:
    """Up to `n_pairs` pairs for each edit. They need no labels."""
    size = getattr(encoder, "size", None)
    planner = Planner(inputs, size, like, n_pairs, seed, hardware, encoder)
    plans = planner.plan(edits, swaps)
    source = np.concatenate([plan.source for plan in plans])
    kind = np.array([plan.kind for plan in plans for _ in plan.source], object)
    a = encoder.encode(inputs.take(source))
    b = np.concatenate([_encode(plan, planner, encoder) for plan in plans])
    radial = kind == "tangent-fourier"
    b[radial] = tangent(a[radial], b[radial])
    makers = [(plan.after, i) for plan in plans for i in range(len(plan.source))]

    def remake(index: int) -> tuple[Any, Any]:
        after, position = makers[index]
        return planner.before(source[index]), after(position)

    notes = tuple(_note(plan, planner, encoder) for plan in plans)
    lenders = next((plan.lender for plan in plans if plan.kind == "background"), None)
    return MadePairs(a, b, source, kind, notes, lenders, remake)


def edit_images(
    inputs: Inputs,
    edits: Sequence[str | Callable],
    *,
    size: int,
    like: Inputs | None = None,
    n_pairs: int = 400,
    seed: int = 0,
    hardware: Hardware = Hardware(),
) -> tuple[list[Image.Image], list[Image.Image], np.ndarray]:
    """The pairs of `make_pairs` as pixels, for training a network: (before, after, source)."""
    planner = Planner(inputs, size, like, n_pairs, seed, hardware)
    plans = planner.plan(edits)
    source = np.concatenate([plan.source for plan in plans])
    before, after = [], []
    with progress("Editing images", len(source)) as advance:
        for plan in plans:
            for position, row in enumerate(plan.source):
                before.append(planner.before(row))
                after.append(plan.after(position))
                advance(1)
    return before, after, source


def object_only(inputs: Inputs, encoder: Encoder, *, hardware: Hardware = Hardware()) -> np.ndarray:
    """Features of what `--ignore background` takes to be each image's object, on plain grey."""
    if inputs.kind != "image":
        raise UnshortcutError(f"Only images have a background, and the input is {inputs.kind!r}.")
    if not len(inputs):
        return encoder.encode(inputs)
    maps, size = (
        background.attention_maps(inputs, encoder, hardware),
        getattr(encoder, "size", None),
    )
    keys = mix(inputs.hashes, hash_bytes(repr(background.CUTTER).encode()))

    def cut_out(row: int) -> Image.Image:
        return background.CUTTER.cut_out(open_image(inputs.values[row], size), maps[row])

    return _encode_images(encoder, "Encoding the cut-out objects", keys, cut_out)


def tangent(z: Any, z_edited: Any) -> Any:
    """`z_edited` without the part of its move that runs along `z`. Arrays or tensors, by row."""
    along = ((z_edited - z) * z).sum(-1) / ((z * z).sum(-1) + 1e-30)
    return z_edited - along[..., None] * z


def _encode(plan: Edited, planner: Planner, encoder: Encoder) -> np.ndarray:
    description = f"Encoding {plan.kind} pairs"
    if planner.inputs.kind == "text":
        return encoder.encode(text_inputs(map(plan.after, range(len(plan.source)))))
    if not (plan.kind == "style" and plan.donor and isinstance(encoder, ImageEncoder)):
        return _encode_images(encoder, description, plan.keys, plan.after)
    donor = plan.donor

    def make_runner() -> Runner:
        plain = encoder.runner
        from unshortcut.encoders.style import StyleRunner

        return StyleRunner(**vars(plain))

    def load(i: int) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(planner.before(plan.source[i])), np.asarray(donor(i))

    return encoder.run(description, plan.keys, load, variant="style", make_runner=make_runner)


def _encode_images(
    encoder: Encoder, description: str, keys: np.ndarray, make: Callable[[int], Image.Image]
) -> np.ndarray:
    if isinstance(encoder, ImageEncoder):
        return encoder.run(description, keys, lambda i: np.asarray(make(i)))
    if isinstance(encoder, FunctionEncoder):
        return encoder.run(len(keys), make)
    raise UnshortcutError(f"Edited images need an image encoder, not {encoder.describe()}.")


def _note(plan: Edited, planner: Planner, encoder: Encoder) -> str:
    things = "texts" if planner.inputs.kind == "text" else "images"
    note = f"Made {len(plan.source):,} {plan.kind} pairs from {len(set(plan.source)):,} {things}"
    if planner.like is not None and plan.kind in WITH_DONOR:
        note += ", borrowing from the --like images"
    if plan.kind == "style" and isinstance(encoder, FunctionEncoder):
        note += ", by colour statistics alone, because a function has no layer to swap them in"
    return note + "."
