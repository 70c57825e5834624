"""Read and write single segments on a scan's grid. Nothing is ever resampled."""

from __future__ import annotations

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from .Errors import SegBananaError
from .Grid import Grid
from .Labels import nameKey
from .Mask import EMPTY, Mask
from .Volumes import Node, arrayFromMatrix, matrixFromArray

LABELMAP = "Binary labelmap"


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
    segment = node.GetSegmentation().GetSegment(segmentId)
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return EMPTY
    # Segments share layers, so only this one's value counts.
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")
    stored = Mask.crop(voxels == segment.GetLabelValue(), image.GetExtent()[::2])
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    mask = stored.movedTo(grid, arrayFromMatrix(matrix))
    if mask is None:
        raise SegBananaError(
            f'The segment "{segment.GetName()}" does not lie on the voxels of this volume. '
            "Choose another segmentation, or set its geometry to the volume's in Segment Editor."
        )
    return mask


def writeMask(node: Node, segmentId: str, mask: Mask, grid: Grid) -> None:
    segmentation = node.GetSegmentation()
    # In a layer of its own, a segment cannot overwrite another.
    segmentation.SeparateSegmentLabelmap(segmentId)
    if mask.isEmpty:
        segmentation.ClearSegment(segmentId)
        return
    grid, mask = _inReferenceOrder(node, grid, mask)
    image = slicer.vtkOrientedImageData()
    image.SetExtent([end for part in mask.box for end in (part.start, part.stop - 1)])
    image.SetImageToWorldMatrix(matrixFromArray(grid.ijkToRas))
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    vtk_to_numpy(image.GetPointData().GetScalars())[:] = mask.inside.ravel(order="F")
    if not slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(image, node, segmentId):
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
