"""The supports' masks are placed on the scan in millimetres."""

from dataclasses import replace

import numpy as np

from planned_runs import SHAPE, TRUTH, stack
from segbanana.imaging.cells import Cells
from segbanana.imaging.segmentation import Mask, dice
from segbanana.quality.atlas import Atlas

EVERY_VOXEL = Cells(tuple(slice(0, size) for size in SHAPE), (1, 1))


def placed(support):
    return Atlas.of("spleen", {"liver": Mask.crop(TRUTH["liver"])}, stack(TRUTH), [support])


def test_a_support_of_other_slices_and_position_lands_where_its_other_labels_say():
    finer = {name: np.roll(mask.repeat(2, axis=0), (5, -9, 20), (0, 1, 2)) for name, mask in TRUTH.items()}
    atlas = placed(stack(finer, "finer", labelled=True, gap=2))
    assert dice(atlas.share(EVERY_VOXEL) > 0.5, TRUTH["spleen"]) > 0.99
    assert np.array_equal(atlas.levels(EVERY_VOXEL), TRUTH["spleen"].any(axis=(1, 2)))


def test_a_support_that_was_mirrored_to_face_the_scan_is_placed_mirrored():
    flipped = stack({name: mask[:, :, ::-1] for name, mask in TRUTH.items()}, "flipped", labelled=True)
    assert dice(placed(replace(flipped, mirrored=True)).share(EVERY_VOXEL) > 0.5, TRUTH["spleen"]) > 0.99
    assert dice(placed(flipped).share(EVERY_VOXEL) > 0.5, TRUTH["spleen"]) < 0.7
