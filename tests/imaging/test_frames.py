import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from imaging.scans import itk_image, make_grid, make_values, make_volume, nibabel_image, organs
from segbanana.errors import InputError
from segbanana.imaging.io import read_frames, read_segmentation, read_volume, write_frames, write_segmentation

GRID = make_grid()
FRAMES = [make_volume(seed=seed).voxels for seed in range(3)]


@pytest.fixture
def cine(tmp_path):
    image = nibabel_image(np.stack(FRAMES, axis=-1), GRID)
    image.header["pixdim"][4] = 0.04
    image.to_filename(tmp_path / "cine.nii.gz")
    return tmp_path / "cine.nii.gz"


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
def test_either_word_picks_from_the_one_further_axis(tmp_path, ending, join):
    path = tmp_path / f"scan{ending}"
    sitk.WriteImage(join([itk_image(voxels, GRID) for voxels in FRAMES]), str(path))
    for volume in (read_volume(path, frame=2), read_volume(path, channel=2), read_frames(path)[2]):
        assert np.array_equal(volume.voxels, FRAMES[2])
        assert volume.grid.matches(GRID)
    with pytest.raises(InputError, match=r"--frame N or --channel N.*--frame all"):
        read_volume(path)
    for frame in (3, -1):
        with pytest.raises(InputError, match="it has frames 0 to 2"):
            read_volume(path, frame=frame)


def test_frames_and_channels_together_need_both():
    voxels = np.random.default_rng(0).integers(0, 99, (*GRID.shape, 3, 2)).astype(np.int16)
    image = nibabel_image(voxels, GRID)
    assert np.array_equal(read_volume(image, frame=2, channel=0).voxels, voxels[..., 2, 0])
    assert np.array_equal(read_frames(image, channel=1)[1].voxels, voxels[..., 1, 1])
    with pytest.raises(InputError, match=r"2 channels\. Choose one with --channel"):
        read_volume(image, frame=0)


def test_a_3d_scan_has_only_frame_0_and_channel_0():
    image = nibabel_image(FRAMES[0], GRID)
    assert [volume.frame for volume in (*read_frames(image), read_volume(image, frame=0, channel=0))] == [None] * 2
    with pytest.raises(InputError, match="only channel 0"):
        read_volume(image, channel=1)


def test_a_channel_of_a_colour_picture_is_grey(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 9, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "fundus.png")
    assert np.array_equal(read_volume(tmp_path / "fundus.png", channel=1).voxels[:, :, 0].T, pixels[..., 1])


def test_the_labelmap_of_one_frame_is_3d(tmp_path, cine):
    write_segmentation(organs(GRID), tmp_path / "out.nii", read_volume(cine, frame=1))
    assert nib.load(tmp_path / "out.nii").shape == GRID.shape


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_all_frames_are_written_as_one_labelmap(tmp_path, cine, ending):
    volumes, path = read_frames(cine), tmp_path / f"out{ending}"
    drawn = [organs(GRID), organs(GRID), organs(GRID)]
    drawn[1].masks["liver"].inside[:] = False
    assert write_frames(drawn, path, volumes[0]) == []
    expected = np.stack([make_values(), make_values(liver=0), make_values()], axis=-1)
    stored = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
    assert np.array_equal(stored.T if ending == ".nii.gz" else stored.transpose(2, 1, 0, 3), expected)
    for volume in volumes:
        assert np.array_equal(read_segmentation(path, volume).flatten(), expected[..., volume.frame])
    if ending == ".nii.gz":
        assert np.array_equal(nib.load(path).affine, nib.load(cine).affine)
        assert nib.load(path).header.get_zooms() == nib.load(cine).header.get_zooms()


def test_frames_need_a_4d_format_and_one_label_table(tmp_path, cine):
    like = read_frames(cine)[0]
    with pytest.raises(InputError, match="cannot hold 3 frames"):
        write_frames([organs(GRID)] * 3, tmp_path / "out.seg.nrrd", like)
    with pytest.raises(ValueError, match="one label table"):
        write_frames([organs(GRID), organs(GRID, liver=7, spleen=2)], tmp_path / "out.nii", like)
