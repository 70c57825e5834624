"""Writing a segment, read back by Slicer's own export."""

import numpy as np
import pytest
from application import slicer  # noqa: F401  (puts the module on the path)
from SegBananaLib.Mask import Mask
from SegBananaLib.Segments import newSegmentation, readMask, writeMask
from SegBananaLib.Volumes import gridOf


@pytest.mark.parametrize("seed", range(8))
def test_each_write_gives_just_those_voxels_and_leaves_the_other_segments_alone(app, volume, seed):
    random, node, grid = np.random.default_rng(seed), newSegmentation(volume), gridOf(volume)
    expected = {name: np.zeros(grid.shape, bool) for name in "abc"}
    for name in expected:
        node.GetSegmentation().AddEmptySegment(name, name)
    for _ in range(30):
        name, corners = random.choice(list(expected)), np.sort(random.integers(0, grid.shape, (2, 3)), axis=0)
        voxels = expected[name] = expected[name] & (random.random() > 0.2)
        voxels[tuple(map(slice, *corners))] = random.random() > 0.3
        writeMask(node, name, Mask.crop(voxels), grid)
        if random.random() < 0.2:
            node.GetSegmentation().CollapseBinaryLabelmaps(False)  # as saving does
        for each, own in expected.items():
            assert np.array_equal(readMask(node, each, grid).within(grid.box), own)
            assert not own.any() or np.array_equal(app.voxels(volume, node, each).T, own)
