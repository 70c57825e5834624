"""Score one label of one case, wherever its reference is known."""

from dataclasses import dataclass, replace

import numpy as np

from segbanana.datasets.case import SupportCase
from segbanana.evaluation.overlap import Overlap, mask_of
from segbanana.evaluation.surfaces import hd95_and_surface_dice
from segbanana.imaging.segmentation import Segmentation

TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class Score:
    """None stands for what cannot be measured. docs/reference/tables.md defines each field."""

    dice: float
    iou: float
    hd95_mm: float | None
    surface_dice: float | None
    reference_ml: float | None
    predicted_ml: float | None
    volume_error_ml: float | None
    volume_error_percent: float | None
    scored_slices: int
    empty_slices: int | None
    false_positive_slices: int | None
    missed: bool

    def as_failed(self) -> "Score":
        """A run that gave no answer earns nothing, even where the right answer was an empty mask."""
        surface_dice = None if self.surface_dice is None else 0.0
        return replace(
            self, dice=0.0, iou=0.0, surface_dice=surface_dice, empty_slices=None, false_positive_slices=None
        )


def score_label(
    prediction: Segmentation, case: SupportCase, name: str, slice_axis: int, tolerance_mm: float = TOLERANCE_MM
) -> Score:
    predicted, reference, grid = mask_of(prediction, name), case.segmentation.masks[name], case.volume.grid
    overlap = Overlap.of(predicted, reference, case.coverage[name], slice_axis)
    found, present = int(overlap.predicted.sum()), int(overlap.reference.sum())
    # A few labelled slices give neither a structure's surface nor its volume.
    in_mm = overlap.is_whole and grid.physical
    hd95, surface_dice = hd95_and_surface_dice(predicted, reference, grid, tolerance_mm) if in_mm else (None, None)
    found_ml, present_ml = (case.volume.millilitres(x) if overlap.is_whole else None for x in (predicted, reference))
    # Voxel counts stand in where there are no millilitres.
    sizes = (found, present) if found_ml is None or present_ml is None else (found_ml, present_ml)
    empty = overlap.known & (overlap.reference == 0)
    return Score(
        dice=overlap.dice,
        iou=overlap.dice / (2 - overlap.dice),
        hd95_mm=hd95,
        surface_dice=surface_dice,
        reference_ml=present_ml,
        predicted_ml=found_ml,
        volume_error_ml=None if present_ml is None else sizes[0] - sizes[1],
        volume_error_percent=100 * (sizes[0] - sizes[1]) / sizes[1] if present else None,
        scored_slices=int(overlap.known.sum()),
        empty_slices=int(empty.sum()),
        false_positive_slices=int(np.count_nonzero(overlap.predicted[empty])),
        missed=present > 0 and found == 0,
    )


def dice_by_label(prediction: Segmentation, case: SupportCase) -> dict[str, float]:
    """Dice alone, for each label that the case knows."""
    return {
        name: Overlap.of(mask_of(prediction, name), case.segmentation.masks[name], coverage, 2).dice
        for name, coverage in case.coverage.items()
    }
