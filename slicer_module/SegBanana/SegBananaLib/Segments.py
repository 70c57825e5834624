"""Read and write single segments on a scan's grid. Nothing is ever resampled."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from .Errors import SegBananaError
from .Grid import Grid
from .Labels import nameKey
from .Mask import EMPTY, Mask
from .Volumes import Node, arrayFromMatrix, matrixFromArray

LABELMAP, SURFACE, TERMINOLOGY = "Binary labelmap", "Closed surface", "TerminologyEntry"
MOST_REMEMBERED = 3
_masks: dict[str, dict[str, tuple[object, Mask]]] = {}
"""By node and segment, with the stamp of the labelmap. To read every segment of a large scan takes seconds."""


def newSegmentation(volume: Node) -> Node:
    scene = slicer.mrmlScene
    name = scene.GenerateUniqueName(f"{volume.GetName()} segmentation")
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    node.GetDisplayNode().SetOpacity2DFill(0.25)  # the boundary is what gets checked, so the scan must show through
    return node


def segmentNames(node: Node | None) -> dict[str, str]:
    """Segment id → name."""
    if node is None:
        return {}
    segmentation = node.GetSegmentation()
    return {each: segmentation.GetSegment(each).GetName() or "" for each in segmentation.GetSegmentIDs()}


def findSegment(node: Node | None, name: str) -> str | None:
    found = [each for each, other in segmentNames(node).items() if nameKey(other) == nameKey(name)]
    if len(found) > 1:
        raise SegBananaError(f'{len(found)} segments are named "{name}". Rename all but one.')
    return found[0] if found else None


def tagOf(node: Node, segmentId: str, name: str) -> str:
    text = vtk.reference("")
    node.GetSegmentation().GetSegment(segmentId).GetTag(name, text)
    return str(text)


def checkEditable(node: Node) -> None:
    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        raise SegBananaError(f"{node.GetName()} is not stored as a binary labelmap. Choose a new segmentation.")


def gridIn(node: Node, volume: Node, grid: Grid) -> Grid:
    """The volume's grid in the segmentation's own RAS, which differs where their parent transforms do."""
    parents, matrix = (volume.GetParentTransformNode(), node.GetParentTransformNode()), vtk.vtkMatrix4x4()
    if parents[0] is not parents[1] and not slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(
        *parents, matrix
    ):
        raise SegBananaError(f"{node.GetName()} is warped against {volume.GetName()}. Give both the same transform.")
    return Grid(grid.shape, arrayFromMatrix(matrix) @ grid.ijkToRas)


def readMask(node: Node, segmentId: str, grid: Grid) -> Mask:
    """The very same object, for as long as the segment is unchanged."""
    mask = _recalled(node, segmentId, grid) or _read(node, segmentId, grid)
    _remember(node, segmentId, grid, mask)
    return mask


def _stamp(node: Node, segmentId: str, grid: Grid) -> object:
    segment = node.GetSegmentation().GetSegment(segmentId)
    image = segment.GetRepresentation(LABELMAP)
    return image and image.GetMTime(), segment.GetLabelValue(), grid.ijkToRas.tobytes()


def _recalled(node: Node, segmentId: str, grid: Grid) -> Mask | None:
    stamp, mask = _masks.get(node.GetID(), {}).get(segmentId, (None, None))
    return mask if stamp == _stamp(node, segmentId, grid) else None


def _remember(node: Node, segmentId: str, grid: Grid, mask: Mask) -> None:
    _masks[node.GetID()] = own = _masks.pop(node.GetID(), {})
    own[segmentId] = _stamp(node, segmentId, grid), mask
    for stale in list(_masks)[:-MOST_REMEMBERED]:
        del _masks[stale]


def _read(node: Node, segmentId: str, grid: Grid) -> Mask:
    segment = node.GetSegmentation().GetSegment(segmentId)
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return EMPTY
    # Segments share layers, so only this one's value counts.
    voxels, layer = _layer(image)
    mask = Mask.crop(voxels == segment.GetLabelValue()).movedTo(grid, layer.ijkToRas)
    if mask is None:
        raise SegBananaError(
            f'The segment "{segment.GetName()}" does not lie on the voxels of this volume. '
            "Choose another segmentation, or set its geometry to the volume's in Segment Editor."
        )
    return mask


def writeMask(node: Node, segmentId: str, mask: Mask, grid: Grid) -> None:
    """Only the voxels that differ are written, as by a brush. No other segment changes."""
    segmentation, logic = node.GetSegmentation(), slicer.vtkSlicerSegmentationsModuleLogic
    before = readMask(node, segmentId, grid)
    known = {each: _recalled(node, each, grid) for each in segmentNames(node)}
    for each in known:
        image = segmentation.GetSegment(each).GetRepresentation(LABELMAP)
        if image is not None and image.IsEmpty() and not any(image.GetOrigin()):
            _separate(segmentation.GetSegment(each), EMPTY, grid)
    # Slicer's IsSharedBinaryLabelmap misses a layer of two segments.
    layers = list(map(segmentation.GetLayerIndex, known))
    if before.isEmpty or mask.isEmpty or layers.count(segmentation.GetLayerIndex(segmentId)) > 1:
        _separate(segmentation.GetSegment(segmentId), before, grid)
        before = EMPTY
    if before.isEmpty and not mask.isEmpty:
        _write(node, segmentId, mask, grid, logic.MODE_REPLACE)
    else:
        for part, mode in zip(mask.differences(before), (logic.MODE_MERGE_MAX, logic.MODE_MERGE_MIN)):
            if not part.isEmpty:
                _write(node, segmentId, part, grid, mode)
    for each, same in {**known, segmentId: mask}.items():
        if same:
            _remember(node, each, grid, same)


def _separate(segment: Any, mask: Mask, grid: Grid) -> None:
    """Empty it, and give it a layer where it cannot overwrite another. Slicer's own way goes through every voxel."""
    image = segment.GetRepresentation(LABELMAP)
    if not mask.isEmpty:
        voxels, layer = _layer(image)
        there = mask.movedTo(layer, grid.ijkToRas)
        assert there
        voxels[there.box][there.inside] = 0
        image.GetPointData().GetScalars().Modified()
    own = slicer.vtkOrientedImageData()
    own.SetImageToWorldMatrix(matrixFromArray(grid.ijkToRas))  # joining the layers may put all on an empty one's grid
    segment.AddRepresentation(LABELMAP, own)


