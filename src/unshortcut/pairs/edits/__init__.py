"""Inputs -> edited inputs, to make pairs."""

from unshortcut.pairs.edits.pairs import MadePairs, edit_images, make_pairs, object_only, tangent
from unshortcut.pairs.edits.plan import IMAGE_EDITS, check_edits
from unshortcut.pairs.edits.sheet import contact_sheet

__all__ = [
    "IMAGE_EDITS",
    "MadePairs",
    "check_edits",
    "contact_sheet",
    "edit_images",
    "make_pairs",
    "object_only",
    "tangent",
]
