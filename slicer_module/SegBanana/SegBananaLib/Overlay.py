"""The doubtful regions, drawn over the scan. They are no part of the user's segmentation, and are not saved."""

from __future__ import annotations

import slicer

from .Case import Case
from .Changes import patched
from .Connection import Connection
from .Mask import EMPTY, Mask
from .Record import UNDO_DEPTH
from .Segments import writeMask
from .Task import Steps, Task
from .Volumes import Node

SEGMENT, YELLOW = "doubts", (1.0, 0.92, 0.0)


class Overlay:
    def __init__(self) -> None:
        self.node: Node | None = None
        self._masks: dict[str, Mask] = {}
        """By revision."""
        self._wanted: tuple[Case, str] | None = None
        self._shown: Mask | None = None

    def show(self, case: Case | None, connection: Connection | None) -> None:
        """That of the result on screen, which is fetched if need be. Without a case, nothing."""
        self._wanted = (case, case.revision["id"]) if case and case.revision else None
        if self._wanted and connection and (route := connection.doubtRoutes.pop(self._wanted[1], None)):
            revision = self._wanted[1]

            def steps(task: Task) -> Steps:
                self._masks[revision] = yield lambda: patched(EMPTY, connection.client.call("GET", route))
                self._masks = dict(list(self._masks.items())[-UNDO_DEPTH - 1 :])
                self._draw()

            Task("Fetching the doubtful regions", steps)
        self._draw()

    def _draw(self) -> None:
        case, revision = self._wanted or (None, "")
        mask = self._masks.get(revision) if case and case.segmentation.GetScene() else None
        if self.node and not self.node.GetScene():
            self.node = self._shown = None
        if mask is self._shown:
            return
        if self.node:
            slicer.mrmlScene.RemoveNode(self.node)
        self.node, self._shown = None, mask
        if case and mask and not mask.isEmpty:
            self.node = _newNode(case.segmentation)
            writeMask(self.node, SEGMENT, mask, case.grid)


def _newNode(like: Node) -> Node:
    node = slicer.vtkMRMLSegmentationNode()
    node.SetName("SegBanana doubts")
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    slicer.mrmlScene.AddNode(node)
    node.SetAndObserveTransformNodeID(like.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSaveWithScene(False)
    display.SetOpacity2DFill(0.45)
    display.SetVisibility2DOutline(False)
    node.GetSegmentation().AddEmptySegment(SEGMENT, "May be wrong", YELLOW)
    return node
