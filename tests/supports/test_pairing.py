import pytest

from segbanana.cohort.mask_pairs import find_masks
from segbanana.datasets.dataset_json import Dataset
from segbanana.datasets.datastore import Datastore
from segbanana.datasets.layout import find_pairs


def touch(folder, images, labels):
    for name, files in (("images", images), ("labels", labels)):
        (folder / name).mkdir()
        for file in files:
            (folder / name / file).touch()


@pytest.mark.parametrize(
    ("mask", "image"),
    [("a.nrrd", "a.nii"), ("a_seg.nii", "a.nii"), ("b.nii", "b_0000.nii"), ("a-gt.nii", "a-gt_0000.nii")],
)
def test_supports_and_measurements_give_a_mask_the_same_image(tmp_path, mask, image):
    touch(tmp_path, ["a.nii", "b_0000.nii", "b_0001.nii", "a-gt_0000.nii"], [mask])
    (support,), _ = find_pairs(tmp_path, Dataset(), Datastore())
    (measured,), _, _ = find_masks(tmp_path, None, None, None)
    assert [support.image] == measured.images == [tmp_path / "images" / image]


def test_a_correction_beside_its_mask_is_measured_but_is_no_second_support(tmp_path):
    touch(tmp_path, ["a.nii"], ["a.nii", "a.nii.seg.nrrd"])
    assert len(find_pairs(tmp_path, Dataset(), Datastore())[0]) == 1
    assert [len(pair.masks) for pair in find_masks(tmp_path, None, None, None)[0]] == [2]
