import os

import numpy as np
import pytest

from segbanana.cache import DiskCache, content_key

ARRAYS = {"a": np.arange(1000, dtype=np.float16).reshape(10, 100).T}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBANANA_CACHE", str(folder := tmp_path / "caché 缓存"))
    return folder


def test_an_entry_is_read_back_by_another_cache_object():
    DiskCache("x", 1).put("abc", ARRAYS)
    assert np.array_equal(DiskCache("x", 1).get("abc")["a"], ARRAYS["a"])
    assert DiskCache("x", 1).get("abd") is None


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:900] + b"\xff\xff" + b[902:]])
def test_a_damaged_entry_is_a_miss(folder, damage):
    DiskCache("x", 1).put("abc", ARRAYS)
    (path,) = folder.rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert DiskCache("x", 1).get("abc") is None


def test_the_entries_used_longest_ago_go_first(folder):
    cache = DiskCache("x", 5000 / 1e9)
    for key in ("old", "used"):
        cache.put(key, ARRAYS)
    for path in folder.rglob("*.safetensors"):
        os.utime(path, (1000, 1000))
    cache.get("used")
    cache.put("new", ARRAYS)
    assert {path.stem for path in folder.rglob("*.safetensors")} == {"used", "new"}


def test_a_cache_that_cannot_be_written_is_only_a_miss(folder):
    folder.write_text("a file is in the way")
    (cache := DiskCache("x", 1)).put("abc", ARRAYS)
    assert cache.get("abc") is None


def test_keys_follow_content_and_not_memory_layout():
    array = np.arange(6).reshape(2, 3)
    assert content_key(array) == content_key(np.asfortranarray(array))
    assert (
        len({content_key(array), content_key(array.reshape(3, 2)), content_key(array, "m"), content_key(array + 1)})
        == 4
    )
