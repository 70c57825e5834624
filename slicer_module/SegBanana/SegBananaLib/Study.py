"""Taking a case from the study, and submitting its label."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from . import Views
from .Case import Case, Guidance
from .Client import TRANSFER_S, caseRoute
from .Connection import Connection, checksum
from .Drafts import Drafts
from .Errors import Cancelled, Conflict, SegBananaError, ServerError
from .Grid import Grid
from .Jobs import Outcome
from .Labels import nameKey
from .Nrrd import decodeLabels, encodeLabels
from .Record import Record
from .Running import land
from .Segments import checkEditable, findSegment, newSegmentation, writeMask
from .Task import Steps, Task
from .Volumes import loadVolume


def openCase(task: Task, connection: Connection, drafts: Drafts, caseId: str | None) -> Steps:
    """Load the scan with its draft, or with its submitted label, or else with its stored prediction and diagnosis."""
    client = connection.client
    taking = "/next" if caseId is None else caseRoute(caseId) + "/hold"
    described = yield lambda: client.call("POST", taking, seconds=TRANSFER_S)
    route, grid = caseRoute(described["case"]), Grid.fromJson(described["geometry"])
    task.report(f"Fetching {described['case']}")
    image = yield lambda: client.download(route + "/image")
    files = enumerate(described.get("sequences", ()))
    sequences = yield lambda: {name: client.download(f"{route}/sequences/{number}") for number, name in files}
    draft = yield lambda: drafts.read(connection.study, described["case"])
    isLabelled = described["labelled"]  # a deleted label keeps its versions
    stored = "/label" if isLabelled else "/prediction" if described["prediction"] else None
    labels = (yield lambda: decodeLabels(client.download(f"{route}{stored}"), grid)) if stored else []
    yield from connection.refresh()
    notes = []
    if described["held_by"] not in (None, connection.capabilities["user"]):
        notes.append(f"{described['held_by']} is working on {described['case']} too.")
    submitted: dict[str, Any] = {}
    if isLabelled:
        coverages = {each["version"]: each["coverage"] for each in described["versions"]}
        # A label that was copied into the study states no coverage, and counts as complete.
        submitted = coverages.get(described["version"]) or {
            each.name: "all" for each in labels if not each.mask.isEmpty
        }

    volume = loadVolume(image, described["file"], described["case"], grid)
    record = Record(volume)
    record.grid = grid
    connection.note(record, described, described["version"], submitted)
    case = Case(volume, newSegmentation(volume))
    if draft and draft.facts["case"]["checksum"] == checksum(volume):
        draft.restore(case)
        notes.append("Your draft is back.")
        if draft.facts["case"]["version"] != described["version"]:
            notes.append(f"{described['versions'][-1]['author']} has submitted a label since.")
    elif stored == "/prediction":
        outcome = Outcome(labels, described["prediction"]["report"], route + stored)
        asked = {"labels": list(outcome.report["labels"]), "target": ""}
        yield from land(connection, case, outcome, Guidance(), None, asked=asked, stored=True)
    else:
        for label in labels:
            writeMask(case.segmentation, case.addSegment(label), label.mask, case.grid)
    for name, content in sequences.items():
        volume.AddNodeReferenceID(Views.SEQUENCE, loadVolume(content, name, name.partition(".")[0], None).GetID())
    drafts.settle(Case(volume, case.segmentation))
    connection.prepare({"case": described["case"]})
    task.warning = " ".join(notes)
    Views.show(volume)
    return volume, case.segmentation


def submit(task: Task, connection: Connection, case: Case, names: Sequence[str], caseId: str, force: bool) -> Steps:
    client, record = connection.client, case.record
    checkEditable(case.segmentation)
    segmentIds = [each for each, name in case.names.items() if case.written(each) or nameKey(name) in case.submitted()]
    segmentIds += [each for name in names if (each := findSegment(case.segmentation, name))]
    labels = case.labels(dict.fromkeys(segmentIds), connection.studyValues)
    if all(label.mask.isEmpty for label in labels.values()):
        raise SegBananaError("There is nothing to submit. Run first, or tick the segments that you drew.")
    known = {label.name: case.coverage(segmentId, label.mask) for segmentId, label in labels.items()}
    leftOut = [name for each, name in case.names.items() if each not in labels and not case.mask(each).isEmpty]
    content = yield lambda: encodeLabels(list(labels.values()), record.grid)

    if study := connection.caseOf(record):
        described = yield lambda: client.call("GET", caseRoute(study["id"]), seconds=TRANSFER_S)
    else:
        wanted = {"case": caseId or _caseId(case)}
        described = yield from connection.withUpload(
            task,
            record,
            lambda volume: client.call("POST", "/cases", json={**wanted, "volume": volume}, seconds=TRANSFER_S),
        )
    theirs = Grid.fromJson(described["geometry"])
    request = {"base_version": study["version"] if study else 0, "force": force}
    request["coverage"] = _coverage(known, record.grid, theirs)
    task.report("Submitting")
    try:
        reply = yield lambda: client.submit(described["case"], content, request)
    except Cancelled:
        raise Cancelled("Stopped waiting. The label may have been stored: submit again to be sure.") from None
    except ServerError as error:
        raise (Conflict(str(error)) if error.status == 409 else error) from None
    if case.volume.GetScene():
        connection.note(Record(case.volume), described, reply["version"], _coverage(known, record.grid, record.grid))
    for name, (axis, indices) in known.items():
        if 0 < len(indices) < record.grid.shape[axis]:
            reply["warnings"].append(
                f"{name} counts as labelled on {len(indices)} of {record.grid.shape[axis]} slices."
            )
    if leftOut:
        reply["warnings"].append(f"Not submitted, since not ticked: {', '.join(leftOut)}.")
    with contextlib.suppress(SegBananaError):  # the label is stored, whatever happens now
        yield from connection.refresh()
    return reply


def _caseId(case: Case) -> str:
    """The volume's name, which is often that of a whole protocol, and so gets a mark of this very scan."""
    name = re.sub(r"[^\w-]+", "_", case.volume.GetName()).strip("_-")[:60]
    return f"{name or 'case'}-{checksum(case.volume) % 2**32:08x}"


def _coverage(known: dict[str, tuple[int, set[int]]], ours: Grid, theirs: Grid) -> dict[str, Any]:
    """In the study's own order of axes."""
    steps = ours.stepsTo(theirs)
    if steps is None or not ours.isReorderOf(theirs):
        raise SegBananaError("The study now holds another scan under this case's id. Open the case again.")
    coverage: dict[str, Any] = {}
    for name, (axis, indices) in known.items():
        there = int(abs(steps[:3, axis]).argmax())
        if len(indices) == ours.shape[axis]:
            coverage[name] = "all"
        elif indices:
            slices = sorted(int(steps[there, axis] * index + steps[there, 3]) for index in indices)
            coverage[name] = {"axis": there, "slices": slices}
    return coverage
