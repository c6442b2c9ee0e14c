"""Finding a pretrained network's files, on the hub or in a folder, without loading them."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from unshortcut.utils.cache import cache_folder, make_cache_folder
from unshortcut.utils.errors import UnshortcutError, listing, require
from unshortcut.utils.files import atomic_write

_WEIGHTS = "model*.safetensors"
_DOWNLOADED = ["*.json", "*.txt", "*.model", _WEIGHTS]  # never code, never a pickle
_MODULE_FILES = [
    *("*_*/config.json", "*_*/model.safetensors", "config_sentence_transformers.json"),
    *("tokenizer_config.json", "*.model", "merges.txt"),
]
_FINGERPRINTED = [
    *(_WEIGHTS, "config.json", "*processor_config.json", "tokenizer.json", "vocab.*"),
    *("modules.json", "sentence_bert_config.json", "1_Pooling/config.json"),
]
_ONLY_SAFETENSORS = (
    "Other weight formats can run code, and are never read: save the model with "
    "save_pretrained(FOLDER), and pass --encoder FOLDER."
)
_SENTENCE_FILES = ("sentence_bert_config.json", "config_sentence_transformers.json", "1_Pooling")
_TRAINED_STEPS = ("Dense", "LayerNorm", "WeightedLayerPooling", "CNN", "LSTM")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_VOCABULARIES = ("vocab.txt", "vocab.json")


@dataclass(frozen=True)
class Checkpoint:
    """What identifies a network. The fingerprint is the same wherever its files lie."""

    name: str  # a hub repository, or an absolute folder
    revision: str | None  # the hub's commit; None for a folder
    fingerprint: str

    def folder(self, extra: str) -> Path:
        """The folder with exactly these files, downloaded if need be."""
        if self.revision is None:
            folder = Path(self.name)
            if not folder.is_dir():
                raise UnshortcutError(
                    f"The encoder's folder {folder} is gone. Put it back, or say where it is "
                    "now: --encoder FOLDER, or load(model, encoder=FOLDER)."
                )
        else:
            hub = import_hub(extra)
            with suppress(OSError, ValueError):
                kept = hub.snapshot_download(
                    self.name,
                    revision=self.revision,
                    allow_patterns=_DOWNLOADED,
                    local_files_only=True,
                )
                if _fingerprint(Path(kept)) == self.fingerprint:
                    return Path(kept)
            folder = download(self.name, self.revision, extra)
        self._check(_fingerprint(folder), str(folder))
        return folder

    def moved_to(self, name: str, extra: str) -> "Checkpoint":
        # A folder that lacks files may still be the very one that the model was fitted with.
        is_folder = Path(name).expanduser().is_dir()
        moved, _ = _in_folder(name) if is_folder else find_checkpoint(name, extra)
        self._check(moved.fingerprint, name)
        return moved

    def modules_fingerprint(self, folder: Path, expected: str | None = None) -> str:
        """Identify a text model's other layers, prompts and tokenizer, downloading any lacking."""
        if self.revision and missing_module_weights(folder):
            download(self.name, self.revision, "text", [*_DOWNLOADED, *_MODULE_FILES])
        if missing := missing_module_weights(folder):
            raise UnshortcutError(
                f"The encoder {self.name} lacks {listing(missing)}. {_ONLY_SAFETENSORS}"
            )
        fingerprint = _fingerprint(folder, _MODULE_FILES)
        self._check(fingerprint, str(folder), expected or fingerprint)
        return fingerprint

    def _check(self, fingerprint: str, place: str, expected: str | None = None) -> None:
        if fingerprint != (expected or self.fingerprint):
            revision = f" at revision {self.revision}" if self.revision else ""
            raise UnshortcutError(
                f"The files in {place} differ from those that the model was fitted with "
                f"({self.name}{revision}), so its answers would be wrong. Point --encoder at "
                "the original files, or fit again."
            )


