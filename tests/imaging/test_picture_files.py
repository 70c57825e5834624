import numpy as np
import pytest
import SimpleITK as sitk
from PIL import ExifTags, Image

from imaging.scans import make_segmentation, make_values, organs
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.slicing import Slicing

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
VALUES = make_values((40, 30, 1))
SHOWN = VALUES[:, :, 0].T.astype(np.uint8)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return read_volume(tmp_path / "photo.png")


@pytest.mark.parametrize("ending", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [PIXELS, PIXELS[..., 0], PIXELS[..., 0].astype(np.uint16) * 200])
def test_a_picture_is_one_slice_shown_the_way_it_was_stored(tmp_path, ending, pixels):
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=pixels.ndim == 3), str(tmp_path / f"a{ending}"))
    volume = read_volume(tmp_path / f"a{ending}")
    assert (volume.grid.shape, volume.grid.physical) == ((40, 30, 1), False)
    assert np.array_equal(Slicing.of(volume.grid, "axial").to_stack(volume.voxels)[0], pixels)


def test_grey_stored_as_colour_is_grey(tmp_path):
    Image.fromarray(PIXELS[..., 0]).convert("RGBA").save(tmp_path / "a.png")
    assert np.array_equal(read_volume(tmp_path / "a.png").voxels[:, :, 0].T, PIXELS[..., 0])


def test_a_jpeg_is_used_as_stored_and_its_exif_turn_is_mentioned(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS[..., 0]).save(tmp_path / "a.jpg", exif=exif)
    volume, expected = read_volume(tmp_path / "a.jpg"), sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "a.jpg")))
    assert np.allclose(volume.voxels[:, :, 0].T, expected, atol=1)
    assert "EXIF" in volume.warnings[0]


@pytest.mark.parametrize("ending", [".png", ".tiff", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha"])
@pytest.mark.parametrize("spleen", [7, 300])
def test_a_pictures_labels_keep_their_values_in_every_lossless_format(tmp_path, photo, ending, spleen):
    path, expected = tmp_path / f"out{ending}", make_values((40, 30, 1), spleen=spleen)
    assert write_segmentation(organs(photo.grid, spleen=spleen), path, photo) == []
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(path))).squeeze(), expected[:, :, 0].T)
    assert np.array_equal(read_segmentation(path, photo).flatten(), expected)


def test_jpeg_labels_are_spread_over_the_greys_and_come_back_exactly(tmp_path, photo):
    values = np.random.default_rng(1).integers(0, 4, photo.grid.shape)
    segmentation = make_segmentation(photo.grid, **{f"part {n}": (n, values == n) for n in (1, 2, 3)})
    (warning,) = write_segmentation(segmentation, tmp_path / "out.jpg", photo)
    assert "value 1 as grey 85" in warning
    assert np.allclose(sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "out.jpg"))), 85 * values.T[0], atol=2)
    assert np.array_equal(read_segmentation(tmp_path / "out.jpg", photo).flatten(), values)
    (tmp_path / "newer.jpg").write_bytes((tmp_path / "out.jpg").read_bytes().replace(b"labels 1: ", b"labels 2: "))
    with pytest.raises(InputError, match="a newer SegBanana"):
        read_segmentation(tmp_path / "newer.jpg", photo)


def test_pictures_refuse_labels_that_they_cannot_hold(tmp_path, photo):
    many = make_segmentation(photo.grid, **{f"part {n}": (n, VALUES > 0) for n in range(1, 33)})
    with pytest.raises(InputError, match="more than 31 labels"):
        write_segmentation(many, tmp_path / "out.jpg", photo)
    with pytest.raises(InputError, match="up to 65,535"):
        write_segmentation(make_segmentation(photo.grid, a=(70000, VALUES > 0)), tmp_path / "out.png", photo)


def test_another_programs_jpeg_mask_is_read_only_if_black_and_white(tmp_path, photo):
    Image.fromarray((SHOWN > 0) * np.uint8(255)).save(tmp_path / "mask.jpg")
    found = read_segmentation(tmp_path / "mask.jpg", photo, {1: "lesion"})
    assert np.array_equal(found.masks["lesion"].full(), VALUES > 0)
    assert len(found.warnings) == 2
    Image.fromarray(SHOWN * 10).save(tmp_path / "mask.jpg")
    with pytest.raises(InputError, match="Save the mask as PNG"):
        read_segmentation(tmp_path / "mask.jpg", photo)


def test_a_palette_only_colours_the_values(tmp_path, photo):
    picture = Image.fromarray(SHOWN)
    picture.putpalette(PIXELS.ravel()[:768].tolist())
    picture.save(tmp_path / "mask.png")
    assert np.array_equal(read_segmentation(tmp_path / "mask.png", photo).flatten(), VALUES)


def test_what_is_transparent_is_background(tmp_path, photo):
    picture = Image.new("RGBA", (40, 30), "white")
    picture.putalpha(Image.fromarray((SHOWN > 0) * np.uint8(255)))
    picture.save(tmp_path / "mask.png")
    assert np.array_equal(read_segmentation(tmp_path / "mask.png", photo).flatten(), 255 * (VALUES > 0))


def test_a_colour_picture_is_no_labelmap(tmp_path, photo):
    with pytest.raises(InputError, match="colour picture"):
        read_segmentation(tmp_path / "photo.png", photo)


def test_a_mask_of_another_size_is_refused(tmp_path, photo):
    Image.fromarray(SHOWN.T).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=r"30×40×1 pixels.*40×30×1 pixels"):
        read_segmentation(tmp_path / "mask.png", photo)


def test_a_tiff_stack_is_refused(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(PIXELS)])
    with pytest.raises(InputError, match="2 pages"):
        read_volume(tmp_path / "a.tif")


def test_a_picture_too_large_to_open_is_not_called_damaged(tmp_path, photo, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match="too many pixels"):
        read_volume(tmp_path / "photo.png")


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_tiff_is_used_as_stored_too(tmp_path, orientation, compression):
    tags = {ExifTags.Base.Orientation: orientation}
    Image.fromarray(PIXELS[..., 0]).save(tmp_path / "a.tif", tiffinfo=tags, compression=compression)
    volume = read_volume(tmp_path / "a.tif")
    assert np.array_equal(volume.voxels[:, :, 0].T, PIXELS[..., 0])
    assert "EXIF" in volume.warnings[0]
