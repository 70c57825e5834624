"""A job, from the guidance in the scene to its result there."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import Strokes
from .Case import Case, Guidance, drawnAxis
from .Connection import Connection
from .Errors import SegBananaError
from .Grid import PLANES, Box
from .Jobs import Outcome, perform
from .Labels import nameKey
from .Marks import markedLabels, readMarks
from .Mask import Mask
from .Merging import Present, merged
from .Nrrd import encodeLabels
from .Segments import checkEditable, findSegment
from .Task import Steps, Task
from .Volumes import Node, boxOf


@dataclass(frozen=True)
class Options:
    labels: tuple[str, ...]
    target: str
    region: Node | None
    plane: str
    engine: str
    stroke: Strokes.Stroke | None = None
    """The mark that has just been made."""


def run(task: Task, connection: Connection, case: Case, options: Options) -> Steps:
    record, grid = case.record, case.record.grid
    names = _namesInvolved(connection, case, options)
    segmentIds = [each for name in names if (each := findSegment(case.segmentation, name))]
    sent = case.guidance(segmentIds, connection.studyValues)
    region = boxOf(options.region, case.volume, grid) if options.region else None
    request, axis = _request(case, options, names, sent, region)
    request["plane"] = "auto" if axis is None else grid.plane(axis)
    strokes = [*case.strokes(), *filter(None, [options.stroke])]
    involved = [each for each in strokes if nameKey(each["label"]) in map(nameKey, names)]
    if any(map(Strokes.needsNewServer, involved)):
        connection.require("take scribbles, lassos and erasing boxes")
    Strokes.addTo(request, involved)
    # A mark goes on from the stored result that is on screen, which another run need not repeat.
    isStored = bool(options.stroke and case.revision and case.revision.get("stored") and not sent.drawn and not region)
    if isStored and connection.isCurrent:
        request["initial_is"] = "prediction"
    # Without a result, a mark is answered at once from what it points at. Run is what asks the study's cases.
    isAlone = bool(options.stroke and (case.revision is None or case.revision.get("alone")))
    if isAlone and connection.isCurrent:
        request["initial_is"] = "mine"

    anyDrawn = any(not label.mask.isEmpty for label in sent.drawn)
    files = {"drawn": (yield lambda: encodeLabels(sent.drawn, grid, cropped=True))} if anyDrawn else {}
    outcome = yield from perform(task, connection, record, connection.remote(record).runs, request, files)
    if region:
        outcome.report["warnings"].append("Only the region was changed. The diagnosis judges its slices whole.")
    asked = {"labels": list(options.labels), "target": options.target}
    if axis not in (None, outcome.report["slice_axis"]):  # the locks would mean other slices
        raise SegBananaError("The server sliced the scan in another plane, so nothing was changed. Upgrade it.")
    return (
        yield from land(
            connection, case, outcome, sent, region, asked=asked, marks=strokes, stored=isStored, alone=isAlone
        )
    )


def land(
    connection: Connection, case: Case, outcome: Outcome, sent: Guidance, region: Box | None, **notes: Any
) -> Steps:
    """Put a result into the scene. Whatever is the user's stays, even if it was drawn while the job ran."""
    labels, report, grid = outcome.labels, outcome.report, case.record.grid
    if len(report["slices"]) != grid.shape[report["slice_axis"]] or {*report["labels"]} != {x.name for x in labels}:
        raise SegBananaError("The server's report does not match its segmentation. Nothing was changed.")
    before: list[Present] | None = None
    made: list[tuple[Mask | None, dict[str, Any]]] = []

    def merge(present: list[Present]) -> Callable[[], object]:
        return lambda: [merged(each, label, report, grid.box, region) for each, label in zip(present, labels)]

    while True:
        case = reopened(case)
        checkEditable(case.segmentation)
        if before == (now := [case.present(label.name, sent) for label in labels]):
            break
        before, made = now, (yield merge(now))
    revision = case.apply(labels, made, report, doubtBelow=connection.capabilities["doubt_below"], **notes)
    if connection.isCurrent:
        connection.doubtRoutes[revision] = outcome.route + "/doubts"
    return case.segmentation


