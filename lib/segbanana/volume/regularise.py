"""The second half of consistency: smooth probabilities across slices, and drop parts that no support has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from scipy import ndimage

from segbanana.agent.task import ProbabilityMap
from segbanana.datasets.priors import ORGAN_ABOVE, Prior
from segbanana.imaging.shapes import BACKGROUND_LEVEL, argmax_labels, expected_dice, numbered_components
from segbanana.volume.roi import Roi

SMOOTHING = 1 / 70
"""The Gaussian's sigma in millimetres, as a share of the crop's side: thick slices are hardly touched."""
FAINT_BELOW, FAINT_BESIDE_BEST = 0.3, 0.4
"""An end slice is faint under this quality, and under this share of its label's best."""
MOST_GAIN = 1.5
UNBIASED = 0.95
"""The threshold that is best for Dice gives volumes that are too large. This much of its gain does not."""
RIVAL_ABOVE = 0.5
"""An extra part this large, beside the smallest expected one, may be the real one. It stays."""
PRUNING_NOTED_FROM = 12
"""Pixels on one slice."""
LabelFusion = Callable[[Roi, Mapping[str, ProbabilityMap], range], Mapping[str, tuple[ProbabilityMap, float]]]
"""For each label of some stacks, which hold these slices: the supports' vote in 3D, and its weight from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Regularised:
    probabilities: Mapping[int, Mapping[str, ProbabilityMap]]
    filled: frozenset[tuple[str, int]]
    """Failed slices that were interpolated from the slices on both sides."""
    pruned: frozenset[tuple[str, int]]
    gains: Mapping[str, float]
    """What each label's probabilities were multiplied by, to give `probabilities`."""


def regularise(roi: Roi, priors: Mapping[str, Prior], fusion: LabelFusion) -> Regularised:
    used = {index for _, index in roi.outcomes} | set(roi.drawn)
    # With the empty slice beyond each end, which is smoothed and judged like the rest.
    used |= {n for end in used for n in (end - 1, end + 1) if n in roi.wanted}
    indices = range(min(used, default=0), max(used, default=-1) + 1)
    nothing = np.zeros((roi.view.mask_size,) * 2, dtype=np.float32)
    stacks = {k: np.array([roi.probabilities(n).get(k, nothing) for n in indices]) for k in roi.labels if used}
    locks = {label: np.array([roi.is_drawn(label, n) for n in indices]) for label in stacks}
    filled, pruned = set(), set()
    for label, stack in stacks.items():
        locked = locks[label]
        failed = np.array([(label, n) in roi.outcomes and roi.outcomes[label, n].probability is None for n in indices])
        tried = np.array([(label, n) in roi.outcomes for n in indices])
        filled |= {(label, indices[n]) for n in _fill(stack, failed & ~locked, (tried & ~failed) | locked)}
        if roi.settings.consistency:
            for n in _faint_ends(roi, label, indices):
                stack[n - indices.start] = 0
            sigma = SMOOTHING * roi.view.crop.side / roi.view.gap
            stack[~locked] = ndimage.gaussian_filter1d(stack, sigma, axis=0, mode="nearest")[~locked]
    if roi.settings.consistency:
        organs = {k: stack for k, stack in stacks.items() if priors.get(k, Prior()).spatial_weight > ORGAN_ABOVE}
        for label, (vote, weight) in fusion(roi, organs, indices).items():
            # What the user drew is worth more than other patients are, for some slices around it.
            drawn = [n for n in indices if roi.is_drawn(label, n)]
            away = np.array([min((abs(n - d) for d in drawn), default=np.inf) for n in indices])
            stacks[label] += (vote - stacks[label]) * weight * np.minimum(away / roi.reach, 1)[:, None, None]
    gains = dict.fromkeys(stacks, 1.0)
    if roi.has_supports:
        for label, stack in stacks.items():
            free = ~locks[label]
            # A network is not timid, so it is cut at one half. Any excess would grow as it learns from its own masks.
            share = UNBIASED if len(roi.view.stack) > 1 else 1
            gains[label] = BACKGROUND_LEVEL if roi.by_network else share * _gain(stack[free])
            stack[free] *= gains[label]
    if roi.settings.consistency:
        for label, mask in argmax_labels(stacks, roi.overlapping).items():
            locked = locks[label]
            # A range of slices may cut one structure into several parts.
            whole = len(roi.wanted) == len(roi.view.stack)
            stray = stray_parts(mask, priors.get(label, Prior()).parts if whole else None, locked)
            stacks[label][ndimage.binary_dilation(stray, np.ones((1, 3, 3))) & (stray | ~mask)] = 0
            pruned |= {(label, indices[n]) for n in np.flatnonzero(stray.sum(axis=(1, 2)) >= PRUNING_NOTED_FROM)}
    probabilities = {index: {label: stack[n] for label, stack in stacks.items()} for n, index in enumerate(indices)}
    return Regularised(probabilities, frozenset(filled), frozenset(pruned), gains)


def _gain(probabilities: ProbabilityMap) -> float:
    """Dice is highest with the threshold at half the Dice to expect. A fixed one shrinks what the votes dispute."""
    expected = expected_dice(probabilities > BACKGROUND_LEVEL / 2, probabilities)
    return min(max(BACKGROUND_LEVEL / expected, 1), MOST_GAIN) if expected else 1


def _faint_ends(roi: Roi, label: str, indices: range) -> list[int]:
    """The outermost slices, for as long as the critic trusts them far less than the rest. Most are overshoot."""
    shown = [n for n in indices if roi.mask(label, n).any()]
    faint = min(FAINT_BELOW, FAINT_BESIDE_BEST * max((roi.quality(label, n) for n in shown), default=0))
    return [n for end in (shown, shown[::-1]) for n in takewhile(lambda n: roi.quality(label, n) < faint, end)]


def _fill(stack: np.ndarray, failed: np.ndarray, known: np.ndarray) -> list[int]:
    good = np.flatnonzero(known)
    between = [int(n) for n in np.flatnonzero(failed) if good.size and good[0] < n < good[-1]]
    for n in between:
        before, after = good[good < n][-1], good[good > n][0]
        stack[n] = stack[before] + (stack[after] - stack[before]) * (n - before) / (after - before)
    return between


def stray_parts(mask: np.ndarray, expected: int | None, locked: np.ndarray | None = None) -> np.ndarray:
    """Those beyond the `expected` number, unless they touch a `locked` slice."""
    numbered, sizes = numbered_components(mask)
    if expected is None or len(sizes) <= expected:
        return np.zeros_like(mask)
    stray = sizes < RIVAL_ABOVE * np.sort(sizes)[-expected]
    if locked is not None:
        stray[numbered[locked][mask[locked]] - 1] = False
    return np.r_[False, stray][numbered]
