"""Keep the cases of a supports folder between jobs, in bounded memory, and notice when their files change."""

import hashlib
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import NDArray

from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.coverage import coverage_path
from segbanana.datasets.layout import Pair
from segbanana.datasets.scratch import Scratch
from segbanana.errors import SegBananaError
from segbanana.imaging.io import endings

RESIDENT_BYTES = 256 << 20
"""Of one folder's voxels and masks. The rest goes to scratch files."""
# The coarsest file clocks tick every two seconds, so a younger file can change and keep its times.
_SETTLED_SECONDS = 3


@dataclass(frozen=True)
class CaseSource:
    """Everything that a case is made from."""

    pair: Pair
    names: Mapping[int, str]
    modality: str | None
    ignored: str | None

    def read(self) -> SupportCase:
        pair = self.pair
        return read_case(pair.id, pair.image, pair.label, self.names, modality=self.modality, ignored=self.ignored)

    def stamp(self) -> Hashable:
        files = self.pair.image, self.pair.label, coverage_path(self.pair.label)
        return self.pair.id, *map(stamp_of, files), tuple(self.names.items()), self.modality, self.ignored


class CaseStore:
    """The cases of one folder. Their arrays are shared between jobs, and so are read-only."""

    def __init__(self) -> None:
        self._cases: dict[Hashable, SupportCase] = {}
        self._resident: dict[Hashable, int] = {}
        self._scratch = Scratch()
        self._lock = threading.Lock()

    def read(self, sources: Sequence[CaseSource]) -> list[SupportCase]:
        """Read the cases that are new or changed, and forget those that are gone."""
        with self._lock:
            # Stamped before reading: a file that changes meanwhile is then read again next time.
            wanted = {source.stamp(): source for source in sources}
            self._cases = {key: case for key, case in self._cases.items() if key in wanted}
            self._resident = {key: size for key, size in self._resident.items() if key in wanted}
            for key, source in wanted.items():
                if key not in self._cases:
                    self._cases[key] = self._kept(key, source.read())
            return [self._cases[key] for key in wanted]

    def _kept(self, key: Hashable, case: SupportCase) -> SupportCase:
        size = sum(
            each.nbytes for each in (*case.volume.channels, *(x.inside for x in case.segmentation.masks.values()))
        )
        if sum(self._resident.values()) + size <= RESIDENT_BYTES:
            self._resident[key] = size
            return _with_arrays(case, _read_only)
        try:
            return _with_arrays(case, self._scratch.store)
        except OSError as error:
            raise SegBananaError(
                f"Support {case.id}: cannot hold it in the temporary folder ({error.strerror}). "
                "Make room there, set TMPDIR to another folder, or use fewer supports."
            ) from error


def stamp_of(path: Path) -> Hashable:
    """Differs whenever the file's content may."""
    if path.suffix.lower() in endings.DETACHED:
        return object()  # the voxels are in another file
    try:
        status, content = path.stat(), None
        if time.time() - status.st_mtime < _SETTLED_SECONDS:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:  # reading the case explains it, where it matters
        return error.errno
    return path.name, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, content


def _read_only(array: NDArray) -> NDArray:
    array.flags.writeable = False
    return array


def _with_arrays(case: SupportCase, keep: Callable[[NDArray], NDArray]) -> SupportCase:
    masks = {name: replace(mask, inside=keep(mask.inside)) for name, mask in case.segmentation.masks.items()}
    volume = replace(case.volume, voxels=keep(case.volume.voxels), others=tuple(map(keep, case.volume.others)))
    return replace(case, volume=volume, segmentation=replace(case.segmentation, masks=masks))
