"""Everything that the panel can do, for the panel and for scripts alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from . import Marks, Running, Study, Views
from .Case import Case
from .Client import Client, caseRoute
from .Connection import Connection
from .Diagnosis import Diagnosis
from .Errors import SegBananaError
from .LocalServer import LocalServer
from .Record import Record
from .Segments import newSegmentation
from .Task import Steps, Task, inBackground
from .Volumes import Node, gridOf


class SegBananaLogic(ScriptedLoadableModuleLogic):
    """Methods that reach the server return a `Task` at once. One task runs at a time."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self.connection: Connection | None = None
        self.localServer: LocalServer | None = None
        self.task: Task | None = None

    @property
    def isBusy(self) -> bool:
        return self.task is not None and not self.task.done

    def connect(self, url: str, user: str = "", password: str = "", certificate: str = "") -> Task:
        """The task's result is the server's capabilities."""

        def steps(task: Task) -> Steps:
            self.connection = None
            client = Client(url, user, password, certificate)
            local = self.localServer
            study = str(local.studies) if local and local.url == client.url else client.url
            self.connection = Connection(client, (yield client.connect), study)
            return self.connection.capabilities

        return self._start("Connecting", steps)

    def startServer(self, environment: str, studies: str, supports: str = "", user: str = "") -> Task:
        """Start a server on this computer and connect to it. `environment` is a folder or a Python program."""

        def steps(task: Task) -> Steps:
            if self.localServer and self.localServer.isRunning:
                raise SegBananaError("A local server is running. Stop it first.")
            # Slicer's own PYTHONHOME and library paths would break any other Python.
            server = self.localServer = LocalServer(environment, studies, supports, slicer.util.startupEnvironment())
            client = Client(server.url, user)
            try:
                yield lambda: server.waitUntilListening(task.cancelled)
                self.connection = Connection(client, (yield client.connect), str(server.studies))
            except SegBananaError:
                self.localServer = None
                inBackground(server.stop, Future())
                raise
            return self.connection.capabilities

        return self._start("Starting the server", steps)

    def stopServer(self) -> Task:
        def steps(task: Task) -> Steps:
            server, self.localServer = self.localServer, None
            if server:
                if self.connection and self.connection.client.url == server.url:
                    self.connection = None
                yield server.stop

        self.cancel()
        return self._start("Stopping the server", steps)

    def openCase(self, case: str | None = None) -> Task:
        """A case of the study; without an id, the next. The task's result is its volume and its segmentation."""
        return self._start("Opening a case", lambda task: Study.openCase(task, self._connected(), case))

    def run(
        self,
        volume: Node,
        segmentation: Node | None = None,
        *,
        labels: Sequence[str] = (),
        target: str = "",
        region: Node | None = None,
        plane: str = "auto",
        engine: str = "local",
        allowHosted: bool = False,
    ) -> Task:
        """Segment, guided by the study and by what is drawn and clicked. The task's result is the segmentation."""

        def steps(task: Task) -> Steps:
            connection = self._connected()
            if connection.isHosted(engine) and not allowHosted:
                raise SegBananaError(f"The {engine} engine sends images to a hosted model. Pass allowHosted=True.")
            names = (labels,) if isinstance(labels, str) else tuple(labels)
            options = Running.Options(names, target.strip(), region, plane, engine)
            gridOf(volume)
            node = segmentation or newSegmentation(volume)
            try:
                return (yield from Running.run(task, connection, Case(volume, node), options))
            finally:
                if segmentation is None and node.GetScene() and not node.GetSegmentation().GetNumberOfSegments():
                    slicer.mrmlScene.RemoveNode(node)

        return self._start("Segmenting", steps)

    def refine(
        self,
        volume: Node,
        segmentation: Node,
        *,
        region: Node | None = None,
        engine: str = "local",
        allowHosted: bool = False,
    ) -> Task:
        """Repeat the last run with the edits and clicks made since."""
        labels, target = Running.lastAsked(Case(volume, segmentation))
        return self.run(
            volume, segmentation, labels=labels, target=target, region=region, engine=engine, allowHosted=allowHosted
        )

    def submit(
        self, volume: Node, segmentation: Node, *, labels: Sequence[str] = (), case: str = "", force: bool = False
    ) -> Task:
        """Store the segments that a run wrote, and those named. `case` is the id for a scan new to the study."""
        return self._start(
            "Submitting",
            lambda task: Study.submit(task, self._connected(), Case(volume, segmentation), labels, case, force),
        )

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def diagnosis(self, volume: Node, segmentation: Node) -> Diagnosis | None:
        return Case(volume, segmentation).diagnosis()

    def setLocked(self, volume: Node, segmentation: Node, index: int, locked: bool) -> None:
        """Keep a slice as it is, or let the next run replace it."""
        Case(volume, segmentation).setLocked(index, locked)

    def marks(self, volume: Node, label: str, kind: str) -> Node:
        """The markups node for a label's `inside` or `outside` clicks, or for a further `box`."""
        return Marks.markNode(Record(volume), label, kind)

    def jumpToSlice(self, volume: Node, segmentation: Node, index: int) -> None:
        """Move all slice views to the most doubtful label on a slice."""
        case = Case(volume, segmentation)
        diagnosis = case.diagnosis()
        if diagnosis is None or not 0 <= index < len(diagnosis.slices):
            raise SegBananaError(f"There is no diagnosis of slice {index}. Run first.")
        grid, axis, worst = case.record.grid, diagnosis.axis, diagnosis.slices[index].worstSegmentId
        centreIjk = case.mask(worst).centreIjk(axis, index) if worst else None
        Views.jump(volume, grid, Views.sliceCentreIjk(grid, axis, index) if centreIjk is None else centreIjk.tolist())

    def renewHold(self, volume: Node) -> None:
        """Keep the study from serving this case to someone else. If that fails, Submit still notices their label."""
        connection, case = self.connection, Record(volume).case
        if connection and case and case["study"] == connection.study and not case["coverage"]:
            inBackground(lambda: connection.client.call("POST", caseRoute(case["id"]) + "/hold"), Future())

    def close(self) -> None:
        """Cancel the task, and stop the local server."""
        self.cancel()
        if self.localServer:
            self.localServer.stop()
        self.connection = self.localServer = None

    def _connected(self) -> Connection:
        if self.connection is None:
            raise SegBananaError("Connect to a server first, or start one.")
        return self.connection

    def _start(self, stage: str, steps: Callable[[Task], Steps]) -> Task:
        if self.isBusy:
            raise SegBananaError("SegBanana is still working. Wait, or cancel.")
        self.task = Task(stage, steps)
        return self.task
