"""Sum the verdicts up: for a slice, for a label, and for what each slice costs the whole."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.segmentation import Mask
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import rounded

MISSED_WEIGHT = 0.25
"""A slice that may have been missed weighs as this share of an average one."""


def slice_quality(verdicts: Sequence[Verdict]) -> float | None:
    """The mean over the labels shown. One that may have been missed counts as zero, by how likely that is."""
    shown = [each.quality for each in verdicts if each.quality is not None and each.status != "empty"]
    absent = [each.quality for each in verdicts if each.quality is not None and each.status == "empty"]
    if not shown:
        return min(absent, default=None)
    return sum(shown) / (len(shown) + sum(1 - quality for quality in absent))


def volume_quality(verdicts: Sequence[Verdict], mask: Mask) -> float | None:
    """The slices' mean, by area."""
    if not mask.count:
        return rounded(min((v.quality or 0 for v in verdicts if "expected_here" in v.codes), default=None))
    weights, lost = _weights_and_losses(verdicts, mask)
    return rounded(1 - lost.sum() / weights.sum()) if weights.any() else None


def at_stake(verdicts: Sequence[Mapping[str, Verdict]], masks: Mapping[str, Mask]) -> NDArray[np.float64]:
    """For each slice, its part in what the labels' quality lacks of 1, as a mean over the labels."""
    stakes = np.zeros(len(verdicts))
    for label in verdicts[0]:
        weights, lost = _weights_and_losses([each[label] for each in verdicts], masks[label])
        stakes += lost / (weights.sum() or 1) / len(verdicts[0])
    return stakes


def _weights_and_losses(verdicts: Sequence[Verdict], mask: Mask) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each slice, in pixels. Where nothing of the label was found, the doubted slices weigh alike."""
    areas, doubts = np.zeros(len(verdicts)), np.array([0 if v.quality is None else 1 - v.quality for v in verdicts])
    if not mask.count:
        return np.array([v.quality is not None for v in verdicts], dtype=float), doubts
    areas[mask.box[0]] = mask.inside.sum(axis=(1, 2))
    missed = MISSED_WEIGHT * areas[areas > 0].mean() * doubts
    rated = np.array([v.quality is not None for v in verdicts])
    return np.where(areas > 0, areas * rated, missed), np.where(areas > 0, areas * doubts, missed)
