"""Arrays kept on disk under a key made from their inputs. Any entry may be deleted at any time."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from segbanana.atomic import atomic_path

VERSION = 1
Arrays = Mapping[str, NDArray]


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


class DiskCache:
    """Safe to share between processes. A cache that cannot be read or written only costs time."""

    def __init__(self, kind: str, limit_gb: float) -> None:
        self._root = cache_folder() / f"v{VERSION}"
        self._folder = self._root / kind
        self._limit = int(limit_gb * 1e9)
        self._written = 0

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.safetensors"

    def get(self, key: str) -> Arrays | None:
        path = self._path(key)
        try:
            arrays = load(path.read_bytes())
        except (OSError, SafetensorError):
            return None
        if not np.array_equal(arrays.pop("checksum", ()), _checksum(key, arrays)):
            return None
        with contextlib.suppress(OSError):
            path.touch()
        return arrays

    def put(self, key: str, arrays: Arrays) -> None:
        if not self._limit:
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
        entries = []
        for path in self._root.rglob("*.safetensors"):
            with contextlib.suppress(OSError):
                stat = path.stat()
                entries.append((stat.st_mtime, stat.st_size, path))
        total = 0
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._limit:
                with contextlib.suppress(OSError):
                    path.unlink()


def _checksum(key: str, arrays: Arrays) -> NDArray[np.uint8]:
    parts = (part for name in sorted(arrays) for part in (name, arrays[name]))
    return np.frombuffer(bytes.fromhex(content_key(key, *parts)), dtype=np.uint8)
