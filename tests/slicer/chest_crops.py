"""Oblique crops of the chest CT that slicerio ships, and its lungs."""

from importlib import resources

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from tiny_chest import _lungs

RIGHT, LEFT = "right lung", "left lung"
VALUES = {RIGHT: 5, LEFT: 9}


def chest():
    source = resources.files("slicerio") / "data"
    scan = sitk.ReadImage(str(source / "CTChest4.nrrd"))
    return scan, _lungs(sitk.ReadImage(str(source / "Segmentation.seg.nrrd")), scan)


def oblique(first, last, left_handed=False):
    """The scan and its labels. Slicer reverses the slices of a left-handed file on loading."""
    crops = []
    for whole in chest():
        crop = whole[:, :, first : last + 1]
        turn = Rotation.from_euler("xz", [14, 9], degrees=True).as_matrix()
        crop.SetDirection((turn @ np.reshape(crop.GetDirection(), (3, 3))).ravel())
        if (np.linalg.det(np.reshape(crop.GetDirection(), (3, 3))) < 0) != left_handed:
            crop = crop[:, :, ::-1]
        crops.append(crop)
    return crops


def world_ras(image, ijk):
    return np.array(image.TransformContinuousIndexToPhysicalPoint([float(part) for part in ijk])) * [-1, -1, 1]


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())
