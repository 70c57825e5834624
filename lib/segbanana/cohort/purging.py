"""Show what the cache holds, and remove what was derived from a scan."""

import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from segbanana.cache import SCRATCH_PREFIX, VERSION, cache_folder, claims, entries
from segbanana.cohort.export import Export
from segbanana.errors import SegBananaError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.series import read_stack
from segbanana.imaging.io.opening import blaming, decoding, open_raster
from segbanana.imaging.io.raster import Raster, Unusable
from segbanana.imaging.io.volumes import checked, intensities_of
from segbanana.imaging.volume import Volume

_IN_USE_SECONDS = 60
"""A scratch folder lives while one file is decoded."""


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    owners: frozenset[str]

    @property
    def kind(self) -> str:
        return self.path.parent.parent.name


def contents() -> list[Entry]:
    owners: dict[Path, set[str]] = {}
    with _explained():
        found = list(entries(_root()))  # first: an entry is claimed before it is written
        for claim, path in claims(_root()):
            owners.setdefault(path, set()).add(claim.parent.name)
    return [Entry(path, status.st_size, frozenset(owners.get(path, ()))) for path, status in found]


def owners_in(scan: Path) -> tuple[set[str], int]:
    """One for every series, channel and frame, since a run may have read any; and how many parts are unreadable."""
    owners, damaged = set[str](), 0
    with blaming(scan, "scan"), decoding():
        export = Export.of(scan, lambda: None) if scan.is_dir() else Export()
        for series in (series for study in export.studies for series in export.series_of(study)):
            damaged += series.damaged
            try:
                with decoding():
                    owners |= _owners(read_stack(series.stack))
            except Unusable:  # it must not keep the patient's other series in the cache
                damaged += not series.damaged
        if not owners:  # one file, or else this explains what is wrong with the folder
            owners = _owners(open_raster(scan))
    # The cache files all that comes from a case under its first channel, or under the one that was picked.
    for file in set(channel_files(scan).values()) - {scan}:
        try:
            owners |= _owners(open_raster(file))
        except Unusable:
            damaged += 1
    return owners, damaged + len(export.unreadable)


def _owners(raster: Raster) -> set[str]:
    owners = set()
    for channel in (*range(raster.channels), *[None] * raster.colour):
        for array in Choice(channel=channel).pick(raster, every_frame=True).values():
            with suppress(Unusable):  # a blank frame was never segmented
                owners.add(scan_id(checked(Volume(intensities_of(array), raster.grid)).voxels))
    return owners


def purge(owners: Collection[str] | None) -> list[Entry]:
    """Remove the entries of these owners, or with None all. Those without an owner go too: they may be anyone's."""
    gone = [x for x in contents() if owners is None or not x.owners or not x.owners.isdisjoint(owners)]
    paths = {entry.path for entry in gone}
    with _explained():
        for path in paths:
            path.unlink(missing_ok=True)
        # Last, so that a purge that was cut short can be run again.
        for claim, path in list(claims(_root())):
            if path in paths or owners is None or claim.parent.name in owners:
                claim.unlink(missing_ok=True)
                with suppress(OSError):  # it holds other claims
                    claim.parent.rmdir()
    for folder in Path(tempfile.gettempdir()).glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):  # it is another user's
            if time.time() - folder.stat().st_mtime > _IN_USE_SECONDS:
                shutil.rmtree(folder)
    return gone


def _root() -> Path:
    return cache_folder() / f"v{VERSION}"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SegBananaError(
            f"{error.filename}: {error.strerror}, so part of the cache was left as it is.\n"
            "Stop other SegBanana runs, and try again as the user who owns that folder."
        ) from error
