"""How the task is getting on, and what it had to say."""

from __future__ import annotations

import math
from collections.abc import Callable

import qt

from .Controls import GRADE_COLOURS, button, column, noteStyle, plainLabel, row, showText
from .Task import Progress


class StatusPanel:
    def __init__(self, cancel: Callable[[], None]) -> None:
        self.message, self.stage, self.bar = plainLabel(), plainLabel(), qt.QProgressBar()
        self.message.hide()
        self.cancelButton = button("Cancel", "", cancel)
        self.progress = column(self.stage, row(self.bar, self.cancelButton))

    def showProgress(self, progress: Progress) -> None:
        self.bar.setRange(0, 0 if progress.fraction is None else 100)
        self.bar.setValue(round(100 * (progress.fraction or 0)))
        text, seconds = progress.stage + "…", progress.secondsLeft
        if seconds is not None:
            text += (
                f" about {round(seconds / 60)} min left"
                if seconds > 90
                else f" about {5 * math.ceil(seconds / 5) or 5} s left"
            )
        self.stage.setText(text)

    def say(self, text: str, isError: bool) -> None:
        self.message.setStyleSheet(noteStyle(GRADE_COLOURS["doubtful" if isError else "good"]))
        showText(self.message, text)
