"""Small fine-tunes that the tests make here, and in processes of their own."""

import json
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from safetensors.numpy import load_file
from safetensors.torch import save_file
from torch.optim.optimizer import register_optimizer_step_post_hook

import unshortcut

SEMI_SUPERVISED = ["fixmatch", "stylematch", "fixmatch-upcsc", "stylematch-upcsc"]
SUPERVISED = ["erm", "erm-upweighted", "grit", "groupdro", "irm", "matchdg", "fsr"]


def tiny_network(folder):
    """Flags for a real timm network with random weights, small enough to train in a test."""
    arguments = {"channels": [8] * 4, "stem_width": 8}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = timm.create_model("test_resnet", **arguments)
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "model_args": arguments, "classifier": "fc"}
    (folder / "config.json").write_text(json.dumps(config))
    return {"encoder": str(folder), "image_size": 16, "finetune": True, "batch_size": 16}


def striped(folder, sizes=(128, 16, 32), against=lambda i: i % 64 < 2, noise=0.0):
    """Stripes give the class. A tint agrees with them in training, bar a few, and not at test.

    `noise` is the share of rows, other than test rows, whose stripes mislead.
    """
    rng, rows = np.random.default_rng(0), []
    for i, part in enumerate(np.repeat(["train", "val", "test"], sizes)):
        label = i % 2
        tint = label ^ (part == "test" or against(i))
        pixels = rng.integers(40, size=(16, 16, 3), dtype=np.uint8)
        down = label ^ bool(noise and part != "test" and rng.random() < noise)
        (pixels.swapaxes(0, 1) if down else pixels)[np.arange(16) % 4 < 2] += 30
        pixels[..., tint] += 150
        Image.fromarray(pixels).save(folder / f"{i}.png")
        rows.append((str(folder / f"{i}.png"), ["across", "down"][label], "rg"[tint], part))
    return pd.DataFrame(rows, columns=["path", "stripes", "tint", "split"])


def fit(table, tiny, **options):
    roles = {"label": "stripes", "split": "split", "input": "path"}
    return unshortcut.fit(table, **roles, **{"epochs": 1, **tiny, **options})


def with_few_labels(table):
    return table.assign(stripes=table.stripes.where((table.index < 16) | (table.split != "train")))


def stored_weights(path, part="encoder."):
    return {k.removeprefix(part): v for k, v in load_file(path).items() if k.startswith(part)}


@contextmanager
def slow_steps(stop_at=None, stop=None):
    """Each optimiser step seems to take a minute, and is counted. One of them calls `stop`."""
    steps, clock = [], time.monotonic

    def after_step(*_):
        steps.append(len(steps))
        if len(steps) == stop_at:
            stop()

    with (
        register_optimizer_step_post_hook(after_step),
        patch("time.monotonic", lambda: clock() + 60 * len(steps)),
    ):
        yield steps


def resumable(table, tiny, **options):
    """It has every kind of state: moments, batch statistics, group weights and a best epoch."""
    flags = {"method": "groupdro", "attribute": "tint", "epochs": 2, "blend": 1, "device": "cpu"}
    return fit(table, tiny, **flags | options).predict_proba(list(table.path[:8]))


def divisible(table, tiny, **options):
    """Nothing in it depends on how a batch is shared out: no shifts, and no batch statistics."""
    flags = {"train_blocks": 2, "blend": 1, "learning_rate": 0.01, "device": "cpu"}
    return fit(table, tiny, **flags | options).predict_proba(list(table.path[:8]))


def in_two_processes(table, tiny, folder):
    rank = os.environ["RANK"]
    results = {"divisible": divisible(table, tiny, output=folder / f"{rank}.model")}
    # The second process stands for another machine: it has a cache of its own.
    for name in ("whole", "again"):
        with slow_steps() as steps:
            results |= {name: resumable(table, tiny), f"{name}_steps": len(steps)}
    np.savez(folder / rank, **results)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    given = pd.read_csv(folder / "rows.csv"), json.loads((folder / "flags.json").read_text())
    if "RANK" in os.environ:
        in_two_processes(*given, folder)
    else:
        with slow_steps(10, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            resumable(*given)
