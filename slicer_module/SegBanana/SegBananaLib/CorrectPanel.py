"""The tools that start or correct a label: four kinds of mark, and Segment Editor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import qt

from . import Marks, SegmentEditor
from .Case import Case
from .Controls import button, collapsible, column, comboBox, row
from .Labels import nameKey
from .Mouse import Mouse
from .Segments import findSegment

TOOLS = {
    "click": ("C", "Click in the middle of the structure, or of the error."),
    "scribble": ("S", "Drag a line along a long or thin error."),
    "lasso": ("L", "Drag an outline where the image shows no edge."),
    "box": ("X", "Drag a box around the structure on one slice."),
}
"""Segment Editor takes the digits, Q, W, Z, Y and I, and a slice view takes B."""
SIGN_KEY = "A"


class CorrectPanel:
    def __init__(self, mouse: Mouse, withCase: Callable[..., None], onNewLabel: Callable[[str], None]) -> None:
        """`withCase(action, needsSegmentation)` calls the action with the chosen case, and shows its errors."""
        self._mouse, self._onNewLabel = mouse, onNewLabel
        self.label = comboBox()
        self.label.setEditable(True)
        self.label.setInsertPolicy(qt.QComboBox.NoInsert)
        self.label.lineEdit().setPlaceholderText("Type a label's name")
        self.label.setToolTip("The label to mark. Type a new name to start one.")
        self._names: list[str] = []
        self.toolButtons = {
            kind: button(f"{kind.capitalize()} ({key})", toolTip, partial(self._toggleTool, kind))
            for kind, (key, toolTip) in TOOLS.items()
        }
        for each in self.toolButtons.values():
            each.setCheckable(True)
        self.signButton = button("", "Whether a mark adds to the label, or removes from it.", self._toggleSign)
        self.clearButton = button("Forget marks", "The next run ignores them.", lambda: withCase(self._clear))
        self.editButton = button("Segment Editor", "Draw or erase, then come back.", lambda: withCase(self._edit, True))
        self.undoButton = button(
            "Undo", "Undo a mark, a run or a stroke (Ctrl+Z).", lambda: withCase(lambda case: _editor(case).undo())
        )
        self.redoButton = button("Redo", "Ctrl+Y", lambda: withCase(lambda case: _editor(case).redo()))
        self._body = column(
            row(self.label, self.signButton),
            row(*self.toolButtons.values(), stretch=None),
            row(self.undoButton, self.redoButton, self.clearButton, self.editButton, stretch=None),
        )
        self.section = collapsible("Mark and correct", self._body)
        self.keys = {key: self.toolButtons[kind] for kind, (key, _) in TOOLS.items()}
        self.keys.update({SIGN_KEY: self.signButton, "Ctrl+Z": self.undoButton, "Ctrl+Y": self.redoButton})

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
        self.use(self._mouse.kind if case else "")

    def use(self, kind: str) -> None:
        if kind != self._mouse.kind:
            self._mouse.use(kind)
        for name, each in self.toolButtons.items():
            each.setChecked(name == kind)
        self.signButton.setText(f"{'+ Adding' if self._mouse.positive else '− Removing'} ({SIGN_KEY})")

    def _toggleTool(self, kind: str) -> None:
        Marks.stopPlacing()
        self.use("" if kind == self._mouse.kind else kind)
        self.toolButtons[kind].setFocus()  # or the next key would be typed into the label's name

    def _toggleSign(self) -> None:
        self._mouse.positive = not self._mouse.positive
        self.use(self._mouse.kind)

    def _clear(self, case: Case) -> None:
        Marks.clearMarks(case.record, self.label.currentText)
        case.forgetStrokes(self.label.currentText)

    def _edit(self, case: Case) -> None:
        self.use("")
        name = self.label.currentText.strip()
        segmentId = findSegment(case.segmentation, name)
        if segmentId is None and nameKey(name):
            segmentId = case.segmentation.GetSegmentation().AddEmptySegment("", name)
            self._onNewLabel(name)
        SegmentEditor.show(case.volume, case.segmentation, segmentId)


def _editor(case: Case) -> Any:
    return SegmentEditor.editorOn(case.volume, case.segmentation)
