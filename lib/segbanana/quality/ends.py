"""The signals of whether a label is on a slice where none of it is marked, as when a structure stops too early."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.cells import Field
from segbanana.quality.evidence import Evidence, elongation

PEAK_GAIN = 3.0
"""How fast the chance of any error on a slice rises with the chance for its likelier voxels."""
CARRIED_ON = 0.5
"""If a label does go on, the chance for a voxel that its nearest section covers."""


def end_signals(evidence: Evidence, voxel_mm: tuple[float, float, float]) -> dict[str, NDArray[np.float64]]:
    """For each slice of the cells. Some slice must be marked."""
    nearest, ones = _nearest_marked(evidence), np.ones(len(evidence.marked))
    away, levels = np.abs(nearest - np.arange(len(nearest))), evidence.usual_levels
    return {
        "distance": np.log(away / np.count_nonzero(away == 0) + 0.03) + 2,
        "adjacent": ones * (away == 1),
        "tube": ones * elongation(evidence.mask, voxel_mm),
        "disagreement": ones * evidence.disagreement,
        # The worse the result, the more the supports' word counts.
        "usual_level": 0 * ones if levels is None else 3 * (levels - 0.4) * evidence.disagreement,
    }


def peak_signal(likelier: NDArray[np.float64]) -> NDArray[np.float64]:
    """From a slice's mean chance of a missing voxel, where each voxel counts by that chance."""
    chance = 1 - np.exp(-PEAK_GAIN * likelier)
    return np.log((chance + 0.02) / (1.02 - chance)) / 2


def peak_of(missing: Field) -> NDArray[np.float64]:
    return peak_signal(np.square(missing).sum(axis=(1, 2)) / np.maximum(missing.sum(axis=(1, 2)), 1e-9))


def carried_on(evidence: Evidence, presence: NDArray[np.float64]) -> Field:
    """Where to look on such a slice, if no generator has seen anything there."""
    sections = ndimage.gaussian_filter(evidence.marked, (0, 1, 1))[_nearest_marked(evidence)]
    return sections * (CARRIED_ON * presence[:, None, None]).astype(np.float32)


def nearest_slices(is_chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each slice, the nearest of the chosen ones."""
    chosen = np.flatnonzero(is_chosen)
    return chosen[np.abs(chosen - np.arange(len(is_chosen))[:, None]).argmin(axis=1)]


def _nearest_marked(evidence: Evidence) -> NDArray[np.intp]:
    return nearest_slices(evidence.marked.any(axis=(1, 2)))
