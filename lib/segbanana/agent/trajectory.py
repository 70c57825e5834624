"""A slice's way through the loop, small enough to keep for every slice: what lost, beside what won."""

import zlib
from dataclasses import dataclass

import numpy as np

from segbanana.agent.edits import Check, Edit, Pixels
from segbanana.agent.state import Attempt, State
from segbanana.agent.task import Correction, Masks, PlacedClick
from segbanana.imaging.shapes import argmax_labels


@dataclass(frozen=True, slots=True)
class PackedMask:
    """A square mask over the view's crop, in a hundred bytes or so."""

    size: int
    bits: bytes

    @classmethod
    def of(cls, mask: Pixels) -> "PackedMask":
        return cls(len(mask), zlib.compress(np.packbits(mask).tobytes(), 1))

    def unpacked(self) -> Pixels:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.bits), np.uint8), count=self.size**2)
        return bits.reshape(self.size, self.size).astype(bool)


@dataclass(frozen=True, slots=True)
class CandidateRecord:
    """One label of one candidate of a GENERATE."""

    round: int
    source: str
    label: str
    mask: PackedMask
    quality: float | None
    """In that round's critique. A critic that compares gives 0 to every loser."""
    kept: bool
    """Whether it was the label's best after that round."""


@dataclass(frozen=True, slots=True)
class StepRecord:
    """One mask of an edit."""

    mask: PackedMask
    click: PlacedClick | None
    checks: tuple[Check, ...]
    quality: float | None


@dataclass(frozen=True, slots=True)
class EditRecord:
    round: int
    reason: str
    """The controller's."""
    correction: Correction
    before: PackedMask
    quality_before: float
    steps: tuple[StepRecord, ...]
    """One for a direct edit, one a click otherwise, and none where the editor failed."""
    ended: str
    kept: int | None
    """The step that replaced the best mask."""
    failed: bool


@dataclass(frozen=True, slots=True)
class Trajectory:
    index: int
    """The slice, in the stack's order."""
    labels: tuple[str, ...]
    candidates: tuple[CandidateRecord, ...]
    edits: tuple[EditRecord, ...]

    @classmethod
    def of(cls, state: State) -> "Trajectory":
        candidates, edits = list[CandidateRecord](), list[EditRecord]()
        for number, attempt in enumerate(state.history, start=1):
            if attempt.edit:
                edits.append(_edit_record(state, number, attempt, attempt.edit))
            else:
                candidates += _candidate_records(state, number, attempt)
        return cls(state.task.index, state.task.labels, tuple(candidates), tuple(edits))


def _candidate_records(state: State, number: int, attempt: Attempt) -> list[CandidateRecord]:
    return [
        CandidateRecord(
            number,
            state.pool[n].source,
            label,
            PackedMask.of(mask),
            attempt.quality(label, n),
            label in attempt.best and attempt.best[label].candidate == n,
        )
        for n in attempt.challengers
        for label, mask in argmax_labels(state.pool[n].masks, state.task.overlapping).items()
    ]


def _edit_record(state: State, number: int, attempt: Attempt, edit: Edit) -> EditRecord:
    label = edit.correction.label

    def packed(masks: Masks) -> PackedMask:
        return PackedMask.of(argmax_labels(masks, state.task.overlapping)[label])

    steps = tuple(
        StepRecord(packed(each.candidate.masks), each.clicks[-1] if each.clicks else None, each.checks, each.quality)
        for each in edit.drafts
    )
    quality = state.history[number - 2].best[label].assessment.quality
    reason, before = attempt.decision.reason, packed(edit.before)
    return EditRecord(number, reason, edit.correction, before, quality, steps, edit.ended, edit.kept, edit.failed)
