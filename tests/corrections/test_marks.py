"""From what a user gives to voxels. No model is needed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from imaging.scans import ORDERS, make_grid
from segbanana import Box, Click, InputError, Lasso, Scribble
from segbanana.cli.options import parse_box, parse_line
from segbanana.imaging.chances import Chances
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, shared_voxels

GRID = make_grid((20, 16, 12), (1, 1, 3), (0, 0, 0))
voxel = st.tuples(*(st.integers(0, size - 1) for size in GRID.shape))


def voxels(mark, grid=GRID):
    return Mark.of(mark, "a", grid).voxels.full()


@given(st.lists(voxel, min_size=1, max_size=5))
def test_a_scribble_is_one_unbroken_line_through_its_points(points):
    line = voxels(Scribble("a", points))
    assert all(line[point] for point in points)
    assert ndimage.label(line, np.ones((3, 3, 3)))[1] == 1
    assert line.sum() <= 1 + np.abs(np.diff(points, axis=0)).max(axis=1).sum()


@pytest.mark.parametrize("axis", range(3))
def test_a_lasso_is_filled_in_any_plane_and_keeps_its_bays(axis):
    corners = [(1, 1), (9, 1), (9, 4), (4, 4), (4, 9), (1, 9)]
    expected = np.zeros(GRID.shape, dtype=bool)
    section = np.moveaxis(expected, axis, 0)[5]
    section[1:10, 1:5] = section[1:5, 1:10] = True
    assert np.array_equal(voxels(Lasso("a", np.insert(corners, axis, 5, axis=1))), expected)


def test_a_positive_box_that_encloses_nothing_is_obeyed_as_a_line():
    assert Mark.of(Box("a", (1, 1, 1), (1, 5, 1)), "a", GRID).is_exact
    assert not Mark.of(Box("a", (1, 1, 1), (2, 5, 1)), "a", GRID).is_exact


def test_points_of_a_2d_image_need_no_third_number():
    flat = make_grid((20, 16, 1), (1, 1, 1), (0, 0, 0))
    assert voxels(Lasso("a", [(2, 2), (6, 2), (6, 6), (2, 6)]), flat).sum() == 25


@pytest.mark.parametrize(
    ("mark", "cause"),
    [
        (Scribble("a", []), "--scribble: it has no point"),
        (Scribble("a", [(1, 1, 1), (20, 1, 1)]), "--scribble: 20,1,1 is no voxel"),
        (Scribble("a", (1, 1, 1)), "--scribble: 1 is no voxel"),
        (Lasso("a", [(1, 1, 1), (5, 1, 1)]), "--lasso.*encloses no area"),
        (Lasso("a", [(1, 1, 1), (3, 3, 1), (5, 5, 1)]), "--lasso.*not in a line"),
        (Lasso("a", [(1, 1, 1), (5, 1, 2), (5, 5, 3)]), "--lasso.*the same K"),
        (Click("a", (-1, 0, 0)), "--click: -1,0,0 is no voxel"),
        (Box("a", (0, 0, 0), (1, 1, 1.5)), "--box.*whole numbers"),
    ],
)
def test_a_mark_that_does_not_fit_is_refused(mark, cause):
    with pytest.raises(InputError, match=cause):
        voxels(mark)


def test_the_command_line_gives_lines_and_boxes_a_sign():
    assert parse_line("a:b: -1,2,3, 4,5,3", "--lasso") == ("a:b", [(1, 2, 3), (4, 5, 3)], False)
    assert parse_box("a:-1,2,3,4") == ("a", (1, 2), (3, 4), False)
    assert parse_box("a:+1,2,3,4") == parse_box("a:1,2,3,4") == ("a", (1, 2), (3, 4))


@pytest.mark.parametrize("text", ["a:1,2,3", "a:+1,2,3,4", "a:+", ":+1,2,3", "a:+1,2,x", "a"])
def test_a_malformed_line_is_refused(text):
    with pytest.raises(InputError, match=r"--scribble.*expected NAME:\+I,J,K"):
        parse_line(text, "--scribble")


def blob(seed):
    random, full = np.random.default_rng(seed), np.zeros(GRID.shape, dtype=bool)
    box = tuple(slice(*sorted(random.integers(0, size + 1, 2))) for size in GRID.shape)
    full[box] = random.random(full[box].shape) > 0.5
    return full


@given(st.integers(0, 999), st.integers(0, 999))
def test_cropped_masks_combine_as_whole_ones_do(first, second):
    one, other = blob(first), blob(second)
    assert np.array_equal((Mask.crop(one) | Mask.crop(other)).full(), one | other)
    assert (Mask.crop(one) - Mask.crop(other)).box == Mask.crop(one & ~other).box
    assert np.array_equal((Mask.crop(one) - Mask.crop(other)).full(), one & ~other)
    assert shared_voxels(Mask.crop(one), Mask.crop(other)) == (one & other).sum()


@given(st.integers(0, 999), st.sampled_from(ORDERS))
def test_chances_keep_their_voxels_when_slices_are_replaced_and_axes_reordered(seed, order):
    full, later = blob(seed) * 0.4, blob(seed + 1) * 0.8
    chances = Chances.none(GRID.shape).with_slices({n: Chances.crop(each) for n, each in enumerate(full)})
    full[3:9] = later[3:9]
    chances = chances.with_slices({n: Chances.crop(later[n]) for n in range(3, 9)}).reordered(order)
    assert np.allclose([chances.at(n) for n in range(chances.shape[0])], order.apply(full))
