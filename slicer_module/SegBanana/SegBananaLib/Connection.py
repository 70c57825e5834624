"""One server, and what it already holds: uploaded scans and their sessions."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer

from .Client import Client
from .Errors import SegBananaError, ServerError
from .Grid import Grid
from .Labels import nameKey
from .Nrrd import encodeVolume
from .Record import Record
from .Task import Steps, Task
from .Volumes import Node, voxelsOn


@dataclass
class Remote:
    """A scan as the server has it."""

    stamp: tuple[Any, ...]
    volume: str | None = None
    session: str | None = None


class Connection:
    def __init__(self, client: Client, capabilities: dict[str, Any], study: str) -> None:
        self.client, self.capabilities = client, capabilities
        self.study = study
        """The address; for a local server, whose port changes, its folder."""
        self._remotes: dict[str, Remote] = {}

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
        return remote

    def caseOf(self, record: Record) -> dict[str, Any] | None:
        """The case of this study that the volume is, unless its voxels were changed since."""
        case = record.case
        return case if case and case["study"] == self.study and case["checksum"] == checksum(record.volume) else None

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
        remote.volume = remote.session = None
        task.report("Sending the scan")
        voxels = voxelsOn(record.volume, record.grid)
        remote.volume = fresh = yield lambda: self.client.upload(encodeVolume(voxels, record.grid))
        return (yield lambda: use(fresh))


def checksum(volume: Node) -> int:
    """The same whichever way the slices run."""
    return sum(zlib.crc32(np.ascontiguousarray(each).data) for each in slicer.util.arrayFromVolume(volume))
