import base64
import io
import itertools

import numpy as np
import pytest
from PIL import Image

from segbanana.imaging.grid import AxisOrder, Grid
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window
from segbanana.report.pictures import Painter, display_window

GRID = Grid((40, 20, 10), np.diag([1.0, 2.0, 8.0, 1.0]))  # 40 × 40 × 80 mm, along L, P and S
AS_STORED = AxisOrder((0, 1, 2), (False, False, False))
ALL_ORDERS = [
    AxisOrder(axes, flips)
    for axes in itertools.permutations(range(3))
    for flips in itertools.product((False, True), repeat=3)
]


def corner():
    """A block on the patient's left, at the front, near the head."""
    mask = np.zeros(GRID.shape, dtype=bool)
    mask[28:36, 2:6, 7:9] = True
    return mask


def scene(voxels, order=AS_STORED):
    grid = order.apply_to_grid(GRID)
    masks = {"block": Mask.crop(order.apply(corner()))}
    return Volume(order.apply(voxels), grid), Segmentation(grid, (Label("block", 1),), masks)


def paint(plane, order=AS_STORED, zoom=False):
    painter = Painter(*scene(corner().astype(np.uint8), order), plane, Window(0, 1))
    return painter.paint(painter.most_telling_slice(), 160, zoom=zoom)


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


@pytest.mark.parametrize(
    ("plane", "size", "letters", "centre"),
    [
        ("axial", (160, 160), "APRL", (0.2, 0.8)),
        ("coronal", (160, 80), "SIRL", (0.2, 0.8)),
        ("sagittal", (160, 80), "SIAP", (0.2, 0.2)),
    ],
)
def test_slices_are_in_radiological_convention_at_their_true_aspect(plane, size, letters, centre):
    picture = paint(plane)
    outlined, bright = pixels(picture.outlines)[..., 3] > 0, pixels(picture.scan) > 127

    assert bright.shape == outlined.shape == size
    assert picture.letters == letters
    for block in (outlined, bright):
        assert np.argwhere(block).mean(axis=0) / size == pytest.approx(centre, abs=0.02)


@pytest.mark.parametrize("zoom", [False, True])
def test_the_way_a_file_stores_its_axes_does_not_change_the_picture(zoom):
    pictures = [paint("coronal", order, zoom) for order in ALL_ORDERS]
    assert len({(picture.scan, picture.outlines) for picture in pictures}) == 1


def test_the_scale_bar_is_a_round_length():
    picture = paint("coronal")
    assert (picture.ruler_mm, picture.ruler_share) == (20, 20 / 80)


def test_zooming_enlarges_the_labels_and_keeps_all_of_them():
    whole, zoomed = (pixels(paint("axial", zoom=zoom).outlines)[..., 3] > 0 for zoom in (False, True))
    assert zoomed.sum() > 4 * whole.sum()
    assert zoomed[1:-1, 1:-1].sum() == zoomed.sum()


@pytest.mark.parametrize("hounsfield", [-800, 60, 700])
def test_a_ct_is_shown_in_a_window_that_holds_its_label(hounsfield):
    voxels = np.where(corner(), hounsfield, 0).astype(np.int16)
    voxels[:4] = -1000
    window = display_window(*scene(voxels))
    assert window.low < hounsfield < window.high
