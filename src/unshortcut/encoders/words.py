"""How well phrases fit images, by a network that embeds both in one space (SigLIP)."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from unshortcut.core.inputs import Inputs, TextInputs
from unshortcut.core.recipe import Hardware
from unshortcut.encoders.batches import Job, Runner, feature_cache, run_cached
from unshortcut.encoders.hardware import choose_device
from unshortcut.encoders.images import ImageEncoder, image_encoder
from unshortcut.utils.errors import UnshortcutError, require

DEFAULT_WORDS_MODEL = "google/siglip-base-patch16-224"
_SETTING = "UNSHORTCUT_WORDS_MODEL"
_SIDE = 160  # twice as fast as at 224 px; at 112 px the answers fall apart
_PHRASES_PER_BATCH = 32
# The built-in vocabulary under the default model, which would take a core minutes to read.
KNOWN_PHRASES = Path(__file__).with_name("phrases.npz")


@dataclass(frozen=True)
class WordsModel:
    images: ImageEncoder

    def embed_images(self, images: Inputs) -> np.ndarray:
        """Unit vectors. The product with a phrase's is higher the better that phrase fits."""
        return unit_length(self.images.encode(images))

    def embed_phrases(self, phrases: Sequence[str]) -> np.ndarray:
        fingerprint, lowered = (
            self.images.checkpoint.fingerprint,
            [each.lower() for each in phrases],
        )
        vectors = _known_phrases(fingerprint)
        if new := [phrase for phrase in lowered if phrase not in vectors]:
            texts = TextInputs.of(new)
            job = Job(
                "Reading phrases", texts.hashes, texts.values.item, self._runner, _PHRASES_PER_BATCH
            )
            read = run_cached(job, feature_cache("phrases", fingerprint), Hardware())
            vectors = vectors | dict(zip(new, read, strict=True))
        return unit_length(np.array([vectors[phrase] for phrase in lowered], np.float32))

    def _runner(self) -> Runner:
        require("sentencepiece", "vision")
        require("torch", "vision")
        from unshortcut.encoders.loading import explained

        folder = self.images.checkpoint.folder("vision")
        with explained(self.images.checkpoint.name):
            device = choose_device(self.images.hardware.device)
            runner = _phrase_runner(folder, self.images.config, device)
            runner(["a trial"])
        return runner


@cache
def _known_phrases(fingerprint: str) -> dict[str, np.ndarray]:
    with np.load(KNOWN_PHRASES) as known:
        is_same = known["model"] == fingerprint
        return (
            dict(zip(known["phrases"].tolist(), known["vectors"], strict=True)) if is_same else {}
        )


def words_model(hardware: Hardware) -> WordsModel:
    """The default model, or the one that the environment names. It is downloaded if need be."""
    name = os.environ.get(_SETTING) or DEFAULT_WORDS_MODEL
    if name == "none":
        raise UnshortcutError(f"{_SETTING} is none, so no model matches words to images. Unset it.")
    for module in ("torch", "transformers", "sentencepiece"):  # before a download of 800 MB
        if find_spec(module) is None:
            require(module, "vision")
    try:
        images = image_encoder(name, _SIDE, hardware)
    except UnshortcutError as error:
        raise UnshortcutError(f"{error} This model is named by {_SETTING}.") from error
    if "text_config" not in images.config:
        raise UnshortcutError(f"{name} does not read text. Set {_SETTING} to a SigLIP model.")
    return WordsModel(images)


def _phrase_runner(folder: Path, config: dict[str, Any], device: str) -> Runner:
    from transformers import AutoTokenizer

    from unshortcut.encoders.loading import inference, projected, quiet, transformers_model

    model = transformers_model(config, folder).eval()
    model.vision_model = None
    model.to(device)
    with quiet():
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # It was trained on texts padded to their full length, and pools the last position.
    padding = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
    length = model.config.text_config.max_position_embeddings

    def run(phrases: list[str]) -> np.ndarray:
        ids = tokenizer(phrases, max_length=length, **padding)["input_ids"].to(device)
        with inference(device, "float32"):
            return projected(model.get_text_features(input_ids=ids)).cpu().numpy()

    return run


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
