"""One scan with one segmentation: what the user has said about it, and how a result lands in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import slicer

from . import Locks, SegmentEditor
from .Diagnosis import Diagnosis, entries, reading, rowOf
from .Errors import SegBananaError
from .Grid import Grid
from .Labels import Label, nameKey
from .Mask import EMPTY, Mask
from .Merging import Present
from .Record import Record
from .Segments import TERMINOLOGY, checkEditable, findSegment, gridIn, readMask, segmentNames, writeMask
from .Volumes import Node


@dataclass
class Guidance:
    """What a job is told, and how the segments looked at that moment."""

    drawn: list[Label] = field(default_factory=list)
    absent: dict[str, list[int]] = field(default_factory=dict)
    masks: dict[str, Mask] = field(default_factory=dict)
    """By segment id."""


class Case:
    """Holds no state of its own, so make a new one whenever the scene may have changed."""

    def __init__(self, volume: Node, segmentation: Node) -> None:
        self.volume, self.segmentation = volume, segmentation
        self.record = Record(volume)
        self.names = segmentNames(segmentation)
        self.revision = self.record.latest(segmentation)

    @property
    def grid(self) -> Grid:
        """The record's grid, in the segmentation's own RAS."""
        return gridIn(self.segmentation, self.volume, self.record.grid)

    def mask(self, segmentId: str) -> Mask:
        return readMask(self.segmentation, segmentId, self.grid).clipped(self.record.grid.box)

    def written(self, segmentId: str) -> dict[str, Any] | None:
        """What the last result to write this segment noted about it. None for one that is wholly the user's."""
        revision = self.record.revisionOf(self.segmentation, segmentId)
        if revision and self.revision and revision["axis"] == self.revision["axis"]:
            return revision["segments"][segmentId]
        return None

    def lockedSlices(self, segmentId: str, mask: Mask, axis: int) -> set[int]:
        written = self.written(segmentId)
        return Locks.lockedSlices(written["free"] if written else {}, mask.digests(axis))

    def setLocked(self, index: int, locked: bool) -> None:
        if not self.revision or not 0 <= index < len(self.revision["slices"]):
            raise SegBananaError(f"There is no diagnosis of slice {index}. Run first.")
        for segmentId in self.names:
            if not (written := self.written(segmentId)):
                continue
            if locked:
                Locks.lock(written["free"], index)
            else:
                Locks.unlock(written["free"], self.mask(segmentId).digests(self.revision["axis"]), index)
        self.record.save()

    def diagnosis(self) -> Diagnosis | None:
        if not (revision := self.revision):
            return None
        axis, locks, volumes, intervals = revision["axis"], {}, {}, {}
        for segmentId, name in self.names.items():
            if written := self.written(segmentId):
                locks[segmentId] = self.lockedSlices(segmentId, self.mask(segmentId), axis)
                if written["volumeMl"]:
                    volumes[name], intervals[name] = written["volumeMl"], written.get("intervalMl")
        rows = [
            rowOf(n, entry, self.names, locks, revision["doubtBelow"]) for n, entry in enumerate(revision["slices"])
        ]
        plane, warnings = self.record.grid.plane(axis), tuple(revision["warnings"])
        read = revision.get("reading", "")  # older scenes have none
        summary, calibrated = revision["summary"], revision["calibrated"]
        return Diagnosis(summary, warnings, calibrated, axis, plane, tuple(rows), volumes, read, intervals)

    def labels(self, segmentIds: Iterable[str], studyValues: Mapping[str, int]) -> dict[str, Label]:
        """By segment id, each with the study's value for its name, else its own where that is free."""
        labels: dict[str, Label] = {}
        for segmentId in segmentIds:
            segment, written = self.segmentation.GetSegmentation().GetSegment(segmentId), self.written(segmentId)
            name = " ".join(self.names[segmentId].split())
            findSegment(self.segmentation, name)  # refuses twins
            taken = {*studyValues.values(), *(label.value for label in labels.values())}
            own = written["value"] if written else segment.GetLabelValue()
            value = studyValues.get(nameKey(name), max(taken) + 1 if own in taken else own)
            labels[segmentId] = Label(name, value, tuple(segment.GetColor()), self.mask(segmentId))
        return labels

    def guidance(self, segmentIds: Iterable[str], studyValues: Mapping[str, int]) -> Guidance:
        checkEditable(self.segmentation)
        guidance = Guidance()
        for segmentId, label in self.labels(segmentIds, studyValues).items():
            guidance.masks[segmentId] = drawn = label.mask
            if self.revision and self.written(segmentId):
                axis = self.revision["axis"]
                locked = self.lockedSlices(segmentId, label.mask, axis)
                drawn = EMPTY.withSlices(label.mask, axis, locked)
                if erased := locked - drawn.slices(axis):
                    guidance.absent[label.name] = sorted(erased)
            if not drawn.isEmpty or label.name in guidance.absent:
                guidance.drawn.append(replace(label, mask=drawn))
        return guidance

    def present(self, name: str, sent: Guidance) -> Present:
        if not (segmentId := findSegment(self.segmentation, name)):
            return Present(None, name)
        mask = readMask(self.segmentation, segmentId, self.grid)
        return Present(segmentId, self.names[segmentId], mask, self.written(segmentId), sent.masks.get(segmentId))

    def apply(
        self,
        labels: Sequence[Label],
        merged: Sequence[tuple[Mask | None, dict[str, Any]]],
        report: Mapping[str, Any],
        **notes: Any,
    ) -> str:
        """Write a result as one step of Undo, and return its revision's id."""
        axis, grid = report["slice_axis"], self.grid
        found = {label.name: findSegment(self.segmentation, label.name) for label in labels}
        earlier = self.revision["slices"] if self.revision and self.revision["axis"] == axis else []
        revision = {key: report[key] for key in ("summary", "warnings", "calibrated")}
        revision.update(notes, axis=axis, segments={}, reading=reading(report))
        SegmentEditor.saveStateForUndo(self.volume, self.segmentation)
        segmentIds = {}
        with slicer.util.NodeModify(self.segmentation):
            for label, (mask, written) in zip(labels, merged):
                segmentIds[label.name] = segmentId = found[label.name] or self.addSegment(label)
                if mask is not None:
                    writeMask(self.segmentation, segmentId, mask, grid)
                revision["segments"][segmentId] = written
            marks = [(findSegment(self.segmentation, each["label"]), each) for each in notes.get("marks", ())]
            revision["marks"] = [[segmentId, each] for segmentId, each in marks if segmentId]
            revision["slices"] = entries(report, segmentIds, earlier)
            self.record.add(self.segmentation, revision)
        return revision["id"]

    def addSegment(self, label: Label) -> str:
        segmentation = self.segmentation.GetSegmentation()
        segmentId = segmentation.AddEmptySegment("", label.name, label.colour)
        if label.terminology:
            segmentation.GetSegment(segmentId).SetTag(TERMINOLOGY, label.terminology)
        return segmentId

    def strokes(self) -> list[dict[str, Any]]:
        """The marks that the result on screen obeys, under their segments' present names."""
        marks = self.revision.get("marks", []) if self.revision else []
        return [{**mark, "label": self.names[segmentId]} for segmentId, mark in marks if segmentId in self.names]

    def forgetStrokes(self, name: str) -> None:
        if self.revision:
            own = findSegment(self.segmentation, name)
            self.revision["marks"] = [each for each in self.revision.get("marks", []) if each[0] != own]
            self.record.save()

    def isOwn(self, segmentId: str, pointsIjk: Sequence[Sequence[int]]) -> bool:
        """Whether no run may change the segment there: it holds voxels that none made, or those slices are locked."""
        revision, mask = self.record.revisionOf(self.segmentation, segmentId), self.mask(segmentId)
        if not (self.written(segmentId) and revision and not revision.get("checked")):
            return not mask.isEmpty
        return {ijk[revision["axis"]] for ijk in pointsIjk} <= self.lockedSlices(segmentId, mask, revision["axis"])

    def coverage(self, segmentId: str, mask: Mask) -> tuple[int, set[int]]:
        """An axis, and the slices across it on which the label is known. Unlabelled is not empty."""
        grid = self.record.grid
        if self.revision and (written := self.written(segmentId)):
            axis = self.revision["axis"]
            known = set(range(grid.shape[axis])) - set(written["unknown"])
            return axis, known | mask.slices(axis) | self.lockedSlices(segmentId, mask, axis)
        if earlier := self.submitted().get(nameKey(self.names[segmentId])):
            if earlier == "all":
                return 2, set(range(grid.shape[2]))
            return earlier["axis"], {*earlier["slices"], *mask.slices(earlier["axis"])}
        axis = drawnAxis([mask], grid)
        return axis, mask.slices(axis)

    def submitted(self) -> dict[str, Any]:
        """Name key → coverage, of the label that the study held when this case was last opened or submitted."""
        return {nameKey(name): each for name, each in (self.record.case or {}).get("coverage", {}).items()}


def drawnAxis(masks: Iterable[Mask], grid: Grid) -> int:
    """The axis across which far fewer slices are drawn than across the acquired one, or else that one."""
    masks, acquired = list(masks), grid.acquiredAxis()
    counts = [sum(len(mask.slices(axis)) for mask in masks) for axis in range(3)]
    return counts.index(min(counts)) if 1.5 * min(counts) < counts[acquired] else acquired