def _layer(image: Any) -> tuple[np.ndarray, Grid]:
    """A labelmap's own voxels, and where they lie."""
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    ijkToRas = arrayFromMatrix(matrix)
    ijkToRas[:, 3] = ijkToRas @ [*image.GetExtent()[::2], 1]
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")
    return voxels, Grid(voxels.shape, ijkToRas)


def _write(node: Node, segmentId: str, mask: Mask, grid: Grid, mode: int) -> None:
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    grid, mask = _inReferenceOrder(node, grid, mask)
    image, extent = slicer.vtkOrientedImageData(), [end for part in mask.box for end in (part.start, part.stop - 1)]
    image.SetExtent(extent)
    image.SetImageToWorldMatrix(matrixFromArray(grid.ijkToRas))
    # Slicer merges the values as they are, and a segment's own need not be 1.
    value = 1 if mode == logic.MODE_REPLACE else node.GetSegmentation().GetSegment(segmentId).GetLabelValue()
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR if value < 256 else vtk.VTK_INT, 1)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars())
    voxels[:] = (~mask.inside if mode == logic.MODE_MERGE_MIN else mask.inside).ravel(order="F")
    voxels *= value
    if not logic.SetBinaryLabelmapToSegment(image, node, segmentId, mode, extent):
        raise SegBananaError(f"Slicer could not update {node.GetName()}. Press Undo, and run into a new segmentation.")


def _inReferenceOrder(node: Node, grid: Grid, mask: Mask) -> tuple[Grid, Mask]:
    """Segment Editor paints on the segmentation's reference geometry, whose axes may run the other way."""
    converter, matrix = slicer.vtkSegmentationConverter, vtk.vtkMatrix4x4()
    text = node.GetSegmentation().GetConversionParameter(converter.GetReferenceImageGeometryParameterName())
    if not text or not converter.DeserializeImageGeometry(text, matrix, [0] * 6):
        return grid, mask
    reference = Grid(grid.shape, arrayFromMatrix(matrix))
    moved = mask.movedTo(reference, grid.ijkToRas)
    return (grid, mask) if moved is None else (reference, moved)
