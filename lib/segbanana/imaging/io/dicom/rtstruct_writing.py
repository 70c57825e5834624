"""Write a DICOM RTSTRUCT whose contours lie on, and refer to, their source slices. highdicom has no class for one."""

import io
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np

from segbanana.imaging.io.dicom.contours import outlines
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
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.terminology import standard_colour, term_of
from segbanana.imaging.volume import Volume

_STRUCTURE_SET, _STUDY = "1.2.840.10008.5.1.4.1.1.481.3", "1.2.840.10008.3.1.2.3.1"
_SERIES_OFFSET = 2000


def encode(segmentation: Segmentation, like: Volume) -> tuple[bytes, list[str]]:
    from pydicom import uid

    planes, now = source_planes(like), datetime.now()
    with quietly():
        source = first_source(planes, like)
        frame, study = (source.get(key) or uid.generate_uid() for key in ("FrameOfReferenceUID", "StudyInstanceUID"))
        series = [
            _item(
                SeriesInstanceUID=each,
                ContourImageSequence=[_image(x) for x in planes if x.instance.series_uid == each],
            )
            for each in dict.fromkeys(plane.instance.series_uid for plane in planes)
        ]
        referenced = _item(
            ReferencedSOPClassUID=_STUDY, ReferencedSOPInstanceUID=study, RTReferencedSeriesSequence=series
        )
        made = _item(
            **dict.fromkeys((*COPIED, "OperatorsName", "PositionReferenceIndicator"), ""),
            SpecificCharacterSet=UTF_8,
            SOPClassUID=_STRUCTURE_SET,
            SOPInstanceUID=uid.generate_uid(),
            StudyInstanceUID=study,
            SeriesInstanceUID=uid.generate_uid(),
            FrameOfReferenceUID=frame,
            Modality="RTSTRUCT",
            SeriesNumber=_SERIES_OFFSET + planes[0].instance.series_number % 10**9,
            InstanceNumber=1,
            **dict.fromkeys(("Manufacturer", "SeriesDescription", "StructureSetLabel"), "SegBanana"),
            SoftwareVersions=version(),
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[
                _item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[referenced])
            ],
            StructureSetROISequence=[],
            ROIContourSequence=[],
            RTROIObservationsSequence=[],
        )
        made.update({source[keyword].tag: source[keyword] for keyword in COPIED if keyword in source})
        for label in segmentation.labels:
            number, name = label.value, short_name(label)
            made.StructureSetROISequence.append(
                _item(
                    ROINumber=number,
                    ReferencedFrameOfReferenceUID=frame,
                    ROIName=name,
                    ROIGenerationAlgorithm="SEMIAUTOMATIC",
                )
            )
            drawn = _item(ReferencedROINumber=number, ROIDisplayColor=list(standard_colour(label)))
            if contours := list(_contours(segmentation.masks[label.name], planes)):
                drawn.ContourSequence = contours
            made.ROIContourSequence.append(drawn)
            observed = _item(
                ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter=""
            )
            if term := term_of(label.name):
                code = _item(CodeValue=term.type.value, CodingSchemeDesignator="SCT", CodeMeaning=term.type.meaning)
                observed.RTROIIdentificationCodeSequence = [code]
            made.RTROIObservationsSequence.append(observed)
        # With explicit VRs, a long contour would not fit its length field.
        save(made, buffer := io.BytesIO(), uid.ImplicitVRLittleEndian)
    return buffer.getvalue(), name_warnings(segmentation.labels)


def _contours(mask: Mask, planes: list[Plane]) -> Iterator[Any]:
    corner = np.array([side.start for side in mask.box[:2]])
    for plane, pixels in zip(planes[mask.box[2]], np.moveaxis(mask.inside, 2, 0), strict=True):
        for points in outlines(pixels):
            yield _item(
                ContourImageSequence=[_image(plane)],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourData=[f"{number:.4f}" for number in (plane.position + (points + corner) @ plane.steps).flat],
            )


def _image(plane: Plane) -> Any:
    frame = {"ReferencedFrameNumber": plane.index + 1} if plane.instance.frames > 1 else {}
    return _item(ReferencedSOPClassUID=plane.instance.sop_class, ReferencedSOPInstanceUID=plane.instance.uid, **frame)


def _item(**attributes: Any) -> Any:
    import pydicom

    item: Any = pydicom.Dataset()
    item.update(attributes)
    return item
