"""What the scene keeps about one scan: JSON in a text node, which survives saving where a table's cells do not.

Each result adds a *revision*, and tags the segments that it wrote with the revision's id. Slicer's Undo restores tags
together with voxels, so the diagnosis and the locks always belong to the masks on screen.
"""

from __future__ import annotations

import json
import uuid
from functools import lru_cache
from typing import Any

import slicer

from .Errors import SegBananaError
from .Grid import Grid
from .Segments import segmentNames, tagOf
from .Volumes import Node, gridOf

VERSION = 1
ROLE = "SegBanana.Record"
TAG = "SegBanana.Revision"
UNDO_DEPTH = 10
"""Segment Editor's."""

Revision = dict[str, Any]


class Record:
    def __init__(self, volume: Node) -> None:
        self.volume = volume
        self.grid = gridOf(volume)
        """The grid on the server, to which every ijk and slice index refers. Slicer may hold it in another order."""
        self.case: dict[str, Any] | None = None
        self.revisions: list[Revision] = []
        self.node = volume.GetNodeReference(ROLE)
        if self.node is not None:
            self._read()

    def _read(self) -> None:
        try:
            stored = _parsed(self.node.GetText())
            if stored["version"] != VERSION:
                raise SegBananaError(f'"{self.node.GetName()}" was saved by a newer SegBanana. Update the module.')
            grid, case, revisions = Grid.fromJson(stored["geometry"]), stored["case"], stored["revisions"]
        except (ValueError, KeyError, TypeError):
            raise SegBananaError(
                f'"{self.node.GetName()}" is damaged. Delete it in the Data module; your segments will stay.'
            ) from None
        if self.grid.isReorderOf(grid) and self.node.GetNodeReference("SegBanana.Volume") is self.volume:
            self.grid, self.case, self.revisions = grid, case, revisions
        else:
            self.node = None  # the volume was cloned, moved or cropped, so that record is about another scan

    def save(self) -> None:
        if self.node is None:
            self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTextNode", f"{self.volume.GetName()} diagnosis")
            self.node.SetNodeReferenceID("SegBanana.Volume", self.volume.GetID())
            self.volume.SetNodeReferenceID(ROLE, self.node.GetID())
        stored = {"version": VERSION, "geometry": self.grid.toJson(), "case": self.case, "revisions": self.revisions}
        _parsed.cache_clear()
        self.node.SetText(json.dumps(stored, separators=(",", ":")))

    def revisionOf(self, node: Node, segmentId: str) -> Revision | None:
        """The result that last wrote a segment."""
        tag = tagOf(node, segmentId, TAG)
        return next((each for each in self.revisions if each["id"] == tag and segmentId in each["segments"]), None)

    def latest(self, node: Node | None) -> Revision | None:
        """The newest result that a segmentation shows."""
        tags = {tagOf(node, each, TAG) for each in segmentNames(node)}
        return next((each for each in reversed(self.revisions) if each["id"] in tags), None)

    def add(self, node: Node, revision: Revision) -> None:
        revision["id"] = uuid.uuid4().hex
        for segmentId in revision["segments"]:
            node.GetSegmentation().GetSegment(segmentId).SetTag(TAG, revision["id"])
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        shown = {tagOf(each, segmentId, TAG) for each in nodes for segmentId in segmentNames(each)}
        older, recent = self.revisions[:-UNDO_DEPTH], self.revisions[-UNDO_DEPTH:]
        self.revisions = [*(each for each in older if each["id"] in shown), *recent, revision]
        self.save()


@lru_cache(maxsize=2)
def _parsed(text: str) -> Any:
    """The panel reads a record many times over. Whoever changes one saves it, which empties this."""
    return json.loads(text)
