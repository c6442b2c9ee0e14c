"""Timing, peak memory, kept results and Markdown tables for the benchmark scripts."""

import argparse
import json
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unshortcut.utils.cache import Store, source_hash

RESULTS = Path(__file__).parent / "results"
# A child's peak starts at its parent's size, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n[{used.ru_utime + used.ru_stime}, {used.ru_maxrss * 1024}]")
"""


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


class Run(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # the largest resident size


def in_new_process(arguments, environment=None):
    """Run Python with these arguments, and measure the whole process."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments]
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    output, _, used = run.stdout.rstrip().rpartition("\n")
    return Run(output, time.perf_counter() - start, *json.loads(used))


def code_hash():
    """Changes with any source file of the package or of the benchmarks."""
    return source_hash() ^ source_hash(Path(__file__).parent)


def kept(name, settings, compute, *args, redo=False):
    """`compute(*args)` as JSON, or what this very code found before with these settings."""
    store = Store("benchmarks", code_hash(), name, repr(settings))
    content = None if redo else dict(store.read([0])).get(0)
    if content is None:
        content = json.dumps(compute(*args)).encode()
        store.write({0: content})
        print(name, content.decode(), file=sys.stderr, flush=True)
    return json.loads(content)


def percent(right):
    return 100 * float(np.mean(right))


def summary(values):
    """The mean, with the standard deviation over seeds if there are several."""
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}"


def print_table(header, rows):
    def line(cells):
        texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("| " + " | ".join(texts) + " |", flush=True)

    line(header)
    line("---" for _ in header)
    for row in rows:
        line(row)
    print()
