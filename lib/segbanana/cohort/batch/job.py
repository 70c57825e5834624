"""What a worker is told: the batch's job, and one case of it. Both travel as JSON."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from segbanana.settings import Settings

Voxel = tuple[int, ...]
LONGEST_STEM = 60
"""In bytes. Windows allows a whole path 260 characters."""
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\..*)?|.*\.(frame-\d+|seg)", re.IGNORECASE)


class Options(BaseModel, frozen=True):
    """Those of `segment` that may differ from case to case."""

    series: str | None = None
    frame: int | Literal["all"] | None = None
    absent: dict[str, list[int]] = {}
    clicks: list[tuple[str, Voxel, bool]] = []
    boxes: list[tuple[str, Voxel, Voxel] | tuple[str, Voxel, Voxel, bool]] = []


class Case(BaseModel, frozen=True):
    name: str
    source: str
    """Where it is listed, in words that name no patient. Its paths may, so they are never shown or stored."""
    image: Path
    drawn: Path | None = None
    options: Options = Options()
    fault: str | None = None
    """Why its row of the table cannot be used."""

    @property
    def is_guided(self) -> bool:
        return bool(self.drawn or self.options.clicks or self.options.boxes)

    @property
    def stem(self) -> str:
        """Of its files: the name, if every system takes that. Otherwise a hash keeps it apart from all others."""
        safe = re.sub(r"[^\w.+ ()-]", "_", self.name).encode()[:LONGEST_STEM].decode(errors="ignore").strip(". -")
        if safe == self.name and not _RESERVED.fullmatch(safe):
            return safe
        return f"{safe.replace('.', '_')}_{hashlib.sha256(self.name.encode()).hexdigest()[:8]}"


class Job(BaseModel, frozen=True):
    """Paths are absolute, since a worker may have another working folder."""

    version: str
    run: str
    """Differs for each start of the command."""
    output: Path
    values: dict[str, Any]
    """Of the settings. Each worker validates them anew, so that its own machine's ban on hosted engines holds."""
    weights: list[str] = []
    """The models' revisions."""
    guided_weights: list[str] = []
    """The same, of models that only the cases with guidance of their own may load."""
    supports: Path | None = None
    model: Path | None = None
    model_key: str = ""
    """Of the model as it was when the batch began."""
    channel: int | None = None
    channels: int = 1
    """How many a case may have. Above 1, the files beside a case's image count as part of it."""
    labels: list[str] = []
    target: str | None = None
    skills: Path | None = None
    slices: tuple[int, int] | None = None
    plane: str = "auto"
    ending: str | None = None
    overwrite: bool = False
    checks: bool = False
    """Whether each case's `drawn` is a finished mask, which is checked and not segmented."""
    error_map: bool = False

    @property
    def settings(self) -> Settings:
        return Settings(**self.values)
