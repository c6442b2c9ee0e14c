import shutil

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.deep.runs import tiny_network

    return tiny_network(tmp_path_factory.mktemp("network"))


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    from tests.deep.runs import striped

    return striped(tmp_path_factory.mktemp("images"))


@pytest.fixture
def weak_view(tiny, tmp_path, monkeypatch):
    """Offline, with the tiny network in the hub's cache under the name of FSR's weak view."""
    repository = tmp_path / "hub" / "models--timm--resnet18.a1_in1k"
    shutil.copytree(tiny["encoder"], repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
