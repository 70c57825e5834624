"""Put a DICOM RTSTRUCT's contours on a scan, each by its position: the slices that they name are often wrong."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io import limits
from segbanana.imaging.io.dicom.contours import filled
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.raster import Header, Unusable
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.volume import Volume

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_ON_A_SLICE = 0.2
"""How far a point may lie from its slice, as a share of the gap. Planning systems round their positions."""


def read(dataset: Any, volume: Volume, warnings: list[str]) -> list[tuple[Label, Mask]]:
    limits.check_labels(len(dataset.StructureSetROISequence))
    _check_scan(dataset, volume, warnings)
    drawn = {int(each.ReferencedROINumber): each for each in dataset.get("ROIContourSequence") or ()}
    parts, has_contours = [], False
    for roi in dataset.StructureSetROISequence:
        own, name = drawn.get(int(roi.ROINumber), {}), str(roi.get("ROIName") or "").strip()
        value, colour = max(int(roi.ROINumber), 1), own.get("ROIDisplayColor")
        label = Label(name, value, tuple(min(max(int(x), 0), 255) for x in colour) if colour else None)  # type: ignore[arg-type]
        label = label if name else Label.unnamed(value)
        contours = own.get("ContourSequence") or ()
        closed = [_in_voxels(each.ContourData, volume) for each in contours if each.ContourGeometricType in _CLOSED]
        if contours and not closed:
            warnings.append(f"{label.name} is a point or a line, so it was left out.")
        else:
            parts.append((label, _mask(label.name, [each for each in closed if len(each) > 2], volume, warnings)))
            has_contours |= bool(closed)
    if has_contours and not any(mask.inside.size for _, mask in parts):
        raise Unusable(
            f"its contours lie outside {volume.name}, which is {volume.grid}. Check that they belong together."
        )
    return parts


def referenced_series(dataset: Any) -> set[str]:
    return {
        str(series.SeriesInstanceUID)
        for frame in dataset.get("ReferencedFrameOfReferenceSequence") or ()
        for study in frame.get("RTReferencedStudySequence") or ()
        for series in study.get("RTReferencedSeriesSequence") or ()
    }


def frames_of_reference(dataset: Any) -> set[str]:
    return {str(uid) for roi in dataset.StructureSetROISequence if (uid := roi.get("ReferencedFrameOfReferenceUID"))}


def _check_scan(dataset: Any, volume: Volume, warnings: list[str]) -> None:
    if not isinstance(stack := Header.of(volume).dicom, Stack):
        return
    series, frames = referenced_series(dataset), frames_of_reference(dataset)
    if not series & {plane.instance.series_uid for plane in stack.planes}:
        if frames and stack.first.frame_of_reference not in frames:
            raise Unusable(f"it was drawn on another scan than {volume.name}. Check that they belong together.")
        warnings += ["it was drawn on another series in the same frame of reference."] * bool(series)


def _in_voxels(numbers: Any, volume: Volume) -> NDArray:
    lps, matrix = np.array(numbers, dtype=float).reshape(-1, 3), volume.grid.ijk_to_lps
    ijk = np.linalg.solve(matrix[:3, :3], (lps - matrix[:3, 3]).T).T
    if volume.slice_positions is not None:  # the grid holds only their average gap
        starts = np.linalg.solve(matrix[:3, :3], (volume.slice_positions - matrix[:3, 3]).T).T
        nearest = int(np.abs(starts[:, 2] - ijk[:, 2].mean()).argmin())
        ijk += np.array([0, 0, nearest]) - starts[nearest]
    return np.asarray(ijk.round(6))


def _mask(name: str, contours: list[NDArray], volume: Volume, warnings: list[str]) -> Mask:
    shape, slices = volume.grid.shape, defaultdict[tuple[int, int], dict[bytes, NDArray]](dict)
    across = int(np.sum([np.ptp(each, axis=0) for each in contours], axis=0).argmin()) if contours else 2
    is_cut = False
    for points in contours:
        index = round(float(points[:, across].mean()))
        is_cut |= bool((points < -1).any() or (points > shape).any() or not 0 <= index < shape[across])
        if 0 <= index < shape[across]:
            if np.abs(points[:, across] - index).max() > _ON_A_SLICE:
                raise Unusable(
                    f"the contours of one structure lie between the slices of {volume.name}, or across them. "
                    "Give the series that they were drawn on."
                )
            slices[across, index][points.tobytes()] = np.delete(points, across, axis=1)  # a copy would cancel it
    full = np.zeros(shape, bool, order="F")
    for (axis, index), polygons in slices.items():
        section = np.moveaxis(full, axis, 0)[index]
        section[:] = filled(polygons.values(), section.shape)
    warnings += [f"{name} reaches beyond the scan, and was cut at its edge."] * is_cut
    steps = np.diff(sorted(index for _, index in slices))
    if len(steps) > 1 and np.median(steps) > 1:
        warnings.append(
            f"{name} has contours only on separate slices. Those between are empty, so it may be too small."
        )
    return Mask.crop(full)
