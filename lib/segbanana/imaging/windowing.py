"""Map intensities to 8-bit grey levels, once per volume."""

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
        grey = np.empty(voxels.shape, dtype=np.uint8)
        scale = 255 / max(self.high - self.low, np.finfo(np.float32).tiny)
        for index, part in enumerate(voxels):  # in parts, so that a large scan is never copied as floats
            grey[index] = np.clip((part.astype(np.float64) - self.low) * scale + 0.5, 0, 255)
        return grey


SOFT_TISSUE = Window(-160, 240)


def is_hounsfield(volume: Volume) -> bool:
    """Whether the intensities look like CT numbers: some air near -1000, and some tissue near water."""
    voxels = volume.voxels
    if voxels.dtype.kind == "u":
        return False
    air = np.count_nonzero((voxels > -1100) & (voxels < -700))
    tissue = np.count_nonzero((voxels > -150) & (voxels < 150))
    return bool(min(air, tissue) > 0.002 * voxels.size)


def own_window(volume: Volume) -> Window:
    """Soft tissue for CT, the full range for colour, and otherwise percentiles of the scan itself."""
    if volume.is_colour:
        return Window(0, 255)
    if is_hounsfield(volume):
        return SOFT_TISSUE
    lowest, highest = float(volume.voxels.min()), float(volume.voxels.max())
    # The lowest value is usually padding, whose share depends on the field of view.
    measured = volume.voxels[volume.voxels > lowest]
    low, high = np.percentile(measured, [0.5, 99.5]) if measured.size else (lowest, highest)
    return Window(float(low), float(high)) if high > low else Window(lowest, highest)
