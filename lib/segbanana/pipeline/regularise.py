"""The second half of consistency: smooth probabilities across slices, and drop parts that no support has."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from segbanana.agent.task import MASK_SIZE, Share
from segbanana.imaging.shapes import decide, numbered_components
from segbanana.pipeline.region import Region
from segbanana.supports.priors import Prior

SMOOTHING = 1 / 70
"""The Gaussian's sigma in millimetres, as a share of the frame's side: thick slices are hardly touched."""
RIVAL_ABOVE = 0.5
"""An extra part this large, beside the smallest expected one, may be the real one. It stays."""


@dataclass(frozen=True, eq=False)
class Regularised:
    shares: Mapping[int, Mapping[str, Share]]
    filled: frozenset[tuple[str, int]]
    """Failed slices that were interpolated from the slices on both sides."""
    pruned: frozenset[tuple[str, int]]


def regularise(region: Region, priors: Mapping[str, Prior]) -> Regularised:
    used = {index for _, index in region.outcomes} | set(region.drawn)
    indices = range(min(used, default=0), max(used, default=-1) + 1)
    nothing = np.zeros((MASK_SIZE, MASK_SIZE), dtype=np.float32)
    stacks = {k: np.array([region.shares(n).get(k, nothing) for n in indices]) for k in region.labels if used}
    filled, pruned = set(), set()
    for label, stack in stacks.items():
        locked = np.array([region.is_drawn(label, n) for n in indices])
        failed = np.array([(label, n) in region.outcomes and region.outcomes[label, n].share is None for n in indices])
        filled |= {(label, indices[n]) for n in _fill(stack, failed & ~locked)}
        if region.settings.consistency:
            sigma = SMOOTHING * region.view.frame.side / region.view.gap
            stack[~locked] = ndimage.gaussian_filter1d(stack, sigma, axis=0, mode="nearest")[~locked]
    if region.settings.consistency:
        for label, mask in decide(stacks, region.layered).items():
            locked = np.array([region.is_drawn(label, n) for n in indices])
            # A range of slices may cut one structure into several parts.
            whole = len(region.wanted) == len(region.view.stack)
            stray = _stray_parts(mask, locked, priors.get(label, Prior()).parts if whole else None)
            stacks[label][ndimage.binary_dilation(stray, np.ones((1, 3, 3))) & (stray | ~mask)] = 0
            pruned |= {(label, indices[n]) for n in np.flatnonzero(stray.sum(axis=(1, 2)) >= 12)}
    shares = {index: {label: stack[n] for label, stack in stacks.items()} for n, index in enumerate(indices)}
    return Regularised(shares, frozenset(filled), frozenset(pruned))


def _fill(stack: np.ndarray, failed: np.ndarray) -> list[int]:
    good = np.flatnonzero(~failed)
    between = [int(n) for n in np.flatnonzero(failed) if good.size and good[0] < n < good[-1]]
    for n in between:
        before, after = good[good < n][-1], good[good > n][0]
        stack[n] = stack[before] + (stack[after] - stack[before]) * (n - before) / (after - before)
    return between


def _stray_parts(mask: np.ndarray, locked: np.ndarray, expected: int | None) -> np.ndarray:
    numbered, sizes = numbered_components(mask)
    if expected is None or len(sizes) <= expected:
        return np.zeros_like(mask)
    stray = sizes < RIVAL_ABOVE * np.sort(sizes)[-expected]
    stray[numbered[locked][mask[locked]] - 1] = False
    return np.r_[False, stray][numbered]
