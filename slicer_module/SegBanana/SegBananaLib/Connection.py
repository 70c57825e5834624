"""One server, and what it already holds: uploaded scans and their sessions."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import slicer

from .Client import Client
from .Errors import SegBananaError, ServerError
from .Grid import Grid
from .Labels import Label, nameKey
from .Nrrd import encodeVolume
from .Record import Record
from .Task import Steps, Task, inBackground
from .Volumes import Node, voxelsOn

API_REVISION = 2


@dataclass
class Thread:
    """A line of jobs, in which the server goes on from the last, and sends only what has changed since."""

    session: str | None = None
    scan: dict[str, str] = field(default_factory=dict)
    job: str = ""
    labels: list[Label] = field(default_factory=list)
    initial: bytes = b""
    strokes: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Remote:
    """A scan as the server has it."""

    stamp: tuple[Any, ...]
    volume: str | None = None
    runs: Thread = field(default_factory=Thread)
    brush: Thread = field(default_factory=Thread)


class Connection:
    def __init__(self, client: Client, capabilities: dict[str, Any], study: str) -> None:
        self.client, self.capabilities = client, capabilities
        self.study = study
        """The address; for a local server, whose port changes, its folder."""
        self._remotes: dict[str, Remote] = {}
        self.doubtRoutes: dict[str, str] = {}
        """By revision, where its doubtful regions can be fetched."""

    @property
    def isCurrent(self) -> bool:
        return self.capabilities.get("api_revision", 1) >= API_REVISION

    def require(self, ability: str) -> None:
        if not self.isCurrent:
            raise SegBananaError(
                f"This server is too old to {ability}. Ask whoever runs it to upgrade SegBanana there."
            )

    def prepare(self, scan: dict[str, Any]) -> None:
        """Have the server get ready for a mark while the user looks. If that fails, the mark merely takes longer."""
        if self.isCurrent:
            inBackground(lambda: self.client.call("POST", "/prepare", json=scan), Future())

    @property
    def studyValues(self) -> dict[str, int]:
        return {nameKey(label["name"]): label["value"] for label in self.capabilities["labels"]}

    def isHosted(self, engine: str) -> bool:
        offered = {each["name"]: each["hosted"] for each in self.capabilities["engines"]}
        if engine not in offered:
            raise SegBananaError(f"This server does not offer the {engine} engine. Choose {' or '.join(offered)}.")
        return offered[engine]

    def remote(self, record: Record) -> Remote:
        volume = record.volume
        stamp = (volume.GetImageData().GetMTime(), record.grid.shape, record.grid.ijkToRas.tobytes())
        remote = self._remotes.get(volume.GetID())
        if remote is None or remote.stamp != stamp:
            remote = self._remotes[volume.GetID()] = Remote(stamp)
        for other in self._remotes.values():
            if other is not remote:  # or every case of the day would stay in memory
                other.runs.job, other.runs.labels, other.brush = "", [], Thread()
        return remote

    def caseOf(self, record: Record) -> dict[str, Any] | None:
        """The case of this study that the volume is, unless its voxels were changed since."""
        case = record.case
        return case if case and case["study"] == self.study and case["checksum"] == checksum(record.volume) else None

    def isStranger(self, record: Record) -> bool:
        """Whether the volume came from another study."""
        return bool(record.case and record.case["study"] != self.study)

    def note(self, record: Record, described: dict[str, Any], version: int, coverage: dict[str, Any]) -> None:
        record.case = {
            "study": self.study,
            "id": described["case"],
            "checksum": checksum(record.volume),
            "sameOrder": Grid.fromJson(described["geometry"]).equals(record.grid),
            "version": version,
            "coverage": coverage,
        }
        record.save()

    def refresh(self) -> Steps:
        self.capabilities = yield lambda: self.client.call("GET", "/capabilities")

    def withUpload(self, task: Task, record: Record, use: Callable[[str], Any]) -> Steps:
        """Call `use` with the id of the scan's upload. It is sent once, and again only if the server has lost it."""
        remote = self.remote(record)
        if known := remote.volume:
            try:
                return (yield lambda: use(known))
            except ServerError as error:
                if error.status != 410:
                    raise
        remote.volume = remote.runs.session = remote.brush.session = None
        task.report("Sending the scan")
        voxels = voxelsOn(record.volume, record.grid)
        remote.volume = fresh = yield lambda: self.client.upload(encodeVolume(voxels, record.grid))
        return (yield lambda: use(fresh))


def checksum(volume: Node) -> int:
    """The same whichever way the slices run."""
    stamp = volume.GetImageData().GetMTime()
    if stamp not in _checksums:
        slices = slicer.util.arrayFromVolume(volume)
        _checksums[stamp] = sum(zlib.crc32(np.ascontiguousarray(each).data) for each in slices)
    return _checksums[stamp]


_checksums: dict[int, int] = {}
"""By VTK's time of modification, which no two images share."""
