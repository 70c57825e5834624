"""Add an error map up: the Dice to expect of a slice and of a label, and what each slice has at stake."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.error_map import ErrorMap
from segbanana.report.diagnosis import Verdict

BySlice = NDArray[np.float64]
LEAST_PRESENCE = 0.15
"""Under this, an unmarked slice is confidently empty."""
UNSEEN_AREA = 0.25
"""A section that the map knows nothing of is taken to have this share of an average one's area."""
MOST_QUALITY = 0.99
WORTH_CHECKING, GOOD_ENOUGH = 1 / 3, 0.95
"""The list of slices to check ends at this share of all that is at stake, or once this Dice is to be expected."""


@dataclass(frozen=True, eq=False)
class Tally:
    """One label's voxels on every slice: those that are marked, and those that are expected to be wrong."""

    marked: BySlice
    excess: BySlice
    missing: BySlice
    presence: BySlice
    """For an unmarked slice, the chance that the label is there."""

    @classmethod
    def nothing(cls, count: int) -> "Tally":
        return cls(*np.zeros((4, count)))

    @classmethod
    def of(cls, errors: ErrorMap) -> "Tally":
        tally, along, voxels = cls.nothing(errors.mask.shape[0]), errors.cells.box[0], errors.cells.voxels
        tally.marked[errors.mask.box[0]] = np.count_nonzero(errors.mask.inside, axis=(1, 2))
        tally.excess[along] = (errors.marked * voxels * errors.excess).sum(axis=(1, 2))
        tally.missing[along] = ((1 - errors.marked) * voxels * errors.missing).sum(axis=(1, 2))
        tally.presence[along] = errors.presence * (errors.presence >= LEAST_PRESENCE)
        return tally

    def sighted(self, chances: Mapping[int, float]) -> "Tally":
        """Where something that the map does not know of says that an unmarked slice may hold the label."""
        chance = np.array([chances.get(n, 0) for n in range(len(self.marked))]) * (self.marked == 0)
        area = UNSEEN_AREA * self.marked[self.marked > 0].mean() if self.marked.any() else 1
        return replace(
            self, missing=np.maximum(self.missing, chance * area), presence=np.maximum(self.presence, chance)
        )

    @property
    def size(self) -> float:
        """The denominator of its Dice: the mask's voxels, and those that the label is expected to have."""
        return float((2 * self.marked - self.excess + self.missing).sum())

    @property
    def doubt(self) -> float:
        """The voxels that are expected to be wrong, as a share of those that are marked."""
        return float((self.excess + self.missing).sum() / self.marked.sum())

    def slice_quality(self, index: int) -> float | None:
        """Its Dice. For an unmarked slice, the chance that the label really is absent, or None if that is high."""
        if not self.marked[index]:
            return float(1 - self.presence[index]) if self.presence[index] else None
        right = self.marked[index] - self.excess[index]
        return float(np.clip(2 * right / (self.marked[index] + right + self.missing[index]), 0, MOST_QUALITY))

    @property
    def quality(self) -> float | None:
        """The same, for the whole label."""
        if not self.marked.any():
            return float(1 - self.presence.max()) if self.presence.any() else None
        return max(float(2 * (self.marked - self.excess).sum() / self.size), 0)

    @property
    def at_stake(self) -> BySlice:
        """The Dice that is to be gained by putting each slice right."""
        if not self.marked.any():
            doubted = self.missing * (self.presence > 0)
            return self.presence.max() * doubted / max(doubted.sum(), 1e-9)
        right = (self.marked - self.excess).sum()
        return np.maximum(
            2 * (right + self.missing) / (self.size - self.excess + self.missing) - 2 * right / self.size, 0
        )


def at_most(errors: ErrorMap, by_slice: Mapping[int, float], overall: float = 1) -> ErrorMap:
    """Doubt the marked voxels evenly, until neither a slice's Dice nor the label's is above its limit."""

    def kept(limit: NDArray | float, marked: NDArray, excess: NDArray, missing: NDArray) -> NDArray:
        return np.minimum(limit * (marked + missing) / (2 - limit) / np.maximum(marked - excess, 1e-9), 1)

    tally, slices = Tally.of(errors), errors.cells.slices
    limits = np.array([by_slice.get(n, 1) for n in range(len(tally.marked))])
    shares = np.where(tally.marked > 0, kept(limits, tally.marked, tally.excess, tally.missing), 1)
    excess = tally.marked - (tally.marked - tally.excess) * shares
    shares *= kept(overall, tally.marked.sum(), excess.sum(), tally.missing.sum()) if tally.marked.any() else 1
    return replace(errors, excess=1 - (1 - errors.excess) * shares[slices, None, None].astype(np.float32))


def slice_quality(verdicts: Sequence[Verdict]) -> float | None:
    """The mean over the labels shown. One that may have been missed counts as zero, by how likely that is."""
    shown = [each.quality for each in verdicts if each.quality is not None and each.status != "empty"]
    absent = [each.quality for each in verdicts if each.quality is not None and each.status == "empty"]
    if not shown:
        return min(absent, default=None)
    return sum(shown) / (len(shown) + sum(1 - quality for quality in absent))


def worth_checking(at_stake: BySlice) -> set[int]:
    """The fewest slices that hold a good part of what is at stake."""
    order = np.argsort(-at_stake, kind="stable")
    before = np.cumsum(at_stake[order]) - at_stake[order]
    return set(order[before < min(WORTH_CHECKING * at_stake.sum(), at_stake.sum() - (1 - GOOD_ENOUGH))].tolist())
