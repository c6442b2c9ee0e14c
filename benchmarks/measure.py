"""Timing, peak memory and Markdown tables for the benchmark scripts."""

import argparse
import time
import tracemalloc
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def parser(description):
    """The arguments that every benchmark takes."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    return arguments


def timed(function, *args, **kwargs):
    """The function's result, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def traced(function, *args, **kwargs):
    """The result, the seconds, and the most bytes that Python and NumPy held for it at once."""
    tracemalloc.start()
    try:
        result, seconds = timed(function, *args, **kwargs)
        return result, seconds, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header, rows):
    def line(cells):
        texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("| " + " | ".join(texts) + " |", flush=True)

    line(header)
    line("---" for _ in header)
    for row in rows:
        line(row)
    print()
