"""Put the ROIs' probabilities back on the scan's own slices."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from segbanana.imaging.guidance import Guidance
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import argmax_labels
from segbanana.volume.regularise import LabelFusion, Regularised, regularise
from segbanana.volume.roi import Roi
from segbanana.volume.workspace import Follower, Workspace

NEGLIGIBLE_BELOW = 0.05
"""A slice whose probabilities all stay under this is not worth resampling."""


class Assembler:
    def __init__(self, work: Workspace, follower: Follower, fusion: LabelFusion) -> None:
        self._work, self._follower, self._fusion = work, follower, fusion
        self._kept: WeakKeyDictionary[Roi, tuple[object, Regularised]] = WeakKeyDictionary()

    def assemble(
        self, labels: Sequence[str], guidance: Guidance
    ) -> tuple[dict[str, Mask], list[tuple[Roi, Regularised]]]:
        """The masks in stack order, and each ROI as it was regularised."""
        results = [(roi, self._regularised(roi)) for roi in self._follower.rois]
        masks = _resampled(results, labels, self._work)
        for label in labels:
            if label in guidance.across:
                masks[label] = Mask.crop(masks[label].full() | guidance.across[label].full())
        return masks, results

    def _regularised(self, roi: Roi) -> Regularised:
        """Its 3D registration is slow, so an ROI that a correction left alone keeps its result."""
        priors = self._work.priors
        terms = dict(roi.outcomes), dict(roi.drawn), roi.overlapping, [priors.get(label) for label in roi.labels]
        if roi not in self._kept or self._kept[roi][0] != terms:
            self._kept[roi] = terms, regularise(roi, priors, self._fusion)
        return self._kept[roi][1]


def _resampled(results: Sequence[tuple[Roi, Regularised]], labels: Sequence[str], work: Workspace) -> dict[str, Mask]:
    """Locked slices are copied voxel for voxel, and no rival label may take their voxels."""
    locked, overlapping = work.query.annotation, work.overlapping
    sections: dict[str, dict[int, Mask]] = {label: {} for label in labels}
    for index in range(locked.shape[0]):
        probabilities = {
            label: roi.view.crop.to_slice(probability)
            for roi, result in results
            for label, probability in result.probabilities.get(index, {}).items()
            if index in work.wanted and not locked.knows(label, index) and probability.max() > NEGLIGIBLE_BELOW
        }
        drawn = {label: locked.at(label, index) for label in locked.known if locked.knows(label, index)}
        taken = np.any([mask for label, mask in drawn.items() if label not in overlapping], axis=0)
        found = argmax_labels(probabilities, overlapping)
        masks = {label: mask if label in overlapping else mask & ~taken for label, mask in found.items()} | drawn
        for label in labels:
            if label in masks and masks[label].any():
                sections[label][index] = Mask.crop(masks[label])
    return {label: Mask.stacked(found, locked.shape) for label, found in sections.items()}
