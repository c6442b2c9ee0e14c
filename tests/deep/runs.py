"""Small training runs that the tests make here, and in processes of their own."""

import os
import signal
import sys

import numpy as np
import torch
from torch import nn

from unshortcut.deep import loop
from unshortcut.deep.examples import Examples
from unshortcut.deep.methods import train_network
from unshortcut.deep.network import PixelBody
from unshortcut.deep.recipes import Recipe
from unshortcut.methods.registry import FINETUNED, METHODS

SEMI_SUPERVISED = [name for name in FINETUNED if METHODS[name].finetuning.semi_supervised]


def tinted(n=96, side=8):
    """Images whose bright half gives the class, and whose tint nearly always agrees."""
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    tint = y ^ (np.arange(n) % 16 < 2)
    images = rng.integers(100, size=(n, side, side, 3), dtype=np.uint8)
    images[y == 0, : side // 2] += 40
    images[y == 1, side // 2 :] += 40
    images[np.arange(n), :, :, tint] += 100
    return Examples(images, y, 2, np.arange(n) < 0.75 * n, tint[:, None])


def convolutional():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.Flatten()
    return PixelBody(nn.Sequential(*layers), (0.5,) * 3, (0.25,) * 3)


def resumable():
    """It has every kind of state: moments, batch statistics, group weights and a best epoch."""
    return train_network(convolutional, tinted(), Recipe("groupdro", 4, 12, device="cpu"))


def divisible():
    """Nothing in it depends on how a batch is shared out."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(64, 5)).astype(np.float32)
    examples = Examples(X, (X[:, 0] > 0) * 1, 2, np.ones(64, bool), np.empty((64, 0), int))
    recipe = Recipe("erm", 3, 16, 0.1, optimizer="sgd", device="cpu")
    return train_network(lambda: nn.Sequential(nn.Linear(5, 4), nn.Tanh()), examples, recipe)


def weights(trained):
    return torch.cat([value.ravel() for value in trained.network.state_dict().values()]).numpy()


def stop_after(n_checkpoints, stop, patch=setattr):
    """Write a checkpoint at every step, and call `stop` once there have been this many."""
    write, count = loop.write_checkpoint, iter(range(1, 10**6))

    def counted(path, content):
        write(path, content)
        if next(count) == n_checkpoints:
            stop()

    patch(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    patch(loop, "write_checkpoint", counted)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def in_two_processes(folder):
    results = {"divisible": weights(divisible()), "whole": weights(resumable())}
    # The second process stands for another machine: it has a cache of its own, which stays empty.
    stop_after(0, None)
    resumable()
    again = resumable()
    np.savez(f"{folder}/{os.environ['RANK']}", again=weights(again), notes=again.notes, **results)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        in_two_processes(sys.argv[1])
    else:
        stop_after(14, kill)
        resumable()
