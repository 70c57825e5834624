"""Applies a scan's marks to its masks, in order. It keeps the masks after each, so that only a new one costs time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch

from segbanana.context import Preview, RunContext
from segbanana.corrections.answering import Answer
from segbanana.corrections.frames import Frame, Pixels
from segbanana.corrections.framing import Framing
from segbanana.corrections.setting import Setting
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.chances import Chances
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.imaging.slicing import PLANES, Slicing, plane_across
from segbanana.models.features import Models
from segbanana.models.threads import parallel_map
from segbanana.quality.totals import Tally

KEPT_STATES = 24
LOST_BELOW = 0.45
"""A label's quality. Under it, the mask and its error map would mislead more than they help."""
UNRATED_DOUBT = 0.3
"""The chance that a voxel is wrong, in a mask that the critic has nothing to judge by."""
MOST_PREPARED = 240
"""Slices whose features are worked out ahead. More would push the first out of memory."""


@dataclass(frozen=True, eq=False)
class Start:
    """The masks before any mark, in the file's order, and what limits a mark."""

    query: LabelledStack
    masks: Mapping[str, Mask] = field(default_factory=dict)
    errors: Mapping[str, ErrorMap] = field(default_factory=dict)
    """In the query's stack."""
    locked: Callable[[str], Sequence[Mask]] = lambda _: ()
    """For each label, the voxels that no mark of its own may flip."""
    finished: Mapping[str, Mask] = field(default_factory=dict)
    """Those that no other label may take."""
    overlapping: Collection[str] = ()
    supports: Sequence[LabelledStack] = ()


@dataclass(frozen=True, eq=False)
class _State:
    marks: tuple[Mark, ...]
    masks: Mapping[str, Mask]
    wrong: Mapping[str, Chances]
    """For each label that a mark has changed, the chance that a voxel is wrong now."""
    frames: tuple[Frame, ...]


