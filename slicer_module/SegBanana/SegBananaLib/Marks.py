"""Clicks and boxes that are markups, which scripts place and saved scenes hold. Every run obeys them."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer

from .Errors import SegBananaError
from .Labels import nameKey
from .Record import Record
from .Volumes import Node, boxOf, ijkFromWorld

ROLE = "SegBanana.Mark"
LABEL, KIND = "SegBanana.Label", "SegBanana.Kind"
COLOURS = {"inside": (0.2, 0.9, 0.3), "outside": (1.0, 0.25, 0.25), "box": (1.0, 0.85, 0.2)}


def markNodes(record: Record) -> list[Node]:
    count = record.node.GetNumberOfNodeReferences(ROLE) if record.node else 0
    return [node for node in (record.node.GetNthNodeReference(ROLE, n) for n in range(count)) if node]


def markedLabels(record: Record) -> list[str]:
    placed = [node for node in markNodes(record) if node.GetNumberOfDefinedControlPoints()]
    return list(dict.fromkeys(node.GetAttribute(LABEL) for node in placed))


def markNode(record: Record, label: str, kind: str) -> Node:
    """The label's list of inside or of outside clicks, or a new box."""
    if not nameKey(label):
        raise SegBananaError("Choose or type the label to click for.")
    if kind not in COLOURS:
        raise SegBananaError(f"A mark is inside, outside or box, not {kind!r}.")
    for node in _ofLabel(record, label):
        if node.GetAttribute(KIND) == kind and (kind != "box" or not node.GetNumberOfDefinedControlPoints()):
            return node
    record.save()
    className = "vtkMRMLMarkupsROINode" if kind == "box" else "vtkMRMLMarkupsFiducialNode"
    node = slicer.mrmlScene.AddNewNodeByClass(className, f"{label.strip()} {kind}")
    node.SetAttribute(LABEL, label.strip())
    node.SetAttribute(KIND, kind)
    node.SetAndObserveTransformNodeID(record.volume.GetTransformNodeID())
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetSelectedColor(*COLOURS[kind])
    display.SetPointLabelsVisibility(False)
    display.SetFillVisibility(False)
    record.node.AddNodeReferenceID(ROLE, node.GetID())
    return node


def clearMarks(record: Record, label: str) -> None:
    for node in _ofLabel(record, label):
        slicer.mrmlScene.RemoveNode(node)


def readMarks(record: Record, label: str) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The label's clicks and boxes, as a job's request holds them."""
    clicks, boxes = [], []
    for node in _ofLabel(record, label):
        if node.GetAttribute(KIND) == "box":
            if node.GetNumberOfDefinedControlPoints():
                box = boxOf(node, record.volume, record.grid)
                boxes.append({"label": label, "first": [p.start for p in box], "last": [p.stop - 1 for p in box]})
            continue
        for point in range(node.GetNumberOfControlPoints()):
            # While placing, the point under the mouse is only a preview.
            if node.GetNthControlPointPositionStatus(point) != node.PositionDefined:
                continue
            worldRas = [0.0] * 3
            node.GetNthControlPointPositionWorld(point, worldRas)
            ijk = np.rint(ijkFromWorld(record.volume, record.grid, worldRas)).astype(int)
            if (ijk < 0).any() or (ijk >= record.grid.shape).any():
                raise SegBananaError(f'Click {point + 1} of "{node.GetName()}" is outside the scan. Move or delete it.')
            clicks.append({"label": label, "ijk": ijk.tolist(), "positive": node.GetAttribute(KIND) == "inside"})
    return clicks, boxes


def startPlacing(node: Node) -> None:
    logic = slicer.app.applicationLogic()
    selection, interaction = logic.GetSelectionNode(), logic.GetInteractionNode()
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    interaction.SetPlaceModePersistence(False)
    interaction.SetCurrentInteractionMode(interaction.Place)


def stopPlacing() -> None:
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def _ofLabel(record: Record, label: str) -> list[Node]:
    return [node for node in markNodes(record) if nameKey(node.GetAttribute(LABEL)) == nameKey(label)]
