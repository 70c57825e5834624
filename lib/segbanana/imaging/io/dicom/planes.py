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
from segbanana.imaging.io.raster import Unusable

# In order of precedence, what tells apart two images at one place.
_TIMES = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("FrameContentSequence", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("CardiacSynchronizationSequence", "TriggerTime"),
    ("MREchoSequence", "EffectiveEchoTime"),
    ("MREchoSequence", "EchoTime"),
    ("FrameContentSequence", "AcquisitionNumber"),
    ("FrameContentSequence", "InstanceNumber"),
)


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
    time: tuple[float, ...]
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

    position = value("PlanePositionSequence", "ImagePositionPatient")
    cosines = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing") or dataset.get("ImagerPixelSpacing") or (1, 1)
    gap = abs(_number(value("PixelMeasuresSequence", "SpacingBetweenSlices")))
    oriented = bool(position and cosines)
    if not oriented:
        # Frames are slices only where the file gives a distance between them and no time.
        position, cosines = (0, 0, 0 if "FrameTime" in dataset else index * gap), (1, 0, 0, 0, 1, 0)
    elif "GridFrameOffsetVector" in dataset and instance.frames > 1:
        offsets = dataset.GridFrameOffsetVector
        position = np.array(position, float) + np.cross(cosines[:3], cosines[3:]) * (offsets[index] - offsets[0])
    steps = np.array(cosines, float).reshape(2, 3) * np.array(spacing, float)[::-1, None]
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
        thickness=gap or abs(_number(value("PixelMeasuresSequence", "SliceThickness"))) or 1.0,
        rescale=(_number(slope) or 1.0, _number(intercept)),
        time=(*(_number(value(*key)) for key in _TIMES), index),
    )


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
