"""Group labels that lie together, and frame each group alike on the supports and on the query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from segbanana.agent.task import SupportSlice
from segbanana.cache import content_key
from segbanana.datasets.augmentation import augmented
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.engine import TrainingSet
from segbanana.imaging.segmentation import union
from segbanana.imaging.view import View

VoxelBox = tuple[slice, ...]
MARGIN = 1.35
DRAWN_MARGIN = 1.6
"""Wider, since the structure may be larger on slices that were not drawn."""
LEAST_PIXELS = 40
MOST_SHRINK = 2.5
"""Labels share a frame unless that would show one of them this many times smaller."""
SLICES_A_CASE = 24
FEW_SLICES, VARIANTS_A_CASE = 25, 16
"""Supports with so few slices in all are augmented. More vary enough by themselves."""


def side_mm(stack: LabelledStack, box: VoxelBox) -> float:
    return max((s.stop - s.start) * step for s, step in zip(box[1:], stack.slicing.spacing[1:], strict=True))


def group_labels(labels: Sequence[str], cases: Sequence[LabelledStack]) -> list[tuple[str, ...]]:
    def knowing(group: tuple[str, ...]) -> list[bool]:
        return [bool(case.annotation.known.get(group[0])) for case in cases]

    def shrink(group: tuple[str, ...]) -> float:
        ratios = []
        for case in cases:
            if boxes := [box for label in group if (box := case.annotation.box([label]))]:
                least = max(min(side_mm(case, box) for box in boxes), _least_side(case) / MARGIN)
                ratios.append(side_mm(case, case.annotation.box(group) or boxes[0]) / least)
        return float(np.median(ratios))

    groups: list[tuple[str, ...]] = [(label,) for label in labels]
    while True:
        # A case that is labelled for only part of a group would be framed off centre.
        pairs = [(shrink(a + b), a, b) for a, b in combinations(groups, 2) if knowing(a) == knowing(b)]
        ratio, first, second = min(pairs, key=lambda pair: pair[0], default=(math.inf, (), ()))
        if ratio > MOST_SHRINK:
            return [tuple(label for label in labels if label in group) for group in groups]
        groups = [first + second if group == first else group for group in groups if group != second]


def _least_side(stack: LabelledStack) -> float:
    return LEAST_PIXELS * min(stack.slicing.spacing[1:])


@dataclass(frozen=True)
class Cropping:
    """How one group of labels is framed."""

    labels: tuple[str, ...]
    usual_mm: float | None = None
    """The group's side in the supports; None without supports."""

    @classmethod
    def of(cls, labels: tuple[str, ...], supports: Sequence[LabelledStack]) -> "Cropping":
        sides = [side_mm(case, box) for case in supports if (box := case.annotation.box(labels))]
        # In coarse steps, so that one more support seldom moves every frame and spoils the cached features.
        return cls(labels, 2 ** (round(4 * math.log2(np.median(sides))) / 4) if sides else None)

    def view(self, stack: LabelledStack, box: VoxelBox) -> View:
        own, whole = side_mm(stack, box), stack.whole_crop
        side = max(MARGIN * math.sqrt(own * self.usual_mm), 1.2 * own) if self.usual_mm else DRAWN_MARGIN * own
        side = max(side, _least_side(stack))
        down, right = ((s.start + s.stop) / 2 * step for s, step in zip(box[1:], whole.spacing, strict=True))
        crop = replace(whole, centre=(down, right), side=min(side, max(whole.side, 1.1 * own)))
        extra = max(2, round(0.15 * (box[0].stop - box[0].start)))
        return stack.view(crop, range(max(box[0].start - extra, 0), min(box[0].stop + extra, stack.slicing.shape[0])))

    def around(self, stack: LabelledStack, boxes: Sequence[VoxelBox]) -> VoxelBox | None:
        """A box around those given, surest first. One that would stretch it far beyond the usual size is a decoy."""
        box = None
        for each in boxes:
            wider = union([box, each]) or each
            if box is None or side_mm(stack, wider) <= max(
                1.5 * (self.usual_mm or math.inf), 1.1 * side_mm(stack, box)
            ):
                box = wider
        return box

    def views(self, supports: Sequence[LabelledStack]) -> list[tuple[LabelledStack, View]]:
        return [(case, self.view(case, box)) for case in supports if (box := case.annotation.box(self.labels))]


def training_set_of(
    labels: tuple[str, ...], views: Sequence[tuple[LabelledStack, View]], spatial_weight: float = 1.0
) -> TrainingSet:
    examples = tuple(example for case, view in views for example in case.examples(view, labels, SLICES_A_CASE))

    def variants() -> list[SupportSlice]:
        count = VARIANTS_A_CASE if len(examples) <= FEW_SLICES else 0
        return [
            each for case, view in views for each in augmented(case, view, labels, count, lesion=spatial_weight < 0.5)
        ]

    key = content_key(labels, [case.key(view) for case, view in views], len(examples), spatial_weight)
    return TrainingSet(labels, examples, key, spatial_weight, variants)
