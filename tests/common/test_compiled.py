import errno

import pytest
from numba.core.caching import IndexDataCacheFile

from marl.common import compiled


def double(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "cache_folder", lambda package: tmp_path)
    return tmp_path


def was_loaded():
    function = compiled.jit(double)
    assert function(21) == 42
    return bool(function.stats.cache_hits)


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["emptied", "cut", "overwritten"])
def test_a_damaged_cache_is_rebuilt(cache, kind, damage):
    assert not was_loaded()
    (file,) = cache.rglob(f"*.{kind}")
    data = file.read_bytes()
    start, end = data[: len(data) // 8], data[len(data) // 8 + 64 :]
    file.write_bytes({"emptied": b"", "cut": start, "overwritten": start + b"x" * 64 + end}[damage])
    assert not was_loaded()
    assert was_loaded()


def test_a_cache_on_a_full_disk_only_costs_time(cache, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", fail)
    assert not was_loaded()
