"""Write a DICOM SEG, through highdicom, whose frames lie on and refer to their source slices."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io.dicom import cielab
from segbanana.imaging.io.dicom.files import quietly
from segbanana.imaging.io.dicom.pixels import save
from segbanana.imaging.io.dicom.planes import Plane
from segbanana.imaging.io.dicom.sources import (
    COPIED,
    UTF_8,
    first_source,
    name_warnings,
    short_name,
    source_planes,
    version,
)
from segbanana.imaging.io.raster import Unusable
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.terminology import TISSUE, Code, standard_colour, term_of
from segbanana.imaging.volume import Volume

_SINGLE_FRAME_CLASS = "1.2.840.10008.5.1.4.1.1.2"
_SERIES_OFFSET = 1000
_EVEN_GAPS = 0.01
"""Slices are evenly spaced if their gaps differ by less than this share."""


def encode(segmentation: Segmentation, like: Volume) -> tuple[bytes, list[str]]:
    import highdicom
    import pydicom

    planes, labels = source_planes(like), segmentation.labels
    if not labels:
        raise Unusable("a DICOM SEG needs at least one label. Use .nii.gz.")
    with quietly():
        source = first_source(planes, like)
        stand_ins = _stand_ins(source, planes)
        seg = highdicom.seg.Segmentation(
            source_images=stand_ins,
            pixel_array=_pixels(segmentation),
            segmentation_type="BINARY",
            segment_descriptions=[_description(number, label) for number, label in enumerate(labels, 1)],
            series_instance_uid=highdicom.UID(),
            series_number=_SERIES_OFFSET + planes[0].instance.series_number % 10**9,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            manufacturer="SegBanana",
            manufacturer_model_name="SegBanana",
            software_versions=version(),
            device_serial_number="0",
            series_description="SegBanana",
            content_label="SEGBANANA",
            omit_empty_frames=any(mask.count for mask in segmentation.masks.values()),
        )
        _refer(seg, {x.SOPInstanceUID: plane for x, plane in zip(stand_ins, planes, strict=True)})
        seg.update({source[keyword].tag: source[keyword] for keyword in COPIED if keyword in source})
        seg.SpecificCharacterSet = UTF_8
        save(seg, buffer := io.BytesIO(), pydicom.uid.ExplicitVRLittleEndian)
    warnings = name_warnings(labels)
    if moved := [f"{label.name} is {n}" for n, label in enumerate(labels, 1) if n != label.value]:
        warnings.append(f"DICOM numbers segments from 1 without gaps, so {', '.join(moved)}.")
    return buffer.getvalue(), warnings


def _stand_ins(source: Any, planes: list[Plane]) -> list[Any]:
    """A plain image for each slice: highdicom takes no mosaic, no part of a file, and no stack of several series."""
    import pydicom

    def decimals(numbers: NDArray) -> list[str]:
        return [pydicom.valuerep.format_number_as_ds(float(number)) for number in numbers.round(9).flat]

    shared = pydicom.Dataset()
    shared.update({element.tag: element for element in source if element.tag.group in (0x08, 0x10, 0x12, 0x20)})
    for keyword in COPIED:
        shared.add_new(keyword, pydicom.datadict.dictionary_VR(keyword), "")
    shared.add_new("SpecificCharacterSet", "CS", UTF_8)
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(shared, keyword, source.get(keyword) or pydicom.uid.generate_uid())
    spacing, images = np.linalg.norm(planes[0].steps, axis=1), []
    gaps = np.abs(np.diff([plane.position @ planes[0].normal for plane in planes]))
    for plane in planes:
        image = pydicom.Dataset()
        image.update(shared)
        for keyword, kind, value in (
            ("SOPClassUID", "UI", _SINGLE_FRAME_CLASS),
            ("SOPInstanceUID", "UI", pydicom.uid.generate_uid()),
            ("Columns", "US", plane.size[0]),
            ("Rows", "US", plane.size[1]),
            ("PixelSpacing", "DS", decimals(spacing[::-1])),
            ("SliceThickness", "DS", decimals(np.array([np.median(gaps) if gaps.size else plane.thickness]))),
            ("ImageOrientationPatient", "DS", decimals(planes[0].steps / spacing[:, None])),
            ("ImagePositionPatient", "DS", decimals(plane.position)),
        ):
            image.add_new(keyword, kind, value)
        if gaps.size and np.ptp(gaps) < _EVEN_GAPS * gaps.mean():
            image.SpacingBetweenSlices = decimals(np.array([gaps.mean()]))[0]
        image.file_meta = source.file_meta
        images.append(image)
    return images


def _refer(seg: Any, planes: dict[str, Plane]) -> None:
    """Turn each reference to a stand-in into one to the real image."""
    import pydicom

    def reference(plane: Plane) -> Any:
        item = pydicom.Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = plane.instance.sop_class, plane.instance.uid
        return item

    # Looked up first, since frames may share an item.
    items = [group.DerivationImageSequence[0].SourceImageSequence[0] for group in seg.PerFrameFunctionalGroupsSequence]
    for item, plane in [(item, planes[item.ReferencedSOPInstanceUID]) for item in items]:
        item.update(reference(plane))
        if plane.instance.frames > 1:
            item.ReferencedFrameNumber = plane.index + 1
        if plane.corner:
            item.SpatialLocationsPreserved = "NO"
    files = list({plane.instance: plane for plane in planes.values()}.values())
    seg.SourceImageSequence = [reference(plane) for plane in files]
    seg.ReferencedSeriesSequence = []
    for uid in dict.fromkeys(plane.instance.series_uid for plane in files):
        series = pydicom.Dataset()
        series.SeriesInstanceUID = uid
        series.ReferencedInstanceSequence = [reference(plane) for plane in files if plane.instance.series_uid == uid]
        seg.ReferencedSeriesSequence.append(series)


def _pixels(segmentation: Segmentation) -> NDArray:
    """[slice, row, column] of segment numbers; with a further axis for the segments only if they overlap."""
    if not segmentation.hidden_by_flattening():
        numbered = tuple(replace(label, value=number) for number, label in enumerate(segmentation.labels, 1))
        return replace(segmentation, labels=numbered).flatten().T
    layers = np.zeros((len(segmentation.labels), *segmentation.grid.shape), dtype=np.uint8)
    for layer, label in zip(layers, segmentation.labels, strict=True):
        mask = segmentation.masks[label.name]
        layer[mask.box] = mask.inside
    return layers.T


def _description(number: int, label: Label) -> Any:
    import highdicom

    def coded(code: Code) -> Any:
        return highdicom.sr.CodedConcept(code.value, "SCT", code.meaning)

    term = term_of(label.name)
    category, kind = map(coded, (term.category, term.type) if term else (TISSUE, TISSUE))
    if term and term.side:
        kind.SegmentedPropertyTypeModifierCodeSequence = [coded(term.side)]
    family = highdicom.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
    algorithm = highdicom.AlgorithmIdentificationSequence("SegBanana", family, version())
    description = highdicom.seg.SegmentDescription(
        number, short_name(label), category, kind, "SEMIAUTOMATIC", algorithm
    )
    description.RecommendedDisplayCIELabValue = cielab.from_rgb(standard_colour(label))
    return description
