"""Everything that the panel can do, for the panel and for scripts alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from . import Marks, OwnMasks, Running, Strokes, Study, Views, Worklist
from .Case import Case
from .Client import Client, caseRoute
from .Connection import Connection
from .Diagnosis import Diagnosis
from .Drafts import Draft, Drafts
from .Errors import Cancelled, SegBananaError
from .Installation import Installation, defaultHome
from .Labels import nameKey
from .LocalServer import LocalServer
from .Nrrd import decodeLabels
from .Record import Record
from .Segments import findSegment, newSegmentation, writeMask
from .Setup import Setup
from .Task import Steps, Task, inBackground
from .Volumes import Node, gridOf


class SegBananaLogic(ScriptedLoadableModuleLogic):
    """Methods that reach the server return a `Task` at once. One task runs at a time."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self.connection: Connection | None = None
        self.localServer: LocalServer | None = None
        self.task: Task | None = None
        self.installation = Installation(defaultHome())
        self.drafts = Drafts(self.installation.drafts)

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

    def setUp(self, *, offline: str = "", proxy: str = "", allowLarge: bool = False) -> Task:
        """Install or update the server on this computer: from the network, or from what `saveOffline` wrote."""

        def steps(task: Task) -> Steps:
            yield from self._stopping()
            setup = self._setup(task, proxy)
            try:
                yield lambda: setup.install(Path(offline) if offline else None, allowLarge)
            except Cancelled:
                raise Cancelled("Stopped. What has arrived is kept, so the set-up can go on later.") from None

        return self._start("Setting up", steps)

    def saveOffline(self, folder: str) -> Task:
        def steps(task: Task) -> Steps:
            setup = self._setup(task)
            return (yield lambda: setup.save(Path(folder)))

        return self._start("Saving the server", steps)

    def remove(self) -> Task:
        """Delete what `setUp` installed."""

        def steps(task: Task) -> Steps:
            yield from self._stopping()
            yield self.installation.remove

        return self._start("Removing the server", steps)

    def startServer(self, environment: str, studies: str, supports: str = "", user: str = "") -> Task:
        """Start a server on this computer and connect to it. `environment` is a folder or a Python program.

        Without one, it is the server that `setUp` installed. Without `studies`, that serves the sample.
        """

        def steps(task: Task) -> Steps:
            if self.localServer and self.localServer.isRunning:
                raise SegBananaError("A local server is running. Stop it first.")
            return (yield from self._starting(task, environment, studies, supports, user))

        return self._start("Starting the server", steps)

    def openStudy(self, environment: str, studies: str, supports: str = "", user: str = "") -> Task:
        """As `startServer`, in place of any that is running."""

        def steps(task: Task) -> Steps:
            yield from self._stopping()
            return (yield from self._starting(task, environment, studies, supports, user))

        return self._start("Starting the server", steps)

    def trySample(self, user: str = "") -> Task:
        """Segment the sample's first case from three drawn slices. The result is its volume and its segmentation."""

        def steps(task: Task) -> Steps:
            if not self.isOnSample:
                yield from self._stopping()
                yield from self._starting(task, "", "", "", user)
            connection = self._connected()
            volume, node = yield from Study.openCase(task, connection, self.drafts, "case1")
            if not (case := Case(volume, node)).names:
                drawn = decodeLabels((self.installation.sample / "drawn.seg.nrrd").read_bytes(), case.record.grid)
                for label in drawn:
                    writeMask(node, case.addSegment(label), label.mask, case.grid)
                options = Running.Options(tuple(label.name for label in drawn), "", None, "auto", "local")
                yield from Running.run(task, connection, Case(volume, node), options)
            return volume, node

        return self._start("Opening the sample", steps)

    @property
    def isOnSample(self) -> bool:
        return bool(self.connection and self.connection.study == str((self.installation.sample / "scans").resolve()))

    def stopServer(self) -> Task:
        self.cancel()
        return self._start("Stopping the server", lambda task: self._stopping())

    def openCase(self, case: str | None = None) -> Task:
        """A case of the study; without an id, the next. The task's result is its volume and its segmentation."""
        return self._start("Opening a case", lambda task: Study.openCase(task, self._connected(), self.drafts, case))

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
        names = (labels,) if isinstance(labels, str) else tuple(labels)
        options = Running.Options(names, target.strip(), region, plane, engine)
        return self._start("Segmenting", lambda task: self._running(task, volume, segmentation, options, allowHosted))

    def mark(
        self,
        volume: Node,
        segmentation: Node | None,
        label: str,
        kind: str,
        pointsRas: Sequence[Sequence[float]],
        *,
        positive: bool = True,
        region: Node | None = None,
        engine: str = "local",
        allowHosted: bool = False,
    ) -> Task:
        """Apply a `click`, `scribble`, `lasso` or `box`, as one step of Undo. The task's result is the segmentation."""

        def steps(task: Task) -> Steps:
            case = Case(volume, segmentation)
            stroke = Strokes.stroke(case.record, label, kind, pointsRas, positive)
            if (segmentId := findSegment(segmentation, label)) and case.isOwn(segmentId, Strokes.points(stroke)):
                return (yield from OwnMasks.brush(task, self._connected(), case, segmentId, stroke))
            isRun = case.revision and not case.revision.get("checked")
            labels, target = Running.lastAsked(case) if isRun else ((), "")
            inResult = case.revision and isRun and segmentId in case.revision["segments"]
            if not inResult and nameKey(label) not in map(nameKey, labels):
                labels = (*labels, stroke["label"])
            options = Running.Options(labels, target, region, "auto", engine, stroke)
            return (yield from self._running(task, volume, segmentation, options, allowHosted))

        return self._start("Correcting", steps)

    def check(self, volume: Node, segmentation: Node) -> Task:
        """Have the critic judge any segmentation. The task's result is it, or its copy on the volume's voxels."""
        return self._start("Checking", lambda task: OwnMasks.check(task, self._connected(), Case(volume, segmentation)))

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

        def steps(task: Task) -> Steps:
            submitted = Draft.of(before := Case(volume, segmentation))
            reply = yield from Study.submit(task, self._connected(), before, labels, case, force)
            if volume.GetScene() and segmentation.GetScene():
                self.drafts.drop(Case(volume, segmentation), submitted)
            return reply

        return self._start("Submitting", steps)

    def worklist(self) -> Task:
        """It may run beside another task."""
        return Task("Reading the study", lambda task: Worklist.read(self._connected(), self.drafts))

    def train(self, stop: bool = False) -> Task:
        """The task ends once the server has begun."""
        return self._start("Asking the server", lambda task: Worklist.train(self._connected(), stop))

    def segmentRest(self, stop: bool = False) -> Task:
        """Have the server segment every unlabelled case. The task ends once it has begun."""
        return self._start("Asking the server", lambda task: Worklist.segmentRest(self._connected(), stop))

    def exportTable(self, path: str) -> Task:
        return self._start("Measuring the study", lambda task: Worklist.export(self._connected(), Path(path)))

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

    def _running(
        self, task: Task, volume: Node, segmentation: Node | None, options: Running.Options, allowHosted: bool
    ) -> Steps:
        connection = self._connected()
        if connection.isHosted(options.engine) and not allowHosted:
            raise SegBananaError(f"The {options.engine} engine sends images to a hosted model. Pass allowHosted=True.")
        gridOf(volume)
        node = segmentation or newSegmentation(volume)
        try:
            return (yield from Running.run(task, connection, Case(volume, node), options))
        finally:
            if segmentation is None and node.GetScene() and not node.GetSegmentation().GetNumberOfSegments():
                slicer.mrmlScene.RemoveNode(node)

    def _setup(self, task: Task, proxy: str = "") -> Setup:
        return Setup(self.installation, slicer.util.startupEnvironment(), task.report, task.cancelled, proxy.strip())

    def _starting(self, task: Task, environment: str, studies: str, supports: str, user: str) -> Steps:
        own, config = self.installation, None
        if not environment.strip() and own.state in ("ready", "outdated"):
            environment, studies, config = str(own.python), studies.strip() or str(own.sample / "scans"), own.config
        # Slicer's own PYTHONHOME and library paths would break any other Python.
        server = self.localServer = LocalServer(
            environment, studies, supports, slicer.util.startupEnvironment(), config
        )
        client = Client(server.url, user)
        task.report("Starting the server")
        try:
            yield lambda: server.waitUntilListening(task.cancelled)
            self.connection = Connection(client, (yield client.connect), str(server.studies))
        except SegBananaError:
            self.localServer = None
            inBackground(server.stop, Future())
            raise
        return self.connection.capabilities

    def _stopping(self) -> Steps:
        server, self.localServer = self.localServer, None
        if server:
            if self.connection and self.connection.client.url == server.url:
                self.connection = None
            yield server.stop

    def _connected(self) -> Connection:
        if self.connection is None:
            raise SegBananaError("Connect to a server first, or start one.")
        return self.connection

    def _start(self, stage: str, steps: Callable[[Task], Steps]) -> Task:
        if self.isBusy:
            raise SegBananaError("SegBanana is still working. Wait, or cancel.")
        self.task = Task(stage, steps)
        return self.task
