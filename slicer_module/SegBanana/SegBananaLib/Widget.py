"""The panel: it joins its parts to the logic, and follows the scene."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from . import Marks, Views
from .Case import Case
from .Consent import Consent
from .Controls import button, confirm, row
from .CorrectPanel import CorrectPanel
from .Errors import Cancelled, Conflict, SegBananaError
from .Logic import SegBananaLogic
from .Mouse import Mouse, Point
from .NextStep import NextStep, nextStep
from .ReviewPanel import NEXT_DOUBT, ReviewPanel
from .RunPanel import RunPanel
from .SceneWatcher import SceneWatcher
from .Segments import newSegmentation
from .ServerPanel import ServerPanel
from .StatusPanel import StatusPanel
from .StudyPanel import POLL_MS, StudyPanel
from .Task import Task
from .ViewPanel import DOUBTS_KEY, ViewPanel
from .Volumes import Node

REFINE = "Ctrl+Shift+R"
HOLD_MS, DRAFT_MS = 10 * 60 * 1000, 2000
Listener = Callable[[Task], None]


class SegBananaWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = SegBananaLogic()
        self._case: Case | None = None
        self._volume: Node | None = None
        self._lastView: Node | None = None
        self._submitted: Node | None = None
        self._draft: Future[None] | None = None
        self._strokes: deque[dict[str, Any]] = deque()
        """Marks that were made while a task ran."""
        self._isEntered, self._hasStarted, self._caseError, self._consent = False, False, "", Consent()
        self._watcher = SceneWatcher(self.refresh, self._onViewMoved, self._onSceneClosing)

        self.next, self.status = NextStep(), StatusPanel(self.logic.cancel)
        self.message = self.status.message
        self.server = ServerPanel(self.logic, self._start, self._say)
        self.study = StudyPanel(self.logic, self._start, self._say, self._openCase, self.refresh)
        self.inputs = RunPanel(self._watcher.changed, self.refresh, self._openCase, self._run, self._check)
        self.review, self.view = ReviewPanel(self._jump, self._setLocked), ViewPanel(self._withCase)
        self.correct = CorrectPanel(Mouse(self._onStroke), self._withCase, self.inputs.tick)
        self.sampleButton = button("Try the sample", "Segment the lungs of a chest CT.", self._trySample)
        self.refineButton = button(
            f"Refine ({REFINE})", "Keep the slices that you drew, and redo the rest.", self._refine
        )
        self.submitButton = button("Submit", "Store the label in the study. It guides the next cases.", self._submit)
        self._finish = row(self.refineButton, self.submitButton, stretch=None)
        for part in (
            self.next.widget,
            self.status.progress,
            self.message,
            self.server.folderButton,
            self.study.section,
        ):
            self.layout.addWidget(part)
        for part in (self.inputs.widget, self.correct.section, self.view.widget):
            self.layout.addWidget(part)
        self.layout.addWidget(self.review.section, 100)
        for part in (self._finish, self.server.section):
            self.layout.addWidget(part)
        self.layout.addStretch(1)

        self._shortcuts = [self._shortcut(NEXT_DOUBT, self._nextDoubt), self._shortcut(REFINE, self.refineButton.click)]
        keys = {**self.correct.keys, DOUBTS_KEY: self.view.doubtsButton}
        self._toolKeys = [self._shortcut(key, each.click) for key, each in keys.items()]
        self._holdTimer, self._draftTimer = qt.QTimer(), qt.QTimer()
        self._holdTimer.timeout.connect(lambda: self._case and self.logic.renewHold(self._case.volume))
        self._holdTimer.start(HOLD_MS)
        self._draftTimer.timeout.connect(lambda: self._keepDraft())
        self._draftTimer.start(DRAFT_MS)
        self.refresh()

    def enter(self) -> None:
        self._isEntered = True
        self.study.timer.start(POLL_MS)
        if not (self._hasStarted or self.logic.connection or self.logic.isBusy or self.server.prefersRemote):
            self._hasStarted = True
            if self.server.canStart:
                self.server.startHere()
        self.refresh()

    def exit(self) -> None:
        self._isEntered = False
        self.study.timer.stop()
        self.correct.use("")
        self.refresh()

    def cleanup(self) -> None:
        self._keepDraft()
        if self._draft:
            self._draft.exception()  # Slicer would not wait for the thread
        self._strokes.clear()
        self.logic.close()
        self.correct.use("")
        if self.study.reading:
            self.study.reading.cancel()
        for selector in (self.inputs.volume, self.inputs.segmentation, self.inputs.region):
            selector.setMRMLScene(None)
        self._watcher.stop()
        for timer in (self._holdTimer, self._draftTimer, self.study.timer):
            timer.stop()
        for shortcut in (*self._shortcuts, *self._toolKeys):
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
        self.study.refresh()
        self.view.refresh(case, logic.connection)
        self.status.progress.setVisible(logic.isBusy)
        inputs.widget.setVisible(logic.connection is not None)
        for part in (self.correct.section, self._finish):
            part.setVisible(logic.connection is not None and case is not None)
        self.refineButton.setEnabled(ready and diagnosis is not None)
        self.submitButton.setEnabled(ready and bool(case and case.names))
        self.next.show(nextStep(self, case, volume is self._submitted), logic.isBusy)
        for shortcut in self._shortcuts:
            shortcut.setEnabled(diagnosis is not None)
        for shortcut in self._toolKeys:  # in another module, these keys may mean something else
            shortcut.setEnabled(self._isEntered and case is not None)
        self._showSliceInView()

    def _start(
        self, begin: Callable[[], Task], onSuccess: Listener | None = None, onError: Listener | None = None
    ) -> None:
        def listener(task: Task) -> None:
            if not task.done:
                self.status.showProgress(task.progress)
                return
            if task.error:
                self._strokes.clear()
                self._say(str(task.error), isError=not isinstance(task.error, Cancelled))
            if then := onError if task.error else onSuccess:
                with self._errorsShown():
                    then(task)
            self.refresh()
            self.study.poll()
            self._applyStroke()

        self._say("")
        with self._errorsShown():
            begin().listen(listener)
        self.refresh()

    def _openCase(self, case: str | None = None) -> None:
        if case == "":
            self._say("Type the id of the case to open.", isError=True)
            return
        self._keepDraft()
        self._start(lambda: self.logic.openCase(case), self._onOpened)

    def _trySample(self) -> None:
        self._start(lambda: self.logic.trySample(self.server.user.text), self._onOpened)

    def _onOpened(self, task: Task) -> None:
        self._strokes.clear()  # they were meant for the case before
        self._choose(*task.result)
        self.inputs.region.setCurrentNode(None)
        self.study.section.collapsed = True
        if self.correct.label.currentText not in self.inputs.names:  # it may be another study's
            self.correct.label.setEditText(next(iter(self.inputs.names), ""))
        self._onResult(task)
        if task.warning:
            self._say(task.warning)

    def _onStroke(self, kind: str, pointsRas: list[Point], positive: bool) -> None:
        label = self.correct.label.currentText
        self._strokes.append({"label": label, "kind": kind, "pointsRas": pointsRas, "positive": positive})
        self._applyStroke()

    def _applyStroke(self) -> None:
        if self._strokes and not self.logic.isBusy:
            self._startJob(self.logic.mark, self._strokes.popleft())

    def _check(self) -> None:
        def begin(case: Case) -> None:
            if self._mayLeave(case, ""):
                self._start(lambda: self.logic.check(case.volume, case.segmentation), self._onSegmented)

        self._withCase(begin)

    def _keepDraft(self) -> None:
        if self._draft and self._draft.done() and (error := self._draft.exception()):
            self._draft = None
            self._say(f"Your draft could not be saved: {error}. Submit, or save the scene.", isError=True)
        if self._case and self._case.segmentation and self._case.segmentation.GetScene():
            with contextlib.suppress(SegBananaError):  # the panel says so already
                if draft := self.logic.drafts.keep(Case(self._case.volume, self._case.segmentation)):
                    self._draft, self._submitted = draft, None
                    self._watcher.changed()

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
                self._start(lambda: method(case.volume, case.segmentation, **options), self._onSegmented)

        self._withCase(begin)

    def _onSegmented(self, task: Task) -> None:
        self._submitted = None
        self.inputs.segmentation.setCurrentNode(task.result)
        self._onResult(task)

    def _onResult(self, task: Task) -> None:
        self.refresh()
        self.review.restartRound()
        self.inputs.section.collapsed = self.review.diagnosis is not None
        if self._case:
            Views.show(self._case.volume)
        if not self._isEntered:
            self._say("SegBanana has finished.")

    def _submit(self, force: bool = False) -> None:
        def submitted(task: Task) -> None:
            stored = f"Submitted {task.result['case']} as version {task.result['version']}. It guides the next cases."
            self._submitted, self.study.section.collapsed = self._volume, False
            self._say("\n".join([stored, *task.result["warnings"]]))

        def begin(case: Case) -> None:
            isStranger = self.logic.connection and self.logic.connection.isStranger(case.record)
            if isStranger and not confirm(f"{case.volume.GetName()} is from another study. Add it to this one?", "Add"):
                self._say("Nothing was submitted.")
            elif self._mayLeave(case, ""):
                labels = self.inputs.ticked
                self._start(
                    lambda: self.logic.submit(case.volume, case.segmentation, labels=labels, force=force),
                    submitted,
                    self._onNotSubmitted,
                )

        self._withCase(begin)

    def _onNotSubmitted(self, task: Task) -> None:
        if isinstance(error := task.error, Conflict):
            self._say(f"Not submitted. {error}", isError=True)
            if confirm(f"{error}\n\nReplace that label with yours? It stays in the case's history.", "Submit mine"):
                self._submit(force=True)

    def _mayLeave(self, case: Case, engine: str) -> bool:
        # Without a connection, the logic will refuse.
        if self.logic.connection and not self._consent.mayLeave(self.logic.connection, case, engine):
            self._strokes.clear()
            self._say("Nothing was sent.")
            return False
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
        self._keepDraft()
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
        self._keepDraft()
        if self._case and self.logic.connection:
            self.logic.cancel()
        self._case = self._volume = self._lastView = None
        self._consent.agreed.clear()  # node ids are used again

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

    def _say(self, text: str, isError: bool = False) -> None:
        self.status.say(text, isError)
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
