"""The worklist, the model, and the table of volumes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import qt

from .Controls import GRADE_COLOURS, button, collapsible, column, plainLabel, row, swatch, table
from .Logic import SegBananaLogic
from .Task import Task
from .Worklist import Worklist

POLL_MS = 5000
STATES = {"new": ("New", "empty"), "predicted": ("To review", "doubtful"), "labelled": ("Labelled", "good")}


class StudyPanel:
    def __init__(
        self,
        logic: SegBananaLogic,
        start: Callable[..., None],
        say: Callable[[str], None],
        openCase: Callable[[str], None],
        onChange: Callable[[], None],
    ) -> None:
        self._logic, self._start, self._say, self._openCase, self._onChange = logic, start, say, openCase, onChange
        self.worklist: Worklist | None = None
        self.reading: Task | None = None
        self._isStale = False
        self.table = table(["Case", "State", "Quality", "Who"])
        self.table.setToolTip("Double-click a case to open it. Those where review gains most come first.")
        self.table.cellDoubleClicked.connect(lambda number, _: self._open(number))
        self.learning = plainLabel()
        self.restButton = button("", "The server goes through the unlabelled cases while you work.", self._segmentRest)
        self.trainButton = button("", "Fit a model to the labelled cases. You can go on working.", self._train)
        self.exportButton = button("Export volumes…", "Save a table of every case's volumes.", self._export)
        buttons = row(self.restButton, self.trainButton, self.exportButton, stretch=None)
        self.section = collapsible("Study", column(self.table, self.learning, buttons))
        self.timer = qt.QTimer()
        self.timer.timeout.connect(lambda: self.poll())

    def poll(self) -> None:
        self._isStale = bool(self.reading and not self.reading.done)
        if self._logic.connection and not self._isStale:
            self.reading = self._logic.worklist()
            self.reading.listen(lambda task: self._onRead(task) if task.done else None)

    def refresh(self) -> None:
        connection, worklist = self._logic.connection, self.worklist
        self.section.setVisible(connection is not None)
        if connection:
            self.section.text = "Study: {labelled} of {cases} cases labelled".format(**connection.capabilities)
        self.restButton.setText("Stop segmenting" if worklist and worklist.batch else "Segment the rest")
        self.trainButton.setText("Stop training" if worklist and worklist.isTraining else "Train")
        for each in (self.restButton, self.trainButton, self.exportButton):
            each.setEnabled(worklist is not None and not self._logic.isBusy)

    def _onRead(self, task: Task) -> None:
        before, self.worklist = self.worklist, task.result
        self.learning.setText(self.worklist.learning if self.worklist else str(task.error))
        self.table.setVisible(self.worklist is not None)
        if self.worklist and self.worklist.cases != (before and before.cases):
            self.table.setRowCount(len(self.worklist.cases))
            for number, case in enumerate(self.worklist.cases):
                self._showCase(number, case)
            for cell in range(3):
                self.table.resizeColumnToContents(cell)
        if self.worklist != before:
            self._onChange()
        if self._isStale:
            self.poll()

    def _showCase(self, number: int, case: dict[str, Any]) -> None:
        state, grade = ("Draft", "locked") if case["draft"] else STATES[case["state"]]
        state, grade = ("Labelled, in doubt", "doubtful") if case["doubts"] and not case["draft"] else (state, grade)
        quality = "" if case["quality"] is None else f"{case['quality']:.2f}"
        for cell, words in enumerate((case["case"], state, quality, case["held_by"] or case["author"] or "")):
            self.table.setItem(number, cell, qt.QTableWidgetItem(words))
        self.table.item(number, 1).setIcon(swatch(qt.QColor(GRADE_COLOURS[grade])))

    def _open(self, number: int) -> None:
        self._openCase(self.table.item(number, 0).text())

    def _segmentRest(self) -> None:
        self._start(lambda: self._logic.segmentRest(bool(self.worklist and self.worklist.batch)))

    def _train(self) -> None:
        self._start(lambda: self._logic.train(bool(self.worklist and self.worklist.isTraining)))

    def _export(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(None, "Export volumes", "volumes.csv", "Tables (*.csv)"):
            self._start(lambda: self._logic.exportTable(path), lambda task: self._say(f"Saved {task.result}."))
