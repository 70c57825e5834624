"""What a DICOM SEG or RTSTRUCT takes from the series that it refers to."""

from collections.abc import Iterable
from importlib import metadata
from typing import Any

from segbanana.imaging.io.dicom.files import read_dataset
from segbanana.imaging.io.dicom.planes import Plane
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.raster import Header, Unusable
from segbanana.imaging.labels import Label
from segbanana.imaging.volume import Volume

COPIED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
"""As they are, whatever an anonymiser left in them. They must be there, if only empty."""
UTF_8 = "ISO_IR 192"
_LONGEST_NAME = 64


def source_planes(like: Volume) -> list[Plane]:
    """One for each K. Raises Unusable where there is nothing to refer to."""
    stack = Header.of(like).dicom
    if not isinstance(stack, Stack):
        raise Unusable(
            f"a DICOM SEG or RTSTRUCT refers to its source series, but {like.name} is not DICOM. Use .seg.nrrd."
        )
    if not (stack.planes[0].oriented and stack.first.uid and stack.first.series_uid):
        raise Unusable(
            f"{like.name} lacks the positions or UIDs that a DICOM SEG or RTSTRUCT refers to. Use .seg.nrrd."
        )
    return [planes[like.frame or 0] for planes in stack.slices]


def first_source(planes: list[Plane], like: Volume) -> Any:
    try:
        source = read_dataset(planes[0].instance.path)
    except OSError:
        raise Unusable(f"the files of {like.name} have gone since it was read. Put them back.") from None
    source.decode()
    return source


def version() -> str:
    try:
        return metadata.version("segbanana")
    except metadata.PackageNotFoundError:  # run from a source tree
        return "unknown"


def short_name(label: Label) -> str:
    return " ".join(label.name.replace("\\", "/").split())[:_LONGEST_NAME].strip()


def name_warnings(labels: Iterable[Label]) -> list[str]:
    return [f"DICOM stores the name {x.name} as {short_name(x)}." for x in labels if short_name(x) != x.name]
