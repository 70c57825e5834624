"""`POST /infer/segbanana`, in place of MONAI Label's own handler.

That one runs inference on the event loop, which freezes the whole server, and mixes the client's params with the
paths of its uploads, so that a task cannot tell which to trust.
"""

import json
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, Depends, Form, HTTPException, UploadFile
from monailabel.app import app
from monailabel.config import settings
from monailabel.endpoints.infer import send_response
from monailabel.endpoints.user.auth import RBAC
from monailabel.interfaces.utils.app import app_instance

from segbanana.server.sources import save_upload, session_image, study_image
from segbanana.server.task import MODEL

router = APIRouter(dependencies=[Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_USER))])


@router.post(f"/infer/{MODEL}", summary="Segment an image with SegBanana", tags=["Infer"])
def infer(
    background_tasks: BackgroundTasks,
    image: str = "",
    session_id: str = "",
    output: Literal["all", "json", "image"] = "all",
    params: Annotated[str, Form()] = "{}",
    file: UploadFile | None = None,
    label: UploadFile | None = None,
) -> Any:
    instance, options = app_instance(), _parse(params)
    with tempfile.TemporaryDirectory(prefix="segbanana-upload-") as uploads:
        if session_id:
            scan = session_image(instance.sessions(), session_id)
        elif file:
            scan = save_upload(file, Path(uploads, "image"))
        else:
            scan = study_image(instance.datastore(), image)
        drawn = save_upload(label, Path(uploads, "label")) if label else None
        labelmap, report = instance.task.run(scan, drawn, options)
    return send_response(instance.datastore(), {"file": labelmap, "params": report}, output, background_tasks)


def attach_routes() -> None:
    """The first route that matches answers, so ours go before MONAI Label's."""
    stock = len(app.router.routes)
    app.include_router(router, prefix=settings.MONAI_LABEL_API_STR)
    app.router.routes[:] = app.router.routes[stock:] + app.router.routes[:stock]


def _parse(params: str) -> dict[str, Any]:
    try:
        options = json.loads(params or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise HTTPException(400, 'params must be a JSON object, such as {"target": "liver"}.')
    return options
