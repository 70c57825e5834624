"""The study's cases: take one, open it, submit its label."""

from typing import Annotated, Any

import nrrd
import numpy as np
from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse

from segbanana.imaging.io import read_volume, segments, split_ending
from segbanana.report.schema import Report
from segbanana.server.datastore import FINAL
from segbanana.server.finished import doubts_in
from segbanana.server.messages import NewCase, SecondReader, Submission, parse
from segbanana.server.replies import Refusal
from segbanana.server.service import Service
from segbanana.server.sources import self_contained
from segbanana.server.submitting import submit
from segbanana.server.web.login import Annotator, AnyUser
from segbanana.server.web.shared import Served, geometry, received, segmentation_reply
from segbanana.server.worklist import table, worklist
from segbanana.tables import csv_bytes

router = APIRouter(tags=["SegBanana"])


@router.post("/next")
def next_case(service: Served, user: AnyUser) -> dict[str, Any]:
    if not (case := service.next_case(user)):
        raise Refusal(404, "No case is left: each is labelled, or someone is working on it. Add scans to the study.")
    return describe_case(service, user, case)


@router.get("/cases")
def list_cases(service: Served, user: AnyUser) -> dict[str, Any]:
    return {"cases": worklist(service, user)}


@router.get("/table")
def volume_table(service: Served, user: AnyUser) -> Response:
    return Response(csv_bytes(table(service, user)), media_type="text/csv")


@router.post("/cases")
def add_case(service: Served, user: Annotator, new: NewCase) -> dict[str, Any]:
    upload = service.volumes.get(new.volume, user)
    return describe_case(service, user, service.study.add_case(new.case, upload.path, user))


@router.get("/cases/{case}")
def describe_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    image = service.study.image(case)
    datastore = service.study.datastore
    versions, report, reader = (
        datastore.versions_for(case, user)[1],
        _prediction(service, user, case),
        datastore.second.reader(case),
    )
    return {
        "case": case,
        "file": case + split_ending(image.name)[1],
        "sequences": [path.name for path in datastore.sequences(case)],
        "geometry": geometry(read_volume(image).grid),
        "held_by": None if reader == user else service.holds.holder(case),
        "second_reader": reader and {"user": reader, "submitted": bool(datastore.second.history.versions(case))},
        "prediction": {"report": report} if report else None,
        "labelled": _is_labelled(service, user, case),
        "doubts": None if reader == user else service.reviews.found(case),
        "version": versions[-1].number if versions else 0,
        "versions": [
            {
                "version": each.number,
                "author": each.author,
                "time": each.time,
                "coverage": each.coverage,
                "origin": each.origin,
            }
            for each in versions
        ],
    }


@router.post("/cases/{case}/hold")
def hold_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    service.study.image(case)
    service.hold(case, user)
    return describe_case(service, user, case)


@router.post("/cases/{case}/release")
def release_case(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    service.holds.release(case, user)
    return describe_case(service, user, case)


@router.get("/cases/{case}/image")
def case_image(service: Served, user: AnyUser, case: str) -> Response:
    image = service.study.image(case)
    return FileResponse(image, media_type="application/octet-stream", filename=case + split_ending(image.name)[1])


@router.get("/cases/{case}/sequences/{number}")
def case_sequence(service: Served, user: AnyUser, case: str, number: int) -> Response:
    service.study.image(case)
    if not 0 <= number < len(files := service.study.datastore.sequences(case)):
        raise Refusal(404, f"{case} has no such sequence. Its description lists those that it has.")
    return FileResponse(self_contained(files[number]), media_type="application/octet-stream")


@router.get("/cases/{case}/prediction/doubts")
def case_doubts(service: Served, user: AnyUser, case: str) -> dict[str, Any]:
    case_errors(service, user, case)  # which refuses where there is none
    percent, report = nrrd.read(str(service.predictions.error_map(case)))[0], _prediction(service, user, case)
    return doubts_in(np.atleast_3d(percent), report["slice_axis"] if report else 2)


@router.get("/cases/{case}/prediction")
def case_prediction(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    if not _prediction(service, user, case):
        raise Refusal(404, f"{case} has no stored prediction. Run a job on it.")
    return segmentation_reply(service.predictions.file(case).read_bytes())


@router.get("/cases/{case}/prediction/errors")
def case_errors(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    if not (_prediction(service, user, case) and (file := service.predictions.error_map(case)).exists()):
        raise Refusal(404, f"{case} has no stored error map. Run a job on it.")
    return Response(file.read_bytes(), media_type="application/octet-stream")


@router.get("/cases/{case}/label")
def case_label(service: Served, user: AnyUser, case: str) -> Response:
    service.study.image(case)
    if not _is_labelled(service, user, case):
        raise Refusal(404, f"{case} has no label. Submit one first.")
    return case_version(service, user, case, service.study.datastore.versions_for(case, user)[1][-1].number)


@router.get("/cases/{case}/versions/{number}")
def case_version(service: Served, user: AnyUser, case: str, number: int) -> Response:
    service.study.image(case)
    history, versions = service.study.datastore.versions_for(case, user)
    for version in versions:
        if version.number == number:
            return segmentation_reply(segments.encode(service.study.read_label(case, version, history)))
    raise Refusal(404, f"{case} has no version {number}. Its description lists those that it has.")


@router.put("/cases/{case}/label")
def submit_label(
    service: Served, user: Annotator, case: str, label: UploadFile, request: Annotated[str, Form()] = "{}"
) -> dict[str, Any]:
    given = parse(Submission, request)
    with received(service, label) as path:
        return submit(
            service, case, path, user, coverage=given.covered, base_version=given.base_version, force=given.force
        )


@router.put("/cases/{case}/second-reader")
def give_to_second_reader(service: Served, user: Annotator, case: str, reader: SecondReader) -> dict[str, Any]:
    service.study.give_to_second_reader(case, reader.user.strip())
    return describe_case(service, user, case)


def _is_labelled(service: Service, user: str, case: str) -> bool:
    datastore = service.study.datastore
    if datastore.second.reader(case) == user:
        return bool(datastore.second.history.versions(case))
    return bool(datastore.get_label_uri(case, FINAL))


def _prediction(service: Service, user: str, case: str) -> Report | None:
    """Two readers who began from one mask would agree too well."""
    return None if service.study.datastore.second.reader(case) == user else service.predictions.report(case)
