import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from cohort.exports import assert_private, rows, run
from imaging.dicoms import GRID, VOXELS, tilted, write_cine, write_series
from imaging.scans import LPS_TO_RAS, make_segmentation, make_values
from segbanana.imaging.io import read_volume, write_segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.measurements import label_rows

VALUES = make_values()
VOXEL_ML = 0.8 * 1.1 * 3 / 1000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save(name, array):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(array, LPS_TO_RAS @ GRID.ijk_to_lps), name)
    return name


def measured(*arguments, status=0):
    result = run("measure", *arguments, "-o", "out.csv", "--overwrite")
    assert result.exit_code == status, result.output
    return rows(Path("out.csv"))


def cells(table, *columns):
    return [tuple(row[column] for column in columns) for row in table]


def itk_statistics(scan, mask):
    (statistics := sitk.LabelIntensityStatisticsImageFilter()).Execute(mask, scan)
    return statistics


def test_the_numbers_are_those_of_simpleitk():
    values = np.random.default_rng(0).integers(0, 3, GRID.shape, dtype=np.uint8) * (VALUES > 0)
    table = measured(save("a.nii.gz", VOXELS), save("mask.nii.gz", values), "--per-slice", "slices.csv")
    scan, mask = sitk.ReadImage("a.nii.gz"), sitk.ReadImage("mask.nii.gz")
    whole, by_slice = itk_statistics(scan, mask), [itk_statistics(scan[:, :, k], mask[:, :, k]) for k in range(6)]
    assert cells(table, "case", "frame", "label") == [("a", "", "label 1"), ("a", "", "label 2")]
    for value, row in enumerate(table, 1):
        held = {k: each for k, each in enumerate(by_slice) if each.HasLabel(value)}
        areas = [each.GetPhysicalSize(value) for each in held.values()]
        expected = [whole.GetPhysicalSize(value) / 1000, whole.GetMean(value), np.mean(areas), max(areas), len(areas)]
        found = [float(row[x]) for x in ("volume_ml", "mean_intensity", "mean_area_mm2", "max_area_mm2", "slices")]
        assert found == pytest.approx(expected, rel=1e-4)
        own = [x for x in rows(Path("slices.csv")) if x["label"] == row["label"]]
        expected = [(k, each.GetPhysicalSize(value), each.GetMean(value)) for k, each in held.items()]
        assert np.allclose(np.array(cells(own, "slice", "area_mm2", "mean_intensity"), float), expected, rtol=1e-4)


def test_uneven_slices_and_a_tilt_are_measured_as_they_lie(folder):
    volume = read_volume(write_series(folder / "ct", places=[0, 1, 2, 3, 6, 9]))
    last = np.zeros(GRID.shape, bool)
    last[:, :, 5] = True
    (row,) = label_rows("a", volume, make_segmentation(volume.grid, end=(1, last)))
    assert row["volume_ml"] == pytest.approx(120 * 3 * VOXEL_ML)
    sheared = Volume(VOXELS, tilted())
    (row,) = label_rows("a", sheared, make_segmentation(sheared.grid, end=(1, last)), axis=0)
    assert row["max_area_mm2"] == pytest.approx(10 * 1.1 * 3)


def test_a_picture_has_no_millimetres():
    for name, array in (("a.png", (VOXELS[:, :, 0] % 200).astype(np.uint8)), ("m.png", VALUES.max(axis=2))):
        sitk.WriteImage(sitk.GetImageFromArray(array.astype(np.uint8).T), name)
    row = measured("a.png", "m.png")[0]
    assert (row["volume_ml"], row["mean_area_mm2"], int(row["voxels"])) == ("", "", (VALUES.max(axis=2) == 2).sum())


def test_folders_pair_by_stem_and_a_bad_case_stops_no_other():
    for case in ("=a", "b", "c", "d"):
        save(f"images/{case}.nii.gz", VOXELS)
    for name, values in (("=a", VALUES), ("b", VALUES[1:]), ("c-labels", VALUES), ("e", VALUES)):
        save(f"masks/{name}.nii.gz", values)
    Path("dataset.json").write_text('{"labels": {"2": "@liver", "3": "kidney"}}')
    table = measured("images", "masks", status=3)
    assert [(row["case"], row["label"], bool(row["error"])) for row in table] == [
        *(("'=a", "'@liver", False), ("'=a", "label 7", False), ("b", "", True)),
        *(("c", "'@liver", False), ("c", "label 7", False), ("e", "", True)),
    ]


