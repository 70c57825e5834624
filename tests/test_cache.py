import os
import subprocess
import sys

import numpy as np
import pytest

from imaging.scans import ORDERS
from segbanana.cache import DiskCache, content_key
from segbanana.imaging.identity import scan_id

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


def test_a_damaged_entry_is_replaced_by_the_next_write(folder):
    (cache := DiskCache("x", 1)).put("abc", ARRAYS)
    next(folder.rglob("*.safetensors")).write_bytes(b"damaged")
    cache.put("abc", ARRAYS)
    assert np.array_equal(cache.get("abc")["a"], ARRAYS["a"])


WORKER = """
import sys
import numpy as np
from segbanana.cache import DiskCache
cache, hits = DiskCache("x", 500_000 / 1e9), 0
print(flush=True), sys.stdin.readline()
for turn in range(200):
    key = turn * 7 % 9
    cache.put(f"key{key}", {"a": np.full(10_000, key)}, [sys.argv[1]])
    for other in range(9):
        if arrays := cache.get(f"key{other}"):
            assert (arrays["a"] == other).all()
            hits += 1
assert hits
"""


@pytest.mark.slow
def test_processes_that_write_read_and_trim_at_once_see_only_whole_entries(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, owner], **pipes) for owner in "ab"]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close(), worker.stdout.close()
    assert [worker.wait(120) for worker in workers] == [0, 0]
    assert 0 < sum(path.stat().st_size for path in folder.rglob("*.safetensors")) <= 500_000
    assert not list(folder.rglob(".*"))


def test_claims_go_some_time_after_their_entries(folder):
    cache = DiskCache("x", 3000 / 1e9)
    cache.put("old", ARRAYS, ["a"])
    for path in folder.rglob("*.*"):
        os.utime(path, (1000, 1000))
    cache.put("new", ARRAYS, ["a"])
    assert [path.name for path in folder.rglob("*.claim")] == ["x.new.claim"]


def test_an_entry_whose_owner_cannot_be_recorded_is_not_stored(folder):
    (folder / "v1/owners").mkdir(parents=True)
    (folder / "v1/owners/b").touch()
    DiskCache("x", 1).put("abc", ARRAYS, ["a", "b"])
    assert not list(folder.rglob("*.*"))


@pytest.mark.parametrize("shape", [(70, 41, 9), (300, 211, 1), (40, 30, 1, 3)])
def test_a_scan_has_one_name_however_it_is_stored(shape):
    voxels = np.random.default_rng(0).integers(0, 255, shape).astype(np.int16)
    assert {scan_id(order.apply(voxels).astype(np.float32)) for order in ORDERS} == {scan_id(voxels)}
    assert scan_id(voxels) != scan_id(np.random.default_rng(1).integers(0, 255, shape))


def test_an_entry_of_an_unknown_type_is_a_miss(folder):
    cache = DiskCache("features", 1)
    cache.put("ab", {"x": np.ones(4, np.float16)})
    (path,) = folder.rglob("*.safetensors")
    header = b'{"x":{"dtype":"BF16","shape":[4],"data_offsets":[0,8]}}'
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(8))
    assert cache.get("ab") is None
