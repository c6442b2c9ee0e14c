import json
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pandas as pd
import pytest

import unshortcut
from tests.encoders import tiny
from tests.encoders.tiny import exact_and_uncached  # noqa: F401
from unshortcut import UnshortcutError

pytestmark = pytest.mark.filterwarnings("ignore::unshortcut.UnshortcutWarning")
WORDS = np.random.default_rng(0).choice(list("abcdefgh"), (40, 6))
TEXTS = pd.DataFrame({"text": [" ".join(row) for row in WORDS], "label": WORDS[:, 0] < "e"})
SENTENCE_FILES = ["modules.json", "sentence_bert_config.json", "1_Pooling"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tiny.text_folder(tmp_path_factory.mktemp("text"))


def remove(folder, names):
    for path in (folder / name for name in names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def fit(encoder):
    return unshortcut.fit(TEXTS, input="text", encoder=str(encoder), method="plain")


@pytest.mark.parametrize(
    "names",
    [
        ["1_Pooling/config.json"],
        ["modules.json"],
        SENTENCE_FILES,  # as transformers alone leaves the cache
        ["sentence_bert_config.json"],
        ["tokenizer_config.json"],
        ["vocab.txt"],
        ["tokenizer.json", "tokenizer_config.json", "vocab.txt"],
    ],
)
def test_a_partial_download_is_refused_until_it_is_whole(whole, tmp_path, monkeypatch, names):
    cached = tiny.in_hub_cache(whole, tmp_path, monkeypatch)
    remove(cached, names)
    with pytest.raises(UnshortcutError, match=names[0]):
        fit("some/model")
    shutil.copytree(whole, cached, dirs_exist_ok=True)
    assert (fit("some/model").predict_proba(TEXTS) == fit(whole).predict_proba(TEXTS)).all()


def test_a_file_that_is_known_not_to_exist_is_not_missed(whole, tmp_path, monkeypatch):
    cached = tiny.in_hub_cache(whole, tmp_path, monkeypatch)
    remove(cached, SENTENCE_FILES)
    absent = cached.parents[1] / ".no_exist" / cached.name
    absent.mkdir(parents=True)
    (absent / "modules.json").touch()
    assert len(fit("some/model").predict(TEXTS)) == len(TEXTS)


@pytest.mark.parametrize("name", ["1_Pooling/config.json", "modules.json"])
def test_a_partial_folder_is_refused(whole, tmp_path, name):
    remove(shutil.copytree(whole, tmp_path / "copy"), [name])
    with pytest.raises(UnshortcutError, match=name):
        fit(tmp_path / "copy")


def test_missing_preprocessing_and_shards_are_named(tmp_path):
    tiny.transformers_folder(tmp_path / "net", "vit")
    remove(tmp_path / "net", ["preprocessor_config.json"])
    (tmp_path / "net/model.safetensors").rename(tmp_path / "net/model-1.safetensors")
    shards = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    (tmp_path / "net/model.safetensors.index.json").write_text(json.dumps(shards))
    for seed, label in enumerate("ab"):
        tiny.picture_files(tmp_path / "data" / label, 6, seed)
    with pytest.raises(UnshortcutError, match=r"model-2.safetensors.*preprocessor_config"):
        unshortcut.fit(tmp_path / "data", encoder=str(tmp_path / "net"))


def test_a_gated_model_is_called_so(tmp_path, monkeypatch):
    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    pytest.importorskip("huggingface_hub")
    with HTTPServer(("127.0.0.1", 0), Gate) as hub:
        Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        with pytest.raises(UnshortcutError, match=r"gated.*hf auth login"):
            fit("some/model")
        hub.shutdown()
