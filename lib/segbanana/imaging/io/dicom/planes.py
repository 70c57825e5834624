"""The 2D images in a DICOM file, and where each lies: one, the frames of a multi-frame file, or a mosaic's tiles."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io import limits
from segbanana.imaging.io.dicom.files import frame_value
from segbanana.imaging.io.dicom.privacy import identifiers
from segbanana.imaging.io.dicom.timing import Timing, timing_of
from segbanana.imaging.io.raster import Unusable

_TIMED = ("FrameTime", "FrameTimeVector", "CineRate", "AngularViewVector", "TimeSliceVector")
_CENTIMETRES, _TWO_DIMENSIONAL = 3, 1
"""Codes of an ultrasound region's unit, and of its format."""


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """One file."""

    path: Path
    uid: str
    sop_class: str
    series_uid: str
    series_number: int
    description: str
    modality: str
    frame_of_reference: str
    acquisition: int
    image_type: tuple[str, ...]
    frames: int
    colour: bool
    private: frozenset[str]


@dataclass(frozen=True, eq=False, repr=False)
class Plane:
    instance: Instance
    index: int
    """Of the frame in its file."""
    size: tuple[int, int]
    """Columns, then rows."""
    steps: NDArray[np.float64]
    """2x3, in LPS millimetres: to the next column, and to the next row."""
    position: NDArray[np.float64]
    """Of the first pixel, in LPS."""
    oriented: bool
    """False where the file gives no orientation, and `steps` and `position` assume one."""
    thickness: float
    rescale: tuple[float, float]
    """Slope and intercept."""
    timing: Timing
    number: float
    """The instance number, which orders only pictures that have no place."""
    stated_gap: float
    is_calibrated: bool
    """Whether a picture without a place has a true pixel size."""
    notes: tuple[str, ...]
    """What was assumed, and which of two fields was used."""
    corner: tuple[int, int] | None = None
    """The first column and row of a mosaic's tile."""

    @property
    def normal(self) -> NDArray[np.float64]:
        normal = np.cross(*self.steps)
        return np.asarray(normal / np.linalg.norm(normal))


def planes_of(path: Path, dataset: Any) -> list[Plane]:
    kinds = dataset.get("ImageType") or ()
    instance = Instance(
        path,
        uid=str(dataset.get("SOPInstanceUID") or ""),
        sop_class=str(dataset.get("SOPClassUID") or ""),
        series_uid=str(dataset.get("SeriesInstanceUID") or ""),
        series_number=int(_number(dataset.get("SeriesNumber"))),
        description=" ".join(str(dataset.get("SeriesDescription") or "").split()),
        modality=str(dataset.get("Modality") or ""),
        frame_of_reference=str(dataset.get("FrameOfReferenceUID") or dataset.get("StudyInstanceUID") or ""),
        acquisition=int(_number(dataset.get("AcquisitionNumber"))),
        image_type=(kinds,) if isinstance(kinds, str) else tuple(kinds),
        frames=int(_number(dataset.get("NumberOfFrames"))) or 1,
        colour=not str(dataset.PhotometricInterpretation).startswith("MONOCHROME"),
        private=identifiers(dataset),
    )
    limits.check_voxels((dataset.Columns, dataset.Rows, instance.frames))
    if instance.frames > limits.MOST_DICOM_FILES:
        raise Unusable(f"it declares {instance.frames:,} frames, and the limit is {limits.MOST_DICOM_FILES:,}.")
    planes = [_plane(instance, dataset, index) for index in range(instance.frames)]
    return _tiles(planes[0], dataset) if "MOSAIC" in instance.image_type else planes


