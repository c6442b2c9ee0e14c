"""Training in several processes through Accelerate, when a launcher has started them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.utils.cluster import is_launched
from unshortcut.utils.errors import require


class Processes:
    """All the processes of a run, seen from one of them. Without a launcher there is one."""

    def __init__(self, device: torch.device) -> None:
        self.rank, self.count, self.device = 0, 1, device
        self._accelerator: Any = None
        if is_launched():
            accelerate = require("accelerate", "vision")
            unused = accelerate.DistributedDataParallelKwargs(find_unused_parameters=True)
            self._accelerator = accelerate.Accelerator(
                cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[unused]
            )
            self.rank, self.count = self._accelerator.process_index, self._accelerator.num_processes
            self.device = self._accelerator.device

    def averaging_gradients(self, module: nn.Module) -> nn.Module:
        return module if self.count == 1 else self._accelerator.prepare_model(module)

    def from_first(self, content: bytes) -> bytes:
        """The first process's bytes, in every process: other machines may not see its disk."""
        size = torch.tensor([len(content)], device=self.device)
        torch.distributed.broadcast(size, 0)
        padded = np.frombuffer(content[: int(size)].ljust(int(size)), np.uint8)
        shared = torch.tensor(padded, device=self.device)
        torch.distributed.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()


def mean_over(processes: int, values: Tensor) -> Tensor:
    """The mean of each process's values, without a gradient."""
    total = values.detach().clone()
    if processes > 1:
        torch.distributed.all_reduce(total)
    return total / processes
