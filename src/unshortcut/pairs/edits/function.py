"""Pairs made by the user's own function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from unshortcut._errors import UnshortcutError
from unshortcut.data import open_image
from unshortcut.pairs.edits.base import Edit, distinct_results, shuffled
from unshortcut.pairs.source import Materials, PairBatch


class FunctionEdit(Edit):
    """The function gets a text, or an image at its full size, and returns an edited copy."""

    def __init__(self, function: Callable) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.noun, self.flags = f"what {self.name} changes", ("--ignore", self.name)

    def make(self, materials: Materials) -> PairBatch:
        inputs = materials.inputs

        def apply(row: int, turn: int) -> str | Image.Image | None:
            if inputs.kind == "text":
                return self._edited_text(inputs.values[row])
            return self._edited_image(open_image(inputs.values[row]), materials.image_size)

        batch = distinct_results(self, materials, shuffled(inputs, materials.seed), apply)
        if not len(batch):
            raise UnshortcutError(
                f"The edit {self.name} changed none of the inputs, so it makes no pairs. "
                "It must return an edited copy."
            )
        return batch

    def _edited_text(self, text: str) -> str | None:
        result = self._call(text, str, "a string")
        return None if result == text else result

    def _edited_image(self, image: Image.Image, size: int | None) -> Image.Image | None:
        result = self._call(image.copy(), Image.Image, "a Pillow image")
        unchanged = np.array_equal(np.asarray(open_image(result)), np.asarray(image))
        return None if unchanged else open_image(result, size)

    def _call(self, original: Any, wanted: type, in_words: str) -> Any:
        result = self.function(original)
        if not isinstance(result, wanted):
            raise UnshortcutError(
                f"The edit {self.name} returned {type(result).__name__}. It must return {in_words}."
            )
        return result
