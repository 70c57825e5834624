"""Put the regions' probabilities back on the scan's own slices."""

from collections.abc import Collection, Sequence

import numpy as np

from segbanana.imaging.annotation import Annotation
from segbanana.imaging.crop import Crop
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import argmax_labels
from segbanana.volume.regularise import Regularised


def assemble(
    regions: Sequence[tuple[Crop, Regularised]],
    labels: Sequence[str],
    locked: Annotation,
    overlapping: Collection[str],
    wanted: range,
) -> dict[str, Mask]:
    """Masks in stack order. Locked slices are copied voxel for voxel, and no rival label may take their voxels."""
    sections: dict[str, dict[int, Mask]] = {label: {} for label in labels}
    for index in range(locked.shape[0]):
        probabilities = {
            label: crop.to_slice(probability)
            for crop, result in regions
            for label, probability in result.probabilities.get(index, {}).items()
            if index in wanted and not locked.knows(label, index) and probability.max() > 0.05
        }
        drawn = {label: locked.at(label, index) for label in locked.known if locked.knows(label, index)}
        taken = np.any([mask for label, mask in drawn.items() if label not in overlapping], axis=0)
        masks = {
            k: mask if k in overlapping else mask & ~taken
            for k, mask in argmax_labels(probabilities, overlapping).items()
        } | drawn
        for label in labels:
            if label in masks and masks[label].any():
                sections[label][index] = Mask.crop(masks[label])
    return {label: Mask.stacked(found, locked.shape) for label, found in sections.items()}
