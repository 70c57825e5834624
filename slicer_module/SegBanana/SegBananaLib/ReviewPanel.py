"""The critic's summary, the slice in view, and the table of slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import qt

from .Controls import GRADE_COLOURS, button, collapsible, column, noteStyle, plainLabel, row, showText, swatch, table
from .Diagnosis import Diagnosis, Row

NEXT_DOUBT = "Ctrl+J"
GRADE_WORDS = {
    "doubtful": "doubtful",
    "good": "not a priority",
    "locked": "locked",
    "empty": "empty",
    "skipped": "not run",
}


class ReviewPanel:
    def __init__(self, jump: Callable[[int], None], setLocked: Callable[[int, bool], None]) -> None:
        self._jump, self._setLocked = jump, setLocked
        self.diagnosis: Diagnosis | None = None
        self.current: Row | None = None
        self._rows: list[Row] = []
        self._lastDoubt = -1
        """The slice that the shortcut last went to."""
        self._doubtsAhead: list[int] = []
        self.reading, self.summary, self.warnings = plainLabel(), plainLabel(), plainLabel()
        self.warnings.setStyleSheet(noteStyle("#d9a400"))
        self.sliceTitle, self.sliceText = plainLabel(), plainLabel()
        self.sliceText.setAlignment(qt.Qt.AlignTop)
        self.sliceText.setMinimumHeight(62)  # so that the table does not move while scrolling
        card = column(self.sliceTitle, self.sliceText)
        card.layout().setSpacing(0)
        self.table = table(["Slice", "Quality", "Diagnosis"])
        self.table.itemSelectionChanged.connect(lambda *_: self._onRowSelected())
        self.nextButton = button(f"Next doubt ({NEXT_DOUBT})", "Works in Segment Editor too.", self.nextDoubt)
        self.lockButton = button(
            "Lock slice", "A locked slice stays as it is, and guides its neighbours.", self._toggleLock
        )
        buttons = row(self.nextButton, self.lockButton, stretch=None)
        self.section = collapsible(
            "Review", column(self.reading, self.summary, self.warnings, card, self.table, buttons)
        )

    def show(self, diagnosis: Diagnosis | None) -> None:
        self.section.setVisible(diagnosis is not None)
        if diagnosis == self.diagnosis:
            return
        self.diagnosis, self._rows, self.current = diagnosis, diagnosis.rows if diagnosis else [], None
        self.table.blockSignals(True)
        self.table.clearSelection()
        self.table.setRowCount(len(self._rows))
        lineHeight = qt.QFontMetrics(self.table.font).lineSpacing()
        for number, each in enumerate(self._rows):
            text = f"Locked: {', '.join(each.locked)}. " if each.locked and each.grade != "locked" else ""
            quality = "Locked" if each.grade == "locked" else "–" if each.quality is None else f"{each.quality:.2f}"
            for cell, words in enumerate((str(each.index), quality, text + each.diagnosis)):
                self.table.setItem(number, cell, qt.QTableWidgetItem(words))
            self.table.item(number, 1).setIcon(swatch(qt.QColor(GRADE_COLOURS[each.grade])))
            self.table.setRowHeight(number, lineHeight * (2 if each.grade == "doubtful" else 1) + 8)
        for cell in (0, 1):
            self.table.resizeColumnToContents(cell)
        self.table.blockSignals(False)
        if diagnosis is None:
            return
        doubts, locked = len(diagnosis.doubts), sum(bool(each.locked) for each in self._rows)
        self.section.setText(
            f"Review: {doubts or 'no'} slice{'s' * (doubts != 1)} to check" + f", {locked} locked" * bool(locked)
        )
        volumes = "".join(
            f"\n{name}: {_volume(ml, diagnosis.intervalsMl.get(name))}" for name, ml in diagnosis.volumesMl.items()
        )
        meaning = f"Quality is {'the' if diagnosis.calibrated else 'a rough'} estimate of overlap with the truth."
        self.summary.setText(f"{diagnosis.summary} {meaning}{volumes}")
        showText(self.reading, diagnosis.reading)
        showText(self.warnings, "\n".join(diagnosis.warnings))
        self.nextButton.setEnabled(bool(doubts))

    def showSlice(self, index: int | None, position: str = "") -> None:
        """The slice in view. None where no view shows one."""
        slices = self.diagnosis.slices if self.diagnosis else ()
        self.current = current = slices[index] if index is not None and 0 <= index < len(slices) else None
        style = noteStyle(GRADE_COLOURS[current.grade if current else "empty"])
        if self.sliceText.styleSheet != style:
            self.sliceTitle.setStyleSheet(style + "font-weight: bold; padding-bottom: 0;")
            self.sliceText.setStyleSheet(style)
        self.lockButton.setEnabled(current is not None)
        self.lockButton.setText("Unlock slice" if current and current.locked else "Lock slice")
        if current:
            quality = "" if current.quality is None else f" ({current.quality:.2f})"
            self.sliceTitle.setText(f"Slice {index} · {position} · {GRADE_WORDS[current.grade]}{quality}")
            self.sliceText.setText(current.diagnosis + f"\nLocked: {', '.join(current.locked)}." * bool(current.locked))
        else:
            self.sliceTitle.setText("No slice of this scan is in view")
            self.sliceText.setText("Select a row to go to its slice.")
        self.table.blockSignals(True)
        if current in self._rows:
            self.table.selectRow(self._rows.index(current))
        else:
            self.table.clearSelection()
        self.table.blockSignals(False)

    def nextDoubt(self) -> None:
        """Down the table and round again. Fixing a slice takes it off the list, but does not restart the round."""
        doubts = [each.index for each in self.diagnosis.doubts] if self.diagnosis else []
        if self.current and self.current.index in doubts and self.current.index != self._lastDoubt:
            self._doubtsAhead = doubts[doubts.index(self.current.index) + 1 :] if self._lastDoubt >= 0 else doubts
        self._doubtsAhead = [index for index in self._doubtsAhead if index in doubts] or doubts
        if self._doubtsAhead:
            self._lastDoubt = self._doubtsAhead.pop(0)
            self._jump(self._lastDoubt)

    def restartRound(self) -> None:
        self._lastDoubt, self._doubtsAhead = -1, []

    def _onRowSelected(self) -> None:
        if self.table.selectedItems():
            self._jump(self._rows[self.table.selectedItems()[0].row()].index)

    def _toggleLock(self) -> None:
        if self.current:
            self._setLocked(self.current.index, not self.current.locked)


def _volume(ml: float, interval: Sequence[float] | None) -> str:
    form = ",.0f" if ml >= 100 else ",.1f" if ml >= 10 else ".2f"
    return f"{ml:{form}} ml" + (f" (likely {interval[0]:{form}} to {interval[1]:{form}})" if interval else "")
