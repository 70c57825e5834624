"""Read a DICOM folder or file as a scan, with one K for each slice."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import MATCH_TOLERANCE, Grid
from segbanana.imaging.io import endings, limits
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.files import dicom_files, quietly, read_dataset, reading
from segbanana.imaging.io.dicom.pixels import stored_values
from segbanana.imaging.io.dicom.planes import Plane, planes_of
from segbanana.imaging.io.dicom.stacks import Stack, choose, stacks_of
from segbanana.imaging.io.raster import Header, Raster, Unusable, grid_of, in_8_bits

_LEAST_TILT_DEGREES = 0.1


class UnevenSlices(str):
    """The warning that slices are unevenly spaced, which no longer holds once they are resampled."""


def read(path: Path, choice: Choice) -> Raster:
    with quietly():
        stack = choose(stacks_in(path), choice)
    raster = read_stack(stack)
    if path.is_file() and len(stack.planes) == 1 and stack.first.modality in ("CT", "MR", "PT"):
        warning = "this file is one slice. To read the whole series, give its folder."
        return replace(raster, warnings=(*raster.warnings, warning))
    return raster


def stacks_in(path: Path) -> list[Stack]:
    """From the headers alone."""
    with quietly():
        return stacks_of(_planes(path))


def read_stack(stack: Stack) -> Raster:
    with quietly():
        stack.check_frames()
        limits.check_voxels((*stack.planes[0].size, len(stack.planes), *[3] * stack.first.colour))
        array = _voxels(stack)
    header, warnings = _geometry(stack, array)
    colour = stack.first.colour
    return Raster(array, header, colour, warnings=(*stack.warnings, *warnings), channels=3 if colour else 1)


def _planes(path: Path) -> list[Plane]:
    planes, others = [], set()
    for file in dicom_files(path):
        with reading(file):
            dataset = read_dataset(file)
            if is_scan(dataset):
                planes += planes_of(file, dataset)
            else:
                others.add(str(dataset.get("Modality") or "other"))
    if planes:
        return planes
    if others:
        raise Unusable(f"it holds DICOM {' and '.join(sorted(others))}, but no image. Give the scan's own series.")
    formats = ", ".join(endings.READABLE)
    raise Unusable(f"it is a folder without DICOM files. Give a DICOM folder, or a file that ends in {formats}.")


def is_scan(dataset: Any) -> bool:
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    if kind and "Directory" in kind.name:
        return False
    if "Rows" not in dataset and (not kind or "Image Storage" in kind.name or "Modality" not in dataset):
        raise EOFError("the header ends early")
    return "Rows" in dataset and dataset.get("Modality") != "SEG" and not (kind and "Spectroscopy" in kind.name)


def _voxels(stack: Stack) -> NDArray:
    """[i, j, k, n], in the scanner's units, such as Hounsfield's."""
    places = defaultdict(list)
    for k, planes in enumerate(stack.slices):
        for frame, plane in enumerate(planes):
            places[plane.instance.path].append((plane, k, frame))
    (columns, rows), colour = stack.planes[0].size, stack.first.colour
    whole = all(number.is_integer() for plane in stack.planes for number in plane.rescale)
    shape = (columns, rows, len(stack.slices), len(stack.slices[0]), 3 if colour else 1)
    array: NDArray = np.empty(shape, np.uint8 if colour else np.int16, order="F")
    for path, parts in places.items():
        with reading(path):
            stored = stored_values(read_dataset(path, pixels=True))
            stored = in_8_bits(stored) if colour else stored
            for plane, k, frame in parts:
                column, row = plane.corner or (0, 0)
                values = stored[plane.index, row : row + rows, column : column + columns].swapaxes(0, 1)
                if not colour:
                    values = values * np.float64(plane.rescale[0]) + plane.rescale[1]
                    if not whole or stored.dtype.kind == "f" or np.abs(values).max() >= 2**15:
                        array = array.astype(np.float32, copy=False)
                array[:, :, k, frame] = values
    return array.reshape((*shape[:3], -1), order="F")


def _geometry(stack: Stack, array: NDArray) -> tuple[Header, list[str]]:
    plane, positions = stack.planes[0], np.array([planes[0].position for planes in stack.slices])
    count, warnings = len(positions), list(plane.notes)
    step = (positions[-1] - positions[0]) / (count - 1) if count > 1 else plane.normal * plane.thickness
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*plane.steps, step, positions[0]])
    if not plane.oriented and count == 1:  # a radiograph or an ultrasound picture
        matrix[2, 2] = 1
        return Header(
            Grid((*plane.size, 1), matrix, physical=plane.is_calibrated), two_dimensional=True, dicom=stack
        ), warnings
    if not plane.oriented:
        warnings.append("the header gives no orientation, so left and right may be swapped; LPS was assumed.")

    # ITK stands the slices upright. That only differs by rounding, unless the gantry was tilted.
    upright, normal = matrix.copy(), plane.normal * np.sign(step @ plane.normal)
    upright[:3, 2] = normal * np.linalg.norm(step)
    grid, rival = grid_of(array, matrix), grid_of(array, upright)
    if grid.matches(rival):
        grid = rival
    elif (tilt := np.degrees(np.arccos(np.clip(grid.directions[:, 2] @ normal, 0, 1)))) > _LEAST_TILT_DEGREES:
        warnings.append(f"its slices are tilted by {tilt:.1f}°. They were kept as acquired, on a sheared grid.")
    off = np.linalg.norm(positions - positions[0] - np.outer(range(count), step), axis=1).max()
    uneven = off > MATCH_TOLERANCE * grid.spacing.min()
    if uneven:
        gaps = np.diff(positions @ normal)
        warning = UnevenSlices(
            f"its slices are unevenly spaced or some are missing: gaps run from {gaps.min():.3g} to "
            f"{gaps.max():.3g} mm. Only SEG and RTSTRUCT keep that; other formats move a slice by up to {off:.2g} mm."
        )
        warnings.append(warning)
    elif (
        plane.stated_gap
        and not np.isclose([abs(step @ normal), np.linalg.norm(step)], plane.stated_gap, rtol=0.05).any()
    ):
        warnings.append(
            f"its slices lie {abs(step @ normal):.3g} mm apart, but SpacingBetweenSlices is {plane.stated_gap:.3g} mm. "
            "Their positions were used."
        )
    return Header(grid, rival=rival, dicom=stack, slice_positions=positions if uneven else None), warnings
