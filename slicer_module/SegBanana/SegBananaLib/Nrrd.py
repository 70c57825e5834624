"""The files that go to and from the server. Slicer's own readers and writers would hold the main thread."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .Errors import SegBananaError
from .Grid import FLIP_RAS_LPS, Grid
from .Labels import Label
from .Mask import Mask, around

LABEL_TYPES = {"uint8": "u1", "uchar": "u1", "unsigned char": "u1", "uint16": "u2", "unsigned short": "u2"}
LABEL_TYPES.update({"uint32": "u4", "unsigned int": "u4"})


def encodeVolume(voxels: np.ndarray, grid: Grid) -> bytes:
    """`voxels` is [i, j, k], or [i, j, k, colour]."""
    return _encode(voxels, grid, {3: "RGB-color", 4: "RGBA-color"}.get(voxels.shape[-1], "list"), {})


def encodeLabels(labels: Sequence[Label], grid: Grid, cropped: bool = False) -> bytes:
    """A .seg.nrrd, with a further layer wherever labels overlap. If `cropped`, of the box around them alone."""
    dtype = np.min_scalar_type(max(label.value for label in labels))
    part = around(label.mask for label in labels) if cropped else grid.box
    start = [side.start for side in part]
    grid = Grid(tuple(x.stop - x.start for x in part), np.c_[grid.ijkToRas[:, :3], grid.ijkToRas @ [*start, 1]])
    layers = [np.zeros(grid.shape, dtype, order="F")]
    fields = {}
    for index, label in enumerate(labels):
        inside = label.mask.inside
        box = Mask(tuple(np.subtract(label.mask.startIjk, start) * bool(inside.size)), inside).box
        free = next((number for number, layer in enumerate(layers) if not layer[box][inside].any()), len(layers))
        if free == len(layers):
            layers.append(np.zeros(grid.shape, dtype, order="F"))
        layers[free][box][inside] = label.value
        segment = {
            "ID": f"Segment_{label.value}",
            "Name": " ".join(label.name.split()).replace("\\", "\\\\"),  # a line break would end the field
            "Color": " ".join(f"{part:.6g}" for part in label.colour),
            "LabelValue": str(label.value),
            "Layer": str(free),
        }
        fields.update({f"Segment{index}_{key}": text for key, text in segment.items()})
    return _encode(np.stack(layers, axis=-1) if len(layers) > 1 else layers[0], grid, "list", fields)


def decodeLabels(segNrrd: bytes, grid: Grid) -> list[Label]:
    """The segments of a .seg.nrrd as the server writes one: unsigned, little-endian, in LPS and compressed."""
    try:
        header, data = segNrrd.split(b"\n\n", 1)
        fields = dict(re.findall(r"^([^#:\n]+):[= ](.*)$", header.decode(), re.MULTILINE))
        if (fields["space"], fields.get("endian", "little")) != ("left-posterior-superior", "little"):
            raise ValueError("another layout")
        shape = [int(size) for size in fields["sizes"].split()][-3:]
        voxels = np.frombuffer(gzip.decompress(data), "<" + LABEL_TYPES[fields["type"]])
        layers = voxels.reshape((-1, *shape), order="F")
        vectors = re.findall(r"\((.*?)\)", fields["space directions"] + fields["space origin"])
        ijkToLps = np.r_[np.array([vector.split(",") for vector in vectors], dtype=float).T, [[0, 0, 0, 1]]]
        labels: list[Label] = []
        while (key := f"Segment{len(labels)}_") + "Name" in fields:
            value, colour = int(fields[key + "LabelValue"]), tuple(map(float, fields[key + "Color"].split()))
            mask = Mask.crop(layers[int(fields[key + "Layer"])] == value).movedTo(grid, FLIP_RAS_LPS @ ijkToLps)
            if mask is None:
                raise SegBananaError("The server sent a segmentation of another scan. Open the case again.")
            terminology = fields.get(key + "Tags", "").partition("TerminologyEntry:")[2].partition("|")[0]
            labels.append(Label(fields[key + "Name"].replace("\\\\", "\\"), value, colour, mask, terminology))
    except (ValueError, LookupError, OSError, EOFError, zlib.error):
        raise SegBananaError("The server sent a segmentation that this module cannot read. Try again.") from None
    return labels


def _encode(voxels: np.ndarray, grid: Grid, fourthKind: str, fields: Mapping[str, str]) -> bytes:
    extra = voxels.ndim - 3
    stored = np.moveaxis(voxels, 3, 0) if extra else voxels
    ijkToLps = FLIP_RAS_LPS @ grid.ijkToRas
    lines = [
        "NRRD0004",
        "type: " + {"float32": "float", "float64": "double"}.get(stored.dtype.name, stored.dtype.name),
        f"dimension: {stored.ndim}",
        "space: left-posterior-superior",
        "sizes: " + " ".join(map(str, stored.shape)),
        "space directions: " + "none " * extra + " ".join(_vector(ijkToLps[:3, axis]) for axis in range(3)),
        "kinds: " + f"{fourthKind} " * extra + "domain domain domain",
        "endian: little",
        "encoding: gzip",
        "space origin: " + _vector(ijkToLps[:3, 3]),
        *(f"{key}:={text}" for key, text in fields.items()),
    ]
    data = stored.astype(stored.dtype.newbyteorder("<"), copy=False).tobytes(order="F")
    return "\n".join([*lines, "", ""]).encode() + gzip.compress(data, compresslevel=1, mtime=0)


def _vector(numbers: Iterable[float]) -> str:
    return "(" + ",".join(repr(float(number)) for number in numbers) + ")"
