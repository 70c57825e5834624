"""Small Qt parts, written in what PythonQt offers on both Qt 5 and Qt 6."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ctk
import qt
import slicer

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


def table(titles: list[str]) -> Widget:
    """Read-only, and selected by the row."""
    made = qt.QTableWidget(0, len(titles))
    made.setHorizontalHeaderLabels(titles)
    made.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    made.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    made.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    made.setShowGrid(False)
    made.setAlternatingRowColors(True)
    made.setMinimumHeight(150)
    made.verticalHeader().hide()
    made.verticalHeader().setDefaultSectionSize(qt.QFontMetrics(made.font).lineSpacing() + 8)
    made.horizontalHeader().setStretchLastSection(True)
    made.horizontalHeader().setHighlightSections(False)
    made.horizontalHeader().setDefaultAlignment(qt.Qt.AlignLeft)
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


def collapsible(title: str, body: Widget, collapsed: bool = False) -> Widget:
    made = ctk.ctkCollapsibleButton()
    made.text = title
    qt.QVBoxLayout(made).addWidget(body)
    made.collapsed = collapsed
    return made


def nodeSelector(classNames: list[str], noneText: str, onChange: Callable[[], None]) -> Widget:
    """`onChange` may be called in the middle of a change to the scene. Without `noneText`, none is no choice."""
    made = slicer.qMRMLNodeComboBox()
    made.nodeTypes = classNames
    made.showChildNodeTypes = False  # a labelmap is a scalar volume too
    made.addEnabled = made.removeEnabled = False
    if noneText:
        made.noneEnabled, made.noneDisplay = True, noneText
        # Otherwise deleting the chosen node chooses the next in the list, which may belong to another scan.
        made.nodeAboutToBeRemoved.connect(lambda node: node is made.currentNode() and made.setCurrentNode(None))
    made.setMRMLScene(slicer.mrmlScene)
    made.currentNodeChanged.connect(lambda *_: onChange())
    return made
