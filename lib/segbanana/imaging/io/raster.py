"""What every format's reader returns, before it is judged as a scan or as a labelmap."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from nibabel.nifti1 import Nifti1Header
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.volume import Volume

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse."""
_FLAT = 1e-3
"""A voxel is flat if its volume is at most this share of a box with the same sides."""


class Unusable(Exception):
    """The cause and the remedy. Whoever knows the file's name puts it in front."""

    def __init__(self, message: str, *, quoted: str = "") -> None:
        """`quoted` is a part of the message that came from the user's files, and so may name the patient."""
        super().__init__(message)
        self.quoted = quoted


class DicomSource(Protocol):
    """What code outside dicom/ may know of the series that a scan was read from."""

    @property
    def key(self) -> str: ...
    @property
    def modality(self) -> str: ...
    @property
    def private(self) -> frozenset[str]: ...


@dataclass(frozen=True, eq=False)
class Header:
    """How a source stated its geometry, so that a writer can state it the same way."""

    grid: Grid
    two_dimensional: bool = False
    nifti: Nifti1Header | None = None
    rival: Grid | None = None
    """Where other programs put the same voxels: by a NIfTI's other form, or without a tilt or a unit."""
    dicom: DicomSource | None = None
    slice_positions: NDArray | None = None
    """As in `Volume`."""
    frames: int = 1
    exif_orientation: int = 1

    @property
    def private(self) -> frozenset[str]:
        """The patient's names and ids, which no message may show."""
        return self.dicom.private if self.dicom else frozenset()

    @classmethod
    def of(cls, volume: Volume) -> "Header":
        # A volume copied onto another grid still carries the old header.
        if isinstance(volume.header, cls) and volume.header.grid.matches(volume.grid):
            return volume.header
        return cls(volume.grid, two_dimensional=not volume.grid.physical and volume.grid.shape[2] == 1)

    @property
    def dimension(self) -> int:
        """2 where the source was 2D and a 2D file can hold its geometry, else 3."""
        return 2 if self.two_dimensional and not self.grid.ijk_to_lps[2, [0, 1, 3]].any() else 3


@dataclass(frozen=True, eq=False)
class Raster:
    array: NDArray
    """[i, j, k, n], where n counts channels, frames or layers."""
    header: Header
    colour: bool = False
    """Whether the channels are red, green and blue."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """Free key and value pairs, where Slicer keeps its segments."""
    warnings: tuple[str, ...] = ()
    channels: int = 1
    """Above 1 for colour, and where there are frames as well. Along the last axis, frames change fastest."""
    names: Mapping[int, str] = field(default_factory=dict)
    """Of a labelmap's values, where its header has them."""

    @property
    def frames(self) -> int:
        return int(self.array.shape[3]) // self.channels

    @property
    def grid(self) -> Grid:
        return self.header.grid


def with_four_axes(array: NDArray, spatial: int) -> NDArray:
    """`array`, whose first `spatial` axes are space, as [i, j, k, n] in this machine's byte order."""
    if array.size == 0:
        raise Unusable("it holds no voxels. Export it again.")
    if array.dtype.kind not in "buif":
        raise Unusable(f"its voxels are {array.dtype.name}, not real numbers. Export the magnitude image.")
    array = array.astype(np.uint8 if array.dtype.kind == "b" else array.dtype.newbyteorder("="), copy=False)
    return array.reshape((*array.shape[:spatial], *[1] * (3 - spatial), -1), order="F")


def in_8_bits(colours: NDArray) -> NDArray:
    """Scaled by the brightest value, since 12-bit cameras fill only the bottom of 16 bits."""
    if colours.dtype == np.uint8:
        return colours
    return np.asarray(np.rint(colours * np.float32(255 / max(int(colours.max()), 255))), dtype=np.uint8)


def grid_of(array: NDArray, ijk_to_lps: NDArray, *, two_dimensional: bool = False) -> Grid:
    """The grid that a header describes, refused if it places voxels nowhere."""
    matrix = np.array(ijk_to_lps, dtype=np.float64)
    if array.shape[2] == 1 and not matrix[:3, 2].any():  # one slice needs no thickness
        normal = np.cross(matrix[:3, 0], matrix[:3, 1])
        matrix[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    if not np.isfinite(matrix).all() or abs(np.linalg.det(matrix[:3, :3])) <= _FLAT * spacing.prod():
        raise Unusable("its header's spacing or orientation is zero, flat or not a number. Export it again.")
    i, j, k = array.shape[:3]
    return Grid((i, j, k), matrix, physical=not (two_dimensional and np.array_equal(matrix, np.eye(4))))
