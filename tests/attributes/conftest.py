import pytest

from tests.attributes.tiny import siglip_folder


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    return folder, *siglip_folder(folder)


@pytest.fixture
def tiny_words(tiny_siglip, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_WORDS_MODEL", str(tiny_siglip[0]))
    monkeypatch.setenv("UNSHORTCUT_PRECISION", "float32")
    return tiny_siglip
