"""How much Dice the critic gives up by not keeping the best candidate."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from unittest.mock import patch

from segbanana.agent.state import State
from segbanana.agent.task import Finding
from segbanana.datasets.case import SupportCase
from segbanana.imaging.segmentation import dice
from segbanana.imaging.shapes import argmax_labels
from segbanana.imaging.slicing import Slicing, plane_across
from segbanana.volume.roi import Roi

Choice = tuple[Roi, State]


@contextmanager
def recorded_choices() -> Iterator[list[Choice]]:
    """A result does not keep the candidates that lost, so they are taken as each slice ends."""
    choices: list[Choice] = []
    record = Roi._record

    def recording(roi: Roi, state: State, why: Mapping[tuple[str, int], Finding]) -> None:
        choices.append((roi, state))
        record(roi, state, why)

    with patch.object(Roi, "_record", recording):
        yield choices


def shortfalls(choices: list[Choice], case: SupportCase, axis: int) -> list[float]:
    """For each label and slice that the reference or a candidate shows: the best Dice, less the kept one's."""
    order = Slicing.of(case.volume.grid, plane_across(case.volume.grid, axis)).order
    truth = {name: mask.reordered(order) for name, mask in case.segmentation.masks.items()}
    found = []
    for roi, state in choices:
        pool = [argmax_labels(candidate.masks, roi.overlapping) for candidate in state.pool]
        for label, kept in state.best.items():
            true = roi.view.crop.to_canvas(truth[label].at(state.task.index), roi.view.mask_size) > 0.5
            masks = [each[label] for each in pool if label in each]
            if true.any() or any(mask.any() for mask in masks):
                found.append(max(dice(mask, true) for mask in masks) - dice(pool[kept.candidate][label], true))
    return found
