import gzip
import logging
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from filelock import FileLock

from cohort.exports import OTHER, assert_private, rows, run, write_export
from imaging.dicoms import GRID, PATIENT_ID, VOXELS, image, tilted, write, write_cine, write_series
from segbanana.cohort import importing
from segbanana.cohort.batch.job import Options
from segbanana.cohort.batch.listing import list_cases
from segbanana.evaluation.patients import read_patients
from segbanana.imaging.io import read_frames, read_volume
from segbanana.imaging.segmentation import Mask


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def imported(*options, status=0):
    result = run("import", "pacs", "-o", "study", *options)
    assert result.exit_code == status, result.output
    assert_private(result.output)
    return result.output


def scans(folder):
    return {row["case"]: folder / "study" / row["image"] for row in rows(folder / "study/cases.csv")}


def test_a_tree_becomes_a_study_that_names_nobody(folder, caplog):
    caplog.set_level(logging.WARNING)
    write_export(folder / "pacs")
    assert "1 left out" in imported()
    table, key = rows(folder / "study/cases.csv"), rows(folder / "study-key.csv")
    assert sorted(row["description"] for row in table) == ["Chest *** ***", "Liver ***, as for ***", "T2 ***"]
    for path in scans(folder).values():
        volume = read_volume(path)
        assert np.array_equal(volume.voxels, VOXELS)
        assert volume.grid.matches(GRID)
        assert_private(path.name, gzip.decompress(path.read_bytes())[:352].decode("latin-1"))
    assert_private((folder / "study/cases.csv").read_text("utf-8"), caplog.text)
    patients = read_patients(folder / "study/cases.csv", scans(folder))
    for source in ("study", "study/cases.csv"):  # as `batch` reads them
        cases, warnings = list_cases(folder / source, lambda _: Options())
        assert ({case.name: case.image for case in cases}, warnings) == (scans(folder), [])
    assert sorted(row["patient_id"] for row in key) == ["0077123", "0077123", PATIENT_ID]
    assert len({(row["patient_id"], patients[row["case"]]) for row in key}) == len(set(patients.values())) == 2


def test_listing_reads_no_pixels_and_writes_nothing(folder, monkeypatch):
    write_export(folder / "pacs")
    monkeypatch.setattr("segbanana.imaging.io.dicom.series.stored_values", pytest.fail)
    result = run("import", "pacs", "--modality", "ct")
    assert 'listed    CT "Chest *** ***" 12×10×6' in result.output
    assert 'left out  MR "T2 ***" 12×10×6' in result.output
    assert_private(result.output)
    assert [path.name for path in folder.iterdir()] == ["pacs"]


def test_filters_choose_by_modality_and_description(folder):
    write_export(folder / "pacs")
    assert "No series was imported" in imported("--modality", "MR", "--description", "liver", status=2)
    imported("--modality", "CT", "--description", "LIVER", "--description", "t2")
    assert [row["description"][:5] for row in rows(folder / "study/cases.csv")] == ["Liver"]


def test_pseudonyms_are_random_and_last_when_more_data_arrives(folder):
    write_export(folder / "pacs")
    imported()
    before, key = {case: path.stat().st_mtime_ns for case, path in scans(folder).items()}, folder / "study-key.csv"
    assert run("import", "pacs", "-o", "other").exit_code == 0
    assert not before.keys() & {row["case"] for row in rows(folder / "other/cases.csv")}

    # A spreadsheet strips zeros and may use semicolons, and people add columns.
    lines = key.read_text("utf-8").replace("0077123", "77123").replace("mueller,", "mueller").splitlines()
    key.write_text("\n".join(f"{line.replace(',', ';')};mine" for line in lines), "utf-8")
    (folder / "pacs/MUELLER_77123").rename(folder / "pacs/moved")
    write_series(folder / "pacs/0 new", series=2, **OTHER | {"StudyInstanceUID": "1.2.3"})
    assert "3 kept" in imported()
    (new,) = scans(folder).keys() - before.keys()
    assert {new[:-1] + "1", new[:-1] + "2"} < before.keys()
    assert before == {case: scans(folder)[case].stat().st_mtime_ns for case in before}
    assert [row["mine"] for row in rows(key)] == ["mine"] * 3 + [""]


def test_the_key_is_never_inside_the_study_nor_replaced_nor_made_anew(folder):
    write_export(folder / "pacs")
    assert "cannot be inside" in imported("--key", "study/key.csv", status=2)
    (other := folder / "results.csv").write_text("case,dice\na,0.9\n")
    imported("--key", other, status=2)
    assert other.read_text() == "case,dice\na,0.9\n"
    imported()
    with FileLock(folder / "study-key.csv.lock"):
        assert "Another import" in imported(status=2)
    (folder / "study-key.csv").rename(folder / "safe.csv")
    assert "this key does not list" in imported(status=2)
    assert "3 kept" in imported("--key", "safe.csv")


