import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import ExifTags, Image, ImageOps

from imaging.scans import make_grid, make_values, make_volume, save
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume

SCAN, VALUES = make_volume(), make_values()
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
FLAT = make_values((40, 30, 1))
RED, GREEN = (255, 0, 0), (0, 128, 0)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return read_volume(tmp_path / "photo.png")


def painted(path, liver=RED, spleen=GREEN, background=(0, 0, 0)):
    Image.fromarray(np.array([background, liver, spleen], np.uint8)[np.searchsorted([0, 2, 7], FLAT.T[0])]).save(path)
    return path


@pytest.mark.parametrize("background", [(0, 0, 0), (255, 255, 255)])
def test_a_colour_mask_is_named_by_its_colours(tmp_path, photo, background):
    path, names = painted(tmp_path / "mask.png", background=background), {2: "liver", 7: "spleen"}
    found = read_segmentation(path, photo, names, colours={RED: "liver", GREEN: "Spleen"})
    assert np.array_equal(found.flatten(), FLAT)
    assert np.array_equal(read_segmentation(path, photo).masks["colour #ff0000"].full(), FLAT == 2)
    with pytest.raises(InputError, match=r'nothing names: #008000, #ff0000.\nAdd "colours"'):
        read_segmentation(path, photo, names)


def test_one_colour_is_the_tables_one_label(tmp_path, photo):
    found = read_segmentation(painted(tmp_path / "mask.png", spleen=RED), photo, {3: "lesion"})
    assert np.array_equal(found.flatten(), 3 * (FLAT > 0))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_mask_drawn_on_the_turned_photo_is_turned_back(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "photo.jpg", exif=exif)
    Image.fromarray(FLAT.T[0].astype(np.uint8)).save(tmp_path / "stored.png", exif=exif)
    with Image.open(tmp_path / "stored.png") as stored:
        ImageOps.exif_transpose(stored).save(tmp_path / "shown.png")
    for name in ("stored.png", "shown.png"):
        assert np.array_equal(read_segmentation(tmp_path / name, read_volume(tmp_path / "photo.jpg")).flatten(), FLAT)


@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_twelve_bits_in_a_16_bit_colour_picture_are_not_lost(tmp_path, photo, ending):
    def stored(pixels):
        sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=True), str(tmp_path / f"deep{ending}"))
        return tmp_path / f"deep{ending}"

    assert np.array_equal(read_volume(stored(PIXELS.astype(np.uint16) * 16)).voxels, photo.voxels)
    assert np.array_equal(read_segmentation(stored(np.dstack([FLAT.T[0]] * 3)), photo).flatten(), FLAT)


@pytest.mark.parametrize("mode", ["P", "RGBA", "CMYK"])
def test_palette_alpha_and_print_pictures_are_read_as_their_colours(tmp_path, mode):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(tmp_path / "a.tif")
    assert np.array_equal(read_volume(tmp_path / "a.tif").voxels[:, :, 0].swapaxes(0, 1), picture.convert("RGB"))


@pytest.mark.parametrize(
    "bare",
    [
        nib.Nifti1Image(VALUES, np.eye(4)),
        nib.Nifti1Image(VALUES, None),
        nib.Nifti1Image(VALUES, np.diag([0.8, 1.1, 3, 1])),
        sitk.GetImageFromArray(VALUES.T),
    ],
)
def test_a_label_that_lost_its_header_is_laid_on_the_scan_with_a_warning(bare):
    found = read_segmentation(bare, SCAN)
    assert np.array_equal(found.flatten(), VALUES)
    assert "voxel by voxel" in found.warnings[-1]


def test_a_bare_label_of_another_shape_is_refused():
    with pytest.raises(InputError, match="6×10×12"):
        read_segmentation(sitk.GetImageFromArray(VALUES), SCAN)


def test_a_folder_holds_one_mask_a_structure(tmp_path):
    save(tmp_path / "Left_Kidney.nii.gz", 255 * (VALUES == 2).astype(np.uint8))
    save(tmp_path / "organs.nrrd", (VALUES > 0).astype(np.float32))
    save(tmp_path / "spleen.nii.gz", 0 * VALUES)
    (tmp_path / "._spleen.nii.gz").write_bytes(b"\0\5")
    found = read_segmentation(tmp_path, SCAN, {4: "left kidney"})
    assert [(x.name, x.value) for x in found.labels] == [("Left_Kidney", 4), ("organs", 6), ("spleen", 7)]
    for name, expected in {"Left_Kidney": VALUES == 2, "organs": VALUES > 0, "spleen": VALUES < 0}.items():
        assert np.array_equal(found.masks[name].full(), expected)


def test_a_wrong_file_in_a_folder_of_masks_is_named(tmp_path):
    with pytest.raises(InputError, match="folder without masks"):
        read_segmentation(tmp_path, SCAN)
    save(tmp_path / "all.nii", VALUES)
    with pytest.raises(InputError, match=r"all\.nii holds 2 labels"):
        read_segmentation(tmp_path, SCAN)
    save(tmp_path / "all.nii", VALUES, make_grid(origin=(1, 2, 3)))
    with pytest.raises(InputError, match=r"all\.nii: its grid is"):
        read_segmentation(tmp_path, SCAN)
