"""Map intensities to 8-bit grey levels, the same way for every slice of a volume."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.volume import Volume


@dataclass(frozen=True)
class Window:
    """Intensities from `low` to `high` span black to white."""

    low: float
    high: float

    def apply(self, voxels: NDArray) -> NDArray[np.uint8]:
        """For a slice or a few: it copies them as floats."""
        scale = 255 / max(self.high - self.low, float(np.finfo(np.float32).tiny))
        return np.clip((voxels.astype(np.float64) - self.low) * scale + 0.5, 0, 255).astype(np.uint8)


SOFT_TISSUE = Window(-160, 240)
FULL_RANGE = Window(0, 255)
PERCENTILES = [0.5, 99.5]
AIR, NEAR_WATER = Window(-1100, -700), Window(-150, 150)
SOFT_TARGETS, WIDEST = Window(-200, 200), Window(-1000, 1000)
NEVER_CT = ("MR", "PT", "NM", "US")
LEAST_CT_SHARE = 0.002
"""Of a CT's voxels, both for air and for tissue."""


def is_hounsfield(volume: Volume) -> bool:
    """Whether the intensities are CT numbers: some tissue near water, and some air unless DICOM says that it is CT."""
    voxels = volume.voxels
    if voxels.dtype.kind == "u" or volume.modality in NEVER_CT:
        return False
    air = np.count_nonzero((voxels > AIR.low) & (voxels < AIR.high))
    tissue = np.count_nonzero((voxels > NEAR_WATER.low) & (voxels < NEAR_WATER.high))
    return bool((tissue if volume.modality == "CT" else min(air, tissue)) > LEAST_CT_SHARE * voxels.size)


def percentile_window(voxels: NDArray) -> Window:
    lowest, highest = float(voxels.min()), float(voxels.max())
    # The lowest value is usually padding, whose share depends on the field of view.
    measured = voxels[voxels > lowest]
    low, high = np.percentile(measured, PERCENTILES) if measured.size else (lowest, highest)
    return Window(float(low), float(high)) if high > low else Window(lowest, highest)


def ct_window(targets: Iterable[NDArray]) -> Window:
    """Soft tissue, widened towards air or bone for targets whose CT numbers lie there."""
    middles = [float(np.median(numbers)) for numbers in targets if numbers.size] or [0]
    low = WIDEST.low if min(middles) < SOFT_TARGETS.low else SOFT_TISSUE.low
    return Window(low, WIDEST.high if max(middles) > SOFT_TARGETS.high else SOFT_TISSUE.high)


def own_window(volume: Volume) -> Window:
    """Soft tissue for CT, the full range for colour, and otherwise percentiles of the scan itself."""
    if volume.is_colour:
        return FULL_RANGE
    return SOFT_TISSUE if is_hounsfield(volume) else percentile_window(volume.voxels)
