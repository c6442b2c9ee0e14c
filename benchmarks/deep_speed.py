"""Subset MLPs trained together, against a loop over the same models, in one core's CPU time."""

import math
import time

import numpy as np
import torch
from torch import nn

from benchmarks import measure, sets
from benchmarks.learners import MLPLearner


def torch_loop(learner, X, y, masks, X_eval):
    """What a user would write: the same network, optimiser, schedule and number of steps."""
    X, y, X_eval = torch.tensor(X / np.float32(255)), torch.tensor(y), torch.tensor(X_eval) / 255
    scores = []
    for mask in masks:
        rows, width = torch.tensor(np.flatnonzero(mask)), learner.width
        network = nn.Sequential(nn.Linear(X.shape[1], width), nn.ReLU(), nn.Linear(width, 2))
        optimizer = torch.optim.AdamW(network.parameters(), learner.learning_rate, fused=True)
        steps = math.ceil(learner.epochs * len(rows) / learner.batch_size)
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        order = torch.cat([rows[torch.randperm(len(rows))] for _ in range(learner.epochs)])
        for batch in order.split(learner.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(X[batch]), y[batch]).backward()
            optimizer.step()
            decay.step()
        with torch.no_grad():
            scores.append(network(X_eval).numpy())
    return np.array(scores)


def own_loop(learner, X, y, masks, X_eval):
    return np.concatenate([learner.subset_scores(X, y, mask[None], X_eval) for mask in masks])


def compare(images, y, n_models, repeats):
    X, held = images.reshape(len(y), -1), slice(len(y) - 1000, None)
    masks = np.random.default_rng(0).random((n_models, held.start)) < 0.5
    arguments = (MLPLearner(), X[: held.start], y[: held.start])
    ways = {"together": MLPLearner.subset_scores, "one at a time": own_loop, "torch": torch_loop}
    seconds, accuracy = {name: [] for name in ways}, {}
    for way in ways.values():
        way(MLPLearner(epochs=1), *arguments[1:], masks[:1], X[held])
    for _ in range(repeats):
        for name, way in ways.items():
            start = time.process_time()
            scores = way(*arguments, masks, X[held])
            seconds[name].append(time.process_time() - start)
            accuracy[name] = 100 * float((scores.argmax(axis=2) == y[held]).mean())
    ours, *loops = (float(np.median(taken)) for taken in seconds.values())
    accuracies = " / ".join(f"{value:.1f}" for value in accuracy.values())
    return X.shape[1], 1000 * ours / n_models, *(loop / ours for loop in loops), accuracies


def main():
    parser = measure.parser(__doc__)
    parser.add_argument("--models", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rgb", action="store_true", help="28 × 28 × 3 inputs, not 14 × 14 × 2")
    parser.add_argument("--full", action="store_true", help="the paper's 50,000 models, once")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    planted = sets.colored_mnist_images(args.data, 0)
    images = planted.X if args.rgb else planted.X[:, ::2, ::2, :2]
    size = (50_000, 1) if args.full else (args.models, args.repeats)
    measure.print_table(
        ["Inputs", "ms a model", "× one at a time", "× a torch loop", "Accuracy of the three"],
        [compare(images, planted.y, *size)],
    )


if __name__ == "__main__":
    main()
