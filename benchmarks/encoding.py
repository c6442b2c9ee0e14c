"""Encoding: speed from files, ways to go faster and what they cost, and background pairs.

Rates are images for each second of CPU time. Run with OMP_NUM_THREADS=1.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.measure import RESULTS, parser, print_table
from unshortcut.data.images import image_inputs, open_image
from unshortcut.encoders import image_encoder
from unshortcut.encoders.images import DEFAULT_IMAGE_ENCODER
from unshortcut.specs import Hardware

CPU = Hardware("cpu")
BATCH = 8
TRAINING_ROWS = 1500
PLAIN, FLOAT32, INT8 = "torch, float32", "ONNX Runtime, float32", "ONNX Runtime, int8"
SIZES = {"unshortcut": 224, "unshortcut, 168 px": 168, "unshortcut, 112 px": 112}


def waterbirds(data):
    rows = pd.read_csv(data / "waterbirds" / "metadata.csv")
    paths = [data / "waterbirds" / name for name in rows.img_filename]
    return rows.assign(path=paths, group=2 * rows.y + rows.place)


def cpu_seconds(function, *arguments):
    """Summed over threads, so that decoding counts in full and other processes count little."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def from_files(data):
    """Checking, decoding, encoding and caching, against the network alone on ready tensors."""
    from unshortcut.encoders.loading import inference

    def bare(runner, batches):
        with inference(runner.device, runner.precision):
            for batch in batches:
                runner.network(batch)

    def whole(encoder, paths):
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, UNSHORTCUT_CACHE=empty):
            encoder.encode(image_inputs(paths))

    table = []
    for name, n in ((DEFAULT_IMAGE_ENCODER, 32), ("timm/resnet18.a1_in1k", 128)):
        encoder, paths = image_encoder(name, None, CPU), waterbirds(data).path[:n]
        batches = [encoder.runner.normalised(batch) for batch in pixel_batches(paths, encoder.size)]
        whole(encoder, paths[:BATCH])
        runs = [
            (cpu_seconds(bare, encoder.runner, batches), cpu_seconds(whole, encoder, paths))
            for _ in range(5)
        ]
        alone, together = np.median(runs, axis=0)
        table.append([name, n / alone, n / together, f"{alone / together:.2f}"])
    print_table(["Encoder", "Forward pass, images/s", "From files, images/s", "Ratio"], table)


def pixel_batches(paths, size):
    for start in range(0, len(paths), BATCH):
        yield [np.asarray(open_image(path, size)) for path in paths[start : start + BATCH]]


def onnx_file(way):
    """The default encoder's network in ONNX, converted on first use."""
    exact, rounded = RESULTS / "dinov2.onnx", RESULTS / "dinov2-int8.onnx"
    if not rounded.exists():
        from onnxruntime.quantization import quantize_dynamic

        from unshortcut._onnx import Graph

        graph, encoder = Graph(), image_encoder(DEFAULT_IMAGE_ENCODER, None, CPU)
        pixels = graph.input("x", "f4", ["rows", 3, 224, 224])
        features = graph.network(encoder.network(), (3, 224, 224), pixels, encoder.describe())
        graph.output("features", features, "f4", ["rows", 384])
        RESULTS.mkdir(exist_ok=True)
        exact.write_bytes(graph.serialised({}))
        quantize_dynamic(exact, rounded, op_types_to_quantize=["MatMul"], per_channel=True)
    return rounded if way == INT8 else exact


def make_runner(way):
    """A function from a batch of uint8 images to features."""
    encoder = image_encoder(DEFAULT_IMAGE_ENCODER, SIZES.get(way), CPU)
    if way in SIZES:
        return encoder.runner

    def normalised(batch):
        pixels = (np.stack(batch) / np.float32(255) - np.float32(encoder.mean)) / encoder.std
        return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), "f4")

    if way == PLAIN:
        import torch

        network = torch.inference_mode()(encoder.network())
        return lambda batch: network(torch.from_numpy(normalised(batch))).numpy()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_file(way), options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"x": normalised(batch)})[0]


