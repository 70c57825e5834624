"""MONAI Label's training routes. The originals start a second app, in a new process, on the study's folder."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from monailabel.interfaces.utils.app import app_instance

from segbanana.server.learning.describing import describe_training
from segbanana.server.replies import Refusal
from segbanana.server.task import MODEL
from segbanana.server.web.login import Admin, AnyUser
from segbanana.server.web.shared import Served

router = APIRouter(prefix="/train")
_Params = Annotated[dict[str, Any] | None, Body()]


@router.post("/")
def train_all(service: Served, user: Admin, run_sync: bool = False, params: _Params = None) -> Any:
    """Its params may be listed by model."""
    own = (params or {}).get(MODEL)
    result = train_model(service, user, MODEL, run_sync, own if isinstance(own, dict) else params)
    return {MODEL: {"result": result, "detail": None}}


@router.post("/{model}")
def train_model(service: Served, user: Admin, model: str, run_sync: bool = False, params: _Params = None) -> Any:
    task = app_instance().train_task(model)
    if run_sync:
        return task(params or {})
    task.start(params or {})
    return describe_training(service.trainer)


@router.get("/")
def training_status(service: Served, user: AnyUser, all: bool = False, check_if_running: bool = False) -> Any:
    status = describe_training(service.trainer)
    if not status or (check_if_running and status["status"] != "RUNNING"):
        raise Refusal(404, f"No training is running. Start one with POST /train/{MODEL}.")
    return [status] if all and not check_if_running else status


@router.delete("/")
def stop_training(service: Served, user: Admin) -> Any:
    service.trainer.stop()
    return describe_training(service.trainer)
