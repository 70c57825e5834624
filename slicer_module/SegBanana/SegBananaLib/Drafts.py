"""Unsubmitted work on a study's cases, kept on this computer, so that it outlives a crash of Slicer or the server."""

from __future__ import annotations

import hashlib
import json
import math
import os
import threading
import zipfile
import zlib
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .Case import Case
from .Errors import SegBananaError
from .Mask import Mask
from .Record import TAG
from .Segments import TERMINOLOGY, tagOf, writeMask
from .Task import inBackground

VERSION = 1


@dataclass(frozen=True)
class Draft:
    facts: dict[str, Any]
    masks: list[Mask]

    @classmethod
    def of(cls, case: Case) -> Draft:
        segments = [
            {
                "id": each,
                "name": name,
                "colour": case.segmentation.GetSegmentation().GetSegment(each).GetColor(),
                "tags": {key: tag for key in (TAG, TERMINOLOGY) if (tag := tagOf(case.segmentation, each, key))},
            }
            for each, name in case.names.items()
        ]
        shown = {each["tags"].get(TAG) for each in segments}
        revisions = [each for each in case.record.revisions if each["id"] in shown]
        facts = {"version": VERSION, "case": case.record.case, "segments": segments, "revisions": revisions}
        return cls(json.loads(json.dumps(facts)), [case.mask(each) for each in case.names])

    def equals(self, other: Draft) -> bool:
        return self.facts == other.facts and all(map(Mask.equals, self.masks, other.masks))

    def restore(self, case: Case) -> None:
        """Into an empty segmentation. The draft's own base version comes back too, so Submit notices a colleague's."""
        segmentation = case.segmentation.GetSegmentation()
        for each, mask in zip(self.facts["segments"], self.masks):
            segmentation.AddEmptySegment(each["id"], each["name"], each["colour"])
            writeMask(case.segmentation, each["id"], mask, case.grid)
            for key, tag in each["tags"].items():
                segmentation.GetSegment(each["id"]).SetTag(key, tag)
        case.record.case, case.record.revisions = self.facts["case"], self.facts["revisions"]
        case.record.save()


class Drafts:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._seen: dict[str, Draft] = {}
        """By segmentation node."""
        self._due: dict[Path, Draft | None] = {}

    def has(self, study: str, caseId: str) -> bool:
        """Safe on a thread."""
        self._write(path := self._path(study, caseId))
        return path.exists()

    def settle(self, case: Case) -> None:
        """The case as it is now needs no draft: it has just been opened."""
        self._seen = {**dict(list(self._seen.items())[-2:]), case.segmentation.GetID(): Draft.of(case)}

    def keep(self, case: Case) -> Future[None] | None:
        """Save the case, if it has changed."""
        if not (case.record.case and case.segmentation and case.names):
            return None
        before = self._seen.get(case.segmentation.GetID())
        self.settle(case)
        draft = self._seen[case.segmentation.GetID()]
        return None if before and before.equals(draft) else self._queue(case, draft)

    def drop(self, case: Case, submitted: Draft) -> None:
        """Unless the case was edited while it was being submitted."""
        self.settle(case)
        now = self._seen[case.segmentation.GetID()]
        isSame = len(now.masks) == len(submitted.masks) and all(map(Mask.equals, now.masks, submitted.masks))
        self._queue(case, None if isSame else now)

    def read(self, study: str, caseId: str) -> Draft | None:
        """Safe on a thread."""
        path = self._path(study, caseId)
        self._write(path)
        if not path.exists():
            return None
        try:
            with np.load(path) as stored:
                facts = json.loads(stored["facts"].tobytes())
                if facts["version"] != VERSION:
                    raise SegBananaError(f"The draft of {caseId} is from a newer SegBanana. Update the module.")
                return Draft(facts, [_unpacked(stored, n) for n in range(len(facts["segments"]))])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            aside = path.replace(path.with_suffix(".damaged"))
            raise SegBananaError(
                f"The draft of {caseId} is damaged, and is now {aside}. Open the case again."
            ) from None

    def _queue(self, case: Case, draft: Draft | None) -> Future[None]:
        assert case.record.case
        path, done = self._path(case.record.case["study"], case.record.case["id"]), Future[None]()
        self._due[path] = draft
        inBackground(lambda: self._write(path), done)
        return done

    def _write(self, path: Path) -> None:
        """Whatever is newest, so that the order of the threads does not matter."""
        with self._lock:
            if path not in self._due:
                return
            if (draft := self._due.pop(path)) is None:
                path.unlink(missing_ok=True)
                return
            arrays: dict[str, Any] = {"facts": np.frombuffer(json.dumps(draft.facts).encode(), np.uint8)}
            for number, mask in enumerate(draft.masks):
                arrays[f"place{number}"] = np.array([mask.startIjk, mask.inside.shape])
                arrays[f"voxels{number}"] = np.packbits(mask.inside.ravel(order="F"))
            self._folder.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".part").open("wb") as file:
                np.savez_compressed(file, **arrays)
                file.flush()
                os.fsync(file.fileno())
            path.with_suffix(".part").replace(path)

    def _path(self, study: str, caseId: str) -> Path:
        return self._folder / (hashlib.sha256(json.dumps([study, caseId]).encode()).hexdigest()[:32] + ".npz")


def _unpacked(stored: Any, number: int) -> Mask:
    start, shape = stored[f"place{number}"].tolist()
    return Mask(
        tuple(start), np.unpackbits(stored[f"voxels{number}"])[: math.prod(shape)].view(bool).reshape(shape, order="F")
    )
