"""Turn oblique supports to face the way the query does. Headers alone do not: short-axis stacks differ widely."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.retrieval import descriptor
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.slicing import OBLIQUE_DEGREES, Slicing
from segbanana.imaging.view import View
from segbanana.models.features import Models

TURNS = range(0, 360, 30)
CLEARLY_BETTER = 0.01
MIDDLE, ENDS = 0.7, (0.2, 0.8)
"""The share of a slice that is compared, and the places along a stack that tell which way it runs."""
IN_PLANE_ABOVE = 0.87
"""The cosine from which the patient's left counts as lying in the slice."""


def is_oblique(stack: LabelledStack) -> bool:
    return stack.volume.grid.physical and stack.slicing.tilt_degrees > OBLIQUE_DEGREES


def aligned(supports: Sequence[LabelledStack], query: LabelledStack, models: Models) -> list[LabelledStack]:
    """The supports, each turned, mirrored or reversed where it or the query is oblique."""

    def look(stack: LabelledStack, along: float = 0.5) -> NDArray:
        whole = stack.view()
        # The middle of the slice: the corners of a turned square are empty.
        view: View = stack.view(replace(whole.crop, side=MIDDLE * whole.crop.side))
        canvas = view.canvas(int(along * len(view.stack)))
        return descriptor(models.dino_features.get([canvas], keep=stack.case is not None, views=[view])[0]["last"])

    def align(support: LabelledStack) -> LabelledStack:
        poses = [replace(support, degrees=turn, mirrored=mirrored) for mirrored in (False, True) for turn in TURNS]
        poses = [pose for pose in poses if not _swaps_left_and_right(pose, query)] or [support]
        target = look(query)
        scores = [look(pose) @ target - CLEARLY_BETTER * (pose.mirrored or pose.degrees != 0) for pose in poses]
        best = poses[int(np.argmax(scores))]
        ours, theirs = (look(stack, ENDS[0]) - look(stack, ENDS[1]) for stack in (best, query))
        return _reversed(best) if ours @ theirs < 0 else best

    return [align(each) if is_oblique(each) or is_oblique(query) else each for each in supports]


def _patients_left(stack: LabelledStack) -> NDArray:
    """The patient's left as (down, right) on the canvas: short where it points out of the slice."""
    on_slice = stack.slicing.order.apply_to_grid(stack.volume.grid).directions[0, 1:]
    turn = stack.whole_crop.canvas_to_slice(1)[:2, :2] * np.array(stack.whole_crop.spacing)[:, None]
    return np.asarray(on_slice @ turn / stack.whole_crop.side)


def _swaps_left_and_right(pose: LabelledStack, query: LabelledStack) -> bool:
    """A head or a pair of kidneys looks alike in the mirror, so where both headers show left, they decide."""
    ours, theirs = _patients_left(pose), _patients_left(query)
    return bool(min(np.linalg.norm(ours), np.linalg.norm(theirs)) > IN_PLANE_ABOVE and ours @ theirs < 0)


def _reversed(stack: LabelledStack) -> LabelledStack:
    order, annotation = stack.slicing.order, stack.annotation
    slicing = Slicing(
        stack.slicing.grid, stack.slicing.plane, AxisOrder(order.axes, (not order.flips[0], *order.flips[1:]))
    )
    masks = {
        label: mask.reordered(AxisOrder((0, 1, 2), (True, False, False))) for label, mask in annotation.masks.items()
    }
    known = {label: frozenset(annotation.shape[0] - 1 - n for n in each) for label, each in annotation.known.items()}
    return replace(stack, slicing=slicing, annotation=replace(annotation, masks=masks, known=known))