def test_one_mask_a_structure_on_a_dicom_series_that_names_its_patient(folder):
    write_series(folder / "Testpatient")
    save("masks/liver.nii.gz", (VALUES == 2).astype(np.uint8))
    assert cells(measured("Testpatient", "masks"), "case", "label") == [("DICOM case 1", "liver")]
    result = run("measure", "Testpatient", save("Testpatient.nii.gz", VALUES[1:]), "-o", "bad.csv")
    assert (result.exit_code, Path("bad.csv").exists()) == (2, False)
    assert_private(result.output)


def test_a_4d_mask_is_measured_frame_by_frame(folder):
    write_cine(folder / "cine", [VOXELS, VOXELS + 10, VOXELS + 20])
    masks = np.stack([VALUES == 2, 0 * VALUES, VALUES > 0], axis=-1).astype(np.uint8)
    table = measured("cine", save("m.nii.gz", masks))
    assert cells(table, "frame", "voxels") == [("0", str((VALUES == 2).sum())), ("2", str((VALUES > 0).sum()))]
    assert float(table[1]["mean_intensity"]) == pytest.approx(VOXELS[VALUES > 0].mean() + 20)
    assert "Say which with --frame N" in run("measure", "cine", save("one.nii.gz", VALUES), "-o", "x.csv").output
    assert cells(measured("cine", "one.nii.gz", "--frame", 1), "frame") == [("1",), ("1",)]


def test_a_partly_labelled_case_gets_no_volume():
    save("set/images/a.nii.gz", VOXELS), save("set/labels/a.nii.gz", VALUES)
    covered = {"label 2": {"axis": 2, "slices": [1, 2]}, "label 7": "all"}
    Path("set/labels/a.coverage.json").write_text(json.dumps({"version": 1, "labels": covered}))
    assert [bool(row["volume_ml"]) for row in measured("set")] == [False, True]


@pytest.mark.slow
def test_a_batch_is_measured_again_after_a_correction(drawn_only):
    volume = read_volume(save("scans/a.nii.gz", VOXELS))
    write_segmentation(make_segmentation(volume.grid, liver=(2, VALUES == 2)), Path("drawn.seg.nrrd"), volume)
    Path("table.csv").write_text(
        "case,image,drawn\nfirst/visit,scans/a.nii.gz,drawn.seg.nrrd\nb,scans/a.nii.gz,drawn.seg.nrrd"
    )
    assert (result := run("batch", "table.csv", "-o", "results")).exit_code == 0, result.output
    columns = ("case", "label", "volume_ml", "mean_area_mm2", "mean_intensity")
    own = cells(rows(Path("results/measurements.csv")), *columns)
    assert sorted(cells(measured("table.csv", "results"), *columns)) == sorted(own)
    save("results/cases/b.nii.gz", 0 * VALUES)
    assert cells(measured("table.csv", "results"), "case", "label", "voxels")[1] == ("b", "liver", "0")
    corrected = make_segmentation(volume.grid, liver=(1, VALUES > 0))
    write_segmentation(corrected, Path("results/cases/b.nii.gz.seg.nrrd"), volume)
    assert float(measured("table.csv", "results")[1]["volume_ml"]) == pytest.approx((VALUES > 0).sum() * VOXEL_ML)


def test_one_label_has_one_spelling_in_the_table():
    for case, name in (("a", "left kidney"), ("b", "Left_Kidney")):
        volume, mask = read_volume(save(f"scans/{case}.nii.gz", VOXELS)), Path(f"masks/{case}.seg.nrrd")
        mask.parent.mkdir(exist_ok=True)
        write_segmentation(make_segmentation(volume.grid, **{name: (1, VALUES > 0)}), mask, volume)
    assert cells(measured("scans", "masks"), "case", "label") == [("a", "left kidney"), ("b", "left kidney")]


def test_no_table_is_replaced_unasked_and_a_key_never():
    pair = save("a.nii.gz", VOXELS), save("m.nii.gz", VALUES)
    Path("key.csv").write_text(content := "case,patient,patient_hash\n")
    Path("plain.csv").write_text("mine")
    for options in (["plain.csv"], ["key.csv", "--overwrite"], ["m.nii.gz", "--overwrite"], ["no/x.csv"]):
        assert run("measure", *pair, "-o", *options).exit_code == 2
    assert (Path("key.csv").read_text(), Path("plain.csv").read_text()) == (content, "mine")
