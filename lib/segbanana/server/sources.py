"""Files that clients send. A request never names a path on the server."""

import re
import shutil
import tempfile
import threading
import uuid
import weakref
from pathlib import Path
from typing import BinaryIO

from cachetools import TTLCache

from segbanana.errors import InputError
from segbanana.server.replies import Refusal

ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".jpeg", ".tif", ".tiff")
LARGEST_UPLOAD = 4 << 30
KEPT_BYTES = 16 << 30
KEPT_SECONDS = 8 * 3600
_HEADER_BYTES = 4 << 20
# NRRD and MetaImage headers can say that the voxels are in another file, anywhere on this machine.
_DETACHED = re.compile(rb"(?:\A|[\r\n])\s*(?:data ?file\s*:|ElementDataFile(?!\s*=\s*LOCAL\s*\n))", re.IGNORECASE)
_HEADER_END = re.compile(rb"\nElementDataFile\s*=\s*LOCAL\s*\n|\ANRRD.*?\n\r?\n", re.DOTALL)


class Upload:
    """A received file, which is deleted when nothing refers to it any more."""

    def __init__(self, parent: Path, filename: str | None, content: BinaryIO) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix="upload-", dir=parent)
        self.discard = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # Its own name is kept where that is safe, since messages and the report use it.
        name = re.sub(r"[^\w.+ ()-]", "_", re.split(r"[/\\]", filename or "upload.nii.gz")[-1])[-60:]
        self.path = Path(folder, name.lstrip(". ") or "upload")
        try:
            with self.path.open("wb") as file:
                shutil.copyfileobj(content, file)
            self_contained(self.path)
        except BaseException:
            self.discard()
            raise
        self.size = self.path.stat().st_size

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.discard()


class Volumes:
    """Scans that were uploaded once, for many jobs. Each belongs to whoever sent it."""

    def __init__(self) -> None:
        self._kept: TTLCache[tuple[str, str], Upload] = TTLCache(KEPT_BYTES, KEPT_SECONDS, getsizeof=lambda x: x.size)
        self._lock = threading.Lock()

    def add(self, upload: Upload, owner: str) -> str:
        with self._lock:
            self._kept[owner, (id := uuid.uuid4().hex)] = upload
        return id

    def get(self, id: str, owner: str) -> Upload:
        with self._lock:
            if (upload := self._kept.get((owner, id))) is None:
                raise Refusal(410, "That volume has expired, or the server was restarted. Upload it again.")
            self._kept[owner, id] = upload  # starts its time afresh
        return upload

    def expire(self) -> None:
        with self._lock:
            self._kept.expire()


def self_contained(path: Path) -> Path:
    if not path.name.lower().endswith(ENDINGS) or not path.is_file():
        raise InputError(f"{path.name} cannot be read here. Send one file ending in {', '.join(ENDINGS)}.")
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    end = _HEADER_END.search(start)
    endless = start.startswith(b"NRRD") or path.suffix.lower() == ".mha"
    if _DETACHED.search(start[: end.end()] if end else start) or (endless and not end):
        raise InputError(f"{path.name} does not hold its own voxels. Save it as one whole file, and send that.")
    return path
