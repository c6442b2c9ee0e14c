"""Files that are too large or too deep are refused with the cause, before they are held."""

import gzip
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import unshortcut
from unshortcut import UnshortcutError

# The cap is 60 MB over what the imports took, so that small files exceed it.
UNDER_A_CAP = """
import resource, sys
from unshortcut import UnshortcutError, embed
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 60_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        embed(path)
    except UnshortcutError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_files_that_unpack_beyond_memory_are_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,a\n" * 2**20, 1) * 100)
    pq.write_table(pa.table({"x": pa.nulls(10**7, pa.int8())}), tmp_path / "b.parquet")
    command = [sys.executable, "-c", UNDER_A_CAP, *sorted(tmp_path.iterdir())]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert said.count("limit") == 2 and "a.csv.gz" in said and "b.parquet" in said


def test_folders_have_a_limit_on_depth(tmp_path):
    tmp_path.joinpath(*"a" * 60).mkdir(parents=True)
    with pytest.raises(UnshortcutError, match="50 deep"):
        unshortcut.embed(tmp_path)
