import errno
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from imaging.scans import make_grid, make_values, make_volume, nibabel_image, organs, save
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation

SCAN = make_volume()


def refusal(read, path, *more):
    """The message, which must be short and start with the file."""
    with pytest.raises(InputError) as caught:
        read(path, *more)
    message = str(caught.value)
    assert message.startswith(f"{path}: ")
    assert len(message.splitlines()) <= 2
    return message


def test_missing_empty_and_unknown_files_and_folders(tmp_path):
    (tmp_path / "empty.nii").touch()
    (tmp_path / "notes.txt").write_text("liver")
    assert "no such file" in refusal(read_volume, tmp_path / "gone.nii.gz")
    assert "no such file" in refusal(read_segmentation, tmp_path / "gone.nii.gz", SCAN)
    assert "is empty" in refusal(read_volume, tmp_path / "empty.nii")
    assert "not a known format" in refusal(read_volume, tmp_path / "notes.txt")
    assert "is a folder" in refusal(read_volume, tmp_path)


def test_a_bare_array_is_refused_since_it_has_no_grid():
    with pytest.raises(InputError, match="got ndarray"):
        read_volume(SCAN.voxels)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".tif"])
@pytest.mark.parametrize("compress", [False, True])
def test_a_file_cut_anywhere_is_refused_with_nothing_else_printed(tmp_path, capfd, recwarn, ending, compress):
    path = tmp_path / f"scan{ending}"
    if ending in (".png", ".jpg", ".tif"):
        pixels = make_volume(make_grid((64, 64, 1))).voxels[:, :, 0].astype(np.uint8)
        Image.fromarray(pixels).save(path, compression="tiff_lzw" if compress else None)
    else:
        save(path, SCAN.voxels, compress=compress)
    whole = path.read_bytes()
    for size in np.linspace(3, len(whole) - 40, 12).astype(int):
        path.write_bytes(whole[:size])
        assert "again" in refusal(read_volume, path)
    assert (capfd.readouterr().err, list(recwarn)) == ("", [])


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(tmp_path, ending):
    path = save(tmp_path / f"scan{ending}", SCAN.voxels, compress=True)
    data = bytearray(path.read_bytes())
    data[-200] ^= 0x10
    path.write_bytes(data)
    assert "damaged" in refusal(read_volume, path)


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
def test_a_header_without_its_data_file_names_that_file(tmp_path, ending):
    path = save(tmp_path / f"scan{ending}", SCAN.voxels)
    (tmp_path / "scan.raw").unlink()
    assert "scan.raw is not there" in refusal(read_volume, path)


def test_nan_and_infinite_voxels_are_repaired_and_counted_without_touching_the_source():
    voxels = SCAN.voxels.astype(np.float32)
    voxels[0, 0, :3] = np.nan, -np.inf, np.inf
    volume, finite = read_volume(nibabel_image(voxels, SCAN.grid)), np.isfinite(voxels)
    assert volume.voxels[0, 0, :3].tolist() == [voxels[finite].min()] * 2 + [voxels[finite].max()]
    assert np.array_equal(volume.voxels[finite], voxels[finite])
    assert "3 voxels were NaN or infinite" in volume.warnings[0]
    assert np.isnan(voxels[0, 0, 0])


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.full((4, 4, 4), np.nan), "no voxel is a finite number"),
        (np.zeros((4, 4, 4)), "every voxel is 0"),
        (np.arange(9.0).reshape(9, 1, 1), "it is only 9×1×1"),
        (np.arange(192.0).reshape(4, 4, 4, 3), "4D: 3 frames"),
        (np.ones((4, 4, 4), np.complex64), "not real numbers"),
    ],
)
def test_what_is_no_scan_is_refused(tmp_path, voxels, cause):
    nibabel_image(voxels, SCAN.grid).to_filename(tmp_path / "scan.nii")
    assert cause in refusal(read_volume, tmp_path / "scan.nii")


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_frames_are_never_read_as_space(tmp_path, ending):
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(SCAN.voxels)] * 2), str(tmp_path / f"cine{ending}"))
    assert "4D: 2 frames" in refusal(read_volume, tmp_path / f"cine{ending}")


def test_a_header_that_places_voxels_nowhere_is_refused(tmp_path):
    image = nib.Nifti1Image(SCAN.voxels, None)
    image.header.set_sform(np.diag([1, 0, 1, 1]), "scanner")
    image.to_filename(tmp_path / "scan.nii")
    assert "spacing or orientation" in refusal(read_volume, tmp_path / "scan.nii")


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"shape": (12, 10, 5)}, "12×10×5"),
        ({"spacing": (0.8, 1.1, 2.5)}, "0.8×1.1×2.5"),
        ({"origin": (-30, 12.25, 80)}, "-30.0"),
        ({"degrees": (10, -20, 40)}, "with axes"),
    ],
)
def test_a_label_on_another_grid_is_refused_with_both_grids(tmp_path, change, shown):
    grid = make_grid(**change)
    message = refusal(read_segmentation, save(tmp_path / "label.nrrd", make_values(grid.shape), grid), SCAN)
    assert shown in message
    assert str(SCAN.grid) in message


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.5, -1])
def test_a_label_value_must_be_a_whole_number(tmp_path, value):
    values = make_values().astype(np.float32)
    path = tmp_path / "label.nii"
    nibabel_image(values, SCAN.grid).to_filename(path)
    assert np.array_equal(read_segmentation(path, SCAN).flatten(), values)
    values[0, 0, 0] = value
    nibabel_image(values, SCAN.grid).to_filename(path)
    assert f"the value {value}" in refusal(read_segmentation, path, SCAN)


@pytest.mark.parametrize("levels", [256, 2000])
def test_a_scan_given_as_a_labelmap_is_refused(tmp_path, levels):
    scan = make_volume(make_grid((20, 20, 10)))
    path = save(tmp_path / "label.nii", scan.voxels % levels)
    assert "looks like a scan" in refusal(read_segmentation, path, scan)


def test_a_4d_labelmap_is_refused(tmp_path):
    nibabel_image(np.stack([make_values()] * 2, axis=-1), SCAN.grid).to_filename(tmp_path / "label.nii")
    assert "4D" in refusal(read_segmentation, tmp_path / "label.nii", SCAN)


@pytest.mark.parametrize(("name", "cause"), [("a.txt", "cannot write"), ("a.mhd", "cannot write"), ("a.png", "one 2D")])
def test_a_format_that_cannot_hold_the_labels_is_refused(tmp_path, name, cause):
    assert cause in refusal(lambda path: write_segmentation(organs(SCAN.grid), path, SCAN), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_labels_are_never_written_under_another_scans_header(tmp_path):
    with pytest.raises(ValueError, match="expected a segmentation on"):
        write_segmentation(organs(make_grid(origin=(0, 0, 0))), tmp_path / "out.nii", SCAN)


def test_a_full_disk_leaves_the_older_file_and_nothing_else(tmp_path, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "out.nii.gz"
    path.write_bytes(b"older")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(SegBananaError, match="No space left"):
        write_segmentation(organs(SCAN.grid), path, SCAN)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"older")