def rate_and_memory(way, paths):
    run = make_runner(way)
    seconds = [cpu_seconds(run, batch) for batch in pixel_batches(paths, SIZES.get(way, 224))]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return BATCH / np.median(seconds[1:]), peak // (2**20 if sys.platform == "darwin" else 2**10)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def speed(data):
    rows = waterbirds(data)
    in_new_process(onnx_file, INT8)
    ways = [PLAIN, *SIZES, FLOAT32, INT8]
    found = {way: in_new_process(rate_and_memory, way, list(rows.path[:40])) for way in ways}
    table = [[way, rate, f"{rate / found[PLAIN][0]:.2f}", mb] for way, (rate, mb) in found.items()]
    print_table(["Way", "Images/s", "Against plain torch", "Peak MB"], table)


def features_by(way, rows, data):
    if way == PLAIN:
        return np.load(data / "waterbirds" / "dinov2.npz")["X"][rows.index].astype("f4")
    if way in SIZES:
        encoder = image_encoder(DEFAULT_IMAGE_ENCODER, SIZES[way], CPU)
        return encoder.encode(image_inputs(rows.path))
    kept = RESULTS / "dinov2-int8-features.npy"
    if not kept.exists():
        batches = pixel_batches(list(rows.path), 224)
        np.save(kept, np.concatenate(list(map(make_runner(way), batches))))
    return np.load(kept)


def group_scores(model, X, rows):
    """Worst and mean group accuracy, in percent."""
    by_group = (rows.y == model.predict(X)).groupby(rows.group).mean()
    return 100 * by_group.min(), 100 * by_group.mean()


def accuracy(data):
    """Groups balanced, on all rows of the two small training groups and a sample of the rest."""
    from unshortcut import RobustClassifier

    rows = waterbirds(data)
    train, val = rows[rows.split == 0], rows[rows.split == 1]
    rare = train[train.y != train.place]
    train = pd.concat(
        [rare, train.drop(rare.index).sample(TRAINING_ROWS - len(rare), random_state=0)]
    )
    both, table = pd.concat([train, val]), []
    exact = features_by(PLAIN, both, data)
    for way in [PLAIN, *SIZES, INT8]:
        features = features_by(way, both, data)
        X, X_val = np.split(features, [len(train)])
        models = [
            RobustClassifier(random_state=seed).fit(X, train.y, attribute=train.place)
            for seed in range(3)
        ]
        scores = np.mean([group_scores(model, X_val, val) for model in models], axis=0)
        table.append(
            [way, *scores, 100 * float(np.linalg.norm(features - exact) / np.linalg.norm(exact))]
        )
    print_table(["Way", "Worst group", "Mean group", "Features moved, %"], table)


def backgrounds(data):
    """GRIT with no attribute on all training rows, scored on the validation rows."""
    from unshortcut import GRITClassifier
    from unshortcut.pairs import make_pairs
    from unshortcut.pairs.edits import background

    rows = waterbirds(data)
    train, val = rows[rows.split == 0], rows[rows.split == 1]
    encoder, inputs = image_encoder(DEFAULT_IMAGE_ENCODER, None, CPU), image_inputs(train.path)
    X, X_val = encoder.encode(inputs), encoder.encode(image_inputs(val.path))

    def made(n_pairs=400, **mask):
        with patch.object(background, "CUTTER", replace(background.CUTTER, **mask)):
            pairs = make_pairs(inputs, encoder, ["background"], n_pairs=n_pairs, hardware=CPU)
        return pairs.a, pairs.b

    def scores(pairs, X=X):
        models = [GRITClassifier(random_state=s).fit(X, train.y, pairs=pairs) for s in range(3)]
        return np.mean([group_scores(model, X_val, val) for model in models], axis=0)

    def table():
        given = np.load(data / "waterbirds" / "dinov2_pairs.npz")
        yield "dinov2_pairs.npz", *scores((given["A"], given["B"]), features_by(PLAIN, train, data))
        yield "default", *scores(made())
        for change in VARIANTS:
            yield ", ".join(f"{k} {v}" for k, v in change.items()), *scores(made(**change))

    print_table(["Pairs", "Worst group", "Mean group"], table())


VARIANTS = [{"n_pairs": 100}, {"n_pairs": 200}, {"mass": 0.5}, {"mass": 0.8}, {"softening": 0.75}]

if __name__ == "__main__":
    parts = {"files": from_files, "speed": speed, "accuracy": accuracy, "backgrounds": backgrounds}
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=parts)
    chosen = arguments.parse_args()
    for name in [chosen.only] if chosen.only else parts:
        parts[name](chosen.data)
