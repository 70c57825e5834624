"""The panel: it joins its parts to the logic, and follows the scene."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from . import Marks, Views
from .Case import Case
from .Controls import GRADE_COLOURS, button, column, confirm, noteStyle, plainLabel, row, showText
from .CorrectPanel import CorrectPanel
from .Errors import Cancelled, Conflict, SegBananaError
from .Logic import SegBananaLogic
from .ReviewPanel import NEXT_DOUBT, ReviewPanel
from .RunPanel import HOSTED, RunPanel
from .SceneWatcher import SceneWatcher
from .Segments import newSegmentation
from .ServerPanel import ServerPanel
from .Task import Progress, Task
from .Volumes import Node

REFINE = "Ctrl+Shift+R"
HOLD_MS = 10 * 60 * 1000


class SegBananaWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = SegBananaLogic()
        self._case: Case | None = None
        self._volume: Node | None = None
        self._lastView: Node | None = None
        self._agreed: set[tuple[str, str, str]] = set()
        self._isEntered = False
        self._caseError = ""
        self._watcher = SceneWatcher(self.refresh, self._onViewMoved, self._onSceneClosing)

        self.server = ServerPanel(self.logic, self._start)
        self.inputs = RunPanel(self._watcher.changed, self.refresh, self._openCase, self._run)
        self.review = ReviewPanel(self._jump, self._setLocked)
        self.correct = CorrectPanel(self._withCase, self.inputs.tick)
        self.message, self.stage, self.progressBar = plainLabel(), plainLabel(), qt.QProgressBar()
        self.message.hide()
        self.cancelButton = button("Cancel", "", self.logic.cancel)
        self.progress = column(self.stage, row(self.progressBar, self.cancelButton))
        self.refineButton = button(f"Refine ({REFINE})", "Keep locked slices, and redo the rest.", self._refine)
        self.submitButton = button("Submit", "Store the label in the study. It guides the next cases.", self._submit)
        for each in (self.refineButton, self.submitButton):
            each.setMinimumHeight(32)
        for each in (self.inputs.runButton, self.refineButton, self.submitButton):
            each.setStyleSheet("font-weight: bold;")
        for part in (self.server.section, self.inputs.widget, self.progress, self.message):
            self.layout.addWidget(part)
        self.layout.addWidget(self.review.section, 100)
        self.layout.addWidget(self.correct.section)
        self.layout.addWidget(row(self.refineButton, self.submitButton, stretch=None))
        self.layout.addStretch(1)

        self._shortcuts = [self._shortcut(NEXT_DOUBT, self._nextDoubt), self._shortcut(REFINE, self.refineButton.click)]
        self._holdTimer = qt.QTimer()
        self._holdTimer.timeout.connect(lambda: self._case and self.logic.renewHold(self._case.volume))
        self._holdTimer.start(HOLD_MS)
        self.refresh()

    def enter(self) -> None:
        self._isEntered = True
        self.refresh()

    def exit(self) -> None:
        self._isEntered = False

    def cleanup(self) -> None:
        self.logic.close()
        for selector in (self.inputs.volume, self.inputs.segmentation, self.inputs.region):
            selector.setMRMLScene(None)
        self._watcher.stop()
        self._holdTimer.stop()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()

    def refresh(self) -> None:
        """Make the panel show the scene and the logic as they are now."""
        inputs, logic = self.inputs, self.logic
        before = self._volume
        self._volume = volume = inputs.volume.currentNode()
        # The selector also moves by itself, when the first volume arrives or the chosen one goes.
        if before and before.GetScene() and volume is not before:
            self._onVolumeChosen(volume)
            return
        if volume is not (self._case.volume if self._case else None):
            inputs.segmentation.setCurrentNode(_segmentationOf(volume))
        self._case, diagnosis, error = None, None, ""
        if volume and volume.GetImageData():
            try:
                self._case = Case(volume, inputs.segmentation.currentNode())
                diagnosis = self._case.diagnosis()
            except SegBananaError as problem:
                error = str(problem)
        if error != self._caseError:
            self._caseError = error
            self._say(error, isError=True)
        case, ready = self._case, logic.connection is not None and not logic.isBusy
        self._watcher.follow(inputs.segmentation.currentNode(), Marks.markNodes(case.record) if case else [])
        self.server.refresh()
        inputs.refresh(logic.connection, case, logic.isBusy)
        self.correct.refresh(case, inputs.names)
        self.review.show(diagnosis)
        self.progress.setVisible(logic.isBusy)
        self.refineButton.setEnabled(ready and diagnosis is not None)
        self.submitButton.setEnabled(ready and bool(case and case.names))
        for shortcut in self._shortcuts:
            shortcut.setEnabled(diagnosis is not None)
        self._showSliceInView()

    def _start(self, begin: Callable[[], Task], onSuccess: Callable[[Task], None] | None = None) -> None:
        def listener(task: Task) -> None:
            if not task.done:
                self._showProgress(task.progress)
                return
            if isinstance(task.error, Conflict):
                self._onConflict(task.error)
            elif task.error:
                self._say(str(task.error), isError=not isinstance(task.error, Cancelled))
            elif onSuccess:
                with self._errorsShown():
                    onSuccess(task)
            self.refresh()

        self._say("")
        with self._errorsShown():
            begin().listen(listener)
        self.refresh()

    def _openCase(self, case: str | None = None) -> None:
        if case == "":
            self._say("Type the id of the case to open.", isError=True)
            return

        def opened(task: Task) -> None:
            self._choose(*task.result)
            self.inputs.region.setCurrentNode(None)
            self._onResult(task)
            if task.warning:
                self._say(task.warning, isError=True)

        self._start(lambda: self.logic.openCase(case), opened)

    def _run(self) -> None:
        inputs = self.inputs
        asked = {"labels": inputs.ticked, "target": inputs.target.text, "plane": inputs.plane.currentText}
        self._startJob(self.logic.run, asked)

    def _refine(self) -> None:
        self._startJob(self.logic.refine, {})

    def _startJob(self, method: Callable[..., Task], asked: dict[str, Any]) -> None:
        inputs, engine = self.inputs, self.inputs.engine.currentText

        def begin(case: Case) -> None:
            if self._mayLeave(case, engine):
                options = {"region": inputs.region.currentNode(), "engine": engine, "allowHosted": True, **asked}
                self._start(lambda: method(case.volume, case.segmentation, **options), finished)

        def finished(task: Task) -> None:
            inputs.segmentation.setCurrentNode(task.result)
            self._onResult(task)

        self._withCase(begin)

    def _onResult(self, task: Task) -> None:
        self.refresh()
        self.review.restartRound()
        if self._case:
            Views.show(self._case.volume)
        if not self._isEntered:
            self._say("SegBanana has finished.")

    def _submit(self, force: bool = False) -> None:
        def submitted(task: Task) -> None:
            stored = f"Submitted {task.result['case']} as version {task.result['version']}. It guides the next cases."
            self._say("\n".join([stored, *task.result["warnings"]]))

        def begin(case: Case) -> None:
            if self._mayLeave(case, ""):
                labels = self.inputs.ticked
                self._start(
                    lambda: self.logic.submit(case.volume, case.segmentation, labels=labels, force=force), submitted
                )

        self._withCase(begin)

    def _onConflict(self, error: Conflict) -> None:
        self._say(f"Not submitted. {error}", isError=True)
        if confirm(f"{error}\n\nReplace that label with yours? It stays in the case's history.", "Submit mine"):
            self._submit(force=True)

    def _mayLeave(self, case: Case, engine: str) -> bool:
        """Ask before a scan first goes to another computer, or to a hosted engine."""
        if (connection := self.logic.connection) is None:
            return True  # the logic will refuse
        client, warnings = connection.client, {}
        if not client.isLocal and not connection.caseOf(case.record):
            unencrypted = "" if client.isEncrypted else ", unencrypted"
            warnings[""] = f"This scan will be sent to {client.host}{unencrypted}."
        if engine and connection.isHosted(engine):
            cost = connection.capabilities["max_cost"]
            warnings[engine] = HOSTED.format(engine=engine) + (f" A run costs at most US${cost:.2f}." if cost else "")
        asks = {(case.volume.GetID(), client.url, key): text for key, text in warnings.items()}
        new = [text for key, text in asks.items() if key not in self._agreed]
        if new and not confirm("\n\n".join([*new, f"May {case.volume.GetName()} leave this computer?"]), "Send"):
            self._say("Nothing was sent.")
            return False
        self._agreed.update(asks)
        return True

    def _withCase(self, action: Callable[[Case], object], needsSegmentation: bool = False) -> None:
        with self._errorsShown():
            volume = self.inputs.volume.currentNode()
            case = Case(volume, self.inputs.segmentation.currentNode())
            if needsSegmentation and case.segmentation is None:
                case = Case(volume, newSegmentation(volume))
                self.inputs.segmentation.setCurrentNode(case.segmentation)
            action(case)
        self.refresh()

    def _jump(self, index: int) -> None:
        self._withCase(lambda case: self.logic.jumpToSlice(case.volume, case.segmentation, index))

    def _setLocked(self, index: int, locked: bool) -> None:
        self._withCase(lambda case: case.setLocked(index, locked))

    def _nextDoubt(self) -> None:
        self.refresh()
        self.review.nextDoubt()

    def _onVolumeChosen(self, volume: Node | None) -> None:
        self._choose(volume, _segmentationOf(volume))
        if volume and volume.GetImageData():
            Views.show(volume)

    def _choose(self, volume: Node, segmentation: Node | None) -> None:
        # The last case's masks and clicks would lie over this one's scan.
        self._setCaseVisible(False)
        self._volume = volume
        self.inputs.volume.setCurrentNode(volume)
        self.refresh()
        self.inputs.segmentation.setCurrentNode(segmentation)
        self.refresh()
        self._setCaseVisible(True)
        self.review.restartRound()

    def _setCaseVisible(self, visible: bool) -> None:
        if self._case:
            for node in filter(None, [self._case.segmentation, *Marks.markNodes(self._case.record)]):
                node.SetDisplayVisibility(visible)

    def _onSceneClosing(self) -> None:
        if self._case and self.logic.connection:
            self.logic.cancel()
        self._case = self._volume = self._lastView = None
        self._agreed.clear()  # node ids are used again

    def _onViewMoved(self, view: Node) -> None:
        if self._sliceIn(view) is not None:
            self._lastView = view
        self._showSliceInView()

    def _sliceIn(self, view: Node | None) -> int | None:
        case, diagnosis = self._case, self.review.diagnosis
        return (
            Views.sliceShown(view, case.volume, case.record.grid, diagnosis.axis)
            if view and case and diagnosis
            else None
        )

    def _showSliceInView(self) -> None:
        case, diagnosis, before = self._case, self.review.diagnosis, self.review.current
        if case is None or diagnosis is None:
            return
        indices = (self._sliceIn(view) for view in (self._lastView, *Views.sliceNodes()))
        index = next((each for each in indices if each is not None), None)
        self.review.showSlice(
            index, "" if index is None else Views.position(case.volume, case.record.grid, diagnosis.axis, index)
        )
        if not self._isEntered and self.review.current not in (None, before):
            slicer.util.showStatusMessage(f"{self.review.sliceTitle.text}: {self.review.current.diagnosis}", 20000)

    def _showProgress(self, progress: Progress) -> None:
        self.progressBar.setRange(0, 0 if progress.fraction is None else 100)
        self.progressBar.setValue(round(100 * (progress.fraction or 0)))
        text, seconds = progress.stage + "…", progress.secondsLeft
        if seconds is not None:
            text += (
                f" about {round(seconds / 60)} min left"
                if seconds > 90
                else f" about {5 * math.ceil(seconds / 5) or 5} s left"
            )
        self.stage.setText(text)

    def _say(self, text: str, isError: bool = False) -> None:
        self.message.setStyleSheet(noteStyle(GRADE_COLOURS["doubtful" if isError else "good"]))
        showText(self.message, text)
        if text and not self._isEntered:
            slicer.util.showStatusMessage(text, 20000)

    @contextlib.contextmanager
    def _errorsShown(self) -> Iterator[None]:
        try:
            yield
        except SegBananaError as error:
            self._say(str(error), isError=True)

    def _shortcut(self, keys: str, action: Callable[[], None]) -> Any:
        """On the main window, so that it works while Segment Editor is in front."""
        shortcut = qt.QShortcut(slicer.util.mainWindow() or self.parent)
        shortcut.setKey(qt.QKeySequence(keys))
        shortcut.activated.connect(lambda: action())
        return shortcut


def _segmentationOf(volume: Node | None) -> Node | None:
    """The newest segmentation that was made on this volume."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    nodes = reversed(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
    return next((node for node in nodes if volume and node.GetNodeReference(role) is volume), None)
