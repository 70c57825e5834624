"""Masks that no run made: have them checked, or change one with a mark as a brush would."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer

from . import SegmentEditor, Strokes
from .Case import Case, Guidance
from .Connection import Connection, Thread
from .Errors import SegBananaError
from .Jobs import perform
from .Mask import Mask
from .Nrrd import encodeLabels
from .Running import land, reopened
from .Segments import checkEditable, newSegmentation, writeMask
from .Task import Steps, Task
from .Volumes import gridOf


def check(task: Task, connection: Connection, case: Case) -> Steps:
    """The segments get a diagnosis, and stay as they are."""
    connection.require("check a segmentation")
    if not case.names:
        raise SegBananaError("There is nothing to check. Choose a segmentation that has segments.")
    case = _onTheScan(case)
    labels = list(case.labels(case.names, connection.studyValues).values())
    files = {"initial": (yield lambda: encodeLabels(labels, case.record.grid, cropped=True))}
    plane = case.record.grid.plane(case.revision["axis"]) if case.revision else "auto"
    request = {"initial_is": "checked", "plane": plane}
    outcome = yield from perform(task, connection, case.record, Thread(), request, files)
    asked = {"labels": list(outcome.report["labels"]), "target": ""}
    return (yield from land(connection, case, outcome, Guidance(), None, asked=asked, checked=True))


def brush(task: Task, connection: Connection, case: Case, segmentId: str, stroke: Strokes.Stroke) -> Steps:
    """The segment stays the user's own. While nothing else changes it, the server goes on from its last answer."""
    connection.require("mark a segment that no run made")
    checkEditable(case.segmentation)
    label, remote = case.labels([segmentId], connection.studyValues)[segmentId], connection.remote(case.record)
    thread = remote.brush
    if [(each.name, each.mask.equals(label.mask)) for each in thread.labels] != [(label.name, True)]:
        thread = remote.brush = Thread(session=thread.session)
        thread.initial = yield lambda: encodeLabels([label], case.record.grid, cropped=True)
    strokes = [*thread.strokes, {**stroke, "label": label.name}]
    request: dict[str, Any] = {"initial_is": "mine", "labels": [label.name], "engine": "local"}
    Strokes.addTo(request, strokes)
    outcome = yield from perform(task, connection, case.record, thread, request, {"initial": thread.initial})
    thread.strokes, case = strokes, reopened(case)
    if segmentId not in case.names or not case.mask(segmentId).equals(label.mask):
        raise SegBananaError(f"{label.name} was edited meanwhile, so the mark was dropped. Make it again.")
    SegmentEditor.saveStateForUndo(case.volume, case.segmentation)
    writeMask(case.segmentation, segmentId, outcome.labels[0].mask, case.grid)
    return case.segmentation


def _onTheScan(case: Case) -> Case:
    """Surfaces, contours and masks on another grid are resampled by Slicer into a copy."""
    try:
        checkEditable(case.segmentation)
        for each in case.names:
            case.mask(each)
        return case
    except SegBananaError:
        copy, source = newSegmentation(case.volume), case.segmentation
    copy.SetName(f"{source.GetName()} on {case.volume.GetName()}")
    source.CreateBinaryLabelmapRepresentation()
    for each, name in case.names.items():
        voxels = slicer.util.arrayFromSegmentBinaryLabelmap(source, each, case.volume)
        copy.GetSegmentation().AddEmptySegment(each, name, source.GetSegmentation().GetSegment(each).GetColor())
        writeMask(copy, each, Mask.crop(np.swapaxes(voxels, 0, 2) > 0), gridOf(case.volume))
    return Case(case.volume, copy)
