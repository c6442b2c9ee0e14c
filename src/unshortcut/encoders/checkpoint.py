"""Finding a pretrained network's files, on the hub or in a folder, without loading them."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unshortcut._errors import UnshortcutError, listing, require
from unshortcut._files import atomic_write, cache_folder, make_cache_folder
from unshortcut.encoders.files import (
    check_declared_files,
    check_download,
    import_hub,
    missing_module_weights,
    offline_advice,
)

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
            folder = _download(self.name, self.revision, extra)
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
            _download(self.name, self.revision, "text", [*_DOWNLOADED, *_MODULE_FILES])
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
    folder = _download(name, None, extra)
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


def _download(name: str, revision: str | None, extra: str, files: list[str] = _DOWNLOADED) -> Path:
    hub = import_hub(extra)

    from huggingface_hub.errors import GatedRepoError
    from huggingface_hub.utils import tqdm

    class BarOnlyWhenSlow(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "delay": 3, "leave": False})

    options = {"revision": revision, "allow_patterns": files, "tqdm_class": BarOnlyWhenSlow}
    try:
        return Path(hub.snapshot_download(name, **options))
    except Exception as error:  # each HTTP client that the hub has used raises its own types
        if any(isinstance(each, GatedRepoError) for each in (error, error.__cause__)):
            raise UnshortcutError(
                f"The encoder {name} is gated: its authors ask you to accept their terms first. "
                f"Do so at https://huggingface.co/{name}, then run `hf auth login` or set HF_TOKEN."
            ) from error
        with suppress(OSError, ValueError):
            return Path(hub.snapshot_download(name, local_files_only=True, **options))
        cause = str(error).strip().partition("\n")[0]
        raise UnshortcutError(
            f"The encoder {name} is not on this machine, or not all of it, and could not be "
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
