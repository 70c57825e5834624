"""The first half of consistency: find slices that disagree with their neighbours, and send them back."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from segbanana.agent.task import Finding
from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.imaging.segmentation import dice
from segbanana.imaging.shapes import argmax_labels, components, region_of, side_of
from segbanana.volume.roi import Roi

Pixels = NDArray[np.bool_]
SliceMasks = Mapping[int, Mapping[str, Pixels]]
TRUST_ABOVE = 0.7
PASSES = 2
GAPS_A_SPAN = 10
"""A run of empty slices is a gap only if the ROI's span holds so many of its length."""
LEAST_PIXELS = 30
"""Below this, area and position jump by chance."""
OVERLAP_ABOVE, JUMP_MARGIN = 0.3, 0.2
"""The Dice from which two slices show the same thing; and how much more two neighbours must agree to blame a third."""
SHRUNK_BELOW, GROWN_ABOVE = 0.65, 1.5
"""A slice's area, against the smaller and the larger of its neighbours'."""


def disagreement(masks: SliceMasks, label: str, index: int, roi: Roi) -> Finding | None:
    """How a slice departs from the slices on both sides of it, if it does."""
    nothing = np.zeros((roi.view.mask_size,) * 2, dtype=bool)
    longest_gap = max(1, len(roi.view.span) // GAPS_A_SPAN)

    def at(n: int, name: str = label) -> Pixels:
        return masks.get(n, {}).get(name, nothing)

    mask, sides = at(index), (at(index - 1), at(index + 1))
    if not mask.any():
        nearest = [next((d for d in range(1, longest_gap + 1) if at(index + way * d).any()), 0) for way in (-1, 1)]
        bridged = (
            all(nearest)
            and sum(nearest) <= longest_gap + 1
            and dice(at(index - nearest[0]), at(index + nearest[1])) > OVERLAP_ABOVE
        )
        return Finding("gap") if bridged else None
    area, (least, most) = int(mask.sum()), sorted(int(side.sum()) for side in sides)
    if least >= LEAST_PIXELS:
        for other in masks[index]:
            if all((mask & at(n, other)).sum() > max((mask & at(n)).sum(), area / 2) for n in (index - 1, index + 1)):
                return Finding("swapped", words=other)
        if max(dice(mask, side) for side in sides) < OVERLAP_ABOVE < dice(*sides) - JUMP_MARGIN and area > least / 3:
            return Finding("position_jump", side=side_of(mask, sides[0] | sides[1]))
        if area < SHRUNK_BELOW * least or area > GROWN_ABOVE * most:
            return Finding("area_jump", amount=area / (least if area < least else most) - 1)
    if most:
        for part in components(mask)[1:]:
            if part.sum() >= LEAST_PIXELS and not (part & (sides[0] | sides[1])).any():
                return Finding("stray_island", region_of(part), side=side_of(part, mask))
    return None


def send_back(roi: Roi, tools: Tools, context: RunContext) -> None:
    """Each such slice goes through the agent once more, with its nearest trusted neighbours as supports."""
    sent: set[tuple[str, int]] = set()
    for done in range(PASSES):
        context.report("Making neighbours agree", done / PASSES)
        indices = {index for _, index in roi.outcomes} | set(roi.drawn)
        masks = {index: argmax_labels(roi.probabilities(index), roi.overlapping) for index in indices}
        doubts = {
            (label, index): finding
            for label, index in roi.outcomes
            if not roi.is_drawn(label, index) and (finding := disagreement(masks, label, index, roi))
        }
        work: dict[int, tuple[list[str], set[int]]] = {}
        for label, index in sorted(doubts.keys() - sent):
            trusted = [
                n
                for n in sorted(indices, key=lambda n: abs(n - index))
                if 0 < abs(n - index) <= roi.reach
                and (label, n) not in doubts
                and roi.quality(label, n) >= TRUST_ABOVE
                and label in masks[n]
                and masks[n][label].any()
            ]
            if guides := {n for way in (-1, 1) for n in [n for n in trusted if (n - index) * way > 0][:1]}:
                labels, all_guides = work.setdefault(index, ([], set()))
                labels.append(label)
                all_guides |= guides
                sent.add((label, index))
        roi.run(work, tools, context, why=doubts)
