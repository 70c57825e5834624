"""The tools that start or correct a label: Segment Editor, clicks and boxes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt

from . import Marks, SegmentEditor
from .Case import Case
from .Controls import button, collapsible, column, comboBox, row
from .Labels import nameKey
from .Segments import findSegment

KINDS = {
    "inside": ("+ Inside", "Click on what belongs to the label."),
    "outside": ("− Outside", "Click on what does not belong to the label."),
    "box": ("Box", "Drag a box around the structure."),
}


class CorrectPanel:
    def __init__(self, withCase: Callable[..., None], onNewLabel: Callable[[str], None]) -> None:
        """`withCase(action, needsSegmentation)` calls the action with the chosen case, and shows its errors."""
        self._onNewLabel = onNewLabel
        self.label = comboBox()
        self.label.setEditable(True)
        self.label.setInsertPolicy(qt.QComboBox.NoInsert)
        self.label.lineEdit().setPlaceholderText("Label")
        self.label.setToolTip("The label to click for. Type a new name to start one.")
        # Otherwise the next click would still go to the label before.
        self.label.editTextChanged.connect(lambda *_: self._stopPlacing())
        self._names: list[str] = []
        self.markButtons = {
            kind: button(text, toolTip, lambda kind=kind: withCase(lambda case: self._place(case, kind)))  # type: ignore[misc]
            for kind, (text, toolTip) in KINDS.items()
        }
        for each in self.markButtons.values():
            each.setCheckable(True)
        self.clearButton = button("Clear", "Delete this label's clicks and boxes.", lambda: withCase(self._clear))
        self.editButton = button("Segment Editor", "Draw or erase, then come back.", lambda: withCase(self._edit, True))
        self.undoButton = button(
            "Undo", "Undo a result or a stroke.", lambda: withCase(lambda case: _editor(case).undo())
        )
        self.redoButton = button("Redo", "", lambda: withCase(lambda case: _editor(case).redo()))
        marks = row(*self.markButtons.values(), self.clearButton, stretch=None)
        tools = row(self.label, self.editButton, self.undoButton, self.redoButton)
        for each in (self.undoButton, self.redoButton):
            each.setMaximumWidth(60)
        self._body = column(tools, marks)
        self.section = collapsible("Draw and click", self._body)

    def refresh(self, case: Case | None, names: list[str]) -> None:
        if names != self._names:
            self._names, typed = names, self.label.currentText
            self.label.blockSignals(True)
            self.label.clear()
            self.label.addItems(names)
            self.label.setEditText(typed or next(iter(names), ""))
            self.label.blockSignals(False)
        self._body.setEnabled(case is not None)
        for each in (self.undoButton, self.redoButton):
            each.setEnabled(bool(case and case.segmentation))
        placed = Marks.nodeBeingPlaced()
        for kind, each in self.markButtons.items():
            each.setChecked(bool(placed and placed.GetAttribute(Marks.KIND) == kind))

    def _place(self, case: Case, kind: str) -> None:
        placed = Marks.nodeBeingPlaced()
        if placed and placed.GetAttribute(Marks.KIND) == kind:
            Marks.stopPlacing()
        else:
            Marks.startPlacing(Marks.markNode(case.record, self.label.currentText, kind), persistent=kind != "box")

    def _stopPlacing(self) -> None:
        if (placed := Marks.nodeBeingPlaced()) and placed.GetAttribute(Marks.KIND):
            Marks.stopPlacing()

    def _clear(self, case: Case) -> None:
        self._stopPlacing()
        Marks.clearMarks(case.record, self.label.currentText)

    def _edit(self, case: Case) -> None:
        self._stopPlacing()
        name = self.label.currentText.strip()
        segmentId = findSegment(case.segmentation, name)
        if segmentId is None and nameKey(name):
            segmentId = case.segmentation.GetSegmentation().AddEmptySegment("", name)
            self._onNewLabel(name)
        SegmentEditor.show(case.volume, case.segmentation, segmentId)


def _editor(case: Case) -> Any:
    return SegmentEditor.editorOn(case.volume, case.segmentation)
