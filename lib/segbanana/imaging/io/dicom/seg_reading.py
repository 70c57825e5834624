"""Put a DICOM SEG's frames on a scan, each by its own position: a SEG may skip slices, or space them unevenly."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.grid import MATCH_TOLERANCE, AxisOrder
from segbanana.imaging.io import limits
from segbanana.imaging.io.dicom import cielab, rtstruct_reading
from segbanana.imaging.io.dicom.files import frame_value, quietly, read_dataset, reading
from segbanana.imaging.io.dicom.pixels import stored_values
from segbanana.imaging.io.dicom.planes import Plane, planes_of
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.placement import Placement
from segbanana.imaging.io.raster import Header, Unusable
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.volume import Volume


def read(path: Path, volume: Volume, warnings: list[str]) -> list[tuple[Label, Mask]]:
    with quietly(), reading(path):
        dataset = read_dataset(path)
        if (modality := dataset.Modality) == "RTSTRUCT":
            return rtstruct_reading.read(dataset, volume, warnings)
        if modality != "SEG":
            raise Unusable(f"it is DICOM {modality}, not a segmentation. Give a DICOM SEG, an RTSTRUCT or a labelmap.")
        limits.check_labels(len(dataset.SegmentSequence))
        planes = _drawn_on(volume, dataset, planes_of(path, dataset), warnings)
        planes = [plane if plane.oriented else _by_reference(plane, dataset, volume) for plane in planes]
        frames = stored_values(read_dataset(path, pixels=True))[..., 0]
        if (kind := dataset.SegmentationType) == "FRACTIONAL":
            if (frames % dataset.MaximumFractionalValue).any():
                warnings.append("it holds fractions; those from one half up count as inside.")
            frames = frames >= dataset.MaximumFractionalValue / 2
        owners = [
            frame_value(dataset, plane.index, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
            for plane in planes
        ]
        parts = []
        for segment in dataset.SegmentSequence:
            if not (number := int(segment.SegmentNumber)):
                continue
            full = np.zeros(volume.grid.shape, dtype=bool, order="F")
            for plane, owner in zip(planes, owners, strict=True):
                if kind == "LABELMAP":
                    _paint(full, frames[plane.index] == number, plane, volume)
                elif owner == number:
                    _paint(full, frames[plane.index] > 0, plane, volume)
            parts.append((_label(segment), Mask.crop(full)))
        return parts


def _label(segment: Any) -> Label:
    name, lab = str(segment.get("SegmentLabel") or "").strip(), segment.get("RecommendedDisplayCIELabValue")
    if not name:
        return Label.unnamed(int(segment.SegmentNumber))
    return Label(name, int(segment.SegmentNumber), cielab.to_rgb(lab) if lab else None)


def _drawn_on(volume: Volume, dataset: Any, planes: list[Plane], warnings: list[str]) -> list[Plane]:
    """Without the planes that were drawn on another frame of a 4D series."""
    if not isinstance(stack := Header.of(volume).dicom, Stack):
        return planes
    series = {str(item.SeriesInstanceUID) for item in dataset.get("ReferencedSeriesSequence") or ()}
    if series and not series & {plane.instance.series_uid for plane in stack.planes}:
        if planes[0].instance.frame_of_reference != stack.first.frame_of_reference:
            raise Unusable(f"it was drawn on another scan than {volume.name}. Check that they belong together.")
        warnings.append("it was drawn on another series in the same frame of reference.")
    times = {(x.instance.uid, x.index): time for place in stack.slices for time, x in enumerate(place)}
    kept = []
    for plane in planes:
        sources = frame_value(dataset, plane.index, "DerivationImageSequence", "SourceImageSequence") or ()
        keys = [(str(x.ReferencedSOPInstanceUID), int(x.get("ReferencedFrameNumber") or 1) - 1) for x in sources]
        drawn = {times[key] for key in keys if key in times}
        if volume.frame is None or not drawn or volume.frame in drawn:
            kept.append(plane)
    if not kept:
        raise Unusable(f"it was drawn on frame {min(drawn)} of {volume.name}, not {volume.frame}. Choose that frame.")
    return kept


def _by_reference(plane: Plane, dataset: Any, volume: Volume) -> Plane:
    """A frame without a place in the patient lies on the image that it refers to, pixel for pixel."""
    stack, index = Header.of(volume).dicom, 0 if volume.grid.shape[2] == 1 else None
    sources = frame_value(dataset, plane.index, "DerivationImageSequence", "SourceImageSequence") or ()
    keys = {(str(x.ReferencedSOPInstanceUID), int(x.get("ReferencedFrameNumber") or 1) - 1) for x in sources}
    if isinstance(stack, Stack) and keys:
        index = next((k for k, x in enumerate(stack.slices) if keys & {(y.instance.uid, y.index) for y in x}), None)
    if index is None or plane.size != volume.grid.shape[:2]:
        raise Unusable(f"it has no positions, and refers to another image than {volume.name}. Give that image.")
    return replace(plane, steps=volume.grid.ijk_to_lps[:3, :2].T, position=volume.to_lps((0, 0, index)))


def _paint(full: NDArray, pixels: NDArray, plane: Plane, volume: Volume) -> None:
    if not pixels.any():
        return
    placement = _placement(plane, volume)
    if not placement or not (mask := placement.move(Mask.crop(pixels.T[:, :, None]))):
        position = ", ".join(f"{x:.1f}" for x in plane.position)
        raise Unusable(
            f"its frame at LPS ({position}) does not lie on the voxels of {volume.name}, which is {volume.grid}.\n"
            "Check that they belong together, or export the labels with this scan as the reference volume."
        )
    full[mask.box] |= mask.inside


def _placement(plane: Plane, volume: Volume) -> Placement | None:
    to_ijk, origin, k = np.linalg.inv(volume.grid.ijk_to_lps[:3, :3]), volume.grid.ijk_to_lps[:3, 3], 0
    if volume.slice_positions is not None:
        k = int(np.abs((volume.slice_positions - plane.position) @ plane.normal).argmin())
        origin = volume.slice_positions[k]
    start, steps = to_ijk @ (plane.position - origin) + (0, 0, k), plane.steps @ to_ijk.T
    whole = np.rint(steps)
    drift = np.abs(start - np.rint(start)) + np.subtract(plane.size, 1) @ np.abs(steps - whole)
    along = [int(axis) for axis in np.abs(whole).argmax(axis=1)]
    if drift.max() > MATCH_TOLERANCE or (np.abs(whole).sum(axis=1) != 1).any() or along[0] == along[1]:
        return None
    axes = tuple(along.index(axis) if axis in along else 2 for axis in range(3))
    lowest = np.rint(start) + np.subtract(plane.size, 1) @ np.minimum(whole, 0)
    order = AxisOrder(axes, tuple(bool(sign < 0) for sign in whole.sum(axis=0)))
    return Placement(order, tuple(int(n) for n in lowest), volume.grid.shape)
