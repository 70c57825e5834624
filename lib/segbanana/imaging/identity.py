"""Tell which scan or which masks some voxels are, whatever file or name they came with."""

import numpy as np
from numpy.typing import NDArray

from segbanana.cache import content_key
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume

_SAMPLED = 32_000


def scan_id(voxels: NDArray) -> str:
    """Names a scan by a sample of its intensities, whatever its axis order, voxel type, header and labels.

    The cache's claims and exported trajectories store it, so it must never change.
    """
    sizes = voxels.shape[:3]
    count = round(_SAMPLED ** (1 / max(sum(size > 1 for size in sizes), 1)) / 2)
    picks = [np.linspace(0, size - 1, count).astype(int) for size in sizes]
    sample = voxels[np.ix_(*(np.union1d(pick, size - 1 - pick) for pick, size in zip(picks, sizes, strict=True)))]
    return content_key(sorted(sizes), np.sort(sample.astype(np.float32) + 0, axis=None))[:32]


def is_same_scan(one: Volume, other: Volume) -> bool:
    """Whether every voxel agrees. A mirrored or retouched copy may share a `scan_id`, but is another scan."""
    ours, theirs = (Slicing.of(volume.grid, "axial").to_stack(volume.voxels) for volume in (one, other))
    return ours.shape == theirs.shape and all(
        np.array_equal(a.astype(np.float32), b.astype(np.float32)) for a, b in zip(ours, theirs, strict=True)
    )


def mask_id(mask: Mask) -> str:
    tight = mask.tightened()
    return content_key([(int(side.start), int(side.stop)) for side in tight.box], np.packbits(tight.inside))


def masks_id(segmentation: Segmentation) -> str:
    """Whatever the labels' values, colours and spelling. Reports store it, so it must never change."""
    return content_key(sorted((name_key(k), mask_id(x)) for k, x in segmentation.masks.items() if x.count))[:32]
