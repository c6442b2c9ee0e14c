"""What the network benchmarks share: results that are kept as they finish, and their tables."""

import hashlib
import json
import sys

import numpy as np

from benchmarks.measure import RESULTS
from unshortcut._files import atomic_write


def kept(name, settings, compute, *args):
    """`compute(*args)` as JSON, or what an earlier run with these settings left on disk."""
    key = hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
    path = RESULTS / "deep" / f"{name}-{key}.json"
    if not path.exists():
        result = compute(*args)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as partial:
            partial.write_text(json.dumps(result))
        print(name, result, file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def percent(right):
    return 100 * float(np.mean(right))


def summary(values):
    """The mean, with the standard deviation over seeds if there are several."""
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}"
