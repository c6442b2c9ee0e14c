"""A Hugging Face or timm classifier: a folder, or an object that transformers made."""

import copy
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from unshortcut.core.inputs import PAIR_SEPARATOR, TextInputs
from unshortcut.core.recipe import Hardware
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.checkpoint import read_json
from unshortcut.encoders.loading import MissingWeightsError, quiet, timm_model, transformers_model
from unshortcut.models.external.base import Batch, Layer, failing_as, runs_code
from unshortcut.models.external.checkpoints import (
    read_checkpoint,
    replace_tensors,
    write_checkpoint,
)
from unshortcut.models.external.pixels import (
    OwnSteps,
    Pixels,
    choose_preprocessing,
    normalisation_of,
)
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.external.torch_module import TorchModel, usual_pixels
from unshortcut.utils.errors import UnshortcutError, require

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference
_SETTINGS = (".json", ".txt", ".model", ".codes", ".md")
_SEPARATOR = PAIR_SEPARATOR.strip()
_WHOLE = "Check that its files are whole."


class FolderModel(TorchModel):
    """Writes a copy of its folder in which only the last layer's tensors differ."""

    saves_as = "folder"
    folder: Path

    def write(self, layer: Layer, path: Path) -> None:
        weights, new = _weight_files(self.folder), self.tensors(layer)
        for file in self.folder.iterdir():
            # Weights in any other format would be the unrepaired ones.
            is_stale = file.name.endswith(".index.json") and weights[0].suffix not in file.suffixes
            if file.suffix in _SETTINGS and file.is_file() and not is_stale:
                shutil.copyfile(file, path / file.name)
        for file in weights:
            stored = read_checkpoint(file)
            replace_tensors(stored, new)
            write_checkpoint(stored, path / file.name, like=file)


class TimmModel(FolderModel):
    reads = (ImageInputs,)

    def __init__(self, folder: Path, spec: ExternalSpec, hardware: Hardware) -> None:
        self.folder, config = folder, read_json(folder / "config.json")
        super().__init__(module := self.reopened(folder), spec, hardware)
        data = require("timm.data", "vision")
        settings = data.resolve_data_config(module.pretrained_cfg)
        transform, usual = data.create_transform(**settings), usual_pixels(module)
        mode = "L" if usual.channels == 1 else "RGB"
        own = OwnSteps(lambda i: transform(i.convert(mode)), "its config.json", repr(settings))
        usual = Pixels(
            usual.size, usual.normalize, settings["crop_pct"], usual.channels, assumed=()
        )
        self.preprocessing = choose_preprocessing(spec, usual, own)
        self.classes = _in_order(config.get("label_names") or config.get("id2label"))
        self.identify(config)

    def reopened(self, path: Path) -> nn.Module:
        with failing_as(f"Cannot open {path}", _WHOLE), torch.random.fork_rng([]):
            module = timm_model(read_json(path / "config.json"), None)
            module.load_state_dict(read_checkpoint(_weight_files(path)[0]))
        if not module.num_classes:
            raise _no_classifier(path, "it has no classes")
        return module.eval()


class TransformersModel(FolderModel):
    """`preparer` is its tokenizer or its image processor."""

    def __init__(self, module: Any, preparer: Any, spec: ExternalSpec, hardware: Hardware) -> None:
        super().__init__(module, spec, hardware)
        self.preparer, config = preparer, module.config
        self.classes = _in_order(config.id2label)
        if module.main_input_name == "pixel_values":
            self.reads, self.preprocessing = (ImageInputs,), self._image_steps(spec)
            self.identify(config.to_json_string())
            return
        if preparer is None or len(preparer) <= len(preparer.all_special_tokens):
            raise UnshortcutError(
                "The model's tokenizer was not found. Save it into the model's folder or, in "
                "Python, pass a transformers pipeline."
            )
        self.reads, self.preprocessing = (TextInputs,), None
        self.tokenizer = copy.deepcopy(preparer)  # a call changes its padding and truncation
        self.longest = min(
            preparer.model_max_length, getattr(config, "max_position_embeddings", 512)
        )
        rules = getattr(preparer, "backend_tokenizer", None)
        self.identify(
            config.to_json_string(), rules.to_str() if rules else preparer.get_vocab(), self.longest
        )

    def _image_steps(self, spec: ExternalSpec) -> Any:
        processor, side = self.preparer, getattr(self.module.config, "image_size", None)
        size = (side, side) if isinstance(side, int) else None
        if processor is None:
            return choose_preprocessing(spec, Pixels(size))
        own = OwnSteps(
            lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
            "its image processor",
            json.dumps(processor.to_dict(), default=str, sort_keys=True),
        )
        mean, std = (getattr(processor, name, None) for name in ("image_mean", "image_std"))
        usual = Pixels(size, normalisation_of(mean, std)) if mean and std else Pixels(size)
        return choose_preprocessing(spec, usual, own)

    def call(self, module: nn.Module, batch: Batch) -> Any:
        if self.reads == (ImageInputs,):
            return super().call(module, batch)
        if len(batch) > 1 and not self._can_pad:
            return torch.cat([self.call(module, [text]).logits for text in batch])
        texts = [text.encode(errors="replace").decode() or " " for text in batch]
        sides = [texts]
        if all(_SEPARATOR in text for text in texts):  # rows of two --input columns
            parts = [text.partition(_SEPARATOR) for text in texts]
            sides = [[part[side].strip() for part in parts] for side in (0, 2)]
        options = {"padding": len(texts) > 1, "truncation": True, "max_length": self.longest}
        return module(**self.tokenizer(*sides, **options, return_tensors="pt").to(self.device))

    @property
    def _can_pad(self) -> bool:
        return None not in (self.tokenizer.pad_token, self.module.config.pad_token_id)

    def _run(self, module: nn.Module, batch: Batch) -> np.ndarray:
        with quiet():
            return super()._run(module, batch)

    def features(self, batch: Batch) -> np.ndarray:
        features = super().features
        if self.reads == (TextInputs,) and not self._can_pad:
            return np.concatenate([features([text]) for text in batch])
        return features(batch)

    def reopened(self, path: Path) -> nn.Module:
        return _load_classifier(path)


