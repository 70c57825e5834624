"""Set the critic's estimates beside the true Dice."""

from dataclasses import dataclass

import numpy as np

from segbanana.datasets.case import SupportCase
from segbanana.evaluation.overlap import Overlap, mask_of
from segbanana.imaging.segmentation import Segmentation
from segbanana.report.schema import Report


@dataclass(frozen=True)
class Estimate:
    quality: float
    dice: float


def slice_estimates(prediction: Segmentation, report: Report, case: SupportCase) -> dict[int, Estimate]:
    """By slice index, wherever the reference or the prediction shows a known label.

    Slices that both leave empty are left out: there are many, and they would flatter any critic.
    """
    overlaps = {name: o for name, o in _overlaps(prediction, report, case).items() if o.axis == report["slice_axis"]}
    estimates = {}
    for entry in report["slices"]:
        index = entry["index"]
        known = {name: overlap for name, overlap in overlaps.items() if overlap.known[index]}
        totals = [(o.both[index], o.predicted[index] + o.reference[index]) for o in known.values()]
        if not (dices := [2 * both / total for both, total in totals if total]):
            continue
        quality = entry["quality"]
        if known.keys() != entry["labels"].keys():  # the slice's own figure covers labels that cannot be checked
            rated = [q for name in known if (q := entry["labels"][name]["quality"]) is not None]
            quality = float(np.mean(rated)) if rated else None
        estimates[index] = Estimate(_claimed(quality), float(np.mean(dices)))
    return estimates


def volume_estimates(prediction: Segmentation, report: Report, case: SupportCase) -> dict[str, Estimate]:
    """By label, for those that are known on every slice, and that the reference or the prediction shows."""
    return {
        name: Estimate(_claimed(report["quality"][name]), overlap.dice)
        for name, overlap in _overlaps(prediction, report, case).items()
        if overlap.is_whole and (overlap.predicted.any() or overlap.reference.any())
    }


def _claimed(quality: float | None) -> float:
    """A null quality says that nothing is there and nothing needs checking: full confidence."""
    return 1.0 if quality is None else quality


def _overlaps(prediction: Segmentation, report: Report, case: SupportCase) -> dict[str, Overlap]:
    return {
        name: Overlap.of(mask_of(prediction, name), case.segmentation.masks[name], coverage, report["slice_axis"])
        for name, coverage in case.coverage.items()
        if name in report["labels"]
    }
