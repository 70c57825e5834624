"""Cases on the network's grid, with what is known of each label on each slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.scratch import Scratch
from segbanana.errors import SegBananaError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.inputs import NetworkScan, resampled
from segbanana.models.fitted.plan import Plan
from segbanana.models.fitted.soft_mask import SoftMask

RESIDENT_BYTES = 1 << 30
"""Of the scans on the network's grid. The rest goes to scratch files."""


@dataclass(frozen=True, eq=False)
class TrainingCase:
    scan: NetworkScan
    targets: Sequence[SoftMask]
    """By label."""
    trust: NDArray[np.float32]
    """[slice, label]: 1 where a person labelled it, less where a model did, and 0 where nothing is known."""

    @classmethod
    def of(cls, scan: NetworkScan, annotation: Annotation, labels: Sequence[str]) -> "TrainingCase":
        known = np.array([[annotation.knows(label, n) for label in labels] for n in range(annotation.shape[0])])
        return cls(scan, soft_masks(annotation.masks, labels, scan), known.astype(np.float32))


def soft_masks(masks: Mapping[str, Mask], labels: Sequence[str], scan: NetworkScan) -> list[SoftMask]:
    """`masks` are in the stack's order, at the scan's own spacing."""

    def soft(mask: Mask | None) -> SoftMask:
        sections = {}
        for index in range(mask.box[0].start, mask.box[0].stop) if mask else ():
            section = np.rint(255 * resampled(mask.at(index), scan.grid.shape[1:])).astype(np.uint8)  # type: ignore[union-attr]
            if cropped := SoftMask.crop(section):
                sections[index] = cropped
        return SoftMask.stacked(sections)

    return [soft(masks.get(label)) for label in labels]


class ScanStore:
    """Holds any number of scans in bounded memory."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._scratch, self._resident = plan, Scratch(), 0

    def add(self, volume: Volume, slicing: Slicing) -> NetworkScan:
        scan = NetworkScan.of(volume, slicing, self._plan)
        if self._resident + scan.pixels.nbytes <= RESIDENT_BYTES:
            self._resident += scan.pixels.nbytes
            return scan
        try:
            return replace(scan, pixels=self._scratch.store(scan.pixels))
        except OSError as error:
            raise SegBananaError(
                f"{volume.name}: cannot hold it in the temporary folder ({error.strerror}). "
                "Make room there, or set TMPDIR to another folder."
            ) from error
