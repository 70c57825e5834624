"""NRRD. pynrrd parses it, but its headers are ASCII and dated, so their text is read and written here."""

import gzip
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.io import limits
from segbanana.imaging.io.raster import Header, Raster, Unusable, grid_of, with_four_axes
from segbanana.imaging.io.units import NO_VOXEL_SIZE, in_millimetres, millimetres

_SIGNS_TO_LPS = {
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
}
_FLOAT_TYPES = {"float32": "float", "float64": "double"}
_SPACE_KINDS = ("domain", "space", "???", "none")
_COLOUR_KINDS = ("rgb-color", "rgba-color", "3-color", "4-color", "vector")


def read(path: Path, admit: limits.Admit) -> Raster:
    with path.open("rb") as file:
        header = nrrd.read_header(_header_lines(file))
        limits.check_voxels(header["sizes"])
        limits.check_labels(sum(bool(re.fullmatch(r"Segment\d+_ID", key)) for key in header))
        kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * header["dimension"])]
        steps = _steps(header, header["dimension"])
        space = [axis for axis in range(header["dimension"]) if kinds[axis] in _SPACE_KINDS and axis in steps][:3]
        if not header.keys() & {"data file", "datafile"}:
            admit([int(header["sizes"][axis]) for axis in space], path.stat().st_size)
        array = nrrd.read_data(header, file, str(path))
    if len(space) < 2:
        raise Unusable("it has fewer than two axes in space. Give a 2D image or a 3D scan.")
    others = [axis for axis in range(array.ndim) if axis not in space]
    others.sort(key=lambda axis: kinds[axis] not in (*_SPACE_KINDS, "time", "list"))  # frames, then channels
    sizes = [array.shape[axis] for axis in others]
    array = with_four_axes(array.transpose(space + others), len(space))

    matrix = np.eye(4)
    matrix[:3, :3] = 0
    for column, axis in enumerate(space):
        matrix[:3, column] = steps[axis] if "space directions" in header else np.eye(3)[column] * steps[axis]
    if len(space) == 2 and not matrix[2].any():
        matrix[2, 2] = 1
    matrix[:3, 3] = _three(header.get("space origin", ()))
    matrix = np.diag([*_SIGNS_TO_LPS.get(header.get("space", "").lower().removesuffix("-time"), (1, 1, 1)), 1]) @ matrix

    flat = len(space) == 2
    colour = array.dtype == np.uint8 and sizes[-1:] in ([3], [4]) and kinds[others[-1]] in _COLOUR_KINDS
    channels = sizes[-1] if colour else math.prod(sizes[1:]) if math.prod(sizes[:1]) > 1 else 1
    fields = {key: _unescape(value) for key, value in header.items() if isinstance(value, str)}
    warnings: tuple[str, ...] = ()
    if not flat and "space directions" not in header:
        warnings = ("the header gives no orientation, so left and right may be swapped; LPS was assumed.",)
    if not flat and not header.keys() & {"space directions", "spacings"}:
        warnings += (NO_VOXEL_SIZE,)
    units = header.get("space units") or [unit for axis, unit in enumerate(header.get("units", ())) if axis in space]
    scale = np.array([*map(millimetres, units[:3]), 1, 1, 1][:3])
    stated = in_millimetres(Header(grid_of(array, matrix, two_dimensional=flat), flat), scale)
    return Raster(array, stated, colour, fields, warnings, channels)


def _header_lines(file: BinaryIO) -> Iterator[str]:
    for line in iter(file.readline, b""):
        try:
            yield line.decode()
        except UnicodeDecodeError:
            yield line.decode("latin-1")  # Slicer before version 5


def _steps(header: Mapping[str, Any], axes: int) -> dict[int, Any]:
    """For each axis that may lie in space, its step: a vector, or only a length where the header has no more."""
    if "space directions" not in header:
        return dict(enumerate(np.nan_to_num(header.get("spacings", np.ones(axes)), nan=1.0)))
    steps = enumerate(header["space directions"])
    return {axis: _three(step) for axis, step in steps if step is not None and not np.isnan(step).all()}


def _three(vector: Any) -> list[float]:
    return [*vector, 0.0, 0.0, 0.0][:3]


def _unescape(text: str) -> str:
    return re.sub(r"\\([n\\])", lambda match: "\n" if match[1] == "n" else "\\", text)


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\r", " ").replace("\n", "\\n")


def encode(values: NDArray, grid: Grid, fields: Mapping[str, str] | None = None) -> bytes:
    """`values` is [i, j], [i, j, k] or [layer or frame, i, j, k]."""
    axes, has_layers = min(values.ndim, 3), values.ndim == 4
    steps = [nrrd.format_vector(step) for step in grid.ijk_to_lps[:axes, :axes].T]
    lines = [
        "NRRD0004",
        f"type: {_FLOAT_TYPES.get(values.dtype.name, values.dtype.name)}",
        f"dimension: {values.ndim}",
        "space: left-posterior-superior" if axes == 3 else "space dimension: 2",
        f"sizes: {' '.join(map(str, values.shape))}",
        f"space directions: {' '.join(['none'] * has_layers + steps)}",
        f"kinds: {' '.join(['list'] * has_layers + ['domain'] * axes)}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {nrrd.format_vector(grid.ijk_to_lps[:axes, 3])}",
        *(f"{key}:={_escape(value)}" for key, value in (fields or {}).items()),
    ]
    data = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes(order="F")
    return "\n".join([*lines, "", ""]).encode() + gzip.compress(data, compresslevel=6, mtime=0)