def find_checkpoint(name: str, extra: str) -> tuple[Checkpoint, Path]:
    """Look up a folder, a Hugging Face repository or a timm model name."""
    path = Path(name).expanduser()
    if path.is_dir():
        checkpoint, folder = _in_folder(name)
        check_declared_files(name, folder, extra)
        return checkpoint, folder
    if path.is_file() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise UnshortcutError(
            f"The encoder {name!r} is neither a folder nor a model's name. Give a folder with "
            "config.json and model.safetensors, or a name such as facebook/dinov2-small."
        )
    # A name keeps its first meaning, so later runs need no network and find their features.
    record = cache_folder("encoders") / f"{name.replace('/', '--')}.json"
    with suppress(OSError, TypeError, ValueError):
        checkpoint = Checkpoint(**json.loads(record.read_bytes()))
        folder = checkpoint.folder(extra)
        check_declared_files(name, folder, extra)
        return checkpoint, folder
    name = timm_repository(name) if "/" not in name and extra == "vision" else name
    folder = download(name, None, extra)
    checkpoint = _identified(name, folder.name, folder)
    check_declared_files(name, folder, extra)
    check_download(name, folder, extra)
    with suppress(OSError, UnshortcutError):
        make_cache_folder(record.parent)
        with atomic_write(record) as partial:
            partial.write_text(json.dumps(asdict(checkpoint)))
    return checkpoint, folder


def _in_folder(name: str) -> tuple[Checkpoint, Path]:
    folder = Path(name).expanduser().resolve()
    return _identified(str(folder), None, folder), folder


def _identified(name: str, revision: str | None, folder: Path) -> Checkpoint:
    if not (folder / "config.json").is_file() or not any(folder.glob(_WEIGHTS)):
        raise UnshortcutError(
            f"The encoder {name} needs config.json and model.safetensors. {_ONLY_SAFETENSORS}"
        )
    return Checkpoint(name, revision, _fingerprint(folder))


def timm_repository(name: str) -> str:
    timm = require("timm", "vision")
    if not timm.is_model(name):
        return name
    with suppress(RuntimeError):  # an unknown tag: the hub's answer explains it
        name = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or name
    return name if "/" in name else f"timm/{name}"


def download(
    name: str, revision: str | None, extra: str, files: Sequence[str] = _DOWNLOADED
) -> Path:
    """The folder of a hub model. With no network, the hub's client gives what it has cached."""
    hub = import_hub(extra)
    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import tqdm

    class BarOnlyWhenSlow(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "delay": 3, "leave": False})

    options = {"revision": revision, "allow_patterns": [*files], "tqdm_class": BarOnlyWhenSlow}
    try:
        return Path(hub.snapshot_download(name, **options))
    except Exception as error:  # each HTTP client that the hub has used raises its own types
        if any(isinstance(each, GatedRepoError) for each in (error, error.__cause__)):
            raise UnshortcutError(
                f"The model {name} is gated: its authors ask you to accept their terms first. "
                f"Do so at https://huggingface.co/{name}, then run `hf auth login` or set HF_TOKEN."
            ) from error
        cause = str(error).strip().partition("\n")[0]
        raise UnshortcutError(
            f"The model {name} is not on this machine, or not all of it, and could not be "
            f"downloaded ({cause}). Check its name and the network; a private model needs "
            f"`hf auth login`. {offline_advice(name)}"
        ) from error


