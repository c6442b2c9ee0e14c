"""GRIT and FSR inside your own torch training loop. Needs the `vision` extra."""

from unshortcut.utils.errors import require as _require

_require("torch", "vision")

from unshortcut.deep.blocks import fold_head, fsr_sampler, pair_penalty, projection_layer  # noqa: E402

__all__ = ["fold_head", "fsr_sampler", "pair_penalty", "projection_layer"]
