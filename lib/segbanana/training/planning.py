"""Choose spacing, patch, context, mirroring and normalisation from the cases themselves, as nnU-Net does."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.alignment import is_oblique
from segbanana.datasets.priors import is_lesion, prior_of, usual_size
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import SOFT_TISSUE, Window, is_hounsfield, percentile_window
from segbanana.models.fitted.inputs import resampled
from segbanana.models.fitted.plan import STRIDE, Channel, Plan, can_reslice

MOST_CASES = 12
PATCH = 96
ORGAN_ACROSS, LESION_ACROSS = (36, 56), (24, 34)
"""The network's pixels across a typical label. Within that, the scans keep their own spacing.

A lesion is told from its look-alikes by what lies around it, so a patch must hold more of that.
"""
MOST_ENLARGING = 2.5
LEAST_THICKNESS = 6
"""The network's pixels across the thinnest label, unless the scans themselves have fewer."""
CONTEXT_PIXELS = 2
"""How far away the slices before and after are taken, where they are that close."""
USUAL_DEGREES = 25
THUMBNAIL, MIRROR_LOSS = 16, 0.08
"""Cases may be mirrored if that costs their thumbnails less than so much of their correlation with one another."""
SIDED_ABOVE = 0.25
"""Two labels lie to one side of each other where, in every case, their centres are this many widths apart."""
OFF_CENTRE = 0.02
"""A label lies to one side where, in every case, its centre is this share of the scan from the middle."""
CT_LOWEST = 2
"""The percentile of a label's CT numbers that its window must still show."""


def make_plan(cases: Sequence[LabelledStack], labels: Sequence[str], channel_names: Sequence[str]) -> Plan:
    # Spread over the study, and with every label among them.
    showing = [[case for case in cases if case.annotation.shows(label)] for label in labels]
    cases = list(dict.fromkeys([*cases[:: -(-len(cases) // MOST_CASES)], *(each[0] for each in showing)]))
    native = float(np.median([min(case.slicing.spacing[1:]) for case in cases]))
    sizes = np.array([usual_size(label, cases) for label in labels])
    across, thinnest = float(np.exp(np.log(sizes[:, 0]).mean())), float(sizes[:, 1].min())
    lesions = all(is_lesion(label, prior_of(label, cases).spatial_weight) for label in labels)
    least, most = LESION_ACROSS if lesions else ORGAN_ACROSS
    spacing = float(np.clip(native, across / most, across / least))
    spacing = round(float(np.clip(spacing, native / MOST_ENLARGING, max(native, thinnest / LEAST_THICKNESS))), 6)
    longest = np.median([case.whole_crop.side for case in cases]) / spacing
    oblique, flat = any(map(is_oblique, cases)), all(case.slicing.shape[0] == 1 for case in cases)
    slices, rows, columns = (oblique or _is_symmetric(cases, labels, axis) for axis in range(3))
    colour = any(case.volume.is_colour for case in cases)
    names = ("red", "green", "blue") if colour else channel_names
    return Plan(
        plane=cases[0].slicing.plane,
        as_acquired=oblique or flat,
        spacing=spacing,
        context_mm=0 if flat else CONTEXT_PIXELS * spacing,
        patch=min(PATCH, max(math.ceil(longest / STRIDE), 2) * STRIDE),
        mirror=(slices and not flat, rows, columns),
        degrees=180 if rows and columns else USUAL_DEGREES,
        three_planes=not oblique and all(_known_in_3d(cases, label, spacing) for label in labels),
        channels=tuple(
            Channel(name=name, window=None if colour else _ct_window(cases, n)) for n, name in enumerate(names)
        ),
        colour=colour,
    )


def _known_in_3d(cases: Sequence[LabelledStack], label: str, spacing: float) -> bool:
    """In most of the cases that show it. A few drawn slices say nothing of the other planes."""
    showing = [case for case in cases if case.annotation.shows(label)]
    return 2 * sum(c.annotation.is_complete(label) and can_reslice(c.slicing, spacing) for c in showing) > len(showing)


def _is_symmetric(cases: Sequence[LabelledStack], labels: Sequence[str], axis: int) -> bool:
    """Whether a case that is reversed along this axis of the stack could pass for another case."""
    for label in labels:  # a left kidney's mirror image is no left kidney
        places = [_place(case, label, axis) for case in cases if case.annotation.shows(label)]
        if min(places) > OFF_CENTRE or max(places) < -OFF_CENTRE:
            return False
    for pair in combinations(labels, 2):
        offsets = [_offset(case, *pair, axis) for case in cases if all(map(case.annotation.shows, pair))]
        if offsets and (min(offsets) > SIDED_ABOVE or max(offsets) < -SIDED_ABOVE):
            return False
    if axis == (0 if cases[0].slicing.plane == "sagittal" else 2):  # from right to left
        return True
    thumbnails = [_thumbnail(case) for case in cases]
    losses = [(a * b).mean() - (a * np.flip(b, axis)).mean() for a, b in combinations(thumbnails, 2)]
    return bool(losses) and float(np.mean(losses)) < MIRROR_LOSS


def _place(case: LabelledStack, label: str, axis: int) -> float:
    side = case.annotation.masks[label].box[axis]
    return (side.start + side.stop) / 2 / case.slicing.shape[axis] - 0.5


def _offset(case: LabelledStack, first: str, second: str, axis: int) -> float:
    one, other = (case.annotation.masks[label].box[axis] for label in (first, second))
    return (one.start + one.stop - other.start - other.stop) / (one.stop - one.start + other.stop - other.start)


def _thumbnail(case: LabelledStack) -> NDArray[np.float32]:
    stack = case.slicing.to_stack(case.volume.channels[0])
    picks = np.linspace(0, len(stack) - 1, THUMBNAIL).round().astype(int)
    window = percentile_window(stack[picks[::4]])
    small = np.array([resampled(window.apply(stack[index]), (THUMBNAIL, THUMBNAIL)) for index in picks])
    return (small - small.mean()) / (small.std() or 1)


def _ct_window(cases: Sequence[LabelledStack], channel: int) -> tuple[float, float] | None:
    """Soft tissue, widened to hold the labels. None unless the channel is CT in most cases."""
    scans = [case for case in cases if is_hounsfield(Volume(case.volume.channels[channel], case.volume.grid))]
    if 2 * len(scans) <= len(cases):
        return None
    window = SOFT_TISSUE
    for case in scans:
        stack = case.slicing.to_stack(case.volume.channels[channel])
        for mask in (mask for mask in case.annotation.masks.values() if mask.inside.size):
            low, middle = map(float, np.percentile(stack[mask.box][mask.inside], (CT_LOWEST, 50)))
            if not SOFT_TISSUE.low < middle < SOFT_TISSUE.high:  # lung or bone, rather than a rim of either
                window = Window(min(window.low, middle, max(low, -1000)), max(window.high, middle))
    return float(window.low), float(window.high)
