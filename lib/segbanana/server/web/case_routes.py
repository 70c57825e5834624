"""The study's cases: take one, open it, submit its label."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse

from segbanana.imaging.io import read_volume, segments, split_ending
from segbanana.server.datastore import FINAL
from segbanana.server.messages import NewCase, Submission, parse
from segbanana.server.replies import Refusal
from segbanana.server.submitting import submit
from segbanana.server.web.login import Annotator, AnyUser
from segbanana.server.web.shared import Served, geometry, received, segmentation_reply

router = APIRouter(tags=["SegBanana"])


@router.post("/next")
def next_case(service: Served, user: AnyUser) -> dict[str, Any]:
    if not (case := service.next_case(user)):
        raise Refusal(404, "No case is left: each is labelled, or someone is working on it. Add scans to the study.")
    return describe_case(service, user, case)


@router.post("/cases")
def add_case(service: Served, user: Annotator, new: NewCase) -> dict[str, Any]:
    upload = service.volumes.get(new.volume, user)
    return describe_case(service, user, service.study.add_case(new.case, upload.path, user))


@router.get("/cases/{case}")
def describe_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    image = service.study.image(case)
    versions, report = service.study.datastore.versions(case), service.predictions.report(case)
    return {
        "case": case,
        "file": case + split_ending(image.name)[1],
        "geometry": geometry(read_volume(image).grid),
        "held_by": service.holds.holder(case),
        "prediction": {"report": report} if report else None,
        "labelled": bool(service.study.datastore.get_label_uri(case, FINAL)),
        "version": versions[-1].number if versions else 0,
        "versions": [
            {"version": each.number, "author": each.author, "time": each.time, "coverage": each.coverage}
            for each in versions
        ],
    }


@router.post("/cases/{case}/hold")
def hold_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    service.study.image(case)
    service.holds.hold(case, user)
    return describe_case(service, user, case)


@router.post("/cases/{case}/release")
def release_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    service.holds.release(case, user)
    return describe_case(service, user, case)


@router.get("/cases/{case}/image")
def case_image(service: Served, user: AnyUser, case: str) -> Response:
    image = service.study.image(case)
    return FileResponse(image, media_type="application/octet-stream", filename=case + split_ending(image.name)[1])


@router.get("/cases/{case}/prediction")
def case_prediction(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    if not service.predictions.report(case):
        raise Refusal(404, f"{case} has no stored prediction. Run a job on it.")
    return segmentation_reply(service.predictions.file(case).read_bytes())


@router.get("/cases/{case}/prediction/errors")
def case_errors(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    if not (service.predictions.report(case) and (file := service.predictions.error_map(case)).exists()):
        raise Refusal(404, f"{case} has no stored error map. Run a job on it.")
    return Response(file.read_bytes(), media_type="application/octet-stream")


@router.get("/cases/{case}/label")
def case_label(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    datastore = service.study.datastore
    if not datastore.get_label_uri(case, FINAL):
        raise Refusal(404, f"{case} has no label. Submit one first.")
    return case_version(service, user, case, datastore.versions(case)[-1].number)


@router.get("/cases/{case}/versions/{number}")
def case_version(service: Served, user: AnyUser, case: str, number: int) -> Response:
    service.study.image(case)
    for version in service.study.datastore.versions(case):
        if version.number == number:
            return segmentation_reply(segments.encode(service.study.read_label(case, version)))
    raise Refusal(404, f"{case} has no version {number}. Its description lists those that it has.")


@router.put("/cases/{case}/label")
def submit_label(
    service: Served, user: Annotator, case: str, label: UploadFile, request: Annotated[str, Form()] = "{}"
) -> dict[str, Any]:
    given = parse(Submission, request)
    with received(service, label) as path:
        reply = submit(
            service.study, case, path, user, coverage=given.covered, base_version=given.base_version, force=given.force
        )
    service.holds.release(case, user)
    service.trainer.consider()
    return reply
