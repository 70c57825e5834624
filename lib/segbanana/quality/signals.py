"""The signals from which the chance of an error is estimated. Each has a value for every cell of a label."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.imaging.cells import Field
from segbanana.imaging.shapes import BACKGROUND_LEVEL, soft_dice
from segbanana.quality.ends import nearest_slices
from segbanana.quality.evidence import Evidence, thickness

NEGLIGIBLE_BELOW = 0.03
GREY_LEVELS = 24
SOLID_ABOVE = 0.25
"""A section with this share of the largest one's area shows what the structure looks like at its end."""


class Signals:
    """The public properties are the signals, each worked out when it is first asked for.

    Lengths are shares of the label's own thickness or length, so none depends on the anatomy or on the voxel size.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._marked = evidence, evidence.marked
        self._areas = evidence.marked.sum(axis=(1, 2))
        cell = max(evidence.spacing[1:])
        self._thickness = float(np.clip(thickness(evidence.marked, evidence.spacing), 2 * cell, 20 * cell))
        self._reach, self._cell = 0.2 * self._thickness + 0.5 * cell, cell

    def considered(self) -> NDArray[np.bool_]:
        """The cells that the mask, a vote or the supports come near. Elsewhere, nothing is doubted."""
        near = self._wide, self._highest, self._evidence.fused, self._continued
        return np.maximum.reduce([*near, self._usual_place]) > NEGLIGIBLE_BELOW

    # What the generators say.

    @property
    def fused(self) -> Field:
        return _logit(self._evidence.fused)

    @property
    def highest_vote(self) -> Field:
        return _logit(self._highest)

    @property
    def lowest_vote(self) -> Field:
        return _logit(self._evidence.votes.min(axis=0))

    @property
    def slice_disagreement(self) -> Field:
        """With that of the slices nearby, since one small section says little."""
        sigma = 0.05 * np.count_nonzero(self._areas) + 0.1
        lost, areas = (ndimage.gaussian_filter1d(self._areas * x, sigma) for x in (self._disagreements, 1))
        return _logged(np.where(self._areas > 0, lost / np.maximum(areas, 1e-6), self._evidence.disagreement))

    @property
    def slice_faintness(self) -> Field:
        marked, fused = self._marked, self._evidence.fused
        return _logged(1 - np.where(self._areas > 0, soft_dice(marked, fused, (1, 2)), soft_dice(marked, fused)))

    # What the mask's own shape says.

    @cached_property
    def depth(self) -> Field:
        return _logit(self._blurred(self._marked, self._reach))

    @property
    def next_slices(self) -> Field:
        return _logit(self._adjacent)

    @property
    def past_the_end(self) -> Field:
        return self._adjacent * _by_slice(self._areas == 0)

    @property
    def section_size(self) -> Field:
        return _by_slice(np.sqrt(self._areas / max(self._areas.max(), 1)))

    @property
    def other_label(self) -> Field:
        return self._blurred(self._evidence.rivals, self._cell, along=False)

    @property
    def goes_on(self) -> Field:
        """An end's section carried straight on, fading over a part of the label's length."""
        nearest = self._nearest_solid
        away = np.abs(nearest - np.arange(len(nearest))) / (0.15 * (np.ptp(nearest) + 1) + 1)
        return _logit(self._continued * _by_slice(np.exp(-away)))

    @property
    def thick(self) -> float:
        return float(np.log(self._thickness / self._cell / 6))

    # What the image says.

    @cached_property
    def looks(self) -> Field:
        """The log odds of a cell's intensity, inside the label against around it, in this very scan."""
        if self._areas.sum() < 4:
            return np.zeros_like(self._marked)
        inside, around = self._marked * self._evidence.fused, (1 - self._marked) * self._wide
        is_near = self._wide > NEGLIGIBLE_BELOW * self._wide.max()
        return np.mean([_log_odds(each, inside, around, is_near) for each in self._evidence.channels], axis=0)

    # What the supports say.

    @property
    def lesion(self) -> float:
        return 1 - self._evidence.spatial_weight

    @property
    def usual_shape(self) -> Field | float:
        """Counts for as much as the supports' shapes agree with each other."""
        shape = self._evidence.usual_shape
        if shape is None or not shape.any():
            return 0
        agreement = float(np.square(shape).sum() / shape.sum())
        weight = 3 * max(agreement - 0.3, 0) * self._evidence.spatial_weight
        return (_logit(self._blurred(shape, self._reach)) - self.depth) * weight

    @property
    def usual_place(self) -> Field | float:
        """Counts for as much as the generators disagree."""
        is_known = self._evidence.usual_place is not None
        return (_logit(self._usual_place) - self.depth) * self._evidence.disagreement if is_known else 0

    @property
    def usual_volume(self) -> float:
        """The log of the supports' volume against the mask's, for as much as their shapes agree."""
        shape = self._evidence.usual_shape
        if shape is None or not shape.any():
            return 0
        return float(np.clip(np.log(shape.sum() / self._areas.sum()), -1, 1) * np.square(shape).sum() / shape.sum())

    @property
    def usual_level(self) -> Field | float:
        levels = self._evidence.usual_levels
        return 0 if levels is None else _by_slice(levels - np.where(self._areas > 0, 1, 0.5))

    # What the run itself says of someone else's mask.

    @cached_property
    def contradicted(self) -> Field:
        """A solid patch, unlike the thin rim by which any two outlines differ."""
        return self._blurred(self._evidence.fused - self._marked, 1.5 * self._reach)

    @property
    def worst_contradiction(self) -> float:
        return float(np.abs(self.contradicted).max())

    @property
    def surprise(self) -> float:
        """How much less the mask agrees with the run's belief than the run's own mask does."""
        own, fused = self._evidence.own, self._evidence.fused
        ours = fused if own is None else own
        return float(np.log((1.03 - soft_dice(self._marked, fused)) / (1.03 - soft_dice(ours, fused))))

    @property
    def run_doubt(self) -> float:
        own, fused = self._evidence.own, self._evidence.fused
        return float(1 - soft_dice(fused if own is None else own, fused))

    @cached_property
    def _adjacent(self) -> Field:
        padded = np.pad(self._blurred(self._marked, 0.8 * self._cell, along=False), ((1, 1), (0, 0), (0, 0)), "edge")
        return np.maximum(padded[2:], padded[:-2])

    @cached_property
    def _highest(self) -> Field:
        return self._evidence.votes.max(axis=0)

    @cached_property
    def _wide(self) -> Field:
        return self._blurred(self._marked, 3 * self._reach)

    @cached_property
    def _usual_place(self) -> Field:
        place = self._evidence.usual_place
        return np.zeros_like(self._marked) if place is None else self._blurred(place, self._reach)

    @cached_property
    def _disagreements(self) -> NDArray[np.float32]:
        return 1 - soft_dice(self._marked, self._evidence.votes > BACKGROUND_LEVEL / 2, (-2, -1)).mean(axis=0)

    @cached_property
    def _nearest_solid(self) -> NDArray[np.intp]:
        return nearest_slices(self._areas >= SOLID_ABOVE * self._areas.max())

    @cached_property
    def _continued(self) -> Field:
        beyond = self._nearest_solid != np.arange(len(self._areas))
        return self._blurred(self._marked, self._reach, along=False)[self._nearest_solid] * _by_slice(beyond)

    def _blurred(self, field: Field, mm: float, *, along: bool = True) -> Field:
        gap, down, right = self._evidence.spacing
        sigmas = min(mm / gap, 6) * (along and len(field) > 1), mm / down, mm / right
        return ndimage.gaussian_filter(field, sigmas, mode="nearest", truncate=2.5)


def _log_odds(image: Field, inside: Field, around: Field, is_near: NDArray[np.bool_]) -> Field:
    low, high = np.percentile(image[is_near], [1, 99])
    levels = ((image - low) / max(high - low, 1e-20) * GREY_LEVELS).clip(0, GREY_LEVELS - 1).astype(np.uint8)
    counts = (np.bincount(levels.ravel(), weights.ravel(), GREY_LEVELS) for weights in (inside, around))
    ours, theirs = (ndimage.gaussian_filter1d(each / max(each.sum(), 1e-6), 1) + 0.002 for each in counts)
    return (np.log(ours / theirs) / 4).astype(np.float32)[levels]


def _logit(chance: Field) -> Field:
    """From about -1 to 1."""
    return np.log((chance + 0.02) / (1.02 - chance)) / 4


def _logged(loss: NDArray) -> Field:
    """So that twice the loss makes an error twice as likely."""
    return _by_slice(np.log(np.maximum(loss, 0) + 0.05) + 1.5)


def _by_slice(values: NDArray) -> Field:
    return values.astype(np.float32)[:, None, None]
