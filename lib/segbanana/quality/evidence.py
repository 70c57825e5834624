"""Gather every opinion on one label onto one lattice of cells."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.cells import Cells, Field
from segbanana.imaging.segmentation import Mask, bounding_box, union
from segbanana.imaging.shapes import BACKGROUND_LEVEL, soft_dice
from segbanana.quality.atlas import Atlas
from segbanana.quality.critic import LEAST_PIXELS
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import Segmented

Maker = Literal["agent", "model", "others"]
"""Who made a mask. The same signals mean different things for each."""
CELLS_ACROSS, CELLS_THROUGH, MOST_CELLS = 32, 3, 2_000_000
"""Across a label's width; at least through its thickness; and in all, which comes first."""
MARGIN_ACROSS, MARGIN_ALONG, MARGIN_OF_A_TUBE = 0.25, 0.15, 0.2
"""Shares of a label's width and of its length. The last is added for each unit of its `elongation`."""
REMNANT_BELOW = 0.15
SEEN_ABOVE = 100
"""Of a vote, from 0 to 255."""


@dataclass(frozen=True, eq=False)
class Evidence:
    maker: Maker
    mask: Mask
    cells: Cells
    spacing: tuple[float, float, float]
    """Of the cells, in millimetres."""
    marked: Field
    """The share of each cell that the mask fills."""
    rivals: Field
    """The same, of the other labels."""
    fused: Field
    votes: NDArray[np.float32]
    """[opinion, slice, row, column]."""
    channels: Sequence[Field]
    """The image itself."""
    is_missed: bool
    """Whether the mask is at most a remnant, beside the least that the labelled cases have."""
    usual_place: Field | None
    """The share of the supports that have the label here, once their other labels meet the scan's."""
    usual_levels: NDArray[np.float64] | None
    """The same, for each slice as a whole."""
    usual_shape: Field | None
    """The same, once their own centres meet the mask's."""
    spatial_weight: float
    own: Field | None = None
    """Where the mask is someone else's: the run's own, as `marked`."""

    @cached_property
    def disagreement(self) -> float:
        """Of the votes with the mask, in Dice."""
        return float(1 - soft_dice(self.marked, self.votes > BACKGROUND_LEVEL / 2, (1, 2, 3)).mean())


def gather(found: Segmented, label: str, judged: Mask | None = None) -> Evidence | None:
    """None where nothing speaks of the label at all. The cells also cover a `judged` mask."""
    query, mask = found.query, found.masks[label]
    roi, result = next((each for each in found.rois if label in each[0].labels), (None, None))
    rivals = {name: each for name, each in found.masks.items() if name != label}
    placed = _atlas(found, label, rivals)
    learnt = placed if placed.placed or not found.is_whole else Atlas.of_model(label, rivals, query, found.places)
    is_missed = not judged and mask.count < REMNANT_BELOW * learnt.voxels
    placed = learnt if is_missed else placed
    votes = {n: each.votes for (k, n), each in roi.outcomes.items() if k == label and each.votes} if roi else {}
    masks = [each for each in (mask, judged) if each and each.inside.size and not is_missed]
    usual = placed.box(query.slicing.shape)
    boxes = [
        *(each.box for each in (mask, judged) if each and each.inside.size),
        _box_of_votes(roi, votes) if roi else None,
    ]
    # Beside a mask, the supports mainly say how far along it should go.
    if not (box := union([*boxes, (usual[0], *masks[0].box[1:]) if masks and usual else usual])):
        return None
    cells = cells_around(box, masks, query.slicing.spacing, query.slicing.shape)
    marked = cells.share_of(mask)
    fused = _fused(roi, result, label, cells) if roi and result else marked
    opinions = _votes(roi, votes, cells, fused) if roi and votes else fused[None]
    if label in found.left_out:
        is_asked = ~ndimage.binary_dilation(cells.share_of(found.left_out[label]) > 0, iterations=3) | (marked > 0)
        fused, opinions = fused * is_asked, opinions * is_asked
    gap, *across = query.slicing.spacing
    return Evidence(
        maker="model" if roi and roi.by_network else "agent",
        mask=mask,
        cells=cells,
        spacing=(gap, across[0] * cells.steps[0], across[1] * cells.steps[1]),
        marked=marked,
        rivals=_share_of_all(rivals, cells),
        fused=fused,
        votes=opinions,
        channels=[cells.mean_of(query.slicing.to_stack(each)) for each in query.volume.channels],
        is_missed=is_missed,
        usual_place=placed.share(cells),
        usual_levels=placed.levels(cells),
        usual_shape=_atlas(found, label, {label: mask}).share(cells),
        spatial_weight=found.priors[label].spatial_weight if label in found.priors else 1,
    )


