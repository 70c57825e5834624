"""What several routes need."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response, UploadFile

from segbanana.imaging.grid import Grid
from segbanana.server.service import Service
from segbanana.server.sources import Upload


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]


def received(service: Service, file: UploadFile) -> Upload:
    return Upload(service.study.uploads, file.filename, file.file)


def geometry(grid: Grid) -> dict[str, Any]:
    return {"shape": list(grid.shape), "ijk_to_lps": grid.ijk_to_lps.tolist()}


def segmentation_reply(content: bytes) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="segmentation.seg.nrrd"'}
    return Response(content, media_type="application/octet-stream", headers=headers)
