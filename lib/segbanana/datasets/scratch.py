"""Arrays kept in nameless temporary files, so that the system can drop them from memory and fetch them again."""

import mmap
import tempfile
import weakref

import numpy as np
from numpy.typing import NDArray

# Each mapping holds a file descriptor, and macOS allows a process 256, so arrays share files.
FILE_BYTES = 1 << 29
_ALIGNMENT = 64


class Scratch:
    """A file goes when the last array in it does, or when the process ends."""

    def __init__(self) -> None:
        self._current: _File | None = None

    def store(self, array: NDArray) -> NDArray:
        """A read-only copy of `array`. Raises OSError where the disk has no room."""
        if not array.size:
            return array
        if self._current is None or self._current.free < array.nbytes:
            self._current = _File(max(FILE_BYTES, array.nbytes))
        return self._current.append(array)


class _File:
    def __init__(self, size: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)  # the mapping has a descriptor of its own
        self._file.truncate(size)
        self._mapping = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        self._used = 0

    @property
    def free(self) -> int:
        return len(self._mapping) - self._used

    def append(self, array: NDArray) -> NDArray:
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.append(array.T).T
        # Not through the mapping: there a full disk kills the process.
        offset = self._file.seek(self._used)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return np.ndarray(array.shape, array.dtype, self._mapping, offset)
