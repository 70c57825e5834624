"""One scan with one segmentation: what the user has said about it, and how a result lands in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import slicer

from . import Locks, SegmentEditor
from .Diagnosis import UNKNOWN, Diagnosis, entries, reading, rowOf
from .Errors import SegBananaError
from .Grid import Box, Grid
from .Labels import Label, nameKey
from .Mask import EMPTY, Mask
from .Record import Record
from .Segments import LABELMAP, checkEditable, findSegment, gridIn, readMask, segmentNames, writeMask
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
        axis, locks, volumes = revision["axis"], {}, {}
        for segmentId, name in self.names.items():
            if written := self.written(segmentId):
                locks[segmentId] = Locks.lockedSlices(written["free"], self._digests(segmentId, axis))
                if written["volumeMl"]:
                    volumes[name] = written["volumeMl"]
        rows = [
            rowOf(n, entry, self.names, locks, revision["doubtBelow"]) for n, entry in enumerate(revision["slices"])
        ]
        plane, warnings = self.record.grid.plane(axis), tuple(revision["warnings"])
        read = revision.get("reading", "")  # older scenes have none
        return Diagnosis(revision["summary"], warnings, revision["calibrated"], axis, plane, tuple(rows), volumes, read)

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

    def apply(
        self, labels: Sequence[Label], report: Mapping[str, Any], sent: Guidance, region: Box | None, **notes: Any
    ) -> None:
        """Write a result as one step of Undo. Whatever is the user's stays, even if it was drawn while the job ran."""
        checkEditable(self.segmentation)
        axis, grid = report["slice_axis"], self.grid
        if len(report["slices"]) != grid.shape[axis] or set(report["labels"]) != {label.name for label in labels}:
            raise SegBananaError("The server's report does not match its segmentation. Nothing was changed.")
        # Everything that can fail comes before the first write.
        found = {label.name: findSegment(self.segmentation, label.name) for label in labels}
        merged = [self._merged(found[label.name], label, report, sent, region) for label in labels]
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
            revision["slices"] = entries(report, segmentIds, earlier)
            self.record.add(self.segmentation, revision)

    def addSegment(self, label: Label) -> str:
        return self.segmentation.GetSegmentation().AddEmptySegment("", label.name, label.colour)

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

    def _merged(
        self, segmentId: str | None, label: Label, report: Mapping[str, Any], sent: Guidance, region: Box | None
    ) -> tuple[Mask | None, dict[str, Any]]:
        """The segment's new mask, or None where it stays as it is; and what to note about it."""
        axis = report["slice_axis"]
        statuses = {entry["index"]: entry["labels"][label.name]["status"] for entry in report["slices"]}
        unknown = {index for index, status in statuses.items() if status in UNKNOWN}
        present, locked, written = EMPTY, set(), None
        if segmentId:
            # Read whole: what reaches beyond the scan is the user's too.
            present, written = readMask(self.segmentation, segmentId, self.grid), self.written(segmentId)
            onScan = present.clipped(self.record.grid.box)
            locked = self.lockedSlices(segmentId, onScan, axis)
            if not written and segmentId in sent.masks:
                # A stroke in another plane crosses many slices, and the server does not count those as drawn.
                locked = {index for index in locked if statuses[index] == "drawn" or index in unknown}
                locked |= Locks.changedSlices(sent.masks[segmentId].digests(axis), onScan.digests(axis))
        mask = present.withSlices(label.mask, axis, statuses.keys() - unknown - locked, region or self.record.grid.box)
        whole = mask.equals(label.mask)
        return None if mask.equals(present) else mask, {
            "name": self.names[segmentId] if segmentId else label.name,
            "value": report["labels"][label.name],
            "volumeMl": report["volumes_ml"].get(label.name) if whole else None,
            "free": Locks.freeExcept(mask.clipped(self.record.grid.box).digests(axis), locked),
            "unknown": sorted(unknown & set(written["unknown"]) if written else unknown),
        }

    def _digests(self, segmentId: str, axis: int) -> dict[int, str]:
        """Remembered until the segment's labelmap changes, since the panel asks after every brush stroke."""
        segment = self.segmentation.GetSegmentation().GetSegment(segmentId)
        image = segment.GetRepresentation(LABELMAP)
        memo = _memo(segmentId, image and image.GetMTime(), segment.GetLabelValue(), axis, self.grid.ijkToRas.tobytes())
        if not memo:
            memo.append(self.mask(segmentId).digests(axis))
        return memo[0]


@lru_cache(maxsize=256)
def _memo(*key: object) -> list[dict[int, str]]:
    return []


def drawnAxis(masks: Iterable[Mask], grid: Grid) -> int:
    """The axis across which far fewer slices are drawn than across the acquired one, or else that one."""
    masks, acquired = list(masks), grid.acquiredAxis()
    counts = [sum(len(mask.slices(axis)) for mask in masks) for axis in range(3)]
    return counts.index(min(counts)) if 1.5 * min(counts) < counts[acquired] else acquired
