"""Put the regions' probabilities back on the scan's own slices."""

from collections.abc import Collection, Sequence

import numpy as np

from segbanana.imaging.annotation import Annotation
from segbanana.imaging.frame import Frame
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import decide
from segbanana.pipeline.regularise import Regularised


def assemble(
    regions: Sequence[tuple[Frame, Regularised]],
    labels: Sequence[str],
    locked: Annotation,
    layered: Collection[str],
    wanted: range,
) -> dict[str, Mask]:
    """Masks in stack order. Locked slices are copied voxel for voxel, and no rival label may take their voxels."""
    sections: dict[str, dict[int, Mask]] = {label: {} for label in labels}
    for index in range(locked.shape[0]):
        shares = {
            label: frame.to_slice(share)
            for frame, result in regions
            for label, share in result.shares.get(index, {}).items()
            if index in wanted and not locked.knows(label, index) and share.max() > 0.05
        }
        drawn = {label: locked.at(label, index) for label in locked.known if locked.knows(label, index)}
        taken = np.any([mask for label, mask in drawn.items() if label not in layered], axis=0)
        masks = {k: mask if k in layered else mask & ~taken for k, mask in decide(shares, layered).items()} | drawn
        for label in labels:
            if label in masks and masks[label].any():
                sections[label][index] = Mask.crop(masks[label])
    return {label: Mask.stacked(found, locked.shape) for label, found in sections.items()}
