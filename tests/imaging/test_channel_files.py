from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imaging import dicoms
from imaging.scans import make_grid, make_volume, nibabel_image, save
from segbanana.datasets.unlabelled import list_scans
from segbanana.errors import InputError
from segbanana.imaging.io import read_channels
from segbanana.imaging.io.choice import Choice

GRID = make_volume().grid
CHANNELS = [make_volume(seed=seed).voxels for seed in range(3)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_case(stem="a", channels=CHANNELS, ending=".nii.gz"):
    for number, voxels in enumerate(channels):
        save(Path(f"{stem}_{number:04}{ending}"), voxels)


def save_4d(name, channels=CHANNELS):
    nibabel_image(np.stack(channels, axis=-1), GRID).to_filename(name)


@pytest.mark.parametrize("name", ["a_0000.nii.gz", "a_0002.nii.gz", "b_0000.nrrd", "c.nii.gz", "d_0000.nii.gz"])
def test_all_channels_come_from_the_files_beside_it_or_from_its_fourth_axis(name):
    save_case()
    save_case("b", ending=".nrrd")
    save_4d("c.nii.gz")
    save_4d("d_0000.nii.gz")
    save_4d("d_0001.nii.gz", CHANNELS[::-1])  # another patient
    (volume,) = read_channels(name, 3, required=True)
    assert np.array_equal(volume.channels, CHANNELS)
    assert volume.warnings == ()


def test_no_more_channels_are_read_than_are_wanted():
    save_case()
    assert np.array_equal(read_channels("a_0001.nii.gz", 1)[0].channels, CHANNELS[1:2])
    (volume,) = read_channels("a_0000.nii.gz", 2)
    assert np.array_equal(volume.channels, CHANNELS[:2])
    assert "only the first 2 are used" in volume.warnings[0]


@pytest.mark.parametrize("name", ["a_0000.nii.gz", "a_0001.nii.gz", "c.nii.gz"])
def test_a_chosen_channel_is_read_alone(name):
    save_case()
    save_4d("c.nii.gz")
    assert np.array_equal(read_channels(name, 3, Choice(channel=1, shared_channel=True))[0].channels, CHANNELS[1:2])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, "no such file beside a_0000"),
        (lambda path: save(path, CHANNELS[1], make_grid(GRID.shape, (3, 3, 3))), "Resample it"),
        (lambda path: save(path, 0 * CHANNELS[1]), "every voxel is 0"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "damaged"),
    ],
)
def test_an_unusable_channel_is_a_warning_unless_it_is_required(tmp_path, spoil, cause):
    save_case()
    spoil(Path("a_0001.nii.gz"))
    (volume,) = read_channels(tmp_path / "a_0000.nii.gz", 3)
    assert np.array_equal(volume.channels, CHANNELS[:1])
    (warning,) = volume.warnings
    assert warning.startswith("Channel 1 was left out. a_0001.nii.gz: ")
    assert cause in warning
    with pytest.raises(InputError, match=f"a_0001.nii.gz: .*{cause}"):
        read_channels("a_0000.nii.gz", 3, required=True)


def test_a_scan_by_itself_has_too_few():
    assert len(read_channels(make_volume(), 2)[0].channels) == 1
    with pytest.raises(InputError, match="2 channels are needed, and it gives 1"):
        read_channels(make_volume(), 2, required=True)


def test_a_fourth_axis_is_time_if_it_has_another_length_or_frames_are_asked_for():
    save_4d("cine.nii.gz")
    with pytest.raises(InputError, match="it is 4D"):
        read_channels("cine.nii.gz", 2)
    assert np.array_equal(read_channels("cine.nii.gz", 3, Choice(frame=1))[0].channels, CHANNELS[1:2])
    assert [len(each.channels) for each in read_channels("cine.nii.gz", 3, every_frame=True)] == [1, 1, 1]


def test_numbered_colour_pictures_are_not_channels():
    pictures = np.random.default_rng(0).integers(256, size=(2, 8, 9, 3), dtype=np.uint8)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(f"eye_{number:04}.png")
    assert np.array_equal(read_channels("eye_0000.png", 1, Choice(channel=1))[0].voxels[..., 0].T, pictures[0, ..., 1])
    assert read_channels("eye_0001.png", 3, required=True)[0].name == "eye_0001.png"
    assert list(list_scans(".", 3)) == ["eye_0000", "eye_0001"]


def test_a_folders_channels_are_one_scan_where_several_are_wanted_or_declared():
    save_case("images/a", CHANNELS[:2])
    save(Path("images/b.mha"), CHANNELS[0])
    grouped = {"a": Path("images/a_0000.nii.gz"), "b": Path("images/b.mha")}
    assert list_scans(".", 2) == list_scans("images", 2) == grouped
    assert list(list_scans(".")) == ["a_0000", "a_0001", "b"]
    Path("dataset.json").write_text('{"channel_names": {"0": "CT", "1": "PET"}}')
    assert list_scans(".") == grouped


def test_a_long_run_of_numbers_counts_scans():
    save_case("scan", CHANNELS * 4)
    assert len(list_scans(".", 2)) == 12


def test_dicom_folders_are_listed_and_masks_are_not():
    with pytest.raises(InputError, match="holds no scan"):
        list_scans(".")
    dicoms.write_series(Path("series"))
    Path("notes").mkdir()
    for name in ("a.nii.gz", "a-labels.nii.gz", "labels/a.nii.gz"):
        save(Path(name), CHANNELS[0])
    Path("a-labels.report.json").touch()
    assert list(list_scans(".").values()) == [Path("a.nii.gz"), Path("series")]
