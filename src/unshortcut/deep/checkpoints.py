"""The state of a training run as one safetensors file, from which it goes on after a kill."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from unshortcut._errors import warn
from unshortcut._files import atomic_write, make_cache_folder
from unshortcut._hashing import hash_bytes


class RunState:
    """All that changes while a module trains."""

    def __init__(self, module: nn.Module, optimizer: torch.optim.Optimizer, scaler: Any) -> None:
        self.module, self.optimizer, self.scaler = module, optimizer, scaler
        self.steps_done = 0
        self.best: dict[str, Tensor] = {}
        self.best_step, self.best_score = 0, -torch.inf

    def keep_if_best(self, score: float) -> None:
        if score >= self.best_score:
            self.best = {name: _copy(value) for name, value in self.module.state_dict().items()}
            self.best_step, self.best_score = self.steps_done, score

    def finish(self) -> None:
        """Go back to the best weights, and drop what only further steps would need."""
        if self.best:
            self.module.load_state_dict(self.best)
        self.best = {}
        self.optimizer.state.clear()

    def pack(self) -> bytes:
        counts = {name: vars(self)[name] for name in ("steps_done", "best_step", "best_score")}
        parts = {
            "module": self.module.state_dict(),
            "best": self.best,
            "counts": counts,
            "scaler": self.scaler.state_dict(),
            **{f"optimizer{i}": state for i, state in self.optimizer.state_dict()["state"].items()},
        }
        flat = {f"{p}/{name}": _copy(v) for p, part in parts.items() for name, v in part.items()}
        return safetensors.torch.save(flat | {"check/sum": _checksum(flat)})

    def unpack(self, content: bytes) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, value in safetensors.torch.load(content).items():
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = value.clone()
        self.module.load_state_dict(parts["module"])
        self.best = parts.get("best", {})
        vars(self).update({name: value.item() for name, value in parts["counts"].items()})
        self.scaler.load_state_dict({k: v.item() for k, v in parts.get("scaler", {}).items()})
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        moments = {
            i: {name: _laid_out_like(parameter, value) for name, value in state.items()}
            for i, parameter in enumerate(parameters)
            if (state := parts.get(f"optimizer{i}"))
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def write_checkpoint(path: Path, content: bytes) -> None:
    with atomic_write(path) as partial:
        make_cache_folder(path.parent)
        partial.write_bytes(content)


def read_checkpoint(path: Path) -> bytes:
    """The file's content, or nothing if it is missing or damaged."""
    if not path.is_file():
        return b""
    try:
        content = path.read_bytes()
        tensors = safetensors.torch.load(content)
        if torch.equal(tensors.pop("check/sum"), _checksum(tensors)):
            return content
    except (OSError, SafetensorError, KeyError):
        pass
    warn(f"The checkpoint {path} is damaged, so this network trains again from the start.")
    return b""


def _copy(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    return torch.tensor(value, dtype=torch.int64 if isinstance(value, int) else torch.float64)


def _laid_out_like(parameter: Tensor, value: Tensor) -> Tensor:
    # A fused optimiser walks a parameter and its moments in memory order.
    return torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    keys = [hash_bytes(t.reshape(-1).view(torch.uint8).numpy()) for t in tensors.values()]
    return torch.tensor(sum(keys) % 2**63)