def _fingerprint(folder: Path, patterns: list[str] = _FINGERPRINTED) -> str:
    digest = hashlib.sha256()
    for pattern in patterns:
        for path in sorted(folder.glob(pattern)):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def read_json(path: Path) -> Any:
    """One of a checkpoint's settings files; empty if it has none."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise UnshortcutError(f"{path} is damaged ({error}). Fetch the encoder again.") from error


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    if "model_type" not in config and "architecture" not in config:
        raise UnshortcutError(
            f"{folder / 'config.json'} describes neither a transformers nor a timm model. "
            "Choose another --encoder or, in Python, pass a function."
        )
    return {key: value for key, value in config.items() if key not in ("id2label", "label2id")}


def check_declared_files(name: str, folder: Path, extra: str) -> None:
    """Refuse a folder that lacks what its own files call for."""
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    needed = [] if (folder / "model.safetensors").is_file() else sorted(set(shards))
    needed += _needed_for_text(folder) if extra == "text" else _needed_for_images(folder)
    if missing := [file for file in needed if not (folder / file).is_file()]:
        inputs = "text" if extra == "text" else "images"
        raise UnshortcutError(
            f"The encoder {name} lacks {listing(missing)}, so this copy is incomplete or it is "
            f"not a model for {inputs}. Fetch or copy all of its files, or choose another "
            "--encoder."
        )


def import_hub(extra: str) -> ModuleType:
    """The hub's client, which unless told otherwise reports on its user with each download."""
    hub = require("huggingface_hub", extra)
    # The variable of this name is read only once, and another library may have had it read.
    vars(require("huggingface_hub.constants", extra))["HF_HUB_DISABLE_TELEMETRY"] = True
    return hub


def check_download(name: str, folder: Path, extra: str) -> None:
    """Refuse a cached download unless each file that it lacks is known not to exist.

    Other programs fill the same cache, with only the files that they need.
    """
    hub, revision = import_hub(extra), folder.name
    if (folder.parents[1] / "trees" / f"{revision}.json").is_file():
        return  # the repository's list of files, against which the download was checked
    missing = [
        file
        for file in _optional_files(folder, extra)
        if hub.try_to_load_from_cache(name, file, revision=revision) is None
    ]
    if missing:
        with suppress(Exception):  # offline; each HTTP client raises its own types
            listed = hub.list_repo_files(name, revision=revision)
            missing = [file for file in missing if file in listed]
    if missing:
        raise UnshortcutError(
            f"The encoder {name} is only partly on this machine: it lacks {listing(missing)}, and "
            f"the hub cannot be asked whether it needs them. Run once with a network. "
            f"{offline_advice(name)} If you know this copy to be whole, pass --encoder {folder}."
        )


def missing_module_weights(folder: Path) -> list[str]:
    """The safetensors files that a sentence-transformers model's trained layers lack."""
    steps = read_json(folder / "modules.json")
    needed = [f"{s['path']}/model.safetensors" for s in steps if s["type"].endswith(_TRAINED_STEPS)]
    return [file for file in needed if not (folder / file).is_file()]


def offline_advice(name: str) -> str:
    return (
        f"To work offline, run `hf download {name} --local-dir FOLDER` on another machine, copy "
        "the folder, and name the folder in its place."
    )


def _needed_for_images(folder: Path) -> list[str]:
    is_timm = "architecture" in read_config(folder)  # its config.json holds the preprocessing
    has_other = (folder / "processor_config.json").is_file()
    return [] if is_timm or has_other else ["preprocessor_config.json"]


def _needed_for_text(folder: Path) -> list[str]:
    steps = read_json(folder / "modules.json")
    needed = [f"{step['path']}/config.json" for step in steps if step["type"].endswith("Pooling")]
    if any((folder / file).exists() for file in _SENTENCE_FILES):
        needed.append("modules.json")
    if not any(any(folder.glob(files)) for files in ("tokenizer*", "vocab.*", "*.model")):
        needed.append("tokenizer.json")
    return needed


def _optional_files(folder: Path, extra: str) -> list[str]:
    """Files that only some models have, and that decide the features or the fingerprint."""
    files: list[str] = []
    if extra == "text":
        files.append("modules.json")
        if (folder / "modules.json").is_file():
            files.append("sentence_bert_config.json")
    if extra == "text" or "text_config" in read_config(folder):
        files += _TOKENIZER_FILES
        if not any(folder.glob("vocab.*")):
            files += _VOCABULARIES
    return files
