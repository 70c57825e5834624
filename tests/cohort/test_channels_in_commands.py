"""Cases with two channels, with runs that threshold the last channel so that no model loads."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from cohort.batch_helpers import ML_A_COLUMN, batch, column, heart, in_this_process, ran, save, table, thresholded
from cohort.exports import run
from segbanana import Session
from segbanana.cache import DiskCache
from segbanana.cohort.purging import contents
from segbanana.datasets.folder import read_supports
from segbanana.imaging.identity import scan_id


def channels(columns):
    """Only the second shows how wide the heart is."""
    return heart(1) * (100 + columns), heart(columns) * 25


def save_case(stem, columns):
    for number, voxels in enumerate(channels(columns)):
        save(f"{stem}_{number:04}.nii.gz", voxels.astype(np.uint8))


def volumes(rows=None):
    return {row["case"]: round(float(row["volume_ml"]) / ML_A_COLUMN) for row in rows or table()}


def warnings(report="out.report.json"):
    return " ".join(json.loads(Path(report).read_text())["warnings"])


@pytest.fixture(autouse=True)
def sessions(tmp_path, monkeypatch):
    """Those that ran."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(tmp_path))
    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("gc.collect", lambda: 0)
    in_this_process(monkeypatch)
    for name, columns in (("supports/images/x", 8), ("supports/images/y", 9), ("scans/a", 2), ("scans/b", 3)):
        save_case(name, columns)
    save("supports/labels/x.nii.gz", heart(8))
    save("supports/labels/y.nii.gz", heart(9))
    Path("supports/dataset.json").write_text('{"labels": {"heart": 4}, "channel_names": {"0": "CT", "1": "PET"}}')
    done = []

    def last_channel(self, context=None):
        done.append(self)
        whole, self.volume = self.volume, replace(self.volume, voxels=self.volume.channels[-1])
        result, self.volume = thresholded(self), whole
        return replace(result, volume=whole, report=result.report | {"warnings": self._warnings})

    monkeypatch.setattr(Session, "run", last_channel)
    return done


def counts(session):
    return {len(each.volume.channels) for each in (session, *session._supports)}


@pytest.mark.parametrize("name", ["scans/a_0000.nii.gz", "both.nii.gz"])
@pytest.mark.parametrize(("option", "count"), [((), 2), (("--channel", "1"), 1)])
def test_segment_reads_the_channels_that_the_supports_have(sessions, name, option, count):
    save("both.nii.gz", np.stack(channels(2), axis=-1))
    done = run("segment", name, "--supports", "supports", "-o", "out.nii.gz", *option)
    assert done.exit_code == 0, done.output
    assert np.array_equal(sessions[0].volume.channels, channels(2)[-count:])
    assert (counts(sessions[0]), warnings()) == ({count}, "")


def test_a_channel_is_never_written_over():
    done = run("segment", "scans/a_0000.nii.gz", "--supports", "supports", "-o", "scans/a_0001.nii.gz", "--overwrite")
    assert (done.exit_code, ran()) == (2, [])


def test_a_scan_with_one_channel_gets_the_very_supports_that_channel_0_gives():
    session = Session(sitk.ReadImage("scans/a_0000.nii.gz"), supports="supports")
    assert session._warnings == ["image has 1 of the supports' 2 channels, so only the first is used."]
    alone = read_supports("supports", channel=0).cases
    assert [case.digest for case in session._supports] == [case.digest for case in alone]
    assert not {case.digest for case in alone} & {case.digest for case in read_supports("supports").cases}


def test_supports_keep_only_the_channels_that_all_have():
    both = Session("scans/a_0000.nii.gz", supports="supports").volume
    Path("supports/images/y_0001.nii.gz").unlink()
    supports = read_supports("supports")
    assert (supports.channel_count, supports.channel_names) == (1, ("CT",))
    assert "y_0001.nii.gz: no such file" in supports.warnings[0]
    assert "Support y has 1 of the supports' 2 channels" in supports.warnings[1]
    session = Session(both, supports=supports)
    assert counts(session) == {1}
    assert "The supports have 1 of the 2 channels of a_0000.nii.gz" in session._warnings[-1]


def test_numbered_supports_with_a_labelmap_each_are_separate_cases():
    save_case("flat/images/x", 8)
    for number in range(2):
        save(f"flat/labels/x_{number:04}.nii.gz", heart(8))
    shutil.copy("supports/dataset.json", "flat")
    supports = read_supports("flat")
    assert np.array_equal([case.volume.channels for case in supports.cases], [[each] for each in channels(8)])


@pytest.mark.slow
def test_a_batch_takes_the_channels_for_one_case_and_redoes_it_when_any_changes():
    assert batch().exit_code == 0
    assert (volumes(), ran()) == ({"a": 2, "b": 3}, ["a_0000", "b_0000"])
    save("scans/b_0001.nii.gz", heart(5) * 25)
    assert batch().exit_code == 0
    assert (volumes(), ran()) == ({"a": 2, "b": 5}, ["b_0000"])
    save("supports/images/x_0001.nii.gz", heart(8) * 26)
    assert batch().exit_code == 0
    assert ran() == ["a_0000", "b_0000"]
    assert run("measure", "scans", "out", "-o", "again.csv").exit_code == 0
    assert [line.split(",")[0] for line in Path("again.csv").read_text().splitlines()[1:]] == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize(("channel", "expected"), [(0, {"a": 1, "b": 1}), (1, {"a": 2, "b": 3})])
def test_a_batch_of_one_chosen_channel(channel, expected):
    assert batch(f"scans --supports supports -o out --channel {channel}").exit_code == 0
    assert volumes() == expected


@pytest.mark.slow
def test_a_batch_measures_the_corrected_mask_of_a_4d_case():
    save("whole/c.nii.gz", np.stack(channels(4), axis=-1))
    assert batch("whole --supports supports -o out").exit_code == 0
    assert volumes() == {"c": 4}
    save("out/cases/c.nii.gz", heart(6))
    assert batch("whole --supports supports -o out").exit_code == 0
    assert (volumes(), column("status")) == ({"c": 6}, {"c": "corrected"})


@pytest.mark.slow
def test_with_one_channel_supports_numbered_scans_stay_separate_cases():
    save("flat/images/x.nii.gz", heart(8) * 25)
    save("flat/labels/x.nii.gz", heart(8))
    Path("flat/dataset.json").write_text('{"labels": {"heart": 4}}')
    assert batch("scans --supports flat -o out").exit_code == 0
    assert sorted(volumes()) == ["a_0000", "a_0001", "b_0000", "b_0001"]


def test_evaluate_gives_each_run_both_channels(sessions):
    done = run("evaluate", "--supports", "supports", "-o", "out")
    assert done.exit_code == 0, done.output
    assert [counts(session) for session in sessions] == [{2}, {2}]


@pytest.mark.parametrize("channel", [0, 1])
def test_a_purge_of_either_file_removes_what_came_from_both(channel):
    cache = DiskCache("features", 1)
    for key, voxels in zip(("aa", "bb", "cc"), (*channels(2), channels(3)[1]), strict=True):
        cache.put(key * 32, {"a": np.arange(3)}, [scan_id(voxels)])
    assert run("cache", "--purge", f"scans/a_{channel:04}.nii.gz").exit_code == 0
    assert [entry.path.stem for entry in contents()] == ["cc" * 32]
