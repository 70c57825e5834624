import errno
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given

from imaging.dicoms import GRID, PATIENT_ID, VOXELS, image, tilted, write, write_cine, write_enhanced, write_series
from imaging.scans import grids, itk_grid, make_grid, make_values, make_volume, organs, save
from segbanana.errors import InputError
from segbanana.imaging.io import read_frames, read_segmentation, read_volume, write_segmentation

FRAMES = [make_volume(seed=seed).voxels for seed in range(3)]
UNPLACED = {"ImagePositionPatient": None, "ImageOrientationPatient": None}


def by_itk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def assert_scan(volume, voxels=VOXELS, grid=GRID):
    assert np.array_equal(volume.voxels, voxels)
    assert volume.grid.matches(grid)


@given(grids)
def test_a_series_is_sorted_by_position_as_itk_reads_it(tmp_path_factory, grid):
    voxels = make_volume(grid).voxels
    folder = write_series(tmp_path_factory.mktemp("series"), voxels, grid)
    volume, itk = read_volume(folder), by_itk(folder)
    assert_scan(volume, voxels, grid)
    assert_scan(volume, sitk.GetArrayFromImage(itk).T, itk_grid(itk))
    assert (volume.name, volume.modality, volume.warnings) == ("DICOM series 4", "CT", ())


def test_subfolders_copies_litter_and_odd_paths_change_nothing(tmp_path):
    folder = write_series(tmp_path / "étude 肝" / "DICOM" / "S1")
    shutil.copy(folder / "4-88", folder / "4-88 (copy)")
    (folder / "._4-88").write_bytes((folder / "4-88").read_bytes()[:200])
    (folder / "README.txt").write_text("viewer")
    assert_scan(read_volume(tmp_path / "étude 肝"))


def test_files_without_a_preamble_are_read(tmp_path):
    for path in write_series(tmp_path).iterdir():
        data = path.read_bytes()
        path.write_bytes(data[data.index(b"\x08\0\x05\0CS") :])
    assert_scan(read_volume(tmp_path))


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000"])
def test_compressed_slices_give_the_same_hounsfield_units(tmp_path, codec):
    grid = make_grid((40, 36, 2))
    voxels = make_volume(grid).voxels
    for path in write_series(tmp_path / "series", voxels, grid).iterdir():
        dataset, packed = pydicom.dcmread(path), str(tmp_path / "packed.dcm")
        sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), packed, useCompression=True, compressor=codec)
        donor = pydicom.dcmread(packed)
        assert donor.file_meta.TransferSyntaxUID.is_compressed
        dataset["PixelData"], dataset.file_meta.TransferSyntaxUID = (
            donor["PixelData"],
            donor.file_meta.TransferSyntaxUID,
        )
        dataset.save_as(path)
    assert_scan(read_volume(tmp_path / "series"), voxels, grid)


def test_each_slice_has_its_own_rescale(tmp_path):
    for k in range(6):
        write(image(VOXELS[:, :, k], k=k, RescaleSlope=0.5 + k, RescaleIntercept=0), tmp_path / f"{k}.dcm")
    assert_scan(read_volume(tmp_path), (VOXELS + 1024) * (0.5 + np.arange(6)))


def test_a_tilted_series_keeps_each_voxel_where_it_was_acquired(tmp_path):
    volume = read_volume(write_series(tmp_path / "series", grid=tilted()))
    assert_scan(volume, grid=tilted())
    assert "tilted by 20.1°" in volume.warnings[0]
    for name in ("out.nrrd", "out.mha", "out.nii.gz"):
        warnings = write_segmentation(organs(volume.grid), tmp_path / name, volume)
        assert len(warnings) == (name == "out.nii.gz")
        assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / name))).T, make_values())
        assert np.array_equal(read_segmentation(tmp_path / name, volume).flatten(), make_values())
    assert itk_grid(sitk.ReadImage(str(tmp_path / "out.nrrd"))).matches(tilted())


def test_labels_made_on_itks_reading_of_a_tilted_series_fit(tmp_path):
    folder = write_series(tmp_path / "series", grid=tilted())
    label = save(tmp_path / "label.nrrd", make_values(), itk_grid(by_itk(folder)))
    assert np.array_equal(read_segmentation(label, read_volume(folder)).flatten(), make_values())


def test_a_tilted_series_nifti_lies_on_the_scan_in_itk_and_in_nibabel(tmp_path):
    folder, path = write_series(tmp_path / "series", grid=tilted()), tmp_path / "label.nii.gz"
    volume = read_volume(folder)
    write_segmentation(organs(volume.grid), path, volume)
    assert itk_grid(sitk.ReadImage(str(path))).matches(itk_grid(by_itk(folder)))
    assert np.allclose(np.diag([-1, -1, 1, 1]) @ nib.load(path).affine, tilted().ijk_to_lps, atol=1e-4)