def test_an_interrupted_import_resumes_under_the_same_names(folder, monkeypatch):
    write_export(folder / "pacs")
    convert, done = importing.convert, []

    def once(stack):
        done.append(stack)
        if len(done) == 2:
            raise KeyboardInterrupt
        return convert(stack)

    monkeypatch.setattr(importing, "convert", once)
    imported(status=130)
    named = [row["case"] for row in rows(folder / "study-key.csv")]
    assert "1 kept" in imported()
    assert (list(scans(folder))[:2], len(done)) == (named, 4)


@pytest.mark.slow
@pytest.mark.parametrize("length", [-20, -252, 200], ids=["in the pixels", "before the pixels", "in the header"])
def test_a_damaged_file_fails_alone_and_is_not_named(folder, length):
    write_export(folder / "pacs")
    file = folder / "pacs/MUELLER_77123/secret2-90"
    file.write_bytes((whole := file.read_bytes())[:length])
    output = imported(status=3)
    assert "1 failed" in output
    if length > 0:  # nothing tells which series it is of
        assert "a slice may be missing" in output
        assert rows(folder / "study-key.csv")[-1]["source"] == str(file)
    else:
        assert len(scans(folder)) == 2
    file.write_bytes(whole)
    assert ("not those that were imported" if length > 0 else "1 imported") in imported(status=3 * (length > 0))


def test_one_id_with_two_names_is_pointed_out(folder):
    write_series(folder / "pacs/a")
    write_series(folder / "pacs/b", **OTHER | {"PatientID": PATIENT_ID})
    assert "several names" in imported()


def test_patients_without_ids_stay_apart_even_with_the_same_uids(folder):
    write_series(folder / "pacs/a", PatientID="")
    write_series(folder / "pacs/b", PatientID="", PatientName="Beispiel\0^Max")
    imported()
    assert "2 kept" in imported()
    assert len({row["patient"] for row in rows(folder / "study/cases.csv")}) == 2


@pytest.mark.parametrize("series_of", [lambda k: 4, lambda k: 10 + k], ids=["one series", "one a slice"])
def test_cine_stays_one_4d_case(folder, series_of):
    write_cine(folder / "pacs", frames := [VOXELS, VOXELS // 2, VOXELS // 3], series_of)
    imported()
    (path,) = scans(folder).values()
    assert np.array_equal([volume.voxels for volume in read_frames(path)], frames)


@pytest.mark.parametrize(("slope", "frames"), [(1, 1), (0.5, 2)])
def test_a_gantry_tilt_is_kept_where_itk_sees_it(folder, slope, frames):
    for time in range(frames):
        write_series(folder / f"pacs/{time}", VOXELS + time, tilted(), RescaleSlope=slope, TriggerTime=time)
    imported()
    (path,) = scans(folder).values()
    expected = [(VOXELS + time + 1024) * slope - 1024 for time in range(frames)]
    assert np.array_equal([volume.voxels for volume in read_frames(path)], expected)
    corner = sitk.ReadImage(path).TransformIndexToPhysicalPoint((11, 9, 5))
    assert corner == pytest.approx(tilted().to_lps((11, 9, 5)), abs=1e-3)


def test_uneven_slices_are_interpolated_so_that_millilitres_hold(folder):
    write_series(folder / "pacs", places=[0, 1, 2, 3, 5, 6])
    assert "interpolated to 7 slices, 3 mm apart" in imported()
    assert rows(folder / "study/cases.csv")[0]["slices"] == "7"
    volume = read_volume(*scans(folder).values())
    assert np.array_equal(np.delete(volume.voxels, 4, axis=2), VOXELS)
    assert volume.voxels[:, :, 4] == pytest.approx(VOXELS[:, :, 3:5].mean(axis=2), abs=0.501)
    assert volume.millilitres(Mask.crop(np.ones(volume.grid.shape))) == pytest.approx(120 * 0.88 * 21 / 1000, 1e-4)


@pytest.mark.parametrize(("frames", "colour"), [(1, False), (3, False), (3, True), (1, True)])
def test_ultrasound_gets_no_made_up_spacing(folder, frames, colour):
    bare = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    dataset = image(VOXELS[:, :, :frames], Modality="US", NumberOfFrames=frames, BurnedInAnnotation="YES", **bare)
    if colour:
        dataset.update({"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0})
        dataset.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7})
        dataset.PixelData = np.random.default_rng(0).bytes(360 * frames)
    source = write(dataset, folder / "pacs/us.dcm")
    assert "burnt into the pixels" in imported()
    found = read_frames(*scans(folder).values())
    assert np.array_equal([x.voxels for x in found], [x.voxels for x in read_frames(source)])
    assert not found[0].grid.physical


def test_an_export_without_images_is_refused_without_its_path(folder):
    shutil.copy(__file__, (source := folder / "Testpatient").mkdir() or source)
    for path in (source, source / "missing"):
        result = run("import", path)
        assert result.exit_code == 2
        assert_private(result.output)
