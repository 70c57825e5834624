import dataclasses
import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from fixed_results import fixed_result, report_for
from imaging.dicoms import PATIENT_ID, write_series
from imaging.scans import make_values, organs, save
from planned_runs import finished, planned
from segbanana import InputError, SegBananaError, segment
from segbanana.imaging.io import read_volume
from segbanana.imaging.segmentation import Mask
from segbanana.session.result import Result

FILES = ["case.nii.gz", "case.report.html", "case.report.json"]


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "case.nii.gz"


@pytest.mark.slow
@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".seg.nrrd", ".mha"])
def test_the_labelmap_is_saved_with_both_reports_beside_it(tmp_path, ending):
    result = fixed_result()
    saved = result.save(str(tmp_path / f"case.1{ending}"))

    assert set(contents(tmp_path)) == {f"case.1{ending}", "case.1.report.html", "case.1.report.json"}
    written = sitk.ReadImage(saved.labelmap)
    assert written.GetSpacing() == result.labelmap.GetSpacing() == (1, 1.5, 4)
    assert np.array_equal(sitk.GetArrayFromImage(written).T, result.segmentation.flatten())
    assert json.loads(saved.json.read_bytes())["slices"] == result.report["slices"]


def test_saving_leaves_the_result_as_it_was(out):
    result = fixed_result()
    result.save(out)
    assert result.report == fixed_result().report


def test_the_reports_hold_no_path(out):
    saved = fixed_result().save(out)
    assert out.parent.name not in saved.json.read_text() + saved.html.read_text()


def test_our_own_unchanged_files_are_replaced(out):
    fixed_result().save(out)
    saved = fixed_result(summary="The second run.").save(out)
    assert json.loads(saved.json.read_bytes())["summary"] == "The second run."


def test_files_are_still_ours_after_their_folder_moves(tmp_path):
    (tmp_path / "a").mkdir()
    fixed_result(name="\udcffé.nii").save(tmp_path / "a/case.nii.gz")
    (tmp_path / "a").rename(tmp_path / "b")
    assert "Again" in fixed_result(summary="Again").save(tmp_path / "b/case.nii.gz").html.read_text()


@pytest.mark.parametrize("name", FILES)
def test_a_file_we_did_not_write_needs_overwrite(out, name):
    out.with_name(name).write_text("someone's work")
    with pytest.raises(InputError, match=f"{name} exists.*--overwrite"):
        fixed_result().save(out)
    assert contents(out.parent) == {name: b"someone's work"}

    fixed_result().save(out, overwrite=True)
    assert out.with_name(name).read_bytes() != b"someone's work"


@pytest.mark.parametrize("name", FILES)
def test_a_file_changed_since_needs_overwrite(out, name):
    fixed_result().save(out)
    changed = out.with_name(name)
    changed.write_bytes(changed.read_bytes().replace(b"Found", b"Fixed") + b" ")
    before = contents(out.parent)

    with pytest.raises(InputError, match="--overwrite"):
        fixed_result().save(out)
    assert contents(out.parent) == before


@pytest.mark.slow
@pytest.mark.parametrize("record", ["", "[]", "null", '{"provenance": {"outputs": 3}}', '{"provenance": []}'])
def test_a_damaged_report_vouches_for_nothing(out, record):
    fixed_result().save(out).json.write_text(record)
    with pytest.raises(InputError, match="no intact report"):
        fixed_result().save(out)


