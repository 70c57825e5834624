import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from supports.folders import table

pytestmark = pytest.mark.slow
TASKS = "acdc brats btcv bus_uclm chaos drishti hippocampus isic mnms openkbp ravir".split()  # noqa: SIM905


def stored_values(path):
    if path.name.endswith(".nii.gz"):
        return np.asarray(nib.load(path).dataobj)
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path))).T[..., None]


@pytest.mark.parametrize("task", TASKS)
def test_each_public_set_is_read_with_its_names_and_values(data, task):
    folder = data / task / "supports"
    supports, names = read_supports(folder), json.loads((folder / "dataset.json").read_text())["labels"]
    assert table(supports) == {name: int(value) for value, name in names.items() if value != "0"}
    assert len(supports.cases) == len(list((folder / "images").iterdir()))
    for case in supports.cases:
        assert np.array_equal(case.segmentation.flatten(), stored_values(next(folder.glob(f"labels/{case.id}.*"))))


def test_a_scan_that_itk_refuses_gets_a_labelmap_with_its_affine(data, tmp_path):
    (image,), (label,) = (data.glob(f"mnms/supports/{part}/C8O0P2*") for part in ("images", "labels"))
    volume = read_volume(image)
    write_segmentation(read_segmentation(label, volume), tmp_path / "out.nii.gz", volume)
    assert np.array_equal(nib.load(tmp_path / "out.nii.gz").affine, nib.load(image).affine)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(tmp_path / "out.nii.gz"))).T, stored_values(label))


def test_a_real_4d_scan_is_refused(data):
    with pytest.raises(InputError, match="it is 4D"):
        read_volume(next(data.glob("files/nifti_4d_oblique/*.nii")))
