"""Let whole supports, registered in 3D, vote on an ROI."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.filters import resize
from segbanana.engines.local.volume_registration import SIZE, Block, fused_labels
from segbanana.imaging.view import View
from segbanana.volume.roi import Roi

MOST_CASES, MOST_SLICES = 8, 56
WEIGHT_BY_SLICES = ((10, 24), (0.0, 0.65))
"""A few thick slices do not resolve a shape in 3D, and are often shifted against each other by breathing."""
BESIDE_A_NETWORK = 0.4
"""What is left of that weight for a label that a fitted network has voted on."""


def label_fusion(
    roi: Roi, stacks: Mapping[str, NDArray[np.float32]], indices: range, learnt: Collection[str] = ()
) -> dict[str, tuple[NDArray[np.float32], float]]:
    """For each label of `stacks`, which hold the slices `indices`: the vote, and its weight from 0 to 1."""
    labels = [label for label, stack in stacks.items() if stack.max() > 0.5]
    cases = [(case, view) for case, view in roi.cases if all(map(case.annotation.is_complete, labels))]
    weight = float(np.interp(len(indices), *WEIGHT_BY_SLICES))
    if not labels or len(cases) < 2 or not weight or roi.tiles > 1 or len(roi.wanted) < len(roi.view.stack):
        return {}
    retrieved = Counter(case for outcome in roi.outcomes.values() for case, _ in outcome.supports)
    cases = sorted(cases, key=lambda each: -retrieved[each[0].case])[:MOST_CASES]
    step = -(-len(indices) // MOST_SLICES)
    query = Block.of(roi.view, indices[::step], np.stack([stacks[label][::step] for label in labels]))
    fused = fused_labels(query, [_block(case, view, labels) for case, view in cases])
    votes = {}
    for n, label in enumerate(labels):
        vote = resize(fused[n], stacks[label].shape[-1]).numpy()
        if step > 1:
            vote = ndimage.affine_transform(
                vote, [1 / step, 1, 1], output_shape=stacks[label].shape, order=1, mode="nearest"
            )
        votes[label] = vote, weight * (BESIDE_A_NETWORK if label in learnt else 1)
    return votes


def _block(case: LabelledStack, view: View, labels: Sequence[str]) -> Block:
    indices = view.span[:: -(-len(view.span) // MOST_SLICES)]
    masks = [[view.crop.to_canvas(case.annotation.at(label, n), SIZE) for n in indices] for label in labels]
    return Block.of(view, indices, np.array(masks))