@pytest.mark.parametrize("step", [1, -1])
def test_a_multi_frame_file_keeps_its_own_order_as_in_itk(tmp_path, step):
    path = write_enhanced(tmp_path / "enhanced.dcm", [VOXELS], order=[(0, k) for k in range(6)][::step])
    volume, itk = read_volume(path), sitk.ReadImage(str(path))
    assert_scan(volume, VOXELS[:, :, ::step], itk_grid(itk))
    assert not volume.warnings
    write_segmentation(organs(volume.grid), tmp_path / "seg.dcm", volume)
    assert np.array_equal(read_segmentation(tmp_path / "seg.dcm", volume).flatten() > 0, make_values() > 0)
    measures = pydicom.dcmread(tmp_path / "seg.dcm").SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.SpacingBetweenSlices == pytest.approx(3)


def test_a_volume_without_orientation_is_no_screenshot(tmp_path):
    write(image(VOXELS, series=7, NumberOfFrames=6, SpacingBetweenSlices=2, **UNPLACED), write_series(tmp_path) / "mr")
    with pytest.raises(InputError, match=r"it holds 2 series\. Choose with --series"):
        read_volume(tmp_path)


def test_a_full_temporary_folder_is_not_called_a_damaged_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (dataset := image(VOXELS[:, :, 0])).PhotometricInterpretation = "YBR_FULL"  # which goes through a file
    path = write(dataset, tmp_path / "a.dcm")
    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        read_volume(path)


def test_a_missing_slice_is_named_and_the_true_positions_are_kept(tmp_path):
    places = [0, 1, 2, 4, 5, 6]
    volume = read_volume(write_series(tmp_path, places=places))
    assert_scan(volume, grid=itk_grid(by_itk(tmp_path)))
    assert "gaps run from 3 to 6 mm" in volume.warnings[0]
    assert np.allclose(volume.slice_positions, [GRID.to_lps((0, 0, k)) for k in places])


def test_several_series_are_listed_and_chosen_by_number_uid_or_description(tmp_path):
    write_series(tmp_path, SeriesDescription="Arterial")
    write_series(tmp_path, FRAMES[1], series=12, SeriesDescription="Venous")
    with pytest.raises(InputError, match=r"--series N:\n4 \(CT Arterial 12×10×6\); 12 \(CT Venous"):
        read_volume(tmp_path)
    for series in (12, "12", "venous", "1.2.826.0.1.99.1.12"):
        assert_scan(read_volume(tmp_path, series=series), FRAMES[1])
    with pytest.raises(InputError, match="no series 5"):
        read_volume(tmp_path, series=5)


@pytest.mark.parametrize("series", [1, 4])
def test_a_scout_needs_no_choice_even_inside_the_series(tmp_path, series):
    scout = image(VOXELS[0], make_grid(degrees=(90, 0, 0)), series=series, ImageType=["ORIGINAL", "LOCALIZER"])
    volume = read_volume(write(scout, write_series(tmp_path) / "scout").parent)
    assert_scan(volume)
    assert "scouts or screenshots were left out" in volume.warnings[0]


def test_phases_of_different_range_in_one_series_are_told_apart(tmp_path):
    write_series(tmp_path, AcquisitionNumber=1)
    write_series(tmp_path, FRAMES[1][:, :, :4], prefix="late", AcquisitionNumber=2)
    assert_scan(read_volume(tmp_path, series="4.1"))
    assert np.array_equal(read_volume(tmp_path, series="4.2").voxels, FRAMES[1][:, :, :4])


@pytest.mark.parametrize(
    "store",
    [
        lambda path: write_cine(path, FRAMES),
        lambda path: write_cine(path, FRAMES, series_of=lambda k: 20 - k),
        lambda path: write_enhanced(path / "enhanced.dcm", FRAMES),
    ],
)
def test_cine_in_one_series_a_series_a_slice_or_one_file(tmp_path, store):
    source = store(tmp_path)
    with pytest.raises(InputError, match=r"4D: 3 frames.*\n.*--frame N"):
        read_volume(source)
    assert_scan(read_volume(source, frame=2), FRAMES[2])
    for volume, voxels in zip(read_frames(source), FRAMES, strict=True):
        assert_scan(volume, voxels)


def test_of_a_cine_slice_acquired_twice_the_later_is_used(tmp_path):
    write_cine(tmp_path, FRAMES, series_of=lambda k: 10 + k)
    write_cine(tmp_path, [-frame[:, :, :1] for frame in FRAMES], series_of=lambda k: 30)
    volume = read_volume(tmp_path, frame=1)
    assert_scan(volume, FRAMES[1] * [-1, 1, 1, 1, 1, 1])
    assert "series 10 was acquired again" in volume.warnings[1]


