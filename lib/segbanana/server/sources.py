"""Where a request's files come from: the study, a session or an upload. Never from a path that the client names."""

import re
import shutil
from pathlib import Path
from typing import Any

from fastapi import HTTPException, UploadFile

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".jpeg", ".tif", ".tiff")
_HEADER_BYTES = 4 << 20
# NRRD and MetaImage headers can say that the voxels are in another file, anywhere on this machine.
_DETACHED = re.compile(rb"(?:\A|[\r\n])\s*(?:data ?file\s*:|ElementDataFile(?!\s*=\s*LOCAL\s*\n))", re.IGNORECASE)
_HEADER_END = re.compile(rb"\nElementDataFile\s*=\s*LOCAL\s*\n|\ANRRD.*?\n\r?\n", re.DOTALL)


def study_image(datastore: Any, image_id: object) -> Path:
    if image_id not in datastore.list_images():
        raise HTTPException(404, "The study has no image with that id. /datastore/ lists the ids; or upload a `file`.")
    return _self_contained(Path(datastore.get_image_uri(image_id)))


def session_image(sessions: Any, session_id: str) -> Path:
    # MONAI Label joins the id to a path unchecked.
    session = sessions is not None and re.fullmatch(r"[0-9a-f-]+", session_id) and sessions.get_session(session_id)
    if not session:
        raise HTTPException(404, "That session has expired, or never was. Upload the image again.")
    return _self_contained(Path(session.image))


def save_upload(upload: UploadFile, folder: Path) -> Path:
    """Keep the upload's own name where that is safe, since messages and the report use it."""
    name = re.sub(r"[^\w.+ ()-]", "_", re.split(r"[/\\]", upload.filename or "upload.nii.gz")[-1])[-60:]
    path = folder / (name.lstrip(". ") or "upload")
    folder.mkdir()
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return _self_contained(path)


def _self_contained(path: Path) -> Path:
    if not path.name.lower().endswith(ENDINGS) or not path.is_file():
        raise HTTPException(400, f"{path.name} cannot be read here. Send one file ending in {', '.join(ENDINGS)}.")
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    end = _HEADER_END.search(start)
    endless = start.startswith(b"NRRD") or path.suffix.lower() == ".mha"
    if _DETACHED.search(start[: end.end()] if end else start) or (endless and not end):
        raise HTTPException(400, f"{path.name} does not hold its own voxels. Save it as one whole file, and send that.")
    return path
