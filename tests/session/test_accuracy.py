"""Phantoms are too easy to show a loss of accuracy."""

import nibabel as nib
import numpy as np
import pytest

from segbanana import segment
from segbanana.imaging.segmentation import dice

FLOORS = {"right ventricle": 0.78, "myocardium": 0.78, "left ventricle": 0.92}
"""About 0.04 under the measured 0.82, 0.82 and 0.95, which leaves room for another processor's rounding."""


@pytest.mark.slow
def test_a_real_patients_heart_is_segmented_from_five_other_patients(data):
    scan, labels = (data / "acdc/queries" / part / "patient007_frame01.nii.gz" for part in ("images", "labels"))
    result = segment(scan, supports=data / "acdc/supports")
    found, truth = result.segmentation.flatten(), np.asarray(nib.load(labels).dataobj)
    for name, floor in FLOORS.items():
        value = result.report["labels"][name]
        assert dice(found == value, truth == value) > floor, name
