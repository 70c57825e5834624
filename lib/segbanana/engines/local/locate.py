"""Find each label roughly, on whole slices, so that the agent can zoom in on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from segbanana.context import RunContext
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.engine import LocalEngine
from segbanana.imaging.segmentation import bounding_box
from segbanana.imaging.shapes import numbered_components
from segbanana.volume.cropping import VoxelBox, training_set_of

SLICES_SEEN = 20
UNSEEN_BELOW = 0.08
"""Small structures fill only part of a coarse pixel, so this is low: the zoomed pass has the last word."""


def locate(
    engine: LocalEngine,
    query: LabelledStack,
    supports: Sequence[LabelledStack],
    priors: Mapping[str, Prior],
    context: RunContext,
) -> tuple[dict[str, VoxelBox], bool]:
    """A box in the stack for each label that seems to be there, surest first; and whether the scan is familiar."""
    labels, view = tuple(priors), query.view()
    step = _step(query, supports, labels)
    indices = range((len(view.stack) - 1) % step // 2, len(view.stack), step)
    spatial_weight = max(prior.spatial_weight for prior in priors.values())
    training_set = replace(
        training_set_of(labels, [(case, case.view()) for case in supports], spatial_weight), variants=tuple
    )
    found, in_distribution = engine.locate(training_set, view, indices, context)
    boxes = {}
    for label, probabilities in sorted(found.items(), key=lambda each: -each[1].max()):
        if probabilities.max() >= UNSEEN_BELOW:
            kept = np.where(_likeliest_parts(probabilities, priors[label]), probabilities, 0)
            along = bounding_box(kept)[0]
            across = bounding_box(view.crop.to_slice(kept.max(axis=0)) > 0.45 * kept.max())
            first, last = indices[along.start] - step // 2, indices[along.stop - 1] + step // 2
            if across[0].stop:
                boxes[label] = (slice(max(first, 0), min(last + 1, len(view.stack))), *across)
    return boxes, in_distribution


def _step(query: LabelledStack, supports: Sequence[LabelledStack], labels: Sequence[str]) -> int:
    """Skip slices, but cut the shortest structure at least three times."""
    lengths = [
        np.median(
            [
                (box[0].stop - box[0].start) * case.slicing.spacing[0]
                for case in supports
                if (box := case.annotation.box([label]))
            ]
        )
        for label in labels
    ]
    return max(
        min(math.ceil(query.slicing.shape[0] / SLICES_SEEN), int(min(lengths) / query.slicing.spacing[0] / 3)), 1
    )


def _likeliest_parts(probabilities: NDArray[np.float32], prior: Prior) -> NDArray[np.bool_]:
    numbered, sizes = numbered_components(probabilities > 0.5 * probabilities.max())
    weights = np.bincount(numbered.ravel(), probabilities.ravel() ** 2, minlength=len(sizes) + 1)[1:]
    ranked = np.argsort(-weights, kind="stable")
    least = 0.6 if prior.parts == 1 else 0.1
    kept = [n + 1 for rank, n in enumerate(ranked) if rank < (prior.parts or 1) or weights[n] >= least * weights.max()]
    return np.isin(numbered, kept)
