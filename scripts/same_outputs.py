"""Check that the working tree gives the same outputs as a git revision.

    python scripts/same_outputs.py REV [--only PATTERN]

Both run the cases of `output_cases.py`, each in its own process. A missing key or a changed value
is a difference; a new key is only listed. A revision's outputs are kept in .git/same-outputs.
"""

import argparse
import hashlib
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from output_cases import CASES

ROOT = Path(__file__).resolve().parents[1]
CASE_FILES = ("scripts/output_cases.py", "scripts/output_inputs.py", "tests/encoders/tiny.py")
SHOWN_PER_CASE = 4


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


def run_cases(source: Path, names: list[str], records: Path) -> None:
    """Write one JSON file for each case, with the package in `source`."""
    paths = os.pathsep.join(map(str, (source / "src", ROOT)))
    with tempfile.TemporaryDirectory() as work:
        settings = {"PYTHONPATH": paths, "UNSHORTCUT_CACHE": f"{work}/cache"}
        settings |= {"UNSHORTCUT_PRECISION": "float32", "OMP_NUM_THREADS": "1"}
        command = [sys.executable, str(ROOT / CASE_FILES[0]), str(records), *names]
        subprocess.run(command, cwd=work, env=os.environ | settings, check=True)


def revision_records(revision: str, names: list[str]) -> Path:
    commit = git("rev-parse", f"{revision}^{{commit}}")
    cases = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in CASE_FILES))
    store = ROOT / git("rev-parse", "--git-common-dir") / "same-outputs"
    records = store / f"{commit[:12]}-{cases.hexdigest()[:12]}"
    records.mkdir(parents=True, exist_ok=True)
    if missing := [name for name in names if not (records / f"{name}.json").exists()]:
        with tempfile.TemporaryDirectory() as source:
            git("archive", "-o", f"{source}/src.tar", commit, "src")
            subprocess.run(["tar", "xf", "src.tar"], cwd=source, check=True)
            run_cases(Path(source), missing, records)
    return records


def differences(old: Any, new: Any, added: Counter[str], path: str = "") -> Iterator[str]:
    """Where `new` departs from `old`. The paths of new keys are counted in `added`."""
    if isinstance(old, dict) and isinstance(new, dict):
        added.update({re.sub(r"\[\d+\]", "[]", f"{path}.{key}") for key in new.keys() - old.keys()})
        for key in old:
            if key not in new:
                yield f"{path}.{key} is missing"
            elif "seconds" not in key:
                yield from differences(old[key], new[key], added, f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, added, f"{path}[{index}]")
    elif not is_same(old, new):
        yield f"{path}: {old!r:.300} -> {new!r:.300}"


def is_same(old: Any, new: Any) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-5, abs_tol=1e-6) or repr(old) == repr(new)
    return bool(old == new)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("revision")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex for case names")
    arguments = parser.parse_args()
    names = [name for name in CASES if re.search(arguments.only, name)]
    if not names:
        parser.error(f"no case matches. The cases are: {', '.join(CASES)}")
    before, added, changed = revision_records(arguments.revision, names), Counter[str](), 0
    with tempfile.TemporaryDirectory() as after:
        run_cases(ROOT, names, Path(after))
        for name in names:
            old, new = (json.loads(Path(at, f"{name}.json").read_text()) for at in (before, after))
            failures = [record["failure"] for record in (old, new) if "failure" in record]
            if found := failures or list(differences(old, new, added)):
                changed += 1
                print(f"{name}: {len(found)} differences", *found[:SHOWN_PER_CASE], sep="\n    ")
    for path, count in sorted(added.items()):
        print(f"new key: {path} ({count} times)")
    print(f"{len(names) - changed} of {len(names)} cases are the same as at {arguments.revision}.")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
