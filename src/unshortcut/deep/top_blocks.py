"""Training only the top blocks of a network, on cached activations of the layers below.

Nothing here knows an architecture. A *block* is a member of a stack of layers through whose input
all information passes, and that is found by trying it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.utils.cache import Store
from unshortcut.utils.hashing import hash_bytes

_CACHE_BYTES = 8 << 30
_STORED = torch.bfloat16  # half the size of float32, and unlike float16 it cannot overflow
_ROWS_PER_PASS = 16

Arguments = tuple[Tensor, ...]  # of a network: (images,) or (token ids, their mask)


class _Reached(Exception):
    """Ends a pass at the first block that trains."""


@dataclass(frozen=True)
class Cut:
    """Where a network divides into the layers that stay frozen and those that train."""

    name: str
    block: nn.Module  # the lowest that trains
    n_blocks: int
    above: list[nn.Module]
    skipped: dict[nn.Module, Any]  # the blocks below, and an output that can stand in for each

    def freeze_below(self, network: nn.Module) -> None:
        network.requires_grad_(False)
        for module in self.above:
            module.requires_grad_(True)

    @torch.no_grad()
    def activations(self, network: nn.Module, arguments: Arguments) -> Tensor:
        found = []

        def record(module: nn.Module, inputs: Arguments) -> None:
            found.append(inputs[0])
            raise _Reached

        with self.block.register_forward_pre_hook(record), suppress(_Reached):
            network(*arguments)
        return found[0]

    def resume(self, network: nn.Module, arguments: Arguments, activations: Tensor) -> Tensor:
        """The network's output, without running the blocks below."""
        with ExitStack() as stack:
            for module, output in self.skipped.items():
                stack.enter_context(_answering(module, output))
            stack.enter_context(
                self.block.register_forward_pre_hook(lambda _, inputs: (activations, *inputs[1:]))
            )
            # A text network's top blocks need every row's mask. For images, one dummy input does.
            return network(*arguments) if len(arguments) > 1 else network(arguments[0][:1])


@torch.no_grad()
def find_cut(network: nn.Module, trial: Arguments, n_blocks: int) -> Cut | None:
    """The cut below the top `n_blocks`, or None if it has no more. `trial` is two unlike inputs."""
    expected, names = network(*trial), {module: name for name, module in network.named_modules()}
    started, ended, outputs = _trace(network, tuple(part[:1] for part in trial))
    members = {
        member
        for stack in network.modules()
        if isinstance(stack, nn.Sequential | nn.ModuleList)
        for member in stack.children()
        if member in started and any(weight.ndim > 1 for weight in member.parameters())
    }
    found: list[tuple[Cut, Tensor]] = []
    for block in sorted(members, key=started.__getitem__, reverse=True):
        above = [module for module, time in started.items() if time >= started[block]]
        skipped = {module: outputs[module] for module in members if ended[module] < started[block]}
        cut = Cut(names[block], block, len(found) + 1, above, skipped)
        with suppress(Exception):  # whatever goes wrong, the network does not divide there
            hidden = cut.activations(network, trial).clone()
            is_new = not (
                found and torch.equal(hidden, found[-1][1])
            )  # a stage, or its first block
            if is_new and _agree(cut.resume(network, trial, hidden.clone()), expected):
                found.append((cut, hidden))
        if len(found) == n_blocks:
            return found[-1][0]
    return None


class TopBlocks(nn.Module):
    """A network whose frozen layers see each input once. Their result is kept on disk."""

    def __init__(self, network: nn.Module, cut: Cut, identity: object) -> None:
        super().__init__()
        self.network, self.cut = network, cut
        self.store = Store("activations", identity, cut.name, most_bytes=_CACHE_BYTES)
        self.reads_cache = True
        self._shape: tuple[int, ...] = ()

    def forward(self, *arguments: Tensor) -> Tensor:
        if not self.reads_cache:
            return self.network(*arguments)
        if not self._shape:
            first = self.cut.activations(self.network, tuple(part[:1] for part in arguments))
            self._shape = (-1, *first.shape[2:])
        return self.cut.resume(self.network, arguments, self._activations(arguments))

    def _activations(self, arguments: Arguments) -> Tensor:
        # A text is kept without its padding.
        lengths = arguments[1].sum(1).tolist() if len(arguments) > 1 else [None] * len(arguments[0])
        contents = (row[:n].numpy().tobytes() for row, n in zip(arguments[0], lengths, strict=True))
        keys = [hash_bytes(content) for content in contents]
        known = dict(self.store.read(keys))
        missing = list({key: row for row, key in enumerate(keys) if key not in known}.values())
        for start in range(0, len(missing), _ROWS_PER_PASS):
            rows = missing[start : start + _ROWS_PER_PASS]
            hidden = self.cut.activations(self.network, tuple(part[rows] for part in arguments))
            bits = hidden.to(_STORED).contiguous().view(torch.int16).numpy()
            new = {keys[row]: bits[i, : lengths[row]].tobytes() for i, row in enumerate(rows)}
            self.store.write(new)
            known |= new
        stored = [torch.tensor(np.frombuffer(known[key], np.int16)) for key in keys]
        each = [bits.view(_STORED).view(self._shape).float() for bits in stored]
        return nn.utils.rnn.pad_sequence(each, batch_first=True)


def caches_activations(body: nn.Module) -> bool:
    return any(isinstance(module, TopBlocks) for module in body.modules())


@contextmanager
def uncached(body: nn.Module) -> Iterator[None]:
    """Meanwhile every layer runs, as it must when something is changed inside the frozen ones."""
    tops = [module for module in body.modules() if isinstance(module, TopBlocks)]
    try:
        for top in tops:
            top.reads_cache = False
        yield
    finally:
        for top in tops:
            top.reads_cache = True


@contextmanager
def _answering(module: nn.Module, output: Any) -> Iterator[None]:
    module.forward = lambda *inputs, **keywords: output
    try:
        yield
    finally:
        del module.forward


def _trace(network: nn.Module, arguments: Arguments) -> tuple[dict, dict, dict]:
    """For each module that runs: when it first starts, when it last ends, and its output."""
    started: dict[nn.Module, int] = {}
    ended, outputs = {}, {}

    def start(module: nn.Module, inputs: Any) -> None:
        started.setdefault(module, len(started))

    def end(module: nn.Module, inputs: Any, output: Any) -> None:
        ended[module], outputs[module] = len(started) - 1, output

    with ExitStack() as hooks:
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(start))
            hooks.enter_context(module.register_forward_hook(end))
        network(*arguments)
    return started, ended, outputs


def _agree(outputs: Tensor, expected: Tensor) -> bool:
    """Whether they differ by far less than the two trial inputs' outputs do."""
    gap = (expected[0] - expected[1]).norm()
    return outputs.shape == expected.shape and bool((outputs - expected).norm() <= 1e-3 * gap)
