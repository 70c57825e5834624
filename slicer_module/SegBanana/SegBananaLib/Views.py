"""The slice views: where they are in a scan, and moving them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import slicer

from .Grid import PLANES, Grid
from .Volumes import Node, arrayFromMatrix, ijkFromWorld, worldFromIjk

PARALLEL = 0.99
"""The cosine above which a view shows one of the scan's slices, rather than a cut through several."""
SEQUENCE = "SegBanana.Sequence"


def sliceNodes() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceNode")


def show(volume: Node) -> None:
    """Show a scan along its own axes, so that a brush stroke on an oblique one stays in one slice."""
    for view in sliceNodes():
        view.RotateToVolumePlane(volume)
    composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if all(volume.GetID() not in (each.GetBackgroundVolumeID(), each.GetForegroundVolumeID()) for each in composites):
        slicer.util.setSliceViewerLayers(background=volume, foreground=None, fit=True)


def sequences(volume: Node) -> list[Node]:
    """The scan, and the others of its case."""
    others = (volume.GetNthNodeReference(SEQUENCE, n) for n in range(volume.GetNumberOfNodeReferences(SEQUENCE)))
    return [volume, *filter(None, others)]


def showSequence(volume: Node, sequence: Node) -> None:
    """Over the scan, which stays in the background for Segment Editor."""
    slicer.util.setSliceViewerLayers(volume, None if sequence is volume else sequence, foregroundOpacity=1)


def showSurface(segmentation: Node, shown: bool) -> None:
    if not shown:
        segmentation.RemoveClosedSurfaceRepresentation()
        return
    segmentation.CreateClosedSurfaceRepresentation()
    layout = slicer.app.layoutManager()
    for number in range(layout.threeDViewCount):
        layout.threeDWidget(number).threeDView().resetFocalPoint()


def jump(volume: Node, grid: Grid, ijk: Sequence[float]) -> None:
    show(volume)
    for view in sliceNodes():
        view.JumpSliceByOffsetting(*worldFromIjk(volume, grid, ijk))


def sliceShown(view: Node, volume: Node, grid: Grid, axis: int) -> int | None:
    """The index of the slice in a view, which may lie beyond the scan. None if the view is in another plane."""
    sliceToRas = arrayFromMatrix(view.GetSliceToRAS())
    centreIjk = ijkFromWorld(volume, grid, sliceToRas[:3, 3])
    inPlaneRas = [
        worldFromIjk(volume, grid, centreIjk + step) - sliceToRas[:3, 3] for step in np.delete(np.eye(3), axis, 0)
    ]
    normalRas = np.cross(*inPlaneRas)
    if abs(normalRas @ sliceToRas[:3, 2]) < PARALLEL * np.linalg.norm(normalRas):
        return None
    return int(np.rint(centreIjk[axis]))


def position(volume: Node, grid: Grid, axis: int, index: int) -> str:
    """Where a slice's centre lies in the patient, such as "41.5 mm inferior"."""
    along = PLANES.index(grid.plane(axis))
    mm = worldFromIjk(volume, grid, sliceCentreIjk(grid, axis, index))[along]
    return (
        f"{abs(mm):.1f} mm "
        + (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))[along][int(mm >= 0)]
    )


def sliceCentreIjk(grid: Grid, axis: int, index: int) -> list[float]:
    return [index if other == axis else (size - 1) / 2 for other, size in enumerate(grid.shape)]
