"""Routes that take the place of MONAI Label's own, with the same requests and replies.

The originals work on the event loop, which freezes the whole server, trust what a client sends, and do not pass on
who sent it.
"""

import json
import re
import shutil
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

from anyio import from_thread
from fastapi import APIRouter, BackgroundTasks, Body, Form, Request, UploadFile
from monailabel.endpoints import datastore as datastore_routes
from monailabel.endpoints import logs as logs_routes
from monailabel.endpoints.infer import send_response
from monailabel.endpoints.proxy import proxy_dicom
from monailabel.interfaces.utils.app import app_instance

from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume, split_ending
from segbanana.server.batch import Batch
from segbanana.server.datastore import FINAL
from segbanana.server.replies import Refusal
from segbanana.server.sources import Upload, self_contained
from segbanana.server.submitting import submit
from segbanana.server.task import MODEL, STRATEGY
from segbanana.server.web.login import Admin, Annotator, AnyUser, stock_name
from segbanana.server.web.shared import Served, received

router = APIRouter()
_Params = Annotated[str, Form()]
_JsonParams = Annotated[dict[str, Any] | None, Body()]
_starting_batch = threading.Lock()


@router.post("/infer/{model}")
def infer(
    service: Served,
    user: AnyUser,
    request: Request,
    background_tasks: BackgroundTasks,
    model: str,
    image: str = "",
    session_id: str = "",
    output: Literal["all", "json", "image"] = "all",
    params: _Params = "{}",
    file: UploadFile | None = None,
    label: UploadFile | None = None,
) -> Any:
    task, options, case = app_instance().task(model), _parse(params), None
    scan: Path | Upload
    if session_id:
        scan = _session_image(session_id)
    elif file:
        scan = received(service, file)
    else:
        scan, case = service.study.image(image), image
    drawn = None
    try:
        drawn = received(service, label) if label else None
        labelmap, report = task.run(
            scan,
            case,
            drawn,
            options,
            stock_name(user, options),
            sends_names=output != "image",
            is_abandoned=lambda: from_thread.run(request.is_disconnected),
        )
    finally:
        for upload in (scan, drawn):
            if isinstance(upload, Upload):
                upload.discard()
    return send_response(service.study.datastore, {"file": labelmap, "params": report}, output, background_tasks)


@router.put("/datastore/")
@router.put("/datastore/image")
def add_image(service: Served, user: Annotator, file: UploadFile, image: str = "", params: _Params = "{}") -> Any:
    options = _parse(params)
    with received(service, file) as path:
        case = image or split_ending(path.name)[0]
        service.study.replace_case(case, path, options | {"user": stock_name(user, options)})
    return {"image": case}


@router.put("/datastore/label")
def save_label(
    service: Served, user: Annotator, image: str, label: UploadFile, tag: str = FINAL, params: _Params = "{}"
) -> Any:
    options, reply = _parse(params), {"image": image, "label": image}
    user = stock_name(user, options)
    with received(service, label) as path:
        if (tag or FINAL).casefold() == FINAL:
            reply |= submit(service, image, path, user, info=options)
        else:
            read_segmentation(path, read_volume(service.study.image(image)))
            service.study.datastore.save_label(image, str(path), tag, options)
    return reply


@router.get("/datastore/image")
def get_image(user: AnyUser, image: str) -> Any:
    return datastore_routes.download_image(image)


@router.get("/datastore/label")
def get_label(service: Served, user: AnyUser, label: str, tag: str) -> Any:
    if label in service.study.datastore.second.cases_of(user):
        raise Refusal(404, f"You are the second reader of {label}, so its other labels are hidden from you.")
    return datastore_routes.download_label(label, tag)


@router.get("/datastore/dataset")
def get_dataset(service: Served, user: Annotator, limit_cases: int | None = None) -> Any:
    if not service.study.datastore.get_labeled_images():
        raise Refusal(404, "No case has a label yet, so there is no data set to download. Submit one first.")
    return datastore_routes.download_dataset(limit_cases)


@router.put("/datastore/image/info")
def put_image_info(service: Served, user: Annotator, image: str, info: _Params = "{}") -> Any:
    service.study.image(image)
    service.study.datastore.update_image_info(image, _parse(info) | {"user": user})
    return {}


