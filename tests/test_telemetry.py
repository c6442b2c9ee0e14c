"""Libraries that report by default are told not to: ONNX Runtime before it is even imported."""

import os
import re
import runpy
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest

import unshortcut


class Imported(BaseException):
    """Passes every handler on its way out, with the switch as the import found it."""


@pytest.fixture
def first_import(monkeypatch, tmp_path):
    """A process that has not set the switch, and a stand-in that is found before the library."""
    (tmp_path / "onnxruntime.py").write_text(
        f"import os, sys\nraise sys.modules[{__name__!r}].Imported("
        "os.environ.get('ORT_DISABLE_TELEMETRY'))"
    )

    def switch_during(call, *arguments):
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
        with pytest.raises(Imported) as caught:
            call(*arguments)
        return caught.value.args[0]

    return switch_during


def test_export_turns_it_off_first(first_import, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = unshortcut.fit({"X": X, "y": X[:, 0] > 0}, method="plain")
    assert first_import(unshortcut.export, model, tmp_path / "a.onnx") == "1"


def test_reading_an_onnx_file_turns_it_off_first(first_import, tmp_path):
    pytest.importorskip("onnx")
    from tests.external.planted import onnx_file, table

    assert first_import(unshortcut.evaluate, onnx_file(tmp_path / "a.onnx"), table(40, 0.5)) == "1"


def test_the_command_line_turns_it_off_for_any_library(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(sys, "argv", ["unshortcut", "--version"])
    with pytest.raises(SystemExit):
        runpy.run_module("unshortcut", run_name="__main__")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize("download", ["encoder", "own model"])
def test_a_download_tells_the_hub_nothing_about_its_user(tmp_path, monkeypatch, download):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

    pytest.importorskip("huggingface_hub")
    asked, rows = [], pd.DataFrame({"text": [f"row {i}" for i in range(40)], "label": [0, 1] * 20})
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        settings = {
            "ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        for name, value in (settings | {"HF_HUB_DISABLE_TELEMETRY": False}).items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        call = {
            "encoder": lambda: unshortcut.fit(rows, input="text", encoder="some/model"),
            "own model": lambda: unshortcut.evaluate("some/model", rows),
        }
        with pytest.raises(unshortcut.UnshortcutError, match="could not be downloaded"):
            call[download]()
        hub.shutdown()
    assert asked
    for path, agent in asked:
        assert "some/model" in path
        assert not re.search("torch|agent", agent)


def test_each_library_that_reports_is_imported_in_one_place():
    names = "onnxruntime|openvino|huggingface_hub"
    importing = re.compile(rf'(?:^ *import |^ *from |require\(")({names})[\s"]', re.MULTILINE)
    found = [
        package
        for file in Path(unshortcut.__file__).parent.rglob("*.py")
        for package in set(importing.findall(file.read_text("utf-8")))
    ]
    assert sorted(found) == sorted(names.split("|"))
