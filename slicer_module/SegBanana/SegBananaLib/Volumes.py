"""Volume nodes: their grids, their voxels, and positions in them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk

from .Errors import SegBananaError
from .Grid import Box, Grid, reorder

Node = Any
"""An MRML node. Slicer ships no types."""

SINGLE_FILE, AUTO_WINDOW = 4, 8  # vtkSlicerVolumesLogic's loading options


def arrayFromMatrix(matrix: Any) -> np.ndarray:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def matrixFromArray(array: np.ndarray) -> Any:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(array.ravel().tolist())
    return matrix


def gridOf(volume: Node) -> Grid:
    image = volume.GetImageData() if volume else None
    if image is None or not image.GetNumberOfPoints():
        raise SegBananaError("Choose a volume that holds an image, or open the next case.")
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return Grid(tuple(image.GetDimensions()), arrayFromMatrix(matrix))


def voxelsOn(volume: Node, grid: Grid) -> np.ndarray:
    """A copy, in the order of a grid that holds the same voxels."""
    steps = gridOf(volume).stepsTo(grid)
    if steps is None:
        raise SegBananaError(f"The geometry of {volume.GetName()} has just changed. Try again.")
    return reorder(np.swapaxes(slicer.util.arrayFromVolume(volume), 0, 2), steps)[1].copy(order="K")


def worldFromIjk(volume: Node, grid: Grid, ijk: Iterable[float]) -> np.ndarray:
    worldRas = [0.0] * 3
    volume.TransformPointToWorld(grid.rasFromIjk(ijk).tolist(), worldRas)
    return np.array(worldRas)


def ijkFromWorld(volume: Node, grid: Grid, worldRas: Iterable[float]) -> np.ndarray:
    ras = [0.0] * 3
    volume.TransformPointFromWorld([float(part) for part in worldRas], ras)
    return grid.ijkFromRas(ras)


def boxOf(roi: Node, volume: Node, grid: Grid) -> Box:
    """The voxels that a markups ROI spans. One drawn in a slice view may be flat, and then spans that slice."""
    objectToWorld = arrayFromMatrix(roi.GetObjectToWorldMatrix())
    cornersRas = [(objectToWorld @ [*corner, 1])[:3] for corner in product(*((-s / 2, s / 2) for s in roi.GetSize()))]
    cornersIjk = np.array([ijkFromWorld(volume, grid, corner) for corner in cornersRas])
    # Voxels whose centres lie inside; failing that, the nearest.
    low, high = cornersIjk.min(axis=0), cornersIjk.max(axis=0)
    middle = np.rint((low + high) / 2)
    first = np.maximum(np.minimum(np.ceil(low - 1e-3), middle), 0)
    last = np.minimum(np.maximum(np.floor(high + 1e-3), middle), np.array(grid.shape) - 1)
    if not any(roi.GetSize()) or (first > last).any():
        raise SegBananaError(f'The box "{roi.GetName()}" is empty, or lies outside the scan. Move it or delete it.')
    return tuple(slice(int(a), int(b) + 1) for a, b in zip(first, last))


def loadVolume(content: bytes, fileName: str, name: str, grid: Grid | None) -> Node:
    """Add a downloaded scan to the scene. `grid` is where the server says it lies."""
    scene = slicer.mrmlScene
    ending = "".join(Path(fileName).suffixes[-2 if fileName.lower().endswith(".gz") else -1 :])
    with tempfile.TemporaryDirectory(prefix="segbanana-") as folder:
        path = Path(folder, "scan" + ending)
        path.write_bytes(content)
        logic = slicer.modules.volumes.logic()
        volume = logic.AddArchetypeVolume(str(path), name, SINGLE_FILE | AUTO_WINDOW)
    if volume is None:
        raise SegBananaError(f"Slicer cannot read {fileName}. Convert it to NRRD in the study's folder.")
    scene.RemoveNode(volume.GetStorageNode())  # its file is gone, so saving the scene must write a new one
    volume.StorableModified()
    if grid and not gridOf(volume).isReorderOf(grid):
        scene.RemoveNode(volume)
        raise SegBananaError(f"Slicer and the server place {fileName} differently. Convert it to NRRD in the study.")
    return volume
