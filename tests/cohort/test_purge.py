import os
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from cohort.exports import run
from gemini.stand_in import StandIn, encoded, image_part, reply
from imaging.dicoms import VOXELS, write_cine, write_series
from imaging.scans import make_grid
from phantoms import patient, support, supports
from segbanana import Settings, calibrate, segment
from segbanana.cache import SCRATCH_PREFIX, DiskCache
from segbanana.cohort.purging import contents
from segbanana.context import RunContext
from segbanana.datasets.scratch import Scratch
from segbanana.datasets.support_set import SupportSet
from segbanana.engines.gemini.prompts import Prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.identity import scan_id
from segbanana.models.features import load_models

ARRAYS = {"a": np.arange(10)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def cache(*arguments):
    result = run("cache", *arguments)
    assert result.exit_code == 0, result.output
    return result.output


def purge(volume):
    """By a copy with another name, axis order and header."""
    nib.save(nib.Nifti1Image(volume.voxels[::-1].swapaxes(0, 1), np.eye(4)), "scan.nii")
    return cache("--purge", "scan.nii")


def keys():
    return {entry.path.stem for entry in contents()}


@pytest.mark.slow
def test_a_purged_support_leaves_only_the_other_ones_features(request):
    load_models.cache_clear()  # warm models write to the folder that they started with
    request.addfinalizer(load_models.cache_clear)
    (query, _), (scan, truth), other = (patient(seed, (72, 64, 1), ["bright"]) for seed in range(3))
    oblique = make_grid(scan.grid.shape, scan.grid.spacing, (0, 0, 30))  # so that it is turned to face the query
    cases = support(replace(scan, grid=oblique), replace(truth, grid=oblique)), support(*other)
    segment(query, supports=SupportSet.of(cases), labels=["bright"], settings=Settings(agent={"rounds": 1}))
    ours, theirs = (scan_id(case.volume.voxels) for case in cases)
    before = contents()
    kinds = {("features", frozenset([ours])), ("features", frozenset([theirs])), ("atlases", frozenset([ours, theirs]))}
    assert {(entry.kind, entry.owners) for entry in before} == kinds
    assert "does not record" not in purge(scan)
    assert set(contents()) == {entry for entry in before if entry.owners == {theirs}}
    assert not list(Path("cache").rglob(ours))


def test_a_trial_goes_with_any_case_that_took_part(monkeypatch):
    monkeypatch.setattr(
        "segbanana.session.calibrating.Session.run", lambda *_: SimpleNamespace(report={"slice_axis": 2})
    )
    monkeypatch.setattr("segbanana.session.calibrating.held_out_of", lambda *_: {})
    monkeypatch.setattr("segbanana.session.calibrating.fold_of", lambda *_: {"bright": np.ones((4, 4))})
    calibrate(cases := supports(1, 2, 3))
    purge(patient(4)[0])
    assert [entry.kind for entry in contents()] == ["trials"] * 3
    purge(cases.cases[0].volume)
    assert not contents()


def test_hosted_replies_go_with_their_scan(monkeypatch):
    with StandIn() as gemini:
        for name, value in gemini.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("SEGBANANA_ALLOW_HOSTED", raising=False)
        gemini.script["paint"] = lambda _: reply(image_part(encoded(np.zeros((8, 8, 3), np.uint8), (8, 8))))
        service, scans = Service(Settings()), [patient(seed)[0] for seed in range(2)]

        def calls_made():
            before = len(gemini.calls)
            for number, scan in enumerate(scans):
                service.about(scan.voxels)
                service.each(lambda n: service.paint(Prompt("paint", "Paint.", ()), n), [number], RunContext())
            return len(gemini.calls) - before

        assert (calls_made(), calls_made()) == (2, 0)
        purge(scans[0])
        assert calls_made() == 1


def test_entries_without_an_owner_go_too_and_that_is_said():
    store, scan = DiskCache("features", 1), patient(0)[0]
    store.put("earlier", ARRAYS), store.put("adopted", ARRAYS), store.put("shared", ARRAYS, ["another"])
    store.get("adopted", ["another"]), store.get("shared", [scan_id(scan.voxels)])
    assert "what does not record its scan: 1 entry" in cache()
    assert "an earlier version's entries:\n  1 entry" in purge(scan)
    assert keys() == {"adopted"}


def test_every_series_and_frame_of_a_dicom_folder_is_purged(folder):
    write_cine(folder / "study", [VOXELS, VOXELS // 2])
    write_series(folder / "study/ct", VOXELS // 3, series=9)
    for n in (1, 2, 3, 4):
        DiskCache("features", 1).put(f"key{n}", ARRAYS, [scan_id(VOXELS // n)])
    cache("--purge", "study")
    assert keys() == {"key4"}


def test_a_damaged_series_keeps_no_other_in_the_cache_and_is_told(folder):
    write_series(folder / "study/whole", VOXELS)
    damaged = next(write_series(folder / "study/cut", VOXELS // 2, series=9).iterdir())
    damaged.write_bytes(damaged.read_bytes()[:-20])
    for n in (1, 2):
        DiskCache("features", 1).put(f"key{n}", ARRAYS, [scan_id(VOXELS // n)])
    result = run("cache", "--purge", "study")
    assert (result.exit_code, "could not be read" in result.stderr, keys()) == (3, True, {"key2"})


def test_a_purge_that_finds_nothing_says_so():
    DiskCache("features", 1).put("key", ARRAYS, [scan_id(VOXELS)])
    told = purge(patient(0)[0])
    assert ("nothing in the cache came from" in told, "Removed" in told, keys()) == (True, False, {"key"})


def test_no_scratch_copy_outlasts_a_purge(folder):
    held = Scratch().store(VOXELS)
    assert np.array_equal(held, VOXELS)
    assert os.name == "nt" or not list((folder / "tmp").iterdir())  # Windows deletes it when its process ends
    left, in_use = (Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX)) for _ in range(2))
    (left / "pixels.dcm").touch()
    os.utime(left, (1000, 1000))
    purge(patient(0)[0])
    assert (left.exists(), in_use.exists()) == (False, True)


def test_clearing_removes_our_files_alone_and_an_unreadable_scan_removes_nothing(folder):
    DiskCache("atlases", 1).put("abc", {"a": np.zeros(2_000_000, np.uint8)}, ["a"])
    (mine := folder / "cache/v1/model.safetensors").touch()
    assert run("cache", "--purge", "missing.nii.gz").exit_code == 2
    assert f"Folder    {folder / 'cache'}\nLimit     10 GB\nHeld      1 entry, 2.0 MB" in cache()
    cache("--clear")
    assert [path for path in (folder / "cache").rglob("*") if path.is_file()] == [mine]


def test_a_file_that_cannot_be_removed_fails_the_purge(monkeypatch):
    def refuse(path, **_):
        raise PermissionError(13, "Permission denied", str(path))

    DiskCache("features", 1).put("abc", ARRAYS, ["a"])
    monkeypatch.setattr(Path, "unlink", refuse)
    result = run("cache", "--clear")
    assert (result.exit_code, "part of the cache was left" in result.output) == (1, True)
