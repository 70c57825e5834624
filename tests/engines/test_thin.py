"""Thin structures, which the agent sees in enlarged tiles."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from imaging.scans import make_grid, make_segmentation
from phantoms import patient, scores, support
from segbanana import segment
from segbanana.datasets.stack import LabelledStack
from segbanana.datasets.support_set import SupportSet
from segbanana.engines.local.tiling import RIM, tiles_of
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.volume.cropping import Cropping


def vessels(seed, side=320):
    """Winding dark lines, two or three pixels wide, in other places for each seed."""
    random, grid = np.random.default_rng(seed), make_grid((side, side, 1), (1, 1, 1), (0, 0, 0))
    field = ndimage.gaussian_filter(random.normal(size=grid.shape), 12) > 0
    inside = field ^ ndimage.minimum_filter(field, 5)
    voxels = random.normal(150, 8, grid.shape) - 60 * inside
    return Volume(voxels.astype(np.float32), grid, f"vessels {seed}"), make_segmentation(grid, vessel=(1, inside))


def stack_of(scan, truth):
    return LabelledStack.of(support(scan, truth), Slicing.of(scan.grid, "axial"))


def test_only_a_thin_label_is_tiled_and_never_without_limit():
    assert Cropping.of(("bright", "dark"), [stack_of(*patient(0))]).tiles == 1
    assert Cropping.of(("vessel",), [stack_of(*vessels(0))]).tiles == 3
    assert Cropping.of(("vessel",), [stack_of(*vessels(0, 900))]).tiles == 5


@pytest.mark.parametrize(("degrees", "mirrored"), [(0, False), (35, True)])
def test_tiles_join_up_into_their_crop(degrees, mirrored):
    stack = stack_of(*vessels(0))
    crop = replace(stack.whole_crop, spacing=(1, 1.2), side=120, degrees=degrees, mirrored=mirrored)
    picture = ndimage.gaussian_filter(stack.annotation.at("vessel", 0).astype(np.float32), 1)
    a, b, c, d = (x.crop.to_canvas(picture, x.mask_size)[RIM:-RIM, RIM:-RIM] for x in tiles_of(stack.view(crop), 2))
    joined = np.block([[a, b], [c, d]])
    assert joined.std() > 0.1
    assert np.allclose(joined, crop.to_canvas(picture, len(joined)), atol=0.01)


@pytest.mark.slow
def test_vessels_are_followed_at_the_scans_own_resolution():
    scan, truth = vessels(0)
    result = segment(scan, supports=SupportSet.of(support(*vessels(seed)) for seed in (1, 2)))
    assert scores(result, truth)["vessel"] > 0.75