def _plane(instance: Instance, dataset: Any, index: int) -> Plane:
    def value(group: str, keyword: str) -> Any:
        return frame_value(dataset, index, group, keyword)

    detector: Any = next(
        iter(dataset.get("DetectorInformationSequence") or ()), {}
    )  # where nuclear medicine keeps them
    position: Any = value("PlanePositionSequence", "ImagePositionPatient") or detector.get("ImagePositionPatient")
    cosines: Any = value("PlaneOrientationSequence", "ImageOrientationPatient") or detector.get(
        "ImageOrientationPatient"
    )
    gap, thickness = (_number(value("PixelMeasuresSequence", x)) for x in ("SpacingBetweenSlices", "SliceThickness"))
    oriented, notes = bool(position and cosines), list[str]()
    spacing = _spacing(value("PixelMeasuresSequence", "PixelSpacing"), dataset, notes)
    if not oriented:
        position, cosines = (0, 0, 0), (1, 0, 0, 0, 1, 0)
    groups = dataset.get("PerFrameFunctionalGroupsSequence")
    if instance.frames > 1 and not (oriented and groups and "PlanePositionSequence" in groups[index]):
        offset = _offset(dataset, index, gap, thickness, notes)
        position = np.array(position, float) + np.cross(cosines[:3], cosines[3:]) * offset
    if not spacing and (oriented or np.any(position)):
        notes.append("the header gives no pixel size, so 1 mm was assumed. Every volume may be wrong.")
    steps = np.array(cosines, float).reshape(2, 3) * np.array(spacing or (1, 1), float)[::-1, None]
    position = np.array(position, float).reshape(3)
    if not np.isfinite([*steps, position]).all() or not np.cross(*steps).any():
        name = instance.path.name
        raise Unusable(f"the spacing or orientation in {name} is zero or not a number. Export it again.", quoted=name)
    slope, intercept = (value("PixelValueTransformationSequence", f"Rescale{x}") for x in ("Slope", "Intercept"))
    return Plane(
        instance,
        index,
        (int(dataset.Columns), int(dataset.Rows)),
        steps,
        position,
        oriented,
        thickness=abs(gap or thickness) or 1.0,
        rescale=(_number(slope) or 1.0, _number(intercept)),
        timing=timing_of(dataset, index),
        number=_number(dataset.get("InstanceNumber")),
        stated_gap=abs(gap),
        is_calibrated=bool(spacing) and instance.modality == "US",
        notes=tuple(notes),
    )


def _spacing(stated: Any, dataset: Any, notes: list[str]) -> Any:
    """Between rows, then between columns. None where it is not known."""
    regions = {
        (10 * abs(each.PhysicalDeltaY), 10 * abs(each.PhysicalDeltaX))
        for each in dataset.get("SequenceOfUltrasoundRegions") or ()
        if each.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and each.get("PhysicalDeltaX")
        and each.get("PhysicalDeltaY")
        if each.get("PhysicalUnitsXDirection") == each.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    if not np.allclose(list(regions), next(iter(regions), 0), rtol=0.01):
        notes.append("its ultrasound regions have different scales, so it has no pixel size. Export one region.")
        return None
    fields = {"its ultrasound region": min(regions, default=None), "PixelSpacing": stated}
    fields["ImagerPixelSpacing"] = dataset.get("ImagerPixelSpacing")
    (used, spacing), *others = [each for each in fields.items() if each[1]] or [("", None)]
    for name, other in others:
        if not np.allclose(np.array(other, float), np.array(spacing, float), rtol=0.01):
            notes.append(f"{used} and {name} give different pixel sizes. That of {used} was used.")
    return spacing


def _offset(dataset: Any, index: int, gap: float, thickness: float, notes: list[str]) -> float:
    """Along the normal, of a frame that has no position of its own. Frames in time have none."""
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if offsets := dataset.get(keyword):
            return float(offsets[index] - offsets[0])
    if any(keyword in dataset for keyword in _TIMED) or not (
        gap or dataset.get("Modality") in ("CT", "NM", "PT", "XA")
    ):
        return 0
    if not gap and thickness:
        notes.append(f"the header gives no gap between its frames, so their thickness of {thickness:g} mm was assumed.")
    slices = dataset.get("SliceVector")
    return float((slices[index] - 1 if slices else index) * (gap or thickness))


def _tiles(mosaic: Plane, dataset: Any) -> list[Plane]:
    """Siemens stores a volume as a square of tiles, and states the position of the square as if it were one slice."""
    from nibabel.nicom import csareader

    header = csareader.get_csa_header(dataset)
    count, normal = (csareader.get_n_mosaic(header), csareader.get_slice_normal(header)) if header else (None, None)
    if not count or normal is None:
        raise Unusable("it is a Siemens mosaic that has lost its private header. Export it with private tags kept.")
    across = math.ceil(math.sqrt(count))
    columns, rows = (size // across for size in mosaic.size)
    first = mosaic.position + (np.subtract(mosaic.size, (columns, rows)) / 2) @ mosaic.steps
    return [
        replace(
            mosaic,
            size=(columns, rows),
            position=first + tile * mosaic.thickness * normal,
            corner=(tile % across * columns, tile // across * rows),
        )
        for tile in range(count)
    ]


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return 0.0
