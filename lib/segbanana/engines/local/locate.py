"""Find each label roughly, on whole slices, so that the agent can crop around it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from segbanana.context import RunContext
from segbanana.datasets.priors import Prior
from segbanana.datasets.retrieval import is_in_distribution
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.linear_head import LinearHead
from segbanana.imaging.segmentation import bounding_box
from segbanana.imaging.shapes import numbered_components
from segbanana.models.features import BATCH
from segbanana.volume.cropping import VoxelBox

SLICES_SEEN, LEAST_CUTS = 20, 3
"""Slices are skipped until about so many are left, but the shortest structure is still cut so many times."""
UNSEEN_BELOW = 0.08
"""Small structures fill only part of a coarse pixel, so this is low: the cropped pass has the last word."""
PART_LEVEL, BOX_LEVEL = 0.5, 0.45
"""The levels at which parts are told apart and a box is drawn, as shares of the highest probability."""
RIVAL_OF_ONE, RIVAL_OF_SEVERAL = 0.6, 0.1
"""A further part is kept from this share of the likeliest one's weight, by how many parts the supports have."""


def locate(
    head: LinearHead,
    cases: Sequence[str | None],
    query: LabelledStack,
    supports: Sequence[LabelledStack],
    priors: Mapping[str, Prior],
    context: RunContext,
) -> tuple[dict[str, VoxelBox], bool]:
    """As `Toolkit.locate`. `head` was fitted to whole slices, and `cases` says whose each of those is."""
    labels, view = tuple(priors), query.view()
    step = _step(query, supports, labels)
    indices = range((len(view.stack) - 1) % step // 2, len(view.stack), step)
    looks, slices = [], []
    for n in range(0, len(indices), BATCH):
        context.report("Locating", n / len(indices))
        batch = indices[n : n + BATCH]
        looks += head.describe([(view, index) for index in batch])
        slices += [head.ridge.predict(head.columns(view, index)).clamp(0, 1) for index in batch]
    found, boxes = zip(labels, torch.stack(slices, dim=1).numpy(), strict=True), {}
    for label, probabilities in sorted(found, key=lambda each: -each[1].max()):
        if probabilities.max() >= UNSEEN_BELOW:
            kept = np.where(_likeliest_parts(probabilities, priors[label]), probabilities, 0)
            along = bounding_box(kept)[0]
            across = bounding_box(view.crop.to_slice(kept.max(axis=0)) > BOX_LEVEL * kept.max())
            first, last = indices[along.start] - step // 2, indices[along.stop - 1] + step // 2
            if across[0].stop:
                boxes[label] = (slice(max(first, 0), min(last + 1, len(view.stack))), *across)
    return boxes, is_in_distribution(np.stack(looks), head.descriptors, cases)


def _step(query: LabelledStack, supports: Sequence[LabelledStack], labels: Sequence[str]) -> int:
    def usual_mm(label: str) -> float:
        boxes = [(box[0], case.slicing.spacing[0]) for case in supports if (box := case.annotation.box([label]))]
        return float(np.median([(along.stop - along.start) * gap for along, gap in boxes]))

    shortest = min(map(usual_mm, labels)) / query.slicing.spacing[0]
    return max(min(math.ceil(query.slicing.shape[0] / SLICES_SEEN), int(shortest / LEAST_CUTS)), 1)


def _likeliest_parts(probabilities: NDArray[np.float32], prior: Prior) -> NDArray[np.bool_]:
    numbered, sizes = numbered_components(probabilities > PART_LEVEL * probabilities.max())
    weights = np.bincount(numbered.ravel(), probabilities.ravel() ** 2, minlength=len(sizes) + 1)[1:]
    ranked = np.argsort(-weights, kind="stable")
    least = RIVAL_OF_ONE if prior.parts == 1 else RIVAL_OF_SEVERAL
    kept = [n + 1 for rank, n in enumerate(ranked) if rank < (prior.parts or 1) or weights[n] >= least * weights.max()]
    return np.isin(numbered, kept)