@router.put("/datastore/label/info")
def put_label_info(service: Served, user: Annotator, label: str, tag: str, info: _Params = "{}") -> Any:
    if not service.study.datastore.get_label_uri(label, tag):
        raise Refusal(404, "The study has no label with that id and tag. /datastore/?output=all lists them.")
    service.study.datastore.update_label_info(label, tag, _parse(info) | {"user": user})
    return {}


@router.delete("/datastore/")
@router.delete("/datastore/image")
def remove_image(user: Admin, id: str) -> Any:
    return datastore_routes.remove_image(id, user)


@router.delete("/datastore/label")
def remove_label(user: Admin, id: str, tag: str) -> Any:
    return datastore_routes.remove_label(id, tag, user)


@router.post("/activelearning/{strategy}")
def next_sample(service: Served, user: AnyUser, strategy: str, params: _JsonParams = None) -> Any:
    instance = app_instance()
    strategy = STRATEGY if strategy == "random" else strategy  # which OHIF asks for, whatever is on offer
    if strategy not in (strategies := instance.info()["strategies"]):
        raise Refusal(404, f"There is no strategy {strategy!r}. Use {' or '.join(strategies)}.")
    sample = instance.next_sample({"strategy": strategy, "user": stock_name(user, params or {})})
    return sample and service.study.datastore.get_image_info(sample["id"]) | sample


@router.post("/batch/infer/{model}")
def start_batch(
    service: Served, user: Admin, model: str, images: str = "all", run_sync: bool = False, params: _JsonParams = None
) -> Any:
    if model != MODEL:
        raise Refusal(404, f"There is no batch model {model!r}. Use {MODEL}.")
    batches = app_instance().batches
    with _starting_batch:
        if batches and batches[-1].is_running:
            raise Refusal(429, "A batch is running. Wait for it, or stop it with DELETE /batch/infer.")
        batches.append(batch := Batch(service, {"images": images, **(params or {})}))
    if run_sync:
        return batch.run()
    threading.Thread(target=batch.run, name="segbanana-batch", daemon=True).start()
    return batch.status()


@router.get("/batch/infer")
def batch_status(user: AnyUser, all: bool = False, check_if_running: bool = False) -> Any:
    batches = [batch for batch in app_instance().batches if batch.is_running or not check_if_running]
    if not batches:
        raise Refusal(404, f"No batch is running. Start one with POST /batch/infer/{MODEL}.")
    return [batch.status() for batch in batches] if all and not check_if_running else batches[-1].status()


@router.delete("/batch/infer")
def stop_batch(user: Admin) -> Any:
    for batch in app_instance().batches[-1:]:
        if batch.is_running:
            batch.stop()
        return batch.status()
    return {}


@router.post("/reload")
def reload(service: Served, user: Admin) -> Any:
    """The original needs no login, and builds a second app beside the running jobs."""
    service.study.supports()
    service.trainer.consider()
    return {}


@router.post("/scoring/{name:path}")
@router.put("/model/{name:path}")
def not_offered(user: AnyUser) -> Any:
    """The first would start a second app on the study's folder."""
    raise Refusal(
        404, f"SegBanana takes no scoring task and no model file. Use /batch/infer/{MODEL} or /train/{MODEL}."
    )


@router.get("/logs/gpu")
async def gpu_state(user: Admin) -> Any:
    if not shutil.which("nvidia-smi"):
        raise Refusal(404, "This server has no NVIDIA GPU to report on. `segbanana doctor` says what it runs on.")
    return await logs_routes.gpu_info()


@router.post("/proxy/dicom/{path:path}")
async def store_in_archive(user: Annotator, request: Request, path: str) -> Any:
    """The original lets any user store a SEG, which becomes its series' label."""
    service, _, rest = path.partition("/")
    return await proxy_dicom(request, *((service, rest) if service in ("wado", "qido", "stow") else ("", path)))


def _session_image(session_id: str) -> Path:
    sessions = app_instance().sessions()
    # MONAI Label joins the id to a path unchecked.
    session = sessions is not None and re.fullmatch(r"[0-9a-f-]+", session_id) and sessions.get_session(session_id)
    if not session:
        raise Refusal(404, "That session has expired, or never was. Upload the image again.")
    return self_contained(Path(session.image))


def _parse(params: str) -> dict[str, Any]:
    try:
        options = json.loads(params or "{}", parse_constant=lambda _: None)
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise InputError('params must be a JSON object, such as {"target": "liver"}.')
    return options
