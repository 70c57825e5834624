"""Arrays kept in nameless temporary files, so that the system can drop them from memory and fetch them again."""

import tempfile
import weakref
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# Each mapping holds a file descriptor, and macOS allows a process 256, so arrays share files.
FILE_BYTES = 1 << 29
_ALIGNMENT = 64


class Scratch:
    """A file goes when the last array in it does, or when the process ends."""

    def __init__(self) -> None:
        self._mapped: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._used = 0
        self._close: Callable[[], object] = lambda: None

    def store(self, array: NDArray) -> NDArray:
        """A read-only copy of `array`. Raises OSError where the disk has no room."""
        if not array.size:
            return array
        if np.isfortran(array):
            return self.store(array.T).T
        if self._used + array.nbytes > self._mapped.size:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            close = weakref.finalize(self, file.close)
            file.truncate(max(FILE_BYTES, array.nbytes))
            self._mapped, self._used = np.memmap(file, mode="r"), 0
            self._close()  # the full file's mapping has a descriptor of its own
            self._file, self._close = file, close
        # Not through the mapping: there a full disk kills the process.
        offset = self._file.seek(self._used)
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        self._used += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
        return np.ndarray(array.shape, array.dtype, self._mapped, offset)