class Corrector:
    def __init__(self, models: Models, start: Start) -> None:
        self._models, self.start = models, start
        self._lost = {label for label, x in start.errors.items() if (Tally.of(x).quality or 0) < LOST_BELOW}
        self._first_chances = cache(self._chances_before)
        framing = self._framing(start.query.slicing, ())
        for mask in (mask for mask in start.masks.values() if mask.inside.size):
            framing = framing.with_frames([framing.of_label(mask.reordered(start.query.slicing.order))])
        self._states = [_State((), start.masks, {}, framing.kept)]

    def corrected(self, marks: Sequence[Mark], context: RunContext) -> tuple[Mapping[str, Mask], Mapping[str, Chances]]:
        """The masks; and for each label that a mark touched, the chance that a voxel is wrong. In the file's order."""
        while self._states[-1].marks != tuple(marks[: len(self._states[-1].marks)]):
            self._states.pop()
        fresh = marks[len(self._states[-1].marks) :]
        for n, mark in enumerate(fresh):
            with torch.inference_mode():
                self._states.append(self._after(mark, self._states[-1], context.part(n, len(fresh), "")))
            del self._states[1:-KEPT_STATES]
        return self._states[-1].masks, self._states[-1].wrong

    def prepare(self, context: RunContext) -> None:
        """Encode the slices that the next mark is likely to need: around each label, or else whole ones."""
        state, slicing, models = self._states[-1], self.start.query.slicing, self._models
        framing, slices, wanted = (
            self._framing(slicing, state.frames),
            range(slicing.shape[0]),
            list[tuple[Frame, int]](),
        )
        for label, mask in ((k, x.reordered(slicing.order)) for k, x in state.masks.items() if x.inside.size):
            self._wrong(label, state)
            frame = framing.of_label(mask)
            near = slices[max(mask.box[0].start - frame.stride, 0) : mask.box[0].stop + frame.stride]
            wanted += [(frame, index) for index in near if not index % frame.stride]
        jobs: list[Callable[[], object]] = [partial(frame.encoded, models, n) for frame, n in dict.fromkeys(wanted)]
        if not jobs:
            (sam, store), whole = models.fine_sam, framing.of_label(Mask.stacked({}, slicing.shape))
            inside_out = sorted(slices, key=lambda index: abs(index - len(slices) / 2))[: MOST_PREPARED // 4]
            jobs = [partial(whole.encoded, models, index) for index in slices[:: whole.stride]]
            jobs += [partial(store.get, [whole.view.picture(index, sam.size)], keep=False) for index in inside_out]
        for start in range(0, min(len(jobs), MOST_PREPARED), 2):
            context.report("Preparing for marks", start / len(jobs))
            parallel_map(lambda job: job(), jobs[start : start + 2], models.device)

    def _after(self, mark: Mark, state: _State, context: RunContext) -> _State:
        context.report(f"Correcting {mark.label}", 0)
        state = replace(state, masks={mark.label: Mask.stacked({}, mark.voxels.shape), **state.masks})
        framing = self._framing(self._slicing(mark), state.frames)
        slicing = framing.stack.slicing
        flips, wrong, framing = self._answered(self._setting(mark, state, slicing), framing, context)
        masks, flips = dict(state.masks), flips.reordered(slicing.order.inverse)
        doubts = {**state.wrong, mark.label: wrong.reordered(slicing.order.inverse)}
        masks[mark.label] = masks[mark.label] | flips if mark.positive else masks[mark.label] - flips
        for label in (k for k in self._rivals(mark, masks) if shared_voxels(masks[k], flips)):
            masks[label], doubts[label] = masks[label] - flips, self._wrong(label, state).without(flips)
        return _State((*state.marks, mark), masks, doubts, framing.kept)

    def _answered(self, setting: Setting, framing: Framing, context: RunContext) -> tuple[Mask, Chances, Framing]:
        """The voxels to flip, and the chances of error after that."""
        mark, slicing, along = setting.mark, framing.stack.slicing, setting.voxels.box[0]
        seeds = Mask.stacked({n: Mask.crop(setting.seeds_at(n)) for n in range(along.start, along.stop)}, slicing.shape)
        said = setting.voxels if mark.is_exact else Mask.stacked({}, slicing.shape)
        if not seeds.inside.size or (setting.is_solid_box and mark.is_exact):
            return seeds, setting.wrong.without(said), framing
        # The slice with most of a scribble, or the middle one of a box.
        areas, away = np.count_nonzero(seeds.inside, axis=(1, 2)), np.abs(np.linspace(-0.5, 0.5, len(seeds.inside)))
        index = seeds.box[0].start + int(np.argmax((areas if mark.is_exact else areas > 0) - away))
        frame, outline = framing.of_mark(self._models, setting, seeds, index, self.start.supports)

        def show(flipped: Pixels) -> None:
            section = slicing.to_file((setting.label.at(index) ^ flipped)[None]).squeeze(slicing.axis)
            context.report(
                f"Correcting {mark.label}", 0.2, Preview(mark.label, slicing.axis, slicing.renumber(index), section)
            )

        answer = Answer(self._models, setting, frame, index, context)
        flips = answer.flips(outline, show)
        wrong = setting.wrong.with_slices(answer.wrong).without(said)
        return flips | seeds if mark.is_exact else flips, wrong, framing.with_frames([frame])

    def _setting(self, mark: Mark, state: _State, slicing: Slicing) -> Setting:
        start, order, rivals = self.start, slicing.order, self._rivals(mark, state.masks)
        is_held = {label: _lies_on(mark, state.masks[label]) for label in rivals}
        opposite = [
            each.voxels
            for each in state.marks
            if each.is_exact
            and not mark.withdraws(each)
            and (each.positive != mark.positive if each.label == mark.label else each.positive and each.label in rivals)
        ]
        barred = [*start.locked(mark.label), *(start.finished[k] for k in self._rivals(mark, start.finished))]
        return Setting(
            mark=mark,
            voxels=mark.voxels.reordered(order),
            label=state.masks[mark.label].reordered(order),
            wrong=self._wrong(mark.label, state).reordered(order),
            is_rated=mark.label in start.errors.keys() - self._lost,
            is_lost=mark.label in self._lost and not any(x.positive and x.label == mark.label for x in state.marks),
            rivals=[state.masks[k].reordered(order) for k in rivals if not is_held[k]],
            holders=[state.masks[k].reordered(order) for k in rivals if is_held[k]],
            opposite=[each.reordered(order) for each in opposite],
            barred=[each.reordered(order) for each in barred],
        )

    def _rivals(self, mark: Mark, labels: Collection[str]) -> list[str]:
        """Those of the labels that cannot have what this mark adds."""
        overlapping = self.start.overlapping
        if not mark.positive or mark.label in overlapping:
            return []
        return [label for label in labels if label != mark.label and label not in overlapping]

    def _wrong(self, label: str, state: _State) -> Chances:
        return state.wrong.get(label) or self._first_chances(label)

    def _chances_before(self, label: str) -> Chances:
        slicing = self.start.query.slicing
        if (errors := self.start.errors.get(label)) and label not in self._lost:
            sections = {index: Chances.crop(errors.at(index)) for index in errors.cells.slices}
            return Chances.none(slicing.shape).with_slices(sections).reordered(slicing.order.inverse)
        mask = self.start.masks.get(label) or Mask.stacked({}, slicing.grid.shape)
        return Chances(mask.shape, mask.box, mask.inside * np.uint8(255 * UNRATED_DOUBT))

    def _slicing(self, mark: Mark) -> Slicing:
        """The run's own, unless the mark is flat only in another plane."""
        own = self.start.query.slicing
        flat = {plane_across(own.grid, axis) for axis in mark.flat_axes}
        return next((Slicing.of(own.grid, plane) for plane in (own.plane, *PLANES[::-1]) if plane in flat), own)

    def _framing(self, slicing: Slicing, kept: tuple[Frame, ...]) -> Framing:
        return Framing(replace(self.start.query, slicing=slicing, annotation=Annotation(slicing.shape)), kept)


def _lies_on(mark: Mark, other: Mask) -> bool:
    """A box does only if the other label holds its centre, and is too large to be a part of what it encloses."""
    if mark.is_exact:
        return shared_voxels(other, mark.voxels) > 0
    centre = tuple(slice((s.start + s.stop) // 2, (s.start + s.stop) // 2 + 1) for s in mark.voxels.box)
    return bool(other.within(centre).any()) and 2 * other.count > mark.voxels.inside.size
