"""Supports whose header misstates their orientation, on slices of the chest CT that slicerio ships."""

import shutil

import pytest
import SimpleITK as sitk

from segbanana import segment
from segbanana.models.features import FeatureStore
from tiny_chest import write_chest


@pytest.fixture
def folder(tmp_path):
    return write_chest(tmp_path)


def add_support(folder, name, direction):
    """The same voxels, under another header."""
    for part in ("images", "labels"):
        image = sitk.ReadImage(folder / f"supports/{part}/above.nii.gz")
        image.SetDirection(direction)
        sitk.WriteImage(image, folder / f"supports/{part}/{name}.nii.gz")


def warnings(folder):
    return segment(folder / "studies/chest.nii.gz", supports=folder / "supports").report["warnings"]


def upside_down(folder):
    direction = sitk.ReadImage(folder / "supports/images/above.nii.gz").GetDirection()
    return [*(-x for x in direction[:6]), *direction[6:]]  # RAS taken for LPS


def test_ordinary_supports_cost_no_model_call(folder, drawn_only, monkeypatch):
    monkeypatch.delattr(FeatureStore, "get")
    assert warnings(folder) == []


def test_a_support_that_lies_upside_down_is_named(folder, drawn_only):
    add_support(folder, "turned", upside_down(folder))
    (warning,) = warnings(folder)
    assert warning.startswith("Support turned looks clearly more like this scan when upside down")


def test_where_most_supports_differ_the_scan_is_suspected(folder, drawn_only):
    add_support(folder, "a", upside_down(folder))
    for part in ("images", "labels"):
        shutil.copy(folder / f"supports/{part}/a.nii.gz", folder / f"supports/{part}/b.nii.gz")
    (warning,) = warnings(folder)
    assert warning.startswith("Most supports (a, b)")
