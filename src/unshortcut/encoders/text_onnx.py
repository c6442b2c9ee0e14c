"""A text network as ONNX steps, and the tokenizer file that goes with it."""

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, normalizers

from unshortcut.encoders.base import GraphFeatures, not_exportable
from unshortcut.encoders.text_network import TextRunner
from unshortcut.utils.onnx import Graph, Value

_ZERO, _ONE = np.int64(0), np.int64(1)
_ROWS, _COLUMNS = np.array([0], np.int64), np.array([1], np.int64)
_INPUTS = ("input_ids", "attention_mask")


def text_features(graph: Graph, runner: TextRunner, name: str) -> GraphFeatures:
    """The graph takes whole texts' tokens, and cuts long ones into windows as `runner` does."""
    network, saved = runner.network, _tokenizer_file(runner, name)
    ids, mask = (graph.input(each, "i8", ["texts", "tokens"]) for each in _INPUTS)
    windows, lengths, owners = _windows(graph, runner, ids, mask)
    for part in network.modules():
        if hasattr(part, "set_attn_implementation"):
            part.set_attn_implementation("eager")  # the exporter trips over T5's fast kernel
    example = torch.tensor(network.token_ids(["a b c"]) * 2)
    if network.fills_window:
        example = example[:, :1].repeat(1, network.window)
    axes = {0: "windows"} if network.fills_window else {0: "windows", 1: "width"}
    examples = (example, torch.ones_like(example))
    pooled = graph.traced(network, examples, axes, windows, name)
    features = graph.op("MatMul", _shares(graph, ids, lengths, owners), pooled)
    if network.unit_length:
        features = graph.op("LpNormalization", features, axis=1)
    if network.kept_features:
        end = np.array([network.kept_features], np.int64)
        features = graph.op("Slice", features, _ROWS, end, _COLUMNS)

    trial = ["A trial.", " b  c\nÜ ", "d", "e f " * min(network.window, 512)]
    encoded = Tokenizer.from_str(saved).encode_batch(trial)
    tokens = ([each.ids for each in encoded], [each.attention_mask for each in encoded])
    given = {each: np.array(rows, np.int64) for each, rows in zip(_INPUTS, tokens, strict=True)}
    expected = runner([" ".join(text.split()) for text in trial])
    return GraphFeatures(features, [given], expected, tokenizer=saved)


def _tokenizer_file(runner: TextRunner, name: str) -> str:
    """A tokenizer.json that also tidies the spacing, adds any prompt and pads."""
    own = runner.network.tokenizer
    if not own.is_fast:
        raise not_exportable(f"the tokenizer of {name} is Python code")
    tokenizer = Tokenizer.from_str(own.backend_tokenizer.to_str())
    steps = [normalizers.NFC(), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
    steps += [normalizers.Prepend(runner.network.prompt)] * bool(runner.network.prompt)
    if tokenizer.normalizer is not None:
        steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.no_truncation()
    tokenizer.enable_padding(pad_id=own.pad_token_id, pad_token=own.pad_token)
    return tokenizer.to_str()


def _windows(graph: Graph, runner: TextRunner, ids: str, mask: str) -> tuple[list[str], str, str]:
    """The windows' ids and mask, their lengths, and the text that each is from."""
    op, network = graph.op, runner.network
    head, frame, room = np.array([runner.head, runner.head + runner.tail, runner.room], np.int64)
    sizes = op("Sub", op("ReduceSum", mask, _COLUMNS), frame)  # without the special tokens
    longest = op("Max", op("ReduceMax", sizes, keepdims=0), _ONE) if runner.reads_all else _ONE
    starts = op("Range", _ZERO, longest, room)
    found = op("NonZero", op("Less", starts, op("Max", sizes, _ONE)))
    owners, index = (op("Gather", found, axis_index) for axis_index in (_ZERO, _ONE))
    start, size = op("Unsqueeze", op("Mul", index, room), _COLUMNS), op("Gather", sizes, owners)
    taken = op("Min", op("Sub", size, start), room)
    lengths = op("Add", taken, frame)

    width: Value = op("ReduceMax", lengths, keepdims=0)
    places = op("Range", _ZERO, np.int64(network.window) if network.fills_window else width, _ONE)
    shift = op("Where", op("Less", places, op("Add", taken, head)), start, op("Sub", size, taken))
    sources = op("Add", places, op("Where", op("Less", places, head), _ZERO, shift))
    real = op("Less", places, lengths)
    cut = op("GatherElements", op("Gather", ids, owners), op("Where", real, sources, _ZERO), axis=1)
    padded = op("Where", real, cut, np.int64(network.tokenizer.pad_token_id))
    seen = op("Or", real, np.bool_(network.fills_window))
    return [padded, graph.cast(seen, "i8")], lengths, owners


def _shares(graph: Graph, ids: str, lengths: str, owners: str) -> str:
    """(texts, windows): each window's weight in its text's average."""
    op = graph.op
    texts = op("Range", _ZERO, op("Gather", op("Shape", ids), _ZERO), _ONE)
    owns = op("Equal", op("Unsqueeze", texts, _COLUMNS), owners)
    weights = graph.cast(op("Where", owns, op("Transpose", lengths), _ZERO), "f4")
    return op("Div", weights, op("Max", op("ReduceSum", weights, _COLUMNS), np.float32(1)))
