import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import example, given
from hypothesis import strategies as st

from imaging.scans import ORDERS, grids, itk_image, make_grid, make_volume
from segbanana.imaging.grid import Grid
from segbanana.imaging.slicing import PLANES, Slicing, acquired_plane, plane_across
from segbanana.imaging.volume import Volume

UPRIGHT = (0, 0, 0)


def positions(grid):
    return grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


@given(grids)
def test_reordering_moves_no_voxel_in_the_world_and_can_be_undone(grid):
    voxels = make_volume(grid).voxels
    for order in ORDERS:
        assert np.allclose(positions(order.apply_to_grid(grid)), order.apply(positions(grid)))
        assert np.array_equal(order.inverse.apply(order.apply(voxels)), voxels)


@pytest.mark.slow
@given(grids, st.sampled_from(PLANES))
@example(make_grid(degrees=(0, 0, 45)), "axial")
@example(make_grid(degrees=(45, 45, 45)), "coronal")
def test_all_48_orders_give_the_same_stack_at_the_same_positions(grid, plane):
    voxels, slicing = make_volume(grid).voxels, Slicing.of(grid, plane)
    for order in ORDERS:
        stored = order.apply_to_grid(grid)
        other = Slicing.of(stored, plane)
        assert np.array_equal(other.to_stack(order.apply(voxels)), slicing.to_stack(voxels))
        assert np.allclose(other.to_stack(positions(stored)), slicing.to_stack(positions(grid)))
        assert (other.shape, other.spacing) == (slicing.shape, slicing.spacing)
        assert acquired_plane(stored) == acquired_plane(grid)


@given(grids, st.sampled_from(PLANES))
def test_a_stack_goes_back_to_its_file_slice_by_slice(grid, plane):
    voxels, slicing = make_volume(grid).voxels, Slicing.of(grid, plane)
    stack = slicing.to_stack(voxels)
    assert np.array_equal(slicing.to_file(stack), voxels)
    assert plane_across(grid, slicing.axis) == plane
    for index, picture in enumerate(stack):
        assert sorted(picture.ravel()) == sorted(voxels.take(slicing.renumber(index), slicing.axis).ravel())


@pytest.mark.parametrize(("plane", "code"), [("axial", "LPS"), ("coronal", "LIP"), ("sagittal", "PIL")])
def test_stacks_are_in_radiological_convention_as_itk_has_it(plane, code):
    volume = make_volume(ORDERS[29].apply_to_grid(make_grid()))
    expected = sitk.GetArrayFromImage(sitk.DICOMOrient(itk_image(volume.voxels, volume.grid), code))
    assert np.array_equal(Slicing.of(volume.grid, plane).to_stack(volume.voxels), expected)


def test_sides_are_the_patients_only_where_the_file_gives_an_orientation():
    expected = tuple(f"the patient's {side}" for side in ("front", "back", "right", "left"))
    assert Slicing.of(make_grid(), "axial").sides == expected
    assert Slicing.of(make_grid(), "coronal").sides[0] == "the patient's upper side"
    assert Slicing.of(Grid((4, 3, 1), np.eye(4), physical=False), "axial").sides[2] == "the image's left"


@pytest.mark.parametrize(
    ("spacing", "plane"),
    [((1, 1, 5), "axial"), ((1, 5, 1), "coronal"), ((5, 1, 1), "sagittal"), ((4, 4, 2), "axial"), ((1, 1, 1.1), None)],
)
def test_the_acquired_plane_lies_across_the_odd_axis(spacing, plane):
    assert acquired_plane(make_grid(spacing=spacing, degrees=UPRIGHT)) == plane


def test_tilt_is_in_degrees():
    assert Slicing.of(make_grid(degrees=(20, 0, 0)), "axial").tilt_degrees == pytest.approx(20)


def test_grids_match_despite_rounding():
    grid = make_grid()
    assert grid.matches(Grid(grid.shape, grid.ijk_to_lps.round(3)))


@pytest.mark.parametrize(
    "change",
    [{"shape": (12, 10, 7)}, {"spacing": (0.82, 1.1, 3)}, {"degrees": (10, -20, 32)}, {"origin": (-31.2, 12.25, 80)}],
)
def test_grids_differ_by_size_spacing_angle_or_origin(change):
    assert not make_grid().matches(make_grid(**change))


def test_only_a_physical_volume_has_millilitres():
    assert make_grid(spacing=(1, 2, 5)).voxel_ml == pytest.approx(0.01)
    assert make_grid(shape=(4, 4, 1)).voxel_ml is None
    assert Grid((4, 4, 4), np.eye(4), physical=False).voxel_ml is None


def test_a_volume_refuses_voxels_of_another_shape():
    with pytest.raises(ValueError, match="expected voxels of shape"):
        Volume(np.zeros((2, 2, 2)), make_grid())