class TransformersObject(TransformersModel):
    """A model or a pipeline in Python."""

    def __init__(self, given: Any, spec: ExternalSpec, hardware: Hardware) -> None:
        self.pipeline = None if isinstance(given, nn.Module) else given
        module = given.model if self.pipeline else given
        if not type(module).__name__.endswith(
            ("ForImageClassification", "ForSequenceClassification")
        ):
            raise _no_classifier(type(module).__name__, "it is not for images or whole texts")
        if self.pipeline:
            preparer = given.image_processor if given.tokenizer is None else given.tokenizer
        else:
            preparer = _preparer(module.name_or_path, module) if module.name_or_path else None
        super().__init__(module, preparer, spec, hardware)

    def with_layer(self, layer: Layer) -> Any:
        if self.pipeline is None:
            return self.module_with(layer)
        pipeline = copy.copy(self.pipeline)
        pipeline.model = self.module_with(layer)
        return pipeline

    def write(self, layer: Layer, path: Path) -> None:
        with quiet():
            for part in filter(None, (self.module_with(layer), self.preparer)):
                part.save_pretrained(path)


def open_folder(folder: Path, name: str, spec: ExternalSpec, hardware: Hardware) -> FolderModel:
    if not _weight_files(folder):
        raise UnshortcutError(
            f"The model {name} has no model.safetensors. Save it with save_pretrained(FOLDER), and "
            "give that folder."
        )
    model: FolderModel
    if "architecture" in read_json(folder / "config.json"):
        model = TimmModel(folder, spec, hardware)
    else:
        module = _load_classifier(folder, name)
        model = TransformersModel(module, _preparer(folder, module), spec, hardware)
    model.folder, model.name = folder, name
    return model


def _weight_files(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def _load_classifier(folder: Path, name: str | None = None) -> Any:
    config, name = read_json(folder / "config.json"), name or str(folder)
    if "auto_map" in config:
        loading = f"transformers.pipeline(model={name!r}, trust_remote_code=True)"
        raise runs_code(name, "a model that brings its own code", loading)
    with failing_as(f"Cannot open {name}", _WHOLE):
        try:
            return transformers_model(config, folder, classifier=True)
        except MissingWeightsError as error:
            raise _no_classifier(name, str(error)) from None


def _preparer(source: Path | str, module: Any) -> Any:
    """The tokenizer or image processor that was saved with the model, or None."""
    transformers = require("transformers", "text")
    sees = module.main_input_name == "pixel_values"
    kind = transformers.AutoImageProcessor if sees else transformers.AutoTokenizer
    try:
        with quiet():
            return kind.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            loading = f"transformers.pipeline(model={str(source)!r}, trust_remote_code=True)"
            raise runs_code(source, "a model that brings its own code", loading) from None
        return None


def _no_classifier(name: object, why: str) -> UnshortcutError:
    return UnshortcutError(
        f"{name} is not a classifier: {why}. To use it for features, give it as --encoder to fit "
        "or audit. To judge it another way, pass a function in Python."
    )


def _in_order(names: Any) -> tuple[Any, ...]:
    """Class names from a list or by index. transformers' made-up LABEL_0, ... are none."""
    names = [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
    return () if all(name == f"LABEL_{at}" for at, name in enumerate(names or ())) else tuple(names)
