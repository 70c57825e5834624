"""Gather the evidence on one slice: the marked one, or one that its correction may go on into."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from torch import Tensor

from segbanana.corrections.evidence import Corrected, Marked, Onward, Section
from segbanana.corrections.frames import Frame, Pixels, depth_in
from segbanana.corrections.opinions import Learner, prompted, spread
from segbanana.corrections.setting import Setting
from segbanana.imaging.cells import Field
from segbanana.imaging.shapes import centroid, holes, joined_to
from segbanana.models.features import Models

APART_FROM = 14
"""In the frame's pixels. A positive mark this far from the label starts another section."""
TRUSTED_REACH = 8
"""The same. The regression takes half of the mark's reach as marked too, but no more than half of this."""
SURE = 8
"""Log odds."""


class Asker:
    """For one mark, which lies on slice `index` of the frame."""

    def __init__(self, models: Models, setting: Setting, frame: Frame, index: int) -> None:
        self._models, self._setting, self._frame, self._index = models, setting, frame, index
        self._learner, self._is_line = Learner(models, frame, index), setting.mark.kind == "scribble"

    def started(self, section: Section, outline: Pixels) -> Marked:
        """`outline` lies on the scan's slice."""
        frame, setting, guess = self._frame, self._setting, self._frame.shares(outline)
        seeds = (
            frame.touched(setting.seeds_at(self._index)) if setting.mark.is_exact else _deepest(frame.touched(outline))
        )
        image = frame.encoded(self._models, self._index)
        redrawn = prompted(self._models.sam, image, spread(seeds), around=(guess > 0.5) | seeds)[0][0]
        return Marked("start", section, seeds, self._is_line, guess, redrawn, SURE * (2 * guess[None] - 1), None, guess)

    def mended(self, section: Section) -> Marked:
        sam, index, frame, setting, learner = self._models.sam, self._index, self._frame, self._setting, self._learner
        seeds, mask = frame.touched(setting.seeds_at(index)), section.marked > 0.5
        away, image, points = ndimage.distance_transform_edt(~seeds), frame.encoded(self._models, index), spread(seeds)
        nearest = {n: frame.shares(setting.label.at(n)) for n in setting.nearest(index, frame) if n is not None}
        kind = "cut" if not section.positive else "grow" if (away < APART_FROM)[mask].any() else "restart"
        if kind == "restart":
            like = nearest[min(nearest, key=lambda n: abs(n - index))] > 0.5 if nearest else mask
            expected = guess = _moved_onto(seeds, like) if like.any() else away < APART_FROM / 2
            reach = depth_in(guess).max()
        else:
            reach = min(section.centred(ndimage.distance_transform_edt(section.side)[seeds].max()), 2 * APART_FROM)
            guess = (away <= reach) & section.side | seeds
            expected = mask | guess if section.positive else mask & ~guess
        # SAM follows a box far better than a point. Without a point in the label, it takes the mark for another object.
        anchor = spread(_deepest(expected)) if expected.any() and kind != "restart" else np.zeros((0, 2))
        inside, outside = (np.r_[anchor, points], ()) if section.positive else (anchor, points)
        memories = [learner.remembered(n, each) for n, each in nearest.items()]
        return Marked(
            kind=kind,
            section=section,
            seeds=seeds,
            is_line=self._is_line,
            guess=guess.astype(np.float32),
            redrawn=prompted(sam, image, inside, outside, around=expected if expected.any() else guess)[0][0],
            alone=prompted(sam, image, points, several=True)[0],
            tracked=learner.tracked(index, memories) if memories else None,
            learnt=self._learnt_around(section, away, min(reach, TRUSTED_REACH)),
        )

    def remembered(self, done: Corrected) -> Tensor:
        # A ring is tracked together with the label that it surrounds.
        filled = np.maximum(done.marked, holes(done.marked > 0.5) * done.section.rivals)
        return self._learner.remembered(done.section.index, filled)

    def regression(self, first: Corrected) -> Tensor:
        """It learns from the marked slice alone, so it does not drift as tracking does."""
        near = ndimage.gaussian_filter(first.change, 2 + np.sqrt(first.change.sum()) / 4)
        return self._learner.fitted(first.change, near / near.sum() + first.change / first.change.sum() / 2)

    def onward(
        self, index: int, first: Corrected, last: Corrected, memories: Sequence[Tensor], regression: Tensor
    ) -> Onward:
        frame, way, shown = self._frame, 1 if index > self._index else -1, last.marked > 0.5
        section, ends = self._setting.section(frame, index, way), self._setting.nearest(self._index, frame)[::way]
        behind, ahead = (np.inf if n is None else abs(n - self._index) * frame.gap for n in ends)
        redrawn = np.full_like(last.change, -SURE)
        if shown.any():
            image = frame.encoded(self._models, index)
            redrawn = prompted(self._models.sam, image, around=shown, prior=last.marked)[0][0]
        return Onward(
            kind="cut on" if not section.positive else "grow on" if section.marked[shown].any() else "extend",
            section=section,
            first=first,
            last=last,
            away=abs(index - self._index) * frame.gap,
            step=abs(index - last.section.index) * frame.gap,
            gaps=(behind, ahead),
            tracked=self._learner.tracked(index, memories),
            redrawn=redrawn,
            learnt=self._learner.predicted(index, regression),
        )

    def _learnt_around(self, section: Section, away: Field, reach: float) -> Field:
        """The mark is trusted close to it, and the label far from it."""
        core = (away <= reach / 2 + 0.5) & section.side | (away == 0)
        rest = np.minimum(away / (3 * reach), 1) ** 2 * np.exp(-away / 20) * ~core
        weights = core / core.sum() / 3 + rest / rest.sum()
        regression = self._learner.fitted(np.where(core, section.positive, section.marked), weights)
        return self._learner.predicted(self._index, regression)


def _deepest(mask: Pixels) -> Pixels:
    """One pixel."""
    return (np.arange(mask.size) == depth_in(mask).argmax()).reshape(mask.shape)


def _moved_onto(seeds: Pixels, section: Pixels) -> Pixels:
    """The section's nearest piece, with its ridge on the middle of the seeds."""
    at = centroid(seeds)

    def nearest(mask: Pixels) -> np.ndarray:
        pixels = np.argwhere(mask)
        return pixels[np.square(pixels - at).sum(axis=1).argmin()]

    start = np.zeros_like(section)
    start[*nearest(section)] = True
    depth = depth_in(joined_to(start, section))
    return ndimage.shift(depth > 0, np.rint(at - nearest(depth >= 0.7 * depth.max())), order=0) | seeds
