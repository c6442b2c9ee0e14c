"""A table's encoder as ONNX: numbers come in as `X`, and categories as strings in `categories`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unshortcut._onnx import Graph
from unshortcut.data.dataset import Inputs, Schema
from unshortcut.encoders.base import GraphFeatures

if TYPE_CHECKING:
    from unshortcut.encoders.table import TableEncoder

_TRIAL_ROWS = 8


def table_to_onnx(encoder: "TableEncoder", graph: Graph, schema: Schema) -> GraphFeatures:
    """Each input takes its columns in the order of the training file."""
    in_order = dict.fromkeys((*schema.columns, *schema.input_columns))
    numeric = [name for name in in_order if name in encoder.numeric]
    categorical = [name for name in in_order if name in encoder.categories]
    trial, parts = _trial_rows(encoder), []
    given: Any = trial[numeric].to_numpy(float)
    metadata: dict[str, Any] = {"columns": numeric}
    if numeric:
        parts.append(_scaled_numbers(encoder, graph, numeric))
    if categorical:
        parts += _one_hot(encoder, graph, categorical)
        given = {"X": given} if numeric else {}
        given["categories"] = trial[categorical].to_numpy(object)
        metadata |= {"category_columns": categorical, "categories": encoder.categories}
    expected = encoder.encode(Inputs("table", trial, np.zeros(len(trial), np.uint64)))
    return GraphFeatures(graph.op("Concat", *parts, axis=1), given, expected, metadata)


def _scaled_numbers(encoder: "TableEncoder", graph: Graph, columns: list[str]) -> str:
    given = graph.input("X", "f8", ["rows", len(columns)])
    X = graph.op("Gather", given, pd.Index(columns).get_indexer(encoder.numeric), axis=1)
    filled = graph.op("Where", graph.op("IsNaN", X), encoder.fill, X)
    return graph.op("Div", graph.op("Sub", filled, encoder.center), encoder.scale)


def _one_hot(encoder: "TableEncoder", graph: Graph, columns: list[str]) -> list[str]:
    given, parts = graph.input("categories", object, ["rows", len(columns)]), []
    for name, values in encoder.categories.items():
        cells = graph.op("Gather", given, np.array([columns.index(name)], "i8"), axis=1)
        codes = graph.positions(cells, _spellings(values))
        parts.append(graph.cast(graph.op("Equal", codes, np.arange(len(values), dtype="i8")), "f8"))
    return parts


def _spellings(values: list[str]) -> dict[str, int]:
    """Each value's position, also in the usual other cases: ONNX cannot ignore case by itself."""
    cases = (str.lower, str.upper, str.title, str.capitalize)
    others = {case(value): at for at, value in enumerate(values) for case in cases}
    return others | {value: at for at, value in enumerate(values)}


def _trial_rows(encoder: "TableEncoder") -> pd.DataFrame:
    random = np.random.default_rng(0)
    noise = random.standard_normal((_TRIAL_ROWS, len(encoder.numeric)))
    numbers = pd.DataFrame(encoder.fill + noise * encoder.scale, columns=encoder.numeric)
    categories = {
        name: random.choice(np.array([*values, ""], object), _TRIAL_ROWS)
        for name, values in encoder.categories.items()
    }
    return numbers.join(pd.DataFrame(categories, index=numbers.index))