def against(own: Evidence, belief: Field, found: Segmented, label: str, judged: Mapping[str, Mask]) -> Evidence:
    """The evidence on someone else's masks. `belief` is the chance of the label, as the run came to see it."""
    mask, cells = judged[label], own.cells
    return replace(
        own,
        maker="others",
        mask=mask,
        marked=cells.share_of(mask),
        rivals=_share_of_all({name: each for name, each in judged.items() if name != label}, cells),
        fused=belief,
        usual_shape=_atlas(found, label, {label: mask}).share(cells),
        own=own.marked,
    )


def thickness(marked: NDArray, spacing: Sequence[float]) -> float:
    """In millimetres, in plane: a band's own, and 0.6 of a disc's diameter."""
    padded = np.pad(marked.astype(np.float32), ((0, 0), (1, 1), (1, 1)))
    outline = sum(np.abs(np.diff(padded, axis=axis)).sum() * spacing[3 - axis] for axis in (1, 2))
    return float(2.5 * padded.sum() * spacing[1] * spacing[2] / outline) if outline else 0.0


def elongation(mask: Mask, spacing: Sequence[float]) -> float:
    """0 unless it is longer across the slices than its sections are wide, and 2 for a spinal cord."""
    length = len(mask.inside)
    width = math.sqrt(mask.count / max(length, 1) * spacing[1] * spacing[2])
    return float(np.clip(math.log(length * spacing[0] / width / 2), 0, 2)) if width and length > 1 else 0.0


def cells_around(
    box: Sequence[slice],
    masks: Sequence[Mask],
    spacing: Sequence[float],
    shape: Sequence[int],
    *,
    is_widened: bool = True,
) -> Cells:
    length, *sides = (side.stop - side.start for side in (masks[0].box if masks else box))
    width = math.sqrt(np.prod(sides) * spacing[1] * spacing[2])
    along = MARGIN_ALONG + (MARGIN_OF_A_TUBE * elongation(masks[0], spacing) if masks else 0)
    margins = [max(2, round(along * length)), *(max(4, round(MARGIN_ACROSS * width / mm)) for mm in spacing[1:])]
    wide = [
        slice(max(s.start - by, 0), min(s.stop + by, size)) if is_widened else s
        for s, by, size in zip(box, margins, shape, strict=True)
    ]
    side = width / CELLS_ACROSS
    if masks:
        side = min(side, thickness(masks[0].inside[:: -(-length // 8)], spacing) / CELLS_THROUGH)
    side = max(side, math.sqrt(math.prod(s.stop - s.start for s in wide) * spacing[1] * spacing[2] / MOST_CELLS))
    return Cells(tuple(wide), (max(1, round(side / spacing[1])), max(1, round(side / spacing[2]))))


def _box_of_votes(roi: Roi, votes: Mapping[int, Mapping[str, NDArray]]) -> tuple[slice, ...] | None:
    seen = {n: np.max(list(each.values()), axis=0) > SEEN_ABOVE for n, each in votes.items()}
    if not (seen := {n: each for n, each in seen.items() if each.sum() >= LEAST_PIXELS}):
        return None
    across = bounding_box(roi.view.crop.to_slice(np.any(list(seen.values()), axis=0)) > 0.5)
    return (slice(min(seen), max(seen) + 1), *across) if across[0].stop else None


def _fused(roi: Roi, result: Regularised, label: str, cells: Cells) -> Field:
    sampled = cells.sampled(roi.view.crop, {n: each[label] for n, each in result.probabilities.items()})
    gains = [1 if roi.is_drawn(label, n) else result.gains.get(label, 1) for n in cells.slices]
    return (sampled / np.array(gains, dtype=np.float32)[:, None, None]).clip(0, 1)


def _votes(roi: Roi, votes: Mapping[int, Mapping[str, NDArray]], cells: Cells, fused: Field) -> NDArray[np.float32]:
    """Where a generator was not heard on a slice, it is taken to agree."""
    stacks = []
    for name in sorted({name for each in votes.values() for name in each}):
        heard = {n: each[name] for n, each in votes.items() if name in each}
        is_heard = np.array([n in heard for n in cells.slices])[:, None, None]
        stacks.append(np.where(is_heard, cells.sampled(roi.view.crop, heard) / 255, fused))
    return np.stack(stacks)


def _atlas(found: Segmented, label: str, landmarks: Mapping[str, Mask]) -> Atlas:
    """Part of a label has another centre than the supports' whole ones."""
    whole = {name: mask for name, mask in landmarks.items() if name not in found.left_out}
    return Atlas.of(label, whole if found.is_whole and label not in found.left_out else {}, found.query, found.supports)


def _share_of_all(masks: Mapping[str, Mask], cells: Cells) -> Field:
    return np.minimum(sum((cells.share_of(each) for each in masks.values()), np.zeros(cells.shape, np.float32)), 1)