def reopened(case: Case) -> Case:
    """The case as it is after a wait."""
    if not (case.volume.GetScene() and case.segmentation.GetScene()):
        raise SegBananaError("The volume or its segmentation was removed, so the result was dropped.")
    now = Case(case.volume, case.segmentation)
    if not now.record.grid.equals(case.record.grid):
        raise SegBananaError("The volume's geometry changed during the run, so the result was dropped. Run again.")
    return now


def lastAsked(case: Case) -> tuple[tuple[str, ...], str]:
    """The labels and target that repeat the last run, with any label that has been clicked for since."""
    if not (revision := case.revision):
        raise SegBananaError("There is no result to refine yet. Run first.")
    labels, target = revision["asked"]["labels"], revision["asked"]["target"]
    names = [case.names[each] for each in revision["segments"] if each in case.names]
    if names != [written["name"] for written in revision["segments"].values()]:
        labels, target = names, ""  # segments were renamed or deleted
    # Labels of earlier runs count too, once the user has corrected or clicked them.
    edited = [
        name
        for each, name in case.names.items()
        if case.written(each) and case.lockedSlices(each, case.mask(each), revision["axis"])
    ]
    covered = {nameKey(name) for name in names}
    further = {nameKey(name): name for name in (*markedLabels(case.record), *edited) if nameKey(name) not in covered}
    return (*labels, *further.values()), target


def _namesInvolved(connection: Connection, case: Case, options: Options) -> list[str]:
    """The labels whose guidance is sent. Only the server can tell what a target means, so it gets all likely ones."""
    if not (options.labels or options.target):
        raise SegBananaError("Tick a label or type a target. To start a new one, draw it on a slice or click in it.")
    names = list(options.labels)
    if options.target:
        names += [*markedLabels(case.record), *(each["label"] for each in case.strokes())]
        names += [
            name
            for segmentId, name in case.names.items()
            if case.written(segmentId)
            or nameKey(name) in connection.studyValues
            or (nameKey(name) and nameKey(name) in nameKey(options.target))
            or _stems(name) & _stems(options.target)
        ]
    return list({nameKey(name): name for name in names}.values())


def _stems(text: str) -> set[str]:
    """The first letters of words, which a plural, a slip or a clipped word mostly keeps: "kid" of "rt kidny"."""
    words = set(re.findall(r"[^\W\d_]{3,}", text.casefold())) - {"left", "right", "and", "the", "segment"}
    return {word[:3] for word in words}


def _request(
    case: Case, options: Options, names: list[str], sent: Guidance, region: Box | None
) -> tuple[dict[str, Any], int | None]:
    """The request without its scan and plane, and the slice axis where the server may not choose it."""
    grid = case.record.grid
    if options.plane not in ("auto", *PLANES):
        raise SegBananaError(f"The plane is auto, axial, coronal or sagittal, not {options.plane!r}.")
    axis = None if options.plane == "auto" else grid.axis(options.plane)
    if case.revision:
        if axis not in (None, case.revision["axis"]):
            plane = grid.plane(case.revision["axis"])
            raise SegBananaError(f"This segmentation was made in {plane} slices. Keep those, or choose a new one.")
        axis = case.revision["axis"]
    request: dict[str, Any] = {"engine": options.engine, "absent": sent.absent, "clicks": [], "boxes": []}
    if options.labels:
        request["labels"] = list(options.labels)
    if options.target:
        request["target"] = options.target
    if region:
        axis = drawnAxis(sent.masks.values(), grid) if axis is None else axis
        request["slices"] = [region[axis].start, region[axis].stop - 1]
    for name in names:
        clicks, boxes = readMarks(case.record, name)
        request["clicks"] += clicks
        request["boxes"] += boxes
    return request, axis
