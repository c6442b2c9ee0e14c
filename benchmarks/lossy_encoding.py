"""Ways to run DINOv2-small faster that change its features: int8, and fewer tokens.

Each is set against the exact features on the same rows and folds. Run with OMP_NUM_THREADS=1.
"""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from torch import nn

from benchmarks.encoding import BATCH, openvino_precision, speed_ratio
from benchmarks.measure import parser, print_table
from unshortcut.core.recipe import Hardware
from unshortcut.data.images import ImageInputs, open_image
from unshortcut.encoders.batches import Job, feature_cache, run_cached
from unshortcut.encoders.images import DEFAULT_IMAGE_ENCODER, image_encoder
from unshortcut.encoders.openvino_runner import converted, import_openvino

SETS = {  # the columns of the files, the label and the attribute
    "waterbirds": ("img_filename", "y", "place"),
    "bar": ("path", "action", "split"),
    "xray": ("path", "covid", "source"),
    "faces": ("path", "age", "glasses"),
}
_WIDTH, _CALIBRATION_ROWS, _REPEATS = 384, 3, 10
# Not the MLP's second layer, whose inputs have outliers that eight bits cannot hold.
_QUANTISED = ("query", "key", "value", "output", "widen")
_PATCHES_KEPT = {3: 192, 5: 144, 7: 108, 9: 80}  # of 256, before these blocks


class Int8Linear(nn.Module):
    """With fixed scales, and with outlying channels moved into the weights (SmoothQuant)."""

    def __init__(self, layer, seen):
        super().__init__()
        self.out_features = layer.out_features
        self.shift = (seen.amax(0) + seen.amin(0)) / 2
        reach = (seen - self.shift).abs().amax(0).clamp(min=1e-5)
        self.factor = (layer.weight.abs().amax(0).clamp(min=1e-5) / reach).sqrt()
        self.step = float((reach * self.factor).max() / 127)
        self.weight = layer.weight / self.factor
        self.steps = self.weight.abs().amax(1) / 63  # seven bits, or AVX2's sums would saturate
        self.bias = layer.bias + layer.weight @ self.shift

    def forward(self, x):
        x = torch.fake_quantize_per_tensor_affine(
            (x - self.shift) * self.factor, self.step, 128, 0, 255
        )
        zeros = torch.zeros(self.out_features, dtype=torch.int32)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.steps, zeros, 0, -127, 127
        )
        return nn.functional.linear(x, weight, self.bias)


def in_int8(runner, images):
    network, seen = copy.deepcopy(runner.network), {}
    layers = [(block, name) for block in network.blocks for name in _QUANTISED]
    hooks = [
        getattr(block, name).register_forward_pre_hook(
            lambda layer, given: seen.update({layer: given[0].flatten(0, 1)})
        )
        for block, name in layers
    ]
    with torch.no_grad():
        network(runner.normalised(images))
    for hook, (block, name) in zip(hooks, layers, strict=True):
        hook.remove()
        setattr(block, name, Int8Linear(getattr(block, name), seen[getattr(block, name)]))
    return replace(runner, network=network)


class Dropping(nn.Module):
    """A block, on only the patches to which its class token attends most."""

    def __init__(self, block, n_kept):
        super().__init__()
        self.block, self.n_kept = block, n_kept

    def forward(self, tokens):
        kept = self.block.class_token(tokens)[1][:, 1:].topk(self.n_kept).indices + 1
        patches = tokens.gather(1, kept[:, :, None].expand(-1, -1, _WIDTH))
        return self.block(torch.cat([tokens[:, :1], patches], 1))


class Merging(nn.Module):
    """A block, after averaging the most similar patches into one another (ToMe)."""

    def __init__(self, block, n_kept):
        super().__init__()
        self.block, self.n_kept = block, n_kept

    def forward(self, tokens):
        even, odd = tokens[:, 1::2], tokens[:, 2::2]
        unit = nn.functional.normalize
        likeness, partner = (unit(even, dim=2) @ unit(odd, dim=2).transpose(1, 2)).max(2)
        n_merged = int(tokens.shape[1]) - 1 - self.n_kept
        order = likeness.argsort(1, descending=True)
        merged = torch.zeros_like(likeness).scatter(1, order[:, :n_merged], 1.0)
        into = (partner[:, None] == torch.arange(int(odd.shape[1]))[:, None]) * merged[:, None]
        odd = (odd + into @ even) / (1 + into.sum(2, keepdim=True))
        even = even.gather(1, order[:, n_merged:, None].expand(-1, -1, _WIDTH))
        return self.block(torch.cat([tokens[:, :1], even, odd], 1))


