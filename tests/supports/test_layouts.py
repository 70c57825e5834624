import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from imaging.dicoms import GRID, PATIENT_ID, VOXELS, write_series
from imaging.scans import make_values, make_volume, nibabel_image, organs, save
from segbanana.datasets import layout
from segbanana.datasets.case import Coverage
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError
from segbanana.imaging.io import read_volume, write_segmentation
from segbanana.imaging.labels import name_key
from supports.folders import NAMES, add_case, make_folder, table, write_json

VALUES = make_values()
FRAMES = [make_volume(seed=seed).voxels for seed in range(3)]


def save_4d(path, frames):
    path.parent.mkdir(exist_ok=True)
    nibabel_image(np.stack(frames, axis=-1), GRID).to_filename(path)


def save_structures(folder):
    save(folder / "Liver.nii.gz", (VALUES == 2).astype(np.uint8))
    save(folder / "spleen.nii.gz", (VALUES == 7).astype(np.uint8))


def test_nnunet_regions_overlap_and_take_the_values_of_their_class_order(tmp_path):
    values = make_values(liver=1, spleen=2)
    values[:, :, 3] = 3
    add_case(tmp_path, "imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz", values)
    labels = {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}
    write_json(tmp_path / "dataset.json", {"labels": labels, "regions_class_order": [4, 9]})
    supports = read_supports(tmp_path)
    (case,) = supports.cases
    assert (table(supports), supports.warnings) == ({"whole": 4, "core": 9}, ())
    assert np.array_equal(case.segmentation.masks["whole"].full(), VALUES > 0)
    assert np.array_equal(case.segmentation.flatten(), make_values(liver=4, spleen=9))
    assert case.coverage["core"] == Coverage(2, frozenset({0, 1, 2, 4, 5}))


@pytest.mark.parametrize("one_file", [True, False])
def test_the_runs_channel_picks_from_decathlon_and_nnunet_images(tmp_path, one_file):
    save(tmp_path / "labelsTr/a.nii.gz", VALUES)
    if one_file:
        save_4d(tmp_path / "imagesTr/a.nii.gz", FRAMES)
    else:
        for channel, voxels in enumerate(FRAMES):
            save(tmp_path / f"imagesTr/a_{channel:04}.nii.gz", voxels)
    write_json(tmp_path / "dataset.json", {"labels": NAMES, "modality": {"0": "FLAIR", "1": "T1", "2": "T2"}})
    for channel, frames, names in ((None, FRAMES, ("FLAIR", "T1", "T2")), (2, FRAMES[2:], ("T2",))):
        supports = read_supports(tmp_path, channel=channel)
        assert np.array_equal(supports.cases[0].volume.channels, frames)
        assert (supports.cases[0].modality, supports.channel_names, supports.warnings) == (names[0], names, ())
    with pytest.raises(InputError, match="channel 3"):
        read_supports(tmp_path, channel=3)


def test_the_runs_channel_leaves_3d_supports_alone(tmp_path):
    assert np.array_equal(read_supports(make_folder(tmp_path), channel=2).cases[0].volume.voxels, VOXELS)


@pytest.mark.parametrize("label_frames", [[VALUES], [0 * VALUES, VALUES, 0 * VALUES]])
def test_a_support_names_its_frame(tmp_path, label_frames):
    save_4d(tmp_path / "images/a.nii.gz", FRAMES)
    save_4d(tmp_path / "labels/a.nii.gz", label_frames)
    with pytest.raises(InputError, match=r'"frame": N}} in dataset\.json'):
        read_supports(tmp_path)
    write_json(tmp_path / "dataset.json", {"labels": NAMES, "cases": {"a": {"frame": 1}, "z": {"frame": 0}}})
    supports = read_supports(tmp_path)
    assert np.array_equal(supports.cases[0].volume.voxels, FRAMES[1])
    assert np.array_equal(supports.cases[0].segmentation.flatten(), VALUES)
    assert "match no labelmap" in supports.warnings[0]


def test_a_dataset_json_may_hold_nothing_but_the_choice_of_frames(tmp_path):
    save_4d(tmp_path / "images/a.nii.gz", FRAMES)
    save_4d(tmp_path / "labels/a.nii.gz", [VALUES * 0, VALUES, VALUES * 0][: len(FRAMES)])
    write_json(tmp_path / "dataset.json", {"cases": {"a": {"frame": 1}}})
    assert np.array_equal(read_supports(tmp_path).cases[0].segmentation.flatten(), VALUES)


def test_a_warning_on_a_dicom_support_names_its_case(tmp_path):
    (tmp_path / "labels").mkdir()
    for case in "ab":
        series = write_series(tmp_path / "images" / case, places=[0, 1, 2, 4, 5, 6])
        write_segmentation(organs((scan := read_volume(series)).grid), tmp_path / f"labels/{case}.seg.nrrd", scan)
    starts = [warning.partition(":")[0] for warning in read_supports(tmp_path).warnings]
    assert starts == ["Support a, DICOM series 4", "Support b, DICOM series 4"]


