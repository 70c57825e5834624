"""Small made-up patients: a bright and a dark organ in a noisy body, a little different for each seed."""

import numpy as np
from scipy import ndimage

from imaging.scans import make_grid, make_segmentation
from segbanana.cache import content_key
from segbanana.datasets.case import Coverage, SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.segmentation import Mask, Segmentation, dice
from segbanana.imaging.volume import Volume

SHAPE = (72, 64, 6)


def patient(seed, shape=SHAPE, organs=("bright", "dark")):
    """The scan and its truth. The organs are on slices 1 to 4 of 6."""
    random = np.random.default_rng(seed)
    grid = make_grid(shape, (1.5, 1.5, 7), (0, 0, 0))
    i, j, k = np.indices(shape) - ((np.array(shape) - 1) / 2).reshape(3, 1, 1, 1)
    i, j = i + random.uniform(-3, 3), j + random.uniform(-3, 3)
    size, along = random.uniform(0.9, 1.1), (k / (0.36 * shape[2])) ** 2
    masks = {
        "bright": ((i + 9) / 10 / size) ** 2 + (j / 13 / size) ** 2 + along < 1,
        "dark": ((i - 12) / 8 / size) ** 2 + ((j - 4) / 9 / size) ** 2 + along < 1,
    }
    masks = {name: mask & (name in organs) for name, mask in masks.items()}
    body = 300.0 * ((i / 32) ** 2 + (j / 27) ** 2 < 1) + 300 * masks["bright"] - 180 * masks["dark"]
    voxels = ndimage.gaussian_filter(body, (0.6, 0.6, 0)) + random.normal(50, 12, shape)
    truth = make_segmentation(grid, bright=(3, masks["bright"]), dark=(7, masks["dark"]))
    return Volume(voxels.astype(np.float32), grid, f"patient {seed}"), truth


def support(volume, truth, coverage=None):
    coverage = coverage or dict.fromkeys(truth.masks, Coverage())
    digest = content_key(volume.voxels, truth.flatten(), coverage)
    return SupportCase(volume.name, volume, truth, coverage, digest)


def supports(*seeds):
    return SupportSet.of(support(*patient(seed)) for seed in seeds)


def only(truth, slices, labels=None):
    """What someone drew: `labels` on these slices along K."""
    keep = np.isin(np.arange(truth.grid.shape[2]), slices)
    drawn = tuple(label for label in truth.labels if label.name in (labels or truth.masks))
    return Segmentation(
        truth.grid, drawn, {each.name: Mask.crop(truth.masks[each.name].full() & keep) for each in drawn}
    )


def stored_as(order, volume, truth):
    grid = order.apply_to_grid(volume.grid)
    masks = {name: mask.reordered(order) for name, mask in truth.masks.items()}
    return Volume(np.ascontiguousarray(order.apply(volume.voxels)), grid, volume.name), Segmentation(
        grid, truth.labels, masks
    )


def scores(result, truth):
    return {name: dice(mask.full(), truth.masks[name].full()) for name, mask in result.segmentation.masks.items()}
