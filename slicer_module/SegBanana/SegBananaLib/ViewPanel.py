"""What the views show of a case: its doubtful regions, its surface and its other sequences."""

from __future__ import annotations

from collections.abc import Callable

from . import Views
from .Case import Case
from .Connection import Connection
from .Controls import button, comboBox, row
from .Overlay import Overlay
from .Segments import SURFACE
from .Volumes import Node

DOUBTS_KEY = "D"


class ViewPanel:
    def __init__(self, withCase: Callable[..., None]) -> None:
        self.overlay = Overlay()
        self.doubtsButton = button(
            f"Show doubts ({DOUBTS_KEY})", "Yellow where the mask may be wrong.", lambda: withCase(lambda _: None)
        )
        self.surfaceButton = button("Show 3D", "Each correction then takes longer.", lambda: withCase(self._surface))
        for each in (self.doubtsButton, self.surfaceButton):
            each.setCheckable(True)
        self.doubtsButton.setChecked(True)
        self.sequence = comboBox()
        self.sequence.setToolTip("The sequence to look at. SegBanana segments the first.")
        self.sequence.currentIndexChanged.connect(lambda *_: self._showSequence())
        self._sequences: list[Node] = []
        self.widget = row(self.doubtsButton, self.surfaceButton, self.sequence, stretch=None)

    def refresh(self, case: Case | None, connection: Connection | None) -> None:
        self.overlay.show(case if self.doubtsButton.checked else None, connection)
        self.doubtsButton.setEnabled(bool(case and case.revision))
        segments = case.segmentation.GetSegmentation() if case and case.names else None
        self.surfaceButton.setEnabled(segments is not None and segments.GetSourceRepresentationName() != SURFACE)
        self.surfaceButton.setChecked(segments is not None and segments.ContainsRepresentation(SURFACE))
        if (sequences := Views.sequences(case.volume) if case else []) != self._sequences:
            self._sequences = sequences
            self.sequence.blockSignals(True)
            self.sequence.clear()
            self.sequence.addItems([each.GetName() for each in sequences])
            self.sequence.blockSignals(False)
        self.sequence.setVisible(len(sequences) > 1)
        self.widget.setVisible(case is not None)

    def _surface(self, case: Case) -> None:
        Views.showSurface(case.segmentation, self.surfaceButton.checked)

    def _showSequence(self) -> None:
        Views.showSequence(self._sequences[0], self._sequences[self.sequence.currentIndex])