def test_a_dicom_series_with_its_seg_and_no_word_of_the_patient(tmp_path):
    series = write_series(tmp_path / "images" / PATIENT_ID)
    (tmp_path / "labels").mkdir()
    write_segmentation(organs(GRID), tmp_path / f"labels/{PATIENT_ID}.dcm", read_volume(series))
    write_series(series, FRAMES[1], series=5)
    write_series(tmp_path / "images/Testpatient 2")
    save(write_series(tmp_path / "images/Testpatient 3").parents[1] / "labels/Testpatient 3.nii", VALUES[1:])
    write_json(tmp_path / "dataset.json", {"labels": NAMES, "cases": {PATIENT_ID: {"series": 4}}})
    supports = read_supports(tmp_path, skip_damaged=True)
    (case,) = supports.cases
    assert (case.id, case.modality, len(supports.warnings)) == ("DICOM case 1", "CT", 2)
    assert np.array_equal(case.volume.voxels, VOXELS)
    assert np.array_equal(case.segmentation.flatten(), VALUES)
    for word in (PATIENT_ID, "Testpatient", str(tmp_path)):
        assert word not in " ".join(supports.warnings)


@pytest.mark.parametrize(("image", "masks"), [("images/a.nii.gz", "labels/a"), ("a/ct.nii.gz", "a/segmentations")])
def test_one_file_a_structure_and_a_correction_to_one_of_them(tmp_path, image, masks):
    save(tmp_path / image, VOXELS)
    save_structures(tmp_path / masks)
    write_json(tmp_path / "dataset.json", {"labels": NAMES})
    assert np.array_equal(read_supports(tmp_path).cases[0].segmentation.flatten(), VALUES)
    save(tmp_path / masks / "spleen.nii.gz", 0 * VALUES)
    assert list(read_supports(tmp_path).cases[0].coverage) == ["liver"]


def test_colour_masks_with_a_suffix_in_a_masks_folder(tmp_path):
    flat = make_values((12, 10, 1), liver=1, spleen=2)
    for name, pixels in (
        ("images/a.png", VOXELS[:, :, 0].T),
        ("masks/a_mask.png", 255 * np.eye(3)[flat.T[0]][..., [1, 2, 2]]),
    ):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
    write_json(tmp_path / "dataset.json", {"labels": NAMES, "colors": {"liver": "#FF0000", "spleen": [0, 255, 255]}})
    supports = read_supports(tmp_path)
    assert np.array_equal(supports.cases[0].segmentation.flatten(), make_values((12, 10, 1)))
    assert supports.labels[0].colour == (255, 0, 0)


def test_damaged_cases_are_left_out_only_when_asked_and_return_once_mended(tmp_path):
    make_folder(tmp_path, ids="abcd")
    (tmp_path / "labels/a.nii.gz").write_bytes(b"junk")
    (tmp_path / "labels/c.coverage.json").write_text("{")
    with pytest.raises(InputError, match=r"a\.nii\.gz: it does not start"):
        read_supports(tmp_path)
    supports = read_supports(tmp_path, skip_damaged=True)
    assert [case.id for case in supports.cases] == ["b", "d"]
    assert supports.warnings[0].startswith("Support a was left out. a.nii.gz: it does not start")
    assert supports.warnings[1].startswith("Support c was left out. c.coverage.json: not valid JSON")
    save(tmp_path / "labels/a.nii.gz", VALUES)
    assert [case.id for case in read_supports(tmp_path, skip_damaged=True).cases] == ["a", "b", "d"]


def test_a_case_with_two_labelmaps_blocks_no_other(tmp_path):
    save(make_folder(tmp_path) / "labels/a.nrrd", VALUES)
    supports = read_supports(tmp_path, skip_damaged=True)
    assert [case.id for case in supports.cases] == ["b"]
    assert "two labelmaps" in supports.warnings[0]


def test_a_folder_with_only_damaged_cases_is_still_refused(tmp_path):
    (make_folder(tmp_path, ids="a") / "labels/a.nii.gz").write_bytes(b"junk")
    with pytest.raises(InputError, match="it does not start"):
        read_supports(tmp_path, skip_damaged=True)


def test_too_many_cases_are_refused_before_any_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MOST_SUPPORTS", 1)
    (make_folder(tmp_path) / "labels/a.nii.gz").write_bytes(b"junk")
    with pytest.raises(InputError, match="2 cases, and the limit is 1"):
        read_supports(tmp_path)


names = st.text("abÉé肝", min_size=1, max_size=5)


@given(st.lists(st.tuples(st.integers(1, 70000), names), unique_by=(lambda x: x[0], lambda x: name_key(x[1]))))
def test_any_label_table_is_the_same_in_both_forms(tmp_path_factory, entries):
    path = tmp_path_factory.mktemp("table") / "dataset.json"
    for labels in (dict(entries), {name: value for value, name in entries}):
        assert list(read_dataset_json(write_json(path, {"labels": labels})).names.items()) == sorted(entries)
