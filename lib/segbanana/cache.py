"""Arrays kept on disk under a key made from their inputs. Any entry may be deleted at any time.

An entry's owners are the scans that it was derived from, by their `scan_id`. Each has an empty file that names the
entry, so that one scan can be purged, and so that processes can add owners without a lock.
"""

import contextlib
import hashlib
import os
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from segbanana.atomic import atomic_path

VERSION = 1
SCRATCH_PREFIX = "segbanana-scratch-"
"""Of temporary folders that hold pixels, so that a purge finds those of a killed process."""
Arrays = Mapping[str, NDArray]
_CLAIM_SECONDS = 3600
"""A claim is made before its entry is written, so a young one may have no entry yet."""


def cache_folder() -> Path:
    return Path(os.environ.get("SEGBANANA_CACHE") or platformdirs.user_cache_dir("segbanana"))


def content_key(*parts: object) -> str:
    """SHA-256 of arrays, and of plain values by their repr."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).tobytes())
        else:
            digest.update(f"{part!r}\0".encode())
    return digest.hexdigest()


def entries(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Half-written ones too. `root` is the cache's folder for this version."""
    for kind in _listed(root):
        for path in (path for part in _listed(kind) if len(part.name) == 2 for path in _listed(part)):
            if path.suffix == ".safetensors":
                try:
                    yield path, path.stat()
                except FileNotFoundError:  # another process has removed it
                    continue


def claims(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each claim, whose folder is named after its owner, and its entry's path."""
    for claim in (claim for owner in _listed(root / "owners") for claim in _listed(owner)):
        if claim.suffix == ".claim":
            kind, _, key = claim.stem.partition(".")
            yield claim, _entry(root / kind, key)


def _listed(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def _entry(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.safetensors"


class DiskCache:
    """Safe to share between processes. A cache that cannot be read or written only costs time."""

    def __init__(self, kind: str, limit_gb: float) -> None:
        self._root = cache_folder() / f"v{VERSION}"
        self._folder = self._root / kind
        self._limit = int(limit_gb * 1e9)
        self._written = 0

    def _path(self, key: str) -> Path:
        return _entry(self._folder, key)

    def get(self, key: str, owners: Collection[str] = ()) -> Arrays | None:
        path = self._path(key)
        try:
            arrays = load(path.read_bytes())
        except (
            OSError,
            SafetensorError,
            KeyError,
            TypeError,
            ValueError,
        ):  # the last three for a type that NumPy lacks
            return None
        if not np.array_equal(arrays.pop("checksum", ()), _checksum(key, arrays)):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # unlike touch, it cannot bring back a file that was just purged
        self.claim(key, owners)
        return arrays

    def claim(self, key: str, owners: Collection[str]) -> bool:
        """Record every scan that an entry is derived from. False if that cannot be stored."""
        made = []
        try:
            for owner in owners if self._limit else ():
                if not (claim := self._root / "owners" / owner / f"{self._folder.name}.{key}.claim").exists():
                    claim.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                    claim.touch()
                    made.append(claim)
        except OSError:
            for claim in made:  # an entry with some of its owners would outlive the purge of the others
                with contextlib.suppress(OSError):
                    claim.unlink()
            return False
        return bool(self._limit)

    def put(self, key: str, arrays: Arrays, owners: Collection[str] = ()) -> None:
        """An entry without owners goes at every purge."""
        if not self.claim(key, owners):
            return
        content = save({**{n: np.ascontiguousarray(a) for n, a in arrays.items()}, "checksum": _checksum(key, arrays)})
        with contextlib.suppress(OSError):
            self._path(key).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with atomic_path(self._path(key)) as temporary:
                temporary.write_bytes(content)
        # Listing the cache is slow, so it is trimmed at the first write and then after each twentieth of its size.
        before, self._written = self._written, self._written + len(content)
        if not before or before * 20 // self._limit != self._written * 20 // self._limit:
            self._trim()

    def _trim(self) -> None:
        """Delete the entries that were used longest ago, until the cache is within its limit."""
        found = []
        for path in self._root.rglob("*.safetensors"):  # which passes over other users' folders
            with contextlib.suppress(OSError):
                stat = path.stat()
                found.append((stat.st_mtime, stat.st_size, path))
        total = 0
        for _, size, path in sorted(found, reverse=True):
            total += size
            if total > self._limit:
                with contextlib.suppress(OSError):
                    path.unlink()
        if total > self._limit:
            with contextlib.suppress(OSError):
                for claim, entry in claims(self._root):
                    if not entry.exists() and time.time() - claim.stat().st_mtime > _CLAIM_SECONDS:
                        claim.unlink()


def _checksum(key: str, arrays: Arrays) -> NDArray[np.uint8]:
    parts = (part for name in sorted(arrays) for part in (name, arrays[name]))
    return np.frombuffer(bytes.fromhex(content_key(key, *parts)), dtype=np.uint8)
