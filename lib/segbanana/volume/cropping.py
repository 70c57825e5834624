"""Group labels that lie together, and crop each group alike on the supports and on the query."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from segbanana.datasets.priors import MOST_CASES, usual_size
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask, union
from segbanana.imaging.view import DEFAULT_MASK_SIZE, View

VoxelBox = tuple[slice, ...]
MARGIN = 1.35
DRAWN_MARGIN = 1.6
"""Wider, since the structure may be larger on slices that were not drawn."""
LEAST_PIXELS = 40
MOST_SHRINK = 2.5
"""Labels share a crop unless that would show one of them this many times smaller."""
SLICES_A_CASE = 24
MOST_MASK_SIZE = 1024
THIN_BELOW = 1 / 50
"""A label's thickness, as a share of its group's side. It is then lost between the frozen models' patches."""
TILE_IN_THICKNESSES, MOST_TILES = 24, 5
LEAST_MARGIN, TIGHT_MARGIN = 1.2, 1.1
"""Around a structure that is larger than usual; and around one that fills the slice, or a box that hardly grows."""
DECOY_ABOVE = 1.5
"""A box's side, against the usual one."""
SPAN_MARGIN, LEAST_SPAN_MARGIN = 0.15, 2
"""Beyond each end: a share of the structure's length, and slices."""


def side_mm(stack: LabelledStack, box: VoxelBox) -> float:
    return max((s.stop - s.start) * step for s, step in zip(box[1:], stack.slicing.spacing[1:], strict=True))


def group_labels(labels: Sequence[str], cases: Sequence[LabelledStack]) -> list[tuple[str, ...]]:
    """The two groups that lose least by it are joined, until every pair would lose too much."""
    # By group and case: the box in millimetres, and the side of its smallest label. NaN where the case shows none.
    low, high = np.full((2, len(labels), len(cases), 2), np.nan)
    for (n, label), (m, case) in product(enumerate(labels), enumerate(cases)):
        if box := case.annotation.box([label]):
            low[n, m], high[n, m] = np.array([(s.start, s.stop) for s in box[1:]]).T * case.slicing.spacing[1:]
    least = np.maximum((high - low).max(axis=2), [_least_side(case) / MARGIN for case in cases])
    # A case that is labelled for only part of a group would be cropped off centre.
    knowing = np.array([[bool(case.annotation.known.get(label)) for case in cases] for label in labels])
    groups, shrinks = dict(enumerate([label] for label in labels)), np.full((len(labels),) * 2, np.inf)

    def compare(n: int) -> None:
        others = np.array([m for m in groups if m != n], dtype=int)
        others = others[(knowing[others] == knowing[n]).all(axis=1)]
        sides = (np.fmax(high[n], high[others]) - np.fmin(low[n], low[others])).max(axis=2)
        ratios = np.ma.median(np.ma.masked_invalid(sides / np.fmin(least[n], least[others])), axis=1)
        shrinks[n, others] = shrinks[others, n] = np.ma.filled(ratios.round(9), np.inf)

    for n in groups:
        compare(n)
    while shrinks.min(initial=np.inf) <= MOST_SHRINK:
        n, m = divmod(int(shrinks.argmin()), len(labels))
        groups[n] += groups.pop(m)
        low[n], high[n], least[n] = np.fmin(low[n], low[m]), np.fmax(high[n], high[m]), np.fmin(least[n], least[m])
        shrinks[m] = shrinks[:, m] = np.inf
        compare(n)
    order = {label: n for n, label in enumerate(labels)}
    return [tuple(sorted(group, key=order.__getitem__)) for group in groups.values()]


def with_boxes(stack: LabelledStack, boxes: Mapping[str, VoxelBox]) -> LabelledStack:
    """As if each label filled its box, so that labels which are only located can be grouped and cropped."""
    shape = stack.slicing.shape
    masks = {k: Mask(shape, box, np.broadcast_to(True, [s.stop - s.start for s in box])) for k, box in boxes.items()}
    return replace(stack, annotation=Annotation(shape, masks))


def _least_side(stack: LabelledStack) -> float:
    return LEAST_PIXELS * min(stack.slicing.spacing[1:])


def _tiles(labels: Sequence[str], supports: Sequence[LabelledStack], side: float) -> int:
    showing = {label: [case for case in supports if case.annotation.shows(label)][:MOST_CASES] for label in labels}
    thinnest = min(usual_size(label, cases)[1] for label, cases in showing.items() if cases)
    if thinnest > THIN_BELOW * side:
        return 1
    pixels = side / min(supports[0].slicing.spacing[1:])
    return min(math.ceil(side / thinnest / TILE_IN_THICKNESSES), math.ceil(pixels / DEFAULT_MASK_SIZE), MOST_TILES)


@dataclass(frozen=True)
class Cropping:
    """How one group of labels is cropped."""

    labels: tuple[str, ...]
    usual_mm: float | None = None
    """The group's side in the supports; None without supports."""
    finest_mm: float | None = None
    """The largest pixel that its masks may have."""
    tiles: int = 1
    """Along a side. A crop with a thin label, such as vessels, is also seen in enlarged tiles."""

    @classmethod
    def of(
        cls, labels: tuple[str, ...], supports: Sequence[LabelledStack], finest_mm: float | None = None
    ) -> "Cropping":
        sides = [side_mm(case, box) for case in supports if (box := case.annotation.box(labels))]
        if not sides:
            return cls(labels, None, finest_mm)
        # In coarse steps, so that one more support seldom moves every crop and spoils the cached features.
        usual_mm = 2 ** (round(4 * math.log2(np.median(sides))) / 4)
        return cls(labels, usual_mm, finest_mm, _tiles(labels, supports, usual_mm))

    def view(self, stack: LabelledStack, box: VoxelBox) -> View:
        own, whole = side_mm(stack, box), stack.whole_crop
        side = max(MARGIN * math.sqrt(own * self.usual_mm), LEAST_MARGIN * own) if self.usual_mm else DRAWN_MARGIN * own
        side = max(side, _least_side(stack))
        down, right = ((s.start + s.stop) / 2 * step for s, step in zip(box[1:], whole.spacing, strict=True))
        crop = replace(whole, centre=(down, right), side=min(side, max(whole.side, TIGHT_MARGIN * own)))
        extra = max(LEAST_SPAN_MARGIN, round(SPAN_MARGIN * (box[0].stop - box[0].start)))
        if self.tiles > 1:
            stack = replace(stack, mask_size=max(stack.mask_size, self.tiles * DEFAULT_MASK_SIZE))
        if self.finest_mm and self.usual_mm:  # by the usual side, so that the supports' masks are of the same size
            size = min(round(MARGIN * self.usual_mm / self.finest_mm), MOST_MASK_SIZE)
            stack = replace(stack, mask_size=max(stack.mask_size, size))
        return stack.view(crop, range(max(box[0].start - extra, 0), min(box[0].stop + extra, stack.slicing.shape[0])))

    def around(self, stack: LabelledStack, boxes: Sequence[VoxelBox]) -> VoxelBox | None:
        """A box around those given, surest first. One that would stretch it far beyond the usual size is a decoy."""
        box = None
        for each in boxes:
            wider = union([box, each]) or each
            if box is None or side_mm(stack, wider) <= max(
                DECOY_ABOVE * (self.usual_mm or math.inf), TIGHT_MARGIN * side_mm(stack, box)
            ):
                box = wider
        return box

    def views(self, supports: Sequence[LabelledStack]) -> list[tuple[LabelledStack, View]]:
        return [(case, self.view(case, box)) for case in supports if (box := case.annotation.box(self.labels))]