def test_a_cine_with_a_missing_image_is_refused(tmp_path):
    (write_cine(tmp_path, FRAMES) / "4" / "2-49.dcm").unlink()
    with pytest.raises(InputError, match="from 2 to 3 images each"):
        read_volume(tmp_path, frame=0)


def test_a_radiograph_is_a_picture_with_dense_tissue_bright(tmp_path):
    dataset = image(VOXELS[:, :, 0], Modality="CR", PhotometricInterpretation="MONOCHROME1", **UNPLACED)
    volume = read_volume(write(dataset, tmp_path / "chest.dcm"))
    assert (volume.grid.shape, volume.grid.physical) == ((12, 10, 1), False)
    assert np.array_equal(volume.voxels[:, :, 0], 65535 - 2048 - VOXELS[:, :, 0].astype(int))


def test_an_ultrasound_loop_is_never_read_as_space(tmp_path):
    path = write(image(VOXELS, Modality="US", NumberOfFrames=6, FrameTime=30, **UNPLACED), tmp_path / "loop.dcm")
    assert np.array_equal(read_volume(path, frame=4).voxels, VOXELS[:, :, 4:5])


def test_one_slice_of_a_series_says_how_to_read_the_rest(tmp_path):
    assert "give its folder" in read_volume(write_series(tmp_path) / "4-88").warnings[0]


@pytest.mark.slow
def test_a_file_cut_anywhere_is_named(tmp_path, capfd, recwarn):
    path = write_series(tmp_path) / "4-88"
    whole = path.read_bytes()
    for size in range(132, len(whole), 13):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="4-88 is truncated or damaged"):
            read_volume(tmp_path)
    assert (capfd.readouterr().err, list(recwarn)) == ("", [])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"Rows": 60000, "Columns": 60000}, "the limit is 2,147,483,648"),
        ({"Rows": 30000, "Columns": 30000}, "30000×30000×6 voxels"),
        ({"NumberOfFrames": 200000}, "the limit is 100,000"),
        ({"PixelSpacing": [0, 1]}, "zero or not a number"),
        ({"ImageType": ["ORIGINAL", "MOSAIC"]}, "lost its private header"),
        ({"Modality": "SEG"}, "DICOM SEG, but no image"),
    ],
)
def test_what_is_no_scan_is_refused_from_the_headers(tmp_path, attributes, cause):
    with pytest.raises(InputError, match=cause):
        read_volume(write_series(tmp_path, **attributes))


def test_no_name_warning_or_error_shows_the_patient(tmp_path):
    folder = tmp_path / f"TESTPATIENT_zoë_{PATIENT_ID}"
    write_series(folder, grid=tilted(), prefix=PATIENT_ID, SeriesDescription="Testpatient liver")
    volume = read_volume(folder)
    output = tmp_path / f"{folder.name}.nii"
    said = [volume.name, *volume.warnings, repr(volume), *write_segmentation(organs(volume.grid), output, volume)]
    said += read_segmentation(output, volume).warnings
    write_series(folder, series=5)
    for attempt in (
        lambda: read_volume(folder),
        lambda: read_volume(folder, series=4, frame=3),
        lambda: read_segmentation(save(output, make_values((12, 10, 5))), volume),
        lambda: write_segmentation(organs(volume.grid), folder / "out.png", volume),
        lambda: (folder / f"{PATIENT_ID}4-88").write_bytes(b"\0" * 128 + b"DICM") and read_volume(folder),
    ):
        with pytest.raises(InputError) as caught:
            attempt()
        said.append(str(caught.value))
    for word in ("testpatient", "zoë", PATIENT_ID.casefold()):
        assert word not in " ".join(said).casefold()


def test_a_name_that_is_also_a_word_leaves_the_message_whole(tmp_path):
    write_series(write_series(tmp_path, PatientName="Test^Series"), series=5)
    with pytest.raises(InputError, match=r"it holds 2 series\. Choose with --series N"):
        read_volume(tmp_path)


def test_spare_bits_are_no_part_of_a_value(tmp_path):
    dataset = image(VOXELS[:, :, 0], BitsStored=12, HighBit=11, PixelRepresentation=1, RescaleIntercept=0)
    dataset.PixelData = (VOXELS[:, :, 0] & 0xFFF | 0x2000).tobytes(order="F")
    assert np.array_equal(read_volume(write(dataset, tmp_path / "a.dcm")).voxels, VOXELS[:, :, :1])


@pytest.mark.slow
def test_highdicom_loads_only_to_write_a_seg():
    code = "import sys, segbanana.datasets.folder; sys.exit('highdicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
