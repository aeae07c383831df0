import pytest

from snowray.node.founding import equal_stakes, found_local
from snowray.node.store import index, runs


@pytest.fixture
def path(tmp_path):
    """The directory of the only validator of a new chain. Nothing listens on its ports."""
    found_local(tmp_path / "net", equal_stakes(1), 7700)
    return tmp_path / "net" / "node-0"


@pytest.fixture
def small_index(monkeypatch):
    """Runs of a few ids, merges of many steps, and no filter on the larger runs."""
    monkeypatch.setattr(index, "RECENT_IDS", 40)
    monkeypatch.setattr(index, "RECENT_BLOCKS", 8)
    monkeypatch.setattr(index, "MERGE_STEP", 64)
    monkeypatch.setattr(runs, "FILTERED", 500)
