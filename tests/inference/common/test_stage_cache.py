"""Eviction and error handling of the stage cache."""

import numpy as np

from setsolve.inference.common import stage_cache
from setsolve.inference.common.stage_cache import StageCache


def test_cache_enforces_size_limit_and_recomputes_corrupt_entries(tmp_path, monkeypatch):
    cache = StageCache(tmp_path)
    (tmp_path / "notes.txt").write_text("not a cache entry")
    monkeypatch.setattr(stage_cache, "MAX_CACHE_BYTES", 20_000)
    for key in range(5):
        cache.get_or_compute(key, lambda: np.zeros(1000))
    assert 8000 < cache.get_size_bytes() < 20_000

    for entry_path in tmp_path.glob("*.npz"):
        entry_path.write_bytes(entry_path.read_bytes()[:-30])
    assert cache.get_or_compute(4, lambda: np.ones(3)).sum() == 3

    cache.evict_to_size(0)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_value_is_computed_if_cache_directory_cannot_be_created(tmp_path):
    file_path = tmp_path / "notes.txt"
    file_path.write_text("not a directory")
    assert StageCache(file_path / "cache").get_or_compute(1, lambda: np.ones(2)).sum() == 2
