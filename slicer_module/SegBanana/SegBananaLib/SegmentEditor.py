"""Slicer's own Segment Editor, whose history holds both brush strokes and results."""

from __future__ import annotations

from typing import Any

import slicer

from .Volumes import Node


def editorOn(volume: Node, segmentation: Node) -> Any:
    module = slicer.util.getModuleWidget("SegmentEditor")
    module.selectParameterNode()  # closing the scene drops it
    module.editor.setSegmentationNode(segmentation)
    module.editor.setSourceVolumeNode(volume)
    return module.editor


def saveStateForUndo(volume: Node, segmentation: Node) -> None:
    # Without a main window there is nobody to undo.
    if slicer.util.mainWindow():
        editorOn(volume, segmentation).saveStateForUndo()


def show(volume: Node, segmentation: Node, segmentId: str | None) -> None:
    editor = editorOn(volume, segmentation)
    if segmentId:
        editor.setCurrentSegmentID(segmentId)
    slicer.util.selectModule("SegmentEditor")
