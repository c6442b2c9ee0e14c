import os

import pytest

from unshortcut import UnshortcutWarning
from unshortcut._store import Store


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path))


def test_entries_come_back_by_key_and_identity_until_cleared():
    entries = {0: b"", 2**63: b"a", 2**64 - 1: b"b"} | dict.fromkeys(range(5, 2000), b"c")
    Store("part", "one").write(entries)
    assert dict(Store("part", "one").read([3, *entries])) == entries
    assert not dict(Store("part", "other").read(entries))
    Store("part", "one").clear()
    assert not dict(Store("part", "one").read(entries))


def test_reading_makes_no_file(tmp_path):
    assert not dict(Store("part").read([1])) and not any(tmp_path.iterdir())


def test_a_size_limit_removes_the_oldest_other_store_and_then_warns():
    old, recent, own = (Store("part", name, most_bytes=2_500_000) for name in "abc")
    for age, store in enumerate((old, recent, own)):
        store.write({0: bytes(1_000_000)})
        os.utime(store.path, (age, age))
    assert [len(dict(store.read([0]))) for store in (old, recent, own)] == [0, 1, 1]
    with pytest.warns(UnshortcutWarning, match="would take over"):
        own.write({1: bytes(2_000_000)})
    assert list(dict(own.read([0, 1]))) == [0]
