"""Count where a prediction and its reference agree, slice by slice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.case import Coverage
from segbanana.imaging.segmentation import Mask, Segmentation


@dataclass(frozen=True, eq=False)
class Overlap:
    """Voxel counts for each slice across `axis`. They are zero where the reference is not `known`."""

    axis: int
    known: NDArray[np.bool_]
    predicted: NDArray[np.int64]
    reference: NDArray[np.int64]
    both: NDArray[np.int64]

    @classmethod
    def of(cls, predicted: Mask, reference: Mask, coverage: Coverage, slice_axis: int) -> "Overlap":
        """Across `slice_axis`, unless only some slices across another axis were labelled."""
        axis, known = slice_axis, np.ones(reference.shape[slice_axis], dtype=bool)
        if coverage.axis is not None:
            listed = np.isin(np.arange(reference.shape[coverage.axis]), list(coverage.slices))
            if not listed.all():
                axis, known = coverage.axis, listed
        both = Mask(reference.shape, reference.box, reference.inside & predicted.full()[reference.box])
        return cls(axis, known, *(_areas(mask, axis) * known for mask in (predicted, reference, both)))

    @property
    def is_whole(self) -> bool:
        return bool(self.known.all())

    @property
    def dice(self) -> float:
        total = int(self.predicted.sum() + self.reference.sum())
        return 2 * int(self.both.sum()) / total if total else 1.0

    @property
    def wrong(self) -> NDArray[np.int64]:
        return self.predicted + self.reference - 2 * self.both


def mask_of(segmentation: Segmentation, name: str) -> Mask:
    """Empty where the segmentation lacks the label."""
    nothing = Mask(segmentation.grid.shape, (slice(0, 0),) * 3, np.zeros((0, 0, 0), dtype=bool))
    return segmentation.masks.get(name, nothing)


def _areas(mask: Mask, axis: int) -> NDArray[np.int64]:
    areas = np.zeros(mask.shape[axis], dtype=np.int64)
    areas[mask.box[axis]] = mask.inside.sum(axis=tuple(other for other in range(3) if other != axis))
    return areas