def test_another_format_does_not_take_a_labelmaps_report(out):
    fixed_result().save(out)
    with pytest.raises(InputError, match=r"is the report of case\.nii\.gz"):
        fixed_result().save(out.with_name("case.nrrd"))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("scan.nii.gz", "scan.nii.gz"),
        (".", "labels/case1.nii.gz"),
        (".", "masks/case1.nii.gz"),
        (".", "case1/ct.nii.gz"),
        (".", "beside-labels.nii.gz"),
    ],
)
def test_an_input_is_not_replaced_even_with_overwrite(tmp_path, source, target):
    for folder in ("labels/final", "masks", "case1/segmentations"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / target).write_text("an input")
    result = dataclasses.replace(fixed_result(), inputs=(tmp_path / source,))

    with pytest.raises(InputError, match="is an input of this run"):
        result.save(tmp_path / target, overwrite=True)
    assert (tmp_path / target).read_text() == "an input"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("case.txt", "cannot write this format"),
        ("case.png", "holds one 2D image"),
        ("missing/case.nii.gz", "there is no folder"),
        ("folder.nii.gz", "is a folder"),
        ("x" * 300 + ".nii.gz", "cannot be written"),
    ],
)
def test_an_unusable_output_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.nii.gz").mkdir()
    with pytest.raises(InputError, match=cause):
        fixed_result().save(tmp_path / name, overwrite=True)
    assert list(contents(tmp_path)) == ["folder.nii.gz"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_write_that_stops_halfway_leaves_the_earlier_files(out, monkeypatch, failure):
    fixed_result().save(out)
    before = contents(out.parent)

    def write_half(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise failure

    monkeypatch.setattr(Path, "write_text", write_half)
    with pytest.raises(SegBananaError if isinstance(failure, OSError) else KeyboardInterrupt):
        fixed_result(qualities=[0.9] * 5).save(out)
    assert contents(out.parent) == before


@pytest.mark.parametrize("saved_before", [False, True])
def test_if_the_last_file_cannot_move_into_place_none_does(out, monkeypatch, saved_before):
    if saved_before:
        fixed_result().save(out)
    before, replace = contents(out.parent), os.replace

    def refuse_the_record(source, target):
        if target == out.with_name("case.report.json"):
            raise PermissionError(errno.EACCES, "In use by another program")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse_the_record)
    with pytest.raises(SegBananaError, match="In use by another program"):
        fixed_result(qualities=[0.9] * 5).save(out)
    assert contents(out.parent) == before


def test_what_the_format_loses_is_in_the_saved_report(out):
    result = fixed_result()
    masks = {**result.segmentation.masks, "liver": Mask.crop(np.ones(result.volume.grid.shape))}
    saved = dataclasses.replace(result, segmentation=dataclasses.replace(result.segmentation, masks=masks)).save(out)

    (warning,) = json.loads(saved.json.read_bytes())["warnings"]
    assert "labels overlap" in warning
    assert saved.warnings == (warning,)


def test_the_json_is_strict_whatever_numbers_the_report_holds(out):
    saved = fixed_result(usage={"seconds": np.float32(1.5), "loss": float("nan"), "calls": np.arange(2)}).save(out)
    assert json.loads(saved.json.read_bytes())["usage"] == {"seconds": 1.5, "loss": None, "calls": [0, 1]}


@pytest.fixture
def of_dicom(tmp_path):
    """A result on a series whose folder is named after its patient."""
    folder = write_series(tmp_path / PATIENT_ID)
    (folder / "4-90").rename(folder / "slice.dcm")
    volume = read_volume(folder)
    found = organs(volume.grid)
    return Result(volume, found, report_for(found, [0.9] * 6, volume.name), (folder,))


@pytest.mark.slow
def test_a_dicom_slice_is_never_replaced_but_our_own_seg_beside_it_is(of_dicom):
    (folder,) = of_dicom.inputs
    before = contents(folder)
    with pytest.raises(InputError, match=r"\*\*\*.slice\.dcm is an input of this run"):
        of_dicom.save(folder / "slice.dcm", overwrite=True)
    assert contents(folder) == before

    first = of_dicom.save(folder / "seg.dcm").labelmap.read_bytes()
    assert of_dicom.save(folder / "seg.dcm").labelmap.read_bytes() != first  # a new instance UID


def test_a_drawn_folders_masks_are_never_replaced(tmp_path, drawn_only):
    values = make_values()
    scan, liver = save(tmp_path / "scan.nrrd", values), save(tmp_path / "drawn/liver.nrrd", np.ones_like(values))
    with pytest.raises(InputError, match="is an input of this run"):
        segment(scan, drawn=liver.parent).save(liver, overwrite=True)


@pytest.mark.parametrize("name", ["theirs.nrrd", "missing/a.nrrd", "folder.nrrd", "x" * 300 + ".nrrd", "full.nrrd"])
def test_errors_hide_the_patient(of_dicom, monkeypatch, name):
    (folder,) = of_dicom.inputs
    (folder / "theirs.nrrd").write_text("someone's work")
    (folder / "folder.nrrd").mkdir()

    def no_room(path, *_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(Path, "write_text", no_room)
    with pytest.raises(SegBananaError, match=r"\*\*\*") as caught:
        of_dicom.save(folder / name)
    assert PATIENT_ID not in f"{caught.value} {caught.value.__cause__}"


def test_an_error_map_is_saved_if_asked_and_never_outlives_its_labelmap(tmp_path):
    result, path = finished(planned()), tmp_path / "case.nii.gz"
    saved = result.save(path, error_map=True)
    assert saved.error_map == tmp_path / "case.errors.nrrd"
    written, labelmap = sitk.ReadImage(saved.error_map), sitk.ReadImage(path)
    assert np.array_equal(sitk.GetArrayFromImage(written), sitk.GetArrayFromImage(result.error_map()))
    assert (written.GetOrigin(), written.GetDirection()) == (labelmap.GetOrigin(), labelmap.GetDirection())
    assert result.save(path, error_map=True).error_map.exists()
    assert (result.save(path).error_map, saved.error_map.exists()) == (None, False)

    saved.error_map.write_text("someone's own")
    with pytest.raises(InputError, match=r"case\.errors\.nrrd exists"):
        result.save(path, error_map=True)
    result.save(path)
    assert saved.error_map.read_text() == "someone's own"