def with_fewer_tokens(runner, kind):
    network = copy.deepcopy(runner.network)
    for index, n in _PATCHES_KEPT.items():
        network.blocks[index] = kind(network.blocks[index], n)
    return replace(runner, network=network)


def in_openvino(runner):
    openvino = import_openvino()
    from openvino.passes import ConstantFolding, Manager

    graph, weights = converted(runner)
    core, passes = openvino.Core(), Manager()
    model = core.read_model(graph.encode(), openvino.Tensor(weights))
    passes.register_pass(ConstantFolding())  # int8 kernels need their scales as constants
    passes.run_passes(model)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": openvino_precision()}
    compiled = core.compile_model(model, "CPU", settings)
    return lambda batch: compiled(np.array(batch))[0][:, :_WIDTH]


def sample(data, name, n_rows):
    """Rows drawn from each group alike, as far as its size allows; and others to calibrate on."""
    rows = pd.read_csv(data / name / "metadata.csv", usecols=SETS[name])
    path, label, attribute = (rows[column].astype(str) for column in SETS[name])
    rows = pd.DataFrame({"path": f"{data / name}/" + path, "y": label, "group": label + attribute})
    rows = rows.sample(frac=1, random_state=0)
    rows = rows.iloc[np.argsort(rows.groupby("group").cumcount(), kind="stable")]
    return rows.head(n_rows), rows.tail(_CALIBRATION_ROWS)


def pixels(path):
    return np.asarray(open_image(path, 224))


def credit(X, rows):
    """Each row's part in the accuracy over groups, by cross-validation with groups balanced."""
    weight = 1 / rows.groupby("group")["y"].transform("size").to_numpy()
    weight, head = weight / weight.mean(), LogisticRegression(C=0.01, max_iter=500)
    right = [
        rows["y"]
        == cross_val_predict(head, X, rows["y"], cv=folds, params={"sample_weight": weight})
        for seed in range(_REPEATS)
        for folds in [
            list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, rows["group"]))
        ]
    ]
    return 100 * np.mean(right, axis=0), weight


def table_row(way, run, encoder, samples):
    changes, moved, variance = [], [], 0
    for rows in samples:
        inputs = ImageInputs.of(rows["path"])
        job = Job(way, inputs.hashes, lambda i, p=inputs.values: pixels(p[i]), lambda: run, BATCH)
        cache = feature_cache("lossy", way, openvino_precision(), _QUANTISED, _PATCHES_KEPT)
        X, exact = run_cached(job, cache, Hardware()), encoder.encode(inputs)
        (after, weight), (before, _) = credit(X, rows), credit(exact, rows)
        changes.append(np.mean(weight * (after - before)))
        variance += np.var(weight * (after - before)) / len(rows)
        moved.append(np.linalg.norm(X - exact) / np.linalg.norm(exact))
    overall = f"{np.mean(changes):+.1f} ± {variance**0.5 / len(samples):.1f}"
    return [f"{np.mean(moved):.0%}", *(f"{change:+.1f}" for change in changes), overall]


def main():
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=200, help="of each data set")
    flags = options.parse_args()
    samples, others = zip(*(sample(flags.data, name, flags.rows) for name in SETS), strict=True)
    images = [pixels(path) for rows in others for path in rows["path"]]
    encoder = image_encoder(DEFAULT_IMAGE_ENCODER, None, Hardware("cpu"))
    plain = encoder.torch_runner().exact()
    ways = {
        "int8": lambda: in_int8(plain, images),
        "dropping tokens": lambda: with_fewer_tokens(plain, Dropping),
        "merging tokens": lambda: with_fewer_tokens(plain, Merging),
    }

    def line(way):
        run = in_openvino(ways[way]())
        ratio = speed_ratio(run, encoder.runner, images[:BATCH])
        return [way, f"{ratio:.2f}", *table_row(way, run, encoder, samples)]

    print_table(["Way", "Speed", "Features moved", *SETS, "All"], map(line, ways))


if __name__ == "__main__":
    main()
