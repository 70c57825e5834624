import errno
import gc
import os
import tempfile
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

from imaging.scans import make_grid, make_values, make_volume, save
from segbanana.datasets import case_store, folder_case, scratch
from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError, SegBananaError
from supports.folders import make_folder, table, write_json


def aged(folder):
    for path in folder.rglob("*.*"):
        os.utime(path, (1e9, 1e9))
    return folder


@pytest.fixture
def reads(monkeypatch):
    """The ids of the cases that were decoded."""
    ids, read_case = [], folder_case.read_case
    monkeypatch.setattr(folder_case, "read_case", lambda id, *a, **k: ids.append(id) or read_case(id, *a, **k))
    return ids


def test_only_a_changed_case_is_read_again(tmp_path, reads):
    first = read_supports(aged(make_folder(tmp_path)))
    assert read_supports(tmp_path).cases[0].volume.voxels is first.cases[0].volume.voxels
    assert reads == ["a", "b"]
    save(tmp_path / "labels/b.nii.gz", make_values(spleen=0))
    assert list(read_supports(tmp_path).cases[1].coverage) == ["liver"]
    assert reads == ["a", "b", "b"]


@pytest.mark.parametrize("ending", [".nii", ".mhd"])
def test_a_correction_of_the_same_size_is_noticed_at_once(tmp_path, ending):
    make_folder(tmp_path, ids="a", ending=ending)
    for shift in range(3):
        values = np.roll(make_values(), shift, axis=0)
        save(tmp_path / f"labels/a{ending}", values)
        assert np.array_equal(read_supports(tmp_path).cases[0].segmentation.flatten(), values)


def test_new_names_and_new_coverage_are_noticed(tmp_path):
    read_supports(aged(make_folder(tmp_path)))
    write_json(tmp_path / "dataset.json", {"labels": {"2": "heart", "7": "lung"}})
    assert table(read_supports(tmp_path)) == {"heart": 2, "lung": 7}
    write_json(tmp_path / "labels/a.coverage.json", {"version": 1, "labels": {"lung": "all"}})
    assert list(read_supports(tmp_path).cases[0].coverage) == ["lung"]


def test_a_broken_case_does_not_cost_the_others(tmp_path, reads):
    (make_folder(tmp_path) / "labels/b.nii.gz").write_bytes(b"junk")
    with pytest.raises(InputError):
        read_supports(aged(tmp_path))
    save(tmp_path / "labels/b.nii.gz", make_values())
    assert len(read_supports(tmp_path).cases) == 2
    assert reads == ["a", "b", "b"]


def test_one_job_cannot_change_the_next_jobs_supports(tmp_path):
    case = read_supports(make_folder(tmp_path)).cases[0]
    for array in (case.volume.voxels, case.segmentation.masks["liver"].inside):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.slow
def test_removed_cases_and_old_folders_are_let_go(tmp_path):
    kept = [weakref.ref(case.volume) for case in read_supports(aged(make_folder(tmp_path / "first"))).cases]
    (tmp_path / "first/labels/b.nii.gz").unlink()
    read_supports(tmp_path / "first")
    gc.collect()
    assert [volume() is None for volume in kept] == [False, True]
    for name in "xyz":
        read_supports(make_folder(tmp_path / name))
    gc.collect()
    assert kept[0]() is None


def test_a_folder_larger_than_the_budget_is_whole_but_not_in_memory(tmp_path, monkeypatch, reads):
    grid = make_grid((64, 64, 32))
    scans = [make_volume(grid, seed).voxels for seed in range(10)]
    for index, voxels in enumerate(scans):
        save(tmp_path / f"images/{index}.nii", voxels)
        save(tmp_path / f"labels/{index}.nii", make_values(grid.shape))
    monkeypatch.setattr(case_store, "RESIDENT_BYTES", int(2.5 * scans[0].nbytes))
    monkeypatch.setattr(scratch, "FILE_BYTES", 3 * scans[0].nbytes)
    tracemalloc.start()
    try:
        read_supports(aged(tmp_path))
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4 * scans[0].nbytes
    for case, voxels in zip(read_supports(tmp_path).cases, scans, strict=True):
        assert np.array_equal(case.volume.voxels, voxels)
        assert np.array_equal(case.segmentation.flatten(), make_values(grid.shape))
    assert len(reads) == 10


def test_no_room_for_scratch_files_is_explained(tmp_path, monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(case_store, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(SegBananaError, match=r"Support a: .*No space left"):
        read_supports(make_folder(tmp_path))


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="counts open files in /dev/fd")
def test_many_arrays_share_few_open_files_and_give_them_back(monkeypatch):
    def open_files():
        gc.collect()
        return len(list(Path("/dev/fd").iterdir()))

    monkeypatch.setattr(scratch, "FILE_BYTES", 64 * 200)
    before, store = open_files(), scratch.Scratch()
    arrays = [np.arange(n, n + 6).reshape((2, 3), order="CF"[n % 2]) for n in range(1000)]
    held = [store.store(array) for array in arrays]
    assert open_files() <= before + 6
    assert all(map(np.array_equal, held, arrays))
    assert not any(array.flags.writeable for array in held)
    del held, store
    assert open_files() <= before
