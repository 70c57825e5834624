"""One mark's answer: the voxels that it flips on its own slice, and then on each slice further out."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.special import expit
from torch import Tensor

from segbanana.context import RunContext
from segbanana.corrections import signals
from segbanana.corrections.asking import Asker
from segbanana.corrections.evidence import Corrected, Marked, Onward
from segbanana.corrections.frames import Frame, Pixels
from segbanana.corrections.setting import Setting
from segbanana.corrections.weights import weighed
from segbanana.imaging.cells import Field
from segbanana.imaging.chances import Chances
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.shapes import joined_to
from segbanana.models.features import Models
from segbanana.models.threads import parallel_map

LEAST_CHANGE = 4
"""An area, in the frame's pixels. Less is not carried on."""
CAUTION = 0.25
"""Log odds. A wrong step away from the mark leads to the next one, and here a run's result is at stake."""
WHOLE_SECTION = 3
"""Log odds. The runs that were fitted on seldom lack a whole section, or have one too many that the critic trusts."""


def chance_of(evidence: Marked | Onward) -> Field:
    """For each pixel of the frame, that it shares the mark's error."""
    if isinstance(evidence, Marked):
        odds = weighed(evidence.kind, signals.of_marked(evidence)) + WHOLE_SECTION * signals.whole_section(evidence)
    else:
        odds = weighed(evidence.kind, signals.of_onward(evidence)) - CAUTION * evidence.section.is_rated
    return expit(odds).astype(np.float32)


class Answer:
    def __init__(self, models: Models, setting: Setting, frame: Frame, index: int, context: RunContext) -> None:
        self._device, self._setting, self._frame, self._index = models.device, setting, frame, index
        self._asker, self._context = Asker(models, setting, frame, index), context
        self._flips: dict[int, Mask] = {}
        self.wrong: dict[int, Chances] = {}
        """On each slice that was looked at: the chance that a voxel is wrong now."""

    def flips(self, outline: Pixels | None, preview: Callable[[Pixels], None]) -> Mask:
        """`outline` is a first one, where the mark starts a structure. `preview` gets the marked slice's flips."""
        first = self._marked(outline)
        preview(self._flips[self._index].full())
        if first.change.sum() >= LEAST_CHANGE and len(self._frame.view.stack) > 1:
            taught = self._asker.remembered(first), self._asker.regression(first)
            parallel_map(lambda way: self._carry(first, *taught, way), (-1, 1), self._device)
        return Mask.stacked(self._flips, self._setting.label.shape)

    def _marked(self, outline: Pixels | None) -> Corrected:
        setting, frame, index, mark = self._setting, self._frame, self._index, self._setting.mark
        section, seeds = setting.section(frame, index), setting.seeds_at(index)
        if mark.is_exact and mark.kind in ("lasso", "box"):  # the user has given the whole change
            return Corrected(section, self._kept(index, seeds.astype(np.float32), seeds), frame.shares(seeds))
        chance = chance_of(self._asker.mended(section) if outline is None else self._asker.started(section, outline))
        on_slice = frame.view.crop.to_slice(chance)
        flips = (on_slice > 0.5) & setting.open_at(index)
        return Corrected(
            section, self._kept(index, on_slice, joined_to(seeds, flips) if mark.is_exact else flips), chance
        )

    def _carry(self, first: Corrected, memory: Tensor, regression: Tensor, way: int) -> None:
        setting, frame, last, memories = self._setting, self._frame, first, [memory]
        further = range(self._index + way, len(frame.view.stack) if way > 0 else -1, way)
        # The same slices whatever the mark's own, so that their features are used again.
        for index in (n for n in further if not n % frame.stride or n == further[-1]):
            self._context.check()
            if not (is_open := setting.open_at(index)).any():
                self._fill(last, Corrected(setting.section(frame, index), 0 * last.change, 0 * last.change))
                return
            evidence = self._asker.onward(index, first, last, memories, regression)
            # The nearer mark has the say, and a change must join the one on the slice before.
            chance = chance_of(evidence) * (setting.to_opposite(frame, index) > evidence.away)
            likely = (chance > 0.5) & ndimage.binary_dilation(evidence.section.side)
            chance *= ndimage.binary_dilation(joined_to(likely & (last.change > 0.25), likely)) | (chance <= 0.5)
            on_slice = frame.view.crop.to_slice(chance)
            done = Corrected(evidence.section, self._kept(index, on_slice, (on_slice > 0.5) & is_open), chance)
            self._fill(last, done)
            if done.change.sum() < LEAST_CHANGE:
                return
            last, memories = done, [self._asker.remembered(done), memory]

    def _fill(self, last: Corrected, done: Corrected) -> None:
        """The slices that were skipped between these two."""
        ends = last.section.index, done.section.index
        near = ndimage.binary_dilation(last.change + done.change > 0.5, iterations=2)
        chances = [np.where(each.section.side, each.chance, 1) * near for each in (last, done)]
        for index in range(min(ends) + 1, max(ends)):
            share = (index - ends[0]) / (ends[1] - ends[0])
            on_slice = self._frame.view.crop.to_slice((1 - share) * chances[0] + share * chances[1])
            self._kept(index, on_slice, (on_slice > 0.5) & self._setting.open_at(index))

    def _kept(self, index: int, chance: Field, flips: Pixels) -> Field:
        """Both lie on the scan's slice. Returns the flips on the frame."""
        doubted = np.maximum(self._setting.wrong.at(index), np.minimum(chance, 0.5) * self._setting.open_at(index))
        self._flips[index] = Mask.crop(flips)
        self.wrong[index] = Chances.crop(np.where(flips, np.minimum(1 - chance, 0.5), doubted))
        return self._frame.shares(flips)
