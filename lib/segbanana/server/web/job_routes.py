"""Capabilities, uploads and jobs."""

import uuid
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Form, Response, UploadFile

from segbanana import __version__
from segbanana.errors import InputError
from segbanana.imaging.io import read_volume, segments
from segbanana.imaging.terminology import standard_colour
from segbanana.report.schema import DOUBT_BELOW
from segbanana.server.finished import Finished
from segbanana.server.messages import JobRequest, Scan, parse
from segbanana.server.replies import Refusal
from segbanana.server.service import Run, Service
from segbanana.server.sources import Upload
from segbanana.server.web.login import AnyUser
from segbanana.server.web.shared import Served, geometry, received, segmentation_reply

router = APIRouter(tags=["SegBanana"])


@router.get("/capabilities")
def capabilities(service: Served, user: AnyUser) -> dict[str, Any]:
    supports, policy, status = service.study.supports(), service.policy, service.study.datastore.status()
    shown = Counter(name for case in supports.cases for name in case.coverage if case.segmentation.masks[name].count)
    return {
        "api": 1,
        "api_revision": 2,
        "version": __version__,
        "user": user,
        "engines": [{"name": engine, "hosted": policy.is_hosted(engine)} for engine in policy.engines],
        "default_engine": policy.engines[0],
        "max_cost": policy.max_cost,
        "labels": [
            {"name": label.name, "value": label.value, "colour": standard_colour(label), "supports": shown[label.name]}
            for label in supports.labels
        ],
        "labels_fixed": bool(service.study.fixed_labels()),
        "cases": status["total"],
        "labelled": status["completed"],
        "doubt_below": DOUBT_BELOW,
    }


@router.post("/volumes", status_code=201)
def upload_volume(service: Served, user: AnyUser, file: UploadFile) -> dict[str, Any]:
    upload = received(service, file)
    try:
        volume = read_volume(upload.path)
    except BaseException:
        upload.discard()
        raise
    return {"volume": service.volumes.add(upload, user), "name": volume.name, "geometry": geometry(volume.grid)}


@router.post("/jobs", status_code=202)
def start_job(
    service: Served,
    user: AnyUser,
    request: Annotated[str, Form()],
    drawn: UploadFile | None = None,
    initial: UploadFile | None = None,
) -> dict[str, Any]:
    order = parse(JobRequest, request)
    scan, files = _scan(service, order, user), [received(service, each) if each else None for each in (drawn, initial)]
    if (order.initial_is, bool(initial)) in (("checked", False), ("prediction", True)):
        raise InputError('Send the file initial with initial_is "checked", and none with "prediction".')
    run = Run(order, scan, order.case, files[0], initial=files[1], initial_is=order.initial_is)
    finish = partial(Finished.of, trajectories=order.trajectories)
    job = service.start(run, user, finish, session=order.session or uuid.uuid4().hex)
    if order.case:
        service.hold(order.case, user)
    return service.jobs.describe(job)


@router.post("/prepare", status_code=202)
def prepare(service: Served, user: AnyUser, scan: Scan) -> dict[str, Any]:
    service.prepare(_scan(service, scan, user), user, scan.session or "")
    return {}


@router.get("/jobs/{job}")
def poll_job(service: Served, user: AnyUser, job: str) -> dict[str, Any]:
    return service.jobs.describe(service.jobs.find(job, user))


@router.post("/jobs/{job}/cancel")
def cancel_job(service: Served, user: AnyUser, job: str) -> dict[str, Any]:
    service.jobs.cancel(found := service.jobs.find(job, user))
    return service.jobs.describe(found)


@router.get("/jobs/{job}/segmentation")
def job_segmentation(service: Served, user: AnyUser, job: str) -> Response:
    return segmentation_reply(segments.encode(_result(service, job, user).segmentation))


@router.get("/jobs/{job}/changes")
def job_changes(service: Served, user: AnyUser, job: str, since: str = "") -> dict[str, Any]:
    result, earlier = _result(service, job, user), None
    with suppress(Refusal):  # it has expired, so everything is sent
        earlier = _result(service, since, user)
    earlier = earlier if earlier and earlier.segmentation.grid.matches(result.segmentation.grid) else None
    return {"since": earlier and since, "labels": result.changes(earlier)}


@router.get("/jobs/{job}/doubts")
def job_doubts(service: Served, user: AnyUser, job: str) -> dict[str, Any]:
    return _result(service, job, user).doubts()


@router.get("/jobs/{job}/report")
def job_report(service: Served, user: AnyUser, job: str) -> Response:
    return Response(_result(service, job, user).report, media_type="application/json")


@router.get("/jobs/{job}/errors")
def job_errors(service: Served, user: AnyUser, job: str) -> Response:
    return Response(_result(service, job, user).error_map(), media_type="application/octet-stream")


@router.get("/jobs/{job}/trajectories")
def job_trajectories(service: Served, user: AnyUser, job: str) -> Response:
    if not (export := _result(service, job, user).trajectories):
        raise Refusal(404, 'The job kept no trajectories. Run it again with "trajectories": true.')
    return Response(export, media_type="application/zip")


def _scan(service: Service, named: Scan, user: str) -> Path | Upload:
    return service.study.image(named.case) if named.volume is None else service.volumes.get(named.volume, user)


def _result(service: Service, id: str, user: str) -> Finished:
    job = service.jobs.find(id, user)
    if job.state != "done":
        remedy = "Poll until it is done." if job.state in ("queued", "running") else job.error or "Run it again."
        raise Refusal(409, f"The job has no result, as its state is {job.state}. {remedy}")
    return job.result
