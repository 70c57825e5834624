"""Turn a DICOM series into one file that holds its voxels and geometry, and nothing else from its headers."""

import io

import nrrd
import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.io import nifti
from segbanana.imaging.io.dicom.series import UnevenSlices, read_stack
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.limits import check_voxels
from segbanana.imaging.io.raster import Header
from segbanana.imaging.volume import Volume

ENDINGS = (".nii.gz", ".nrrd")
_RGB = np.dtype([(channel, np.uint8) for channel in "RGB"])


def convert(stack: Stack) -> tuple[bytes, str, int, list[str]]:
    """The file's content, its ending, how many slices it has, and warnings."""
    raster = read_stack(stack)
    header, warnings = raster.header, [x for x in raster.warnings if not isinstance(x, UnevenSlices)]
    voxels = raster.array.reshape((*header.grid.shape, raster.frames, raster.channels), order="F")
    if not header.grid.physical:  # a NIfTI with frames would claim pixels of one millimetre
        return _nrrd(voxels[:, :, 0], None), ".nrrd", 1, warnings
    is_tilted = header.rival is not None and not header.rival.matches(header.grid)
    if header.slice_positions is not None:
        voxels, grid, warning = _evenly_spaced(voxels, header.grid, header.slice_positions)
        header, warnings = Header(grid), [*warnings, warning]
    if is_tilted:  # programs built on ITK ignore a tilt in NIfTI
        return _nrrd(voxels, header.grid), ".nrrd", voxels.shape[2], warnings
    values = np.ascontiguousarray(voxels).view(_RGB)[..., 0] if raster.colour else voxels[..., 0]
    content = nifti.encode(values if raster.frames > 1 else values[..., 0], header, zipped=True)
    return content, ".nii.gz", voxels.shape[2], warnings


def as_nrrd(volume: Volume) -> bytes:
    """One frame of any scan, voxel for voxel."""
    voxels = volume.voxels.reshape((*volume.grid.shape, 1, -1))
    is_flat = not volume.grid.physical and volume.grid.shape[2] == 1
    return _nrrd(voxels[:, :, 0], None) if is_flat else _nrrd(voxels, volume.grid)


def _evenly_spaced(voxels: NDArray, grid: Grid, positions: NDArray) -> tuple[NDArray, Grid, str]:
    """These formats have one step between slices. Left as they are, uneven ones would give wrong millilitres."""
    places = (positions - positions[0]) @ grid.directions[:, 2]
    gaps = np.diff(places)
    count = round(places[-1] / np.sort(gaps)[(len(gaps) - 1) // 2]) + 1
    check_voxels(shape := (*voxels.shape[:2], count, *voxels.shape[3:]))
    even = np.empty(shape, voxels.dtype, order="F")
    for k, index in enumerate(np.interp(np.linspace(0, places[-1], count), places, range(len(places)))):
        below = min(int(index), len(places) - 2)
        mixed = (below + 1 - index) * voxels[:, :, below] + (index - below) * voxels[:, :, below + 1]
        even[:, :, k] = mixed if voxels.dtype.kind == "f" else np.rint(mixed)
    matrix = grid.ijk_to_lps.copy()
    matrix[:3, 2] = (positions[-1] - positions[0]) / (count - 1)
    warning = (
        f"its slices are unevenly spaced or some are missing: gaps run from {gaps.min():.3g} to {gaps.max():.3g} mm. "
        f"They were interpolated to {count} slices, {places[-1] / (count - 1):.3g} mm apart."
    )
    return even, Grid((grid.shape[0], grid.shape[1], count), matrix), warning


def _nrrd(voxels: NDArray, grid: Grid | None) -> bytes:
    """The last two axes of `voxels` are frames and colours. Without a grid, two come before them."""
    space = voxels.shape[:-2]
    more = {kind: size for kind, size in zip(("list", "RGB-color"), voxels.shape[-2:], strict=True) if size > 1}
    header: dict[str, object] = {"kinds": [*["domain"] * len(space), *more]}
    if grid:
        steps = np.vstack([grid.ijk_to_lps[:3, :3].T, np.full((len(more), 3), np.nan)])
        header |= {
            "space": "left-posterior-superior",
            "space directions": steps,
            "space origin": grid.to_lps((0, 0, 0)),
        }
    nrrd.write(file := io.BytesIO(), voxels.reshape(*space, *more.values()), header, compression_level=6)
    return file.getvalue()
