"""What to segment: the scan, the labels and the options."""

from __future__ import annotations

from collections.abc import Callable

import qt
import slicer

from . import Marks
from .Case import Case
from .Connection import Connection
from .Consent import HOSTED
from .Controls import (
    GRADE_COLOURS,
    button,
    collapsible,
    column,
    comboBox,
    form,
    lineEdit,
    nodeSelector,
    noteStyle,
    plainLabel,
    row,
    showText,
    swatch,
)
from .Labels import nameKey

LABEL_ROWS = 5


class RunPanel:
    def __init__(
        self,
        onNodeChosen: Callable[[], None],
        onChange: Callable[[], None],
        openCase: Callable[..., None],
        run: Callable[[], None],
        check: Callable[[], None],
    ) -> None:
        self.volume = nodeSelector(["vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode"], "", onNodeChosen)
        self.segmentation = nodeSelector(["vtkMRMLSegmentationNode"], "New segmentation", onNodeChosen)
        self.region = nodeSelector(["vtkMRMLMarkupsROINode"], "Whole scan", onNodeChosen)
        self.nextButton = button("Next case", "Open the case of the study that the critic doubts most.", openCase)
        self.caseId = lineEdit("A case's id, to correct its label")
        self.openButton = button("Open", "Open this case of the study.", lambda: openCase(self.caseId.text.strip()))
        self.labels = qt.QListWidget()
        self.labels.setToolTip("The study's labels and your segments. A run changes no segment but those asked for.")
        self.labels.setSelectionMode(qt.QAbstractItemView.NoSelection)
        self.labels.itemChanged.connect(lambda item: self._onTicked(item))
        self.target = lineEdit("Or in words: both kidneys, not the liver")
        self.target.textChanged.connect(lambda *_: onChange())
        self.regionButton = button(
            "Draw", "Click two opposite corners in a slice view, and then adjust its depth.", self._drawRegion
        )
        self.plane, self.engine = comboBox(), comboBox()
        self.plane.addItems(["auto", "axial", "coronal", "sagittal"])
        self.engine.currentIndexChanged.connect(lambda *_: onChange())
        self.warning = plainLabel()
        self.warning.setStyleSheet(noteStyle(GRADE_COLOURS["doubtful"]))
        self.runButton = button("Run", "Segment the ticked labels and the target.", run)
        self.checkButton = button("Check", "Check this segmentation for errors. It stays as it is.", check)
        self._ticks: dict[str, bool] = {}
        """By name key, where the user has chosen."""
        self._shown: list[tuple[str, tuple[int, ...], bool]] = []
        self._engines: list[str] = []
        options = form(
            ("Region", row(self.region, self.regionButton)),
            ("Plane", self.plane),
            ("Engine", self.engine),
            ("Case", row(self.caseId, self.openButton)),
        )
        self.options = collapsible("Options", options, collapsed=True)
        main = form(
            ("Volume", row(self.volume, self.nextButton)),
            ("Segmentation", row(self.segmentation, self.checkButton)),
            ("Labels", self.labels),
            ("Target", row(self.target, self.runButton)),
        )
        self.section = collapsible("Case", column(main, self.options))
        self.widget = column(self.section, self.warning)

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self._shown]

    @property
    def ticked(self) -> list[str]:
        return [name for n, name in enumerate(self.names) if self.labels.item(n).checkState() == qt.Qt.Checked]

    def tick(self, name: str) -> None:
        """Shows at the next refresh."""
        self._ticks[nameKey(name)] = True

    def refresh(self, connection: Connection | None, case: Case | None, busy: bool) -> None:
        self._showLabels(connection, case)
        self.section.text = f"Case: {case.volume.GetName()}".replace("&", "&&") if case else "Case"
        rois = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
        self.region.sortFilterProxyModel().hiddenNodeIDs = [roi.GetID() for roi in rois if roi.GetAttribute(Marks.KIND)]
        engines = [each["name"] for each in connection.capabilities["engines"]] if connection else []
        if engines != self._engines:
            self._engines = engines
            self.engine.blockSignals(True)
            self.engine.clear()
            # A hosted engine is never the first choice, whatever the server's default.
            self.engine.addItems(sorted(engines, key=connection.isHosted) if connection else [])
            self.engine.blockSignals(False)
        engine = self.engine.currentText
        showText(self.warning, HOSTED.format(engine=engine) if connection and connection.isHosted(engine) else "")
        if case and case.revision:
            self.plane.setCurrentText("auto")
        self.plane.setEnabled(not (case and case.revision))
        chosen = [engine and f"{engine} engine", self.region.currentNode() and "region only"]
        self.options.text = ": ".join(filter(None, ["Options", ", ".join(filter(None, chosen))]))
        for widget in (self.nextButton, self.openButton):
            widget.setEnabled(connection is not None and not busy)
        for widget in (self.volume, self.segmentation):
            widget.setEnabled(not busy)
        self.runButton.setEnabled(connection is not None and case is not None and not busy)
        self.checkButton.setEnabled(self.runButton.enabled and bool(case and case.names))

    def _showLabels(self, connection: Connection | None, case: Case | None) -> None:
        """Ticked at first: what was segmented or clicked here, else what the study can segment. Not with a target."""
        isFirstRun = not (case and case.revision)
        offered: dict[str, tuple[str, tuple[int, ...], bool]] = {}
        for label in connection.capabilities["labels"] if connection else ():
            colour = tuple(label["colour"] or (128, 128, 128))
            offered[nameKey(label["name"])] = (label["name"], colour, isFirstRun and label["supports"] > 0)
        for segmentId, name in case.names.items() if case else ():
            assert case
            colour = tuple(
                round(255 * part) for part in case.segmentation.GetSegmentation().GetSegment(segmentId).GetColor()
            )
            byStudy = nameKey(name) in offered and offered[nameKey(name)][2]
            offered[nameKey(name)] = (name, colour, byStudy or case.written(segmentId) is not None)
        for name in Marks.markedLabels(case.record) if case else ():
            offered[nameKey(name)] = (*offered.get(nameKey(name), (name, (128, 128, 128), True))[:2], True)
        byDefault = not self.target.text.strip()
        shown = [(name, rgb, self._ticks.get(key, tick and byDefault)) for key, (name, rgb, tick) in offered.items()]
        if shown != self._shown:
            self._shown = shown
            self.labels.blockSignals(True)
            self.labels.clear()
            for number, (name, colour, tick) in enumerate(shown):
                self.labels.addItem(name)
                self.labels.item(number).setIcon(swatch(qt.QColor(*colour)))
                self.labels.item(number).setCheckState(qt.Qt.Checked if tick else qt.Qt.Unchecked)
            self.labels.blockSignals(False)
        rowHeight = self.labels.sizeHintForRow(0) if shown else 20
        self.labels.setFixedHeight(min(max(len(shown), 1), LABEL_ROWS) * rowHeight + 6)

    def _onTicked(self, item: object) -> None:
        number = self.labels.row(item)
        name, colour, _ = self._shown[number]
        self._ticks[nameKey(name)] = tick = name in self.ticked
        self._shown[number] = (name, colour, tick)

    def _drawRegion(self) -> None:
        roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", slicer.mrmlScene.GenerateUniqueName("Region"))
        roi.CreateDefaultDisplayNodes()
        roi.GetDisplayNode().SetFillVisibility(False)
        self.region.setCurrentNode(roi)
        Marks.startPlacing(roi)
