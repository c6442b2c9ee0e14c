"""Telling a folder's masks from its images, by the names that segmentation data sets use."""

import re
from collections import defaultdict

IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?", re.IGNORECASE)
_MASK_WORDS = r"masks?|seg(mentation)?s?|labels?|annotations?|gt|ground[ _-]?truths?"
_MASK_FOLDER = re.compile(rf"(\w+[ _-])?({_MASK_WORDS})", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[ _-](mask|seg(mentation)?|gt)([ _-]\d+)?$", re.IGNORECASE)


def separate_masks(paths: list[str]) -> tuple[dict[str, str | None], int]:
    """Each image with its mask, or None; and the number of masks.

    A mask lies in masks/ beside images/, or is x_mask.png beside x.png.
    """
    stems = {path: path.rpartition(".")[0] or path for path in paths}
    mirrors = _mask_folders({path.rpartition("/")[0] for path in paths})
    known = set(stems.values())
    masks: dict[str, str] = {}  # the stem of each one's image
    for path, stem in stems.items():
        folder, _, name = stem.rpartition("/")
        if folder in mirrors:
            stem = f"{mirrors[folder]}/{name}"
            masks[path] = stem if stem in known else _MASK_ENDING.sub("", stem)
        elif (bare := _MASK_ENDING.sub("", stem)) != stem and bare in known:
            masks[path] = bare
    by_stem = {stem: path for path, stem in reversed(masks.items())}
    return {path: by_stem.get(stems[path]) for path in paths if path not in masks}, len(masks)


def sub_folders(folders: set[str]) -> dict[tuple[str, ...], set[str]]:
    """The names under each folder on the way to these."""
    below = defaultdict(set)
    for parts in (folder.split("/") for folder in folders if folder):
        for depth, name in enumerate(parts):
            below[tuple(parts[:depth])].add(name)
    return below


def _mask_folders(folders: set[str]) -> dict[str, str]:
    """Each folder of masks, and the folder of their images."""
    below, mirrors = sub_folders(folders), {}
    for folder in folders:
        parts = folder.split("/")
        for depth, name in enumerate(parts):
            if _MASK_FOLDER.fullmatch(name):
                beside = below[tuple(parts[:depth])]
                if images := min(filter(IMAGE_FOLDER.fullmatch, beside), default=None):
                    mirrors[folder] = "/".join([*parts[:depth], images, *parts[depth + 1 :]])
    return mirrors
