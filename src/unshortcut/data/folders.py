"""A folder of images as a table of paths, with the labels that its layout gives."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from unshortcut.core.dataset import SPLIT_NAMES, TRAIN
from unshortcut.core.inputs import object_array
from unshortcut.data.cells import Column
from unshortcut.data.decoding import IMAGE_SUFFIXES
from unshortcut.data.dicom import is_dicom_file, read_tags
from unshortcut.data.labels import label_key
from unshortcut.data.mask_files import IMAGE_FOLDER, separate_masks, sub_folders
from unshortcut.data.splits import SPLIT_WORDS
from unshortcut.data.table import Table
from unshortcut.utils.errors import UnshortcutError, listing, warn

LAYOUTS = "class/x.jpg or domain/class/x.jpg, either of them under train/, val/ and test/"
_TOOL_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
_MOST_LEVELS = 50
_MOST_DICOM_CLASSES = 20
_UNLABELLED = re.compile(
    r"_?(unlabell?ed|no[ _-]?labels?|unsup)([ _-]?(images|data))?", re.IGNORECASE
)


@dataclass
class _Place:
    """A folder that holds images, and what its path says of them."""

    levels: list[str]  # the names on its path that have no meaning yet
    count: int
    split: int | None = None
    domain: str | None = None
    label: str | None = None
    is_unlabelled: bool = False


def list_images(root: Path) -> tuple[list[str], list[str]]:
    """Sorted paths relative to the root, and notes on everything else that is there."""
    images: list[str] = []
    skipped: dict[str, list[str]] = {"hidden or tool": [], "non-image": [], "empty": []}

    def visit(folder: Path, prefix: str, above: frozenset[Path]) -> None:
        if len(above) > _MOST_LEVELS:
            raise UnshortcutError(
                f"{root} has folders nested over {_MOST_LEVELS} deep, under "
                f"{prefix.partition('/')[0]}/. Move those out."
            )
        before, real = len(images), folder.resolve()
        for entry in sorted(os.scandir(folder), key=lambda e: e.name) if real not in above else ():
            if entry.name.startswith(".") or entry.name.lower() in _TOOL_FOLDERS:
                skipped["hidden or tool"].append(prefix + entry.name)
            elif entry.is_dir():
                visit(Path(entry), f"{prefix}{entry.name}/", above | {real})
            elif entry.name.lower().endswith(IMAGE_SUFFIXES) or _is_bare_dicom(entry):
                images.append(prefix + entry.name)
            else:
                skipped["non-image"].append(prefix + entry.name)
        if prefix and len(images) == before:
            skipped["empty"].append(prefix)

    try:
        visit(root, "", frozenset())
    except OSError as error:
        raise UnshortcutError(f"Cannot list {error.filename}: {error.strerror}.") from error
    if not images:
        others = f" It holds {listing(skipped['non-image'], 5)}." if skipped["non-image"] else ""
        raise UnshortcutError(
            f"{root} holds no images (JPEG, PNG, WebP, BMP, TIFF, GIF or DICOM).{others} "
            "Give a folder of images, or the path of a table."
        )
    return images, [
        f"Skipped {len(names):,} {what} {'entry' if len(names) == 1 else 'entries'}: "
        f"{listing(names, 5)}."
        for what, names in skipped.items()
        if names
    ]


def _is_bare_dicom(entry: os.DirEntry) -> bool:
    """Scanners give their files names such as IM0001 and 1.2.840.5. DICOMDIR only lists them."""
    has_suffix = re.search(r"\.[a-z]+$|^dicomdir$", entry.name.lower())
    return not has_suffix and is_dicom_file(entry.path)


def folder_table(root: Path, classes: Collection[object], *, need_labels: bool) -> Table:
    """A row an image, with "label", "domain", "split" and "mask" where the layout has them."""
    listed, notes = list_images(root)
    masks, n_masks = separate_masks(listed)
    if n_masks:
        notes.append(f"Took {n_masks:,} files as masks, not as images; --mask mask uses them.")
    paths, known = list(masks), {label_key(str(name)) for name in classes}
    parents = [path.rpartition("/")[0] for path in paths]
    places = _places(parents, known)
    try:
        middle = len(paths) // 2
        _read_layout(root, places, known, need_labels, is_dicom_file(root / paths[middle]))
        if need_labels:
            _refuse_patients(root, paths[middle], places[parents[middle]])
    except UnshortcutError:
        if need_labels:
            raise
        places = {parent: _Place([], 0) for parent in places}
    if need_labels and "" in places:
        loose = [path for path in paths if "/" not in path]
        notes.append(f"Skipped {len(loose):,} outside any class folder: {listing(loose, 5)}.")
        paths, parents = [path for path in paths if "/" in path], list(filter(None, parents))
    rows = [places[parent] for parent in parents]
    if need_labels and not classes and len(labels := {row.label for row in rows} - {None}) == 1:
        raise UnshortcutError(
            f"{root} has just one class folder, {labels.pop()}. Arrange the images as {LAYOUTS}, "
            "or give the table that holds their paths and labels."
        )
    cells: dict[str, list[str | None]] = {
        "label": [row.label for row in rows],
        "domain": [row.domain for row in rows],
        "mask": [masks[path] for path in paths],
    }
    if any(row.split is not None for row in rows):
        cells["split"] = [SPLIT_NAMES[row.split or TRAIN] for row in rows]
    columns = {
        name: replace(Column.of(values), typed=False, literal=True)
        for name, values in cells.items()
        if any(values)
    }
    return Table(str(root), columns, object_array(paths), notes, root, is_folder=True)


def _places(parents: list[str], classes: set[str]) -> dict[str, _Place]:
    """By folder. An images/ with no folder beside it only wraps them, and is no level."""
    below = sub_folders(set(parents))

    def wraps(above: list[str], name: str) -> bool:
        is_alone = len(below[tuple(above)]) == 1
        return is_alone and bool(IMAGE_FOLDER.fullmatch(name)) and label_key(name) not in classes

    places = {}
    for parent, count in Counter(parents).items():
        parts = parent.split("/") if parent else []
        places[parent] = _Place(
            [x for at, x in enumerate(parts) if not wraps(parts[:at], x)], count
        )
    return places


def _read_layout(
    root: Path, places: dict[str, _Place], classes: set[str], strict: bool, is_dicom: bool
) -> None:
    for place in places.values():
        marked = [i for i, name in enumerate(place.levels) if _UNLABELLED.fullmatch(name)]
        if marked:
            place.is_unlabelled, place.levels = True, place.levels[: marked[0]]
    _take_splits(root, [place for place in places.values() if place.levels], classes)
    labelled = [place for place in places.values() if place.levels and not place.is_unlabelled]
    if not labelled:
        raise UnshortcutError(
            f"{root} has no class folders, so its images have no labels. Arrange them as "
            f"{LAYOUTS}; or give the table of their labels, and this folder as --root."
        )
    _drop_wrappers(labelled, list(places.values()), classes)
    if is_dicom:
        _drop_studies(root, labelled, strict)
    for split in {place.split for place in places.values()}:
        group = {name: place for name, place in places.items() if place.split == split}
        _take_labels(root, group, strict)
    domains = {(place.domain, place.label) for place in labelled if place.domain}
    if strict and len({d for d, _ in domains}) > 1 and len({c for _, c in domains}) == len(domains):
        raise UnshortcutError(
            f"{root} has two levels of folders, such as cat/tabby, and either may be the class. "
            "Give a table of paths and labels. If the inner folders are people or other subjects, "
            "add their names as a column, and give that as --unit."
        )


def _take_splits(root: Path, places: list[_Place], classes: set[str]) -> None:
    """Find the level whose folders are all splits. A class may be called "train", too."""
    for depth in range(max((len(place.levels) for place in places), default=0)):
        deep = [place for place in places if len(place.levels) > depth]
        names = {place.levels[depth] for place in deep}
        are_leaves = all(len(place.levels) == depth + 1 for place in deep)
        if are_leaves and {label_key(name) for name in names} <= classes:
            return
        splits = {name: _split_of(name) for name in names}
        found = set(splits.values())
        if None not in found and (len(found) > 1 or not are_leaves):
            for place in deep:
                place.split = splits[place.levels.pop(depth)]
            return
        plain = sorted(name for name in names if name.lower() in SPLIT_WORDS)
        others = sorted(name for name in names if splits[name] is None)
        if others and any(p.levels[depth] in plain and p.levels[depth + 1 :] for p in deep):
            raise UnshortcutError(
                f"{root} has split folders ({listing(plain)}) beside other folders of images "
                f"({listing(others)}). Move those out, or into train/, val/, test/ or unlabelled/."
            )


def _split_of(name: str) -> int | None:
    splits = {
        SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_WORDS
    }
    return splits.pop() if len(splits) == 1 else None


def _drop_wrappers(labelled: list[_Place], places: list[_Place], classes: set[str]) -> None:
    """Forget a level that has one name throughout, such as photos/."""
    for end in (-1, 0):
        while min(len(place.levels) for place in labelled) > 1:
            name, *others = {place.levels[end] for place in labelled}
            is_domain = end == 0 and classes and max(len(p.levels) for p in labelled) == 2
            if others or is_domain or label_key(name) in classes:
                break
            for place in places:
                if place.levels and place.levels[end] == name:
                    place.levels.pop(end)


def _drop_studies(root: Path, labelled: list[_Place], strict: bool) -> None:
    """Forget the folders of patients, studies and series: their names must not become classes."""
    sites = defaultdict(set)
    for place in labelled:
        sites[tuple(place.levels[1:2])].add(place.levels[0])
    n_pairs = sum(map(len, sites.values()))
    # Under domains, a few classes come again and again. Patients are many, or come once.
    depth = 2 if len(sites) <= _MOST_DICOM_CLASSES and n_pairs >= 1.5 * len(sites) else 1
    if strict and any(len(place.levels) > depth for place in labelled):
        warn(
            f"{root} was read as {'domain/' * (depth - 1)}class/, with patients or studies below. "
            "Pass --unit dicom:PatientID to keep each patient's images together. If those "
            "folders are not the classes, give a table of paths and labels."
        )
    for place in labelled:
        del place.levels[depth:]


def _refuse_patients(root: Path, path: str, place: _Place) -> None:
    tags = read_tags([str(root / path)], ["PatientID", "PatientName"])
    marks = [mark for rows in tags.values() for mark in rows[0] if len(mark) > 3]
    folders = {place.label, place.domain} - {None}
    if any(re.search(rf"\b{re.escape(mark)}\b", str(x)) for mark in marks for x in folders):
        raise UnshortcutError(
            f"The folders of {root} are named after patients, and would be read as classes or "
            "domains. Put them into a folder for each class, or give a table of paths and labels."
        )


def _take_labels(root: Path, places: dict[str, _Place], strict: bool) -> None:
    depths = Counter[int]()
    for place in places.values():
        if place.levels and not place.is_unlabelled:
            depths[len(place.levels)] += place.count
    depth = min(depths, key=lambda depth: (-depths[depth], depth), default=1)
    odd = [n for n, p in places.items() if not p.is_unlabelled and len(p.levels) not in (0, depth)]
    if depth > 2 or (odd and depth == 2 and sum(depths.values()) > 1.25 * depths[2]):
        examples = {len(place.levels): f"{name}/" for name, place in places.items() if place.levels}
        raise UnshortcutError(
            f"Cannot tell which folders of {root} are the classes: there are images in "
            f"{listing(examples.values())}. Arrange them as {LAYOUTS}, or give a table of paths."
        )
    for place in places.values():
        if depth == 2 and place.levels:
            place.domain = place.levels[0]
        if len(place.levels) >= depth and not place.is_unlabelled:
            place.label = place.levels[depth - 1]
    if odd and strict:
        warn(
            f"Most of {root} is laid out as {'domain/' * (depth - 1)}class/x.jpg, but not "
            f"{listing(odd, 5)}. Images there take the class of the folder above, or none."
        )
