"""Small Qt parts, written in what PythonQt offers on both Qt 5 and Qt 6."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt
import slicer

from .Volumes import Node

Widget = Any
GRADE_COLOURS = {
    "doubtful": "#e0562b",
    "good": "#3a9a5c",
    "locked": "#3b82d0",
    "empty": "#999999",
    "skipped": "#999999",
}


def plainLabel(text: str = "") -> Widget:
    """Names and messages come from users and servers, so they are never read as HTML."""
    label = qt.QLabel()
    label.setTextFormat(qt.Qt.PlainText)
    label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # or one long word would widen Slicer's whole side panel
    label.setText(text)
    return label


def showText(label: Widget, text: str) -> None:
    label.setText(text)
    label.setVisible(bool(text))


def noteStyle(colour: str) -> str:
    """A coloured edge on a faint ground, which reads in Slicer's light and dark themes alike."""
    return f"border-left: 4px solid {colour}; background: rgba(128, 128, 128, 30); padding: 4px;"


def button(text: str, toolTip: str, action: Callable[[], object]) -> Widget:
    made = qt.QPushButton(text)
    made.setToolTip(toolTip)
    made.clicked.connect(lambda *_: action())
    return made


def lineEdit(placeholder: str, text: str = "") -> Widget:
    edit = qt.QLineEdit()
    edit.setPlaceholderText(placeholder)
    edit.setText(text)
    return edit


def comboBox() -> Widget:
    combo = qt.QComboBox()
    combo.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(8)
    return combo


def row(*widgets: Widget, stretch: int | None = 0) -> Widget:
    """Side by side. The widget at `stretch` takes the spare width; with None, all share it."""
    made = qt.QWidget()
    layout = qt.QHBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(stretch in (None, index)))
    return made


def column(*widgets: Widget) -> Widget:
    made = qt.QWidget()
    layout = qt.QVBoxLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return made


def form(*rows: tuple[str, Widget]) -> Widget:
    made = qt.QWidget()
    layout = qt.QFormLayout(made)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(qt.QFormLayout.AllNonFixedFieldsGrow)
    for title, widget in rows:
        layout.addRow(title, widget)
    return made


def swatch(colour: Any) -> Any:
    pixmap = qt.QPixmap(12, 12)
    pixmap.fill(colour)
    icon = qt.QIcon(pixmap)
    icon.addPixmap(pixmap, qt.QIcon.Selected)  # untinted
    return icon


def confirm(text: str, accept: str) -> bool:
    """Cancel is the default answer."""
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.setWindowTitle("SegBanana")
    box.setIcon(qt.QMessageBox.Warning)
    box.setTextFormat(qt.Qt.PlainText)
    box.setText(text)
    box.setStandardButtons(qt.QMessageBox.Ok | qt.QMessageBox.Cancel)
    box.button(qt.QMessageBox.Ok).setText(accept)
    box.setDefaultButton(qt.QMessageBox.Cancel)
    accepted = box.exec_() == qt.QMessageBox.Ok
    box.deleteLater()
    return accepted


class Section:
    """A heading that folds its body away."""

    def __init__(self, title: str, body: Widget, isOpen: bool = True) -> None:
        self.body, self.heading = body, qt.QToolButton()
        self.heading.setToolButtonStyle(qt.Qt.ToolButtonTextBesideIcon)
        self.heading.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        self.heading.setStyleSheet(
            "QToolButton { border: none; background: rgba(128, 128, 128, 45); padding: 2px; font-weight: bold; }"
        )
        self.heading.clicked.connect(lambda *_: self.setOpen(self.body.isHidden()))
        self.widget = column(self.heading, body)
        self.setTitle(title)
        self.setOpen(isOpen)

    def setTitle(self, title: str) -> None:
        self.heading.setText(title.replace("&", "&&"))

    def setOpen(self, isOpen: bool) -> None:
        self.body.setVisible(isOpen)
        self.heading.setArrowType(qt.Qt.DownArrow if isOpen else qt.Qt.RightArrow)


class NodeChoice:
    """A drop-down of the scene's nodes of one kind."""

    def __init__(self, nodes: Callable[[], list[Node]], noneText: str | None, onChosen: Callable[[], None]) -> None:
        self.combo = comboBox()
        self._nodes, self._noneText = nodes, noneText
        self._items: list[tuple[str, str]] = []
        self.combo.currentIndexChanged.connect(lambda *_: onChosen())

    @property
    def node(self) -> Node | None:
        index = self.combo.currentIndex
        return slicer.mrmlScene.GetNodeByID(self._items[index][0]) if 0 <= index < len(self._items) else None

    def refresh(self) -> None:
        self.choose(self.node)

    def choose(self, node: Node | None) -> None:
        """Without calling `onChosen`."""
        items = [("", self._noneText)] if self._noneText else []
        items += [(each.GetID(), each.GetName()) for each in self._nodes() if not each.GetHideFromEditors()]
        self.combo.blockSignals(True)
        if items != self._items:
            self._items = items
            self.combo.clear()
            self.combo.addItems([name for _, name in items])
        self.combo.setCurrentIndex(next((n for n, (key, _) in enumerate(items) if node and key == node.GetID()), 0))
        self.combo.blockSignals(False)
