"""64-bit keys that depend on content alone, so that row order never changes a result."""

import hashlib

import numpy as np

_CELLS_PER_BLOCK = 1 << 16


def hash_bytes(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little")


def mix(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Scramble uint64 keys (SplitMix64). Each seed gives an unrelated order."""
    mixed = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def hash_rows(X: np.ndarray, column_salts: np.ndarray | None = None) -> np.ndarray:
    """One key a row, the same for the same numbers in any dtype or memory layout."""
    if column_salts is None:
        column_salts = mix(np.arange(X.shape[1]))
    keys = np.empty(len(X), np.uint64)
    for rows in _blocks(X):
        cells = (_bits(X[rows]) + column_salts) * np.uint64(0xBF58476D1CE4E5B9)
        cells ^= cells >> np.uint64(29)
        cells *= column_salts | np.uint64(1)
        keys[rows] = cells.sum(axis=1)
    return mix(keys)


def content_salts(X: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Salts for `hash_rows` drawn from each column's values, so column order is forgotten."""
    salts = np.zeros(X.shape[1], np.uint64)
    counts = np.ceil(repeats).astype(np.uint64)
    for rows in _blocks(X):
        cells = _bits(X[rows]) * np.uint64(0x94D049BB133111EB)
        salts += counts[rows] @ (cells ^ (cells >> np.uint64(29)))
    return mix(salts)


def _blocks(X: np.ndarray) -> list[slice]:
    step = max(1, _CELLS_PER_BLOCK // max(1, X.shape[1]))
    return [slice(start, start + step) for start in range(0, len(X), step)]


def _bits(block: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0.
    with np.errstate(over="ignore"):
        return (block.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
