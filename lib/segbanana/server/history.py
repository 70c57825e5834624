"""Every label that a case has had, with its author and time."""

import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from segbanana.atomic import atomic_path
from segbanana.datasets.case import Origin
from segbanana.errors import SegBananaError


class Version(BaseModel):
    format: Literal[1] = 1
    number: int
    ending: str
    sha256: str
    author: str
    time: str
    names: dict[int, str]
    coverage: dict[str, Any] | None
    """The "labels" of its coverage file. None where a label that was copied in had none."""
    series: str | None = None
    """The UID of the DICOM SEG that holds it in the archive."""
    origin: Origin | None = None


class History:
    """A version is pending from when it is recorded until it has become the case's `final` label."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def versions(self, case: str) -> list[Version]:
        return sorted(map(_read, (self._folder / case).glob("[!.]*.json")), key=lambda version: version.number)

    def file(self, case: str, version: Version) -> Path:
        return self._folder / case / f"{version.number}{version.ending}"

    def record(self, case: str, content: bytes, ending: str, when: float, **facts: Any) -> Version:
        version = Version(
            number=max((each.number for each in self.versions(case)), default=0) + 1,
            ending=ending,
            sha256=hashlib.sha256(content).hexdigest(),
            time=datetime.fromtimestamp(when, UTC).isoformat(timespec="seconds"),
            **facts,
        )
        write_whole(self.file(case, version), content)
        write_whole(self._folder / case / f"{version.number}.pending", version.model_dump_json(indent=1).encode())
        return version

    def confirm(self, case: str, version: Version) -> None:
        pending = self._folder / case / f"{version.number}.pending"
        os.replace(pending, pending.with_suffix(".json"))

    def pending(self) -> list[tuple[str, Version]]:
        return [(path.parent.name, _read(path)) for path in sorted(self._folder.glob("*/[!.]*.pending"))]

    def retire(self, case: str) -> None:
        """Keep a removed case's versions apart from those of a later scan with its id."""
        if (folder := self._folder / case).is_dir():
            retired = self._folder.with_name("removed") / f"{case} {datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
            retired.parent.mkdir(exist_ok=True)
            folder.rename(retired)


def write_whole(path: Path, content: bytes) -> None:
    """Flushed before it is renamed, so that not even a power cut leaves half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _read(path: Path) -> Version:
    try:
        return Version.model_validate_json(path.read_bytes())
    except ValidationError:
        raise SegBananaError(f"{path}: it is damaged, or from a newer SegBanana. Restore it, or upgrade.") from None
