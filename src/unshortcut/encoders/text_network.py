"""Text networks in torch: loading them, and turning texts into features."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from unshortcut._errors import require
from unshortcut.encoders.files import read_config, read_json
from unshortcut.encoders.loading import inference, projected, transformers_model

_LONGEST_WINDOW = 512
_TOKENS_PER_PASS = 4096


class TextRunner:
    """A batch of texts -> features. A long text is read in windows, which are averaged."""

    def __init__(self, folder: Path, device: str, precision: str) -> None:
        transformers = require("transformers", "text")
        self.device, self.precision = device, precision
        model = transformers_model(read_config(folder), folder).eval()
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise ValueError("it lacks its tokenizer's files, such as tokenizer.json or vocab.txt")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right"
        text_config = getattr(model.config, "text_config", model.config)
        self.window = min(
            read_json(folder / "sentence_bert_config.json").get("max_seq_length")
            or _LONGEST_WINDOW,
            getattr(text_config, "max_position_embeddings", _LONGEST_WINDOW),
            self.tokenizer.model_max_length,
        )
        self.pooling = read_json(folder / "1_Pooling" / "config.json")
        steps = read_json(folder / "modules.json")
        self.unit_length = any(step["type"].endswith("Normalize") for step in steps)

    def __call__(self, texts: list[str]) -> np.ndarray:
        windows = self.tokenizer(
            [text.encode(errors="replace").decode() or " " for text in texts],
            truncation=True,
            max_length=self.window,
            return_overflowing_tokens=True,
        )
        tokens = windows["input_ids"]
        owner = np.asarray(windows.get("overflow_to_sample_mapping", range(len(texts))))
        lengths = np.array([len(window) for window in tokens])
        order = np.argsort(-lengths, kind="stable")
        self.model.to(self.device)
        pooled: list[np.ndarray] = []
        while len(pooled) < len(order):
            count = max(1, _TOKENS_PER_PASS // max(1, int(lengths[order[len(pooled)]])))
            rows = order[len(pooled) : len(pooled) + count]
            pooled += list(self._pool([tokens[row] for row in rows]))
        features = np.zeros((len(texts), len(pooled[0])), np.float32)
        shares = lengths / np.bincount(owner, lengths).clip(min=1)[owner]
        np.add.at(features, owner[order], np.stack(pooled) * shares[order, None])
        if self.unit_length:
            features /= np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)
        return features

    def _pool(self, windows: list[list[int]]) -> np.ndarray:
        batch = self.tokenizer.pad({"input_ids": windows}, return_attention_mask=True)
        ids, mask = (
            torch.tensor(batch[name], device=self.device)
            for name in ("input_ids", "attention_mask")
        )
        with inference(self.device, self.precision):
            return self._forward(ids, mask).float().cpu().numpy()

    def _forward(self, ids: Any, mask: Any) -> torch.Tensor:
        if hasattr(self.model, "get_text_features"):
            return projected(self.model.get_text_features(input_ids=ids, attention_mask=mask))
        hidden = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        if self.pooling.get("pooling_mode_cls_token"):
            return hidden[:, 0]
        if self.pooling.get("pooling_mode_lasttoken"):
            return hidden[torch.arange(len(ids)), mask.sum(1) - 1]
        return (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
