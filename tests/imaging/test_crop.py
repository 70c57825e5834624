import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imaging.scans import ORDERS
from segbanana.imaging.crop import Crop
from segbanana.imaging.segmentation import Mask, dice
from segbanana.imaging.shapes import argmax_labels, centroid, holes, ring_gap
from segbanana.imaging.windowing import SOFT_TISSUE, Window, ct_window


def disc(shape, centre, radius, spacing=(1, 1)):
    down, right = (np.indices(shape) + 0.5) * np.reshape(spacing, (2, 1, 1))
    return np.hypot(down - centre[0], right - centre[1]) < radius


@given(st.integers(0, 359), st.booleans(), st.sampled_from([(1, 1), (0.5, 2), (0.3, 0.3)]), st.integers(70, 150))
def test_a_mask_comes_back_from_the_canvas_where_it_was(degrees, mirrored, spacing, side):
    shape = (int(100 / spacing[0]), int(120 / spacing[1]))
    mask, crop = disc(shape, (45, 70), 15, spacing), Crop(shape, spacing, (50, 60), side, degrees, mirrored)
    back = crop.to_slice(crop.to_canvas(mask, 112)) > 0.5
    assert dice(back, mask) > 0.98
    assert np.abs(centroid(back) - centroid(mask)).max() < 0.25


def test_the_canvas_shows_true_aspect_and_place():
    crop = Crop.whole((200, 25), (0.5, 2))
    shown = crop.render(255 * disc((200, 25), (20, 25), 10, (0.5, 2)).astype(np.uint8), 100) > 127
    assert dice(shown, disc((100, 100), (20, 50), 10)) > 0.93


@given(st.sampled_from(ORDERS))
def test_a_cropped_mask_is_reordered_as_its_full_array_is(order):
    full = np.zeros((5, 6, 7), dtype=bool)
    full[1:3, 0:2, 4:6] = full[1, 3, 4] = True
    reordered = Mask.crop(full).reordered(order)
    assert np.array_equal([reordered.at(n) for n in range(reordered.shape[0])], order.apply(full))


def test_rival_labels_share_no_pixel_and_leave_no_seam_but_layered_ones_overlap():
    shares = {"a": np.array([0.9, 0.42, 0.1, 0.1]), "b": np.array([0.6, 0.4, 0.8, 0.2])}
    assert {k: v.tolist() for k, v in argmax_labels(shares).items()} == {"a": [1, 1, 0, 0], "b": [0, 0, 1, 0]}
    assert argmax_labels(shares, overlapping={"b"})["b"].tolist() == [1, 0, 1, 0]


def test_the_gap_of_an_open_ring_closes_it_and_a_disc_has_none():
    ring = disc((80, 80), (40, 40), 25) & ~disc((80, 80), (40, 40), 19)
    opened = ring & ~disc((80, 80), (40, 62), 12)
    assert not holes(opened).any()
    assert holes(opened | ring_gap(opened)).sum() > 1000
    assert dice(opened | ring_gap(opened), ring) > 0.95
    assert ring_gap(disc((80, 80), (40, 40), 25)) is None


@pytest.mark.parametrize(
    ("numbers", "window"), [([60], SOFT_TISSUE), ([-800], Window(-1000, 240)), ([60, 500], Window(-160, 1000))]
)
def test_the_ct_window_holds_every_target(numbers, window):
    assert ct_window(np.full(5, number) for number in numbers) == window
