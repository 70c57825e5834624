"""Which format a file name stands for."""

import unicodedata

NIFTI = (".nii.gz", ".nii")
NRRD = (".seg.nrrd", ".nrrd", ".nhdr")
METAIMAGE = (".mha", ".mhd")
JPEG = (".jpg", ".jpeg")
PICTURES = (".png", ".tif", ".tiff", *JPEG)
RTSTRUCT = ".rtstruct.dcm"
DICOM = (RTSTRUCT, ".dcm", ".dicom", ".ima")
READABLE = (*NIFTI, *NRRD, *METAIMAGE, *PICTURES, *DICOM)
DETACHED = (".nhdr", ".mhd")
"""Headers with a separate data file. The two cannot be replaced in one step."""
WRITABLE = tuple(ending for ending in READABLE if ending not in (*DETACHED, *DICOM[2:]))
WRITABLE_4D = (*NIFTI, ".nrrd")
ERROR_MAP = ".errors.nrrd"


def split_ending(name: str) -> tuple[str, str]:
    """A file name's stem and its known ending in lower case; the whole name and "" if the ending is unknown."""
    for ending in READABLE:
        if name[-len(ending) :].lower() == ending:
            return name[: -len(ending)], ending
    return name, ""


def stem_of(name: str) -> str:
    return unicodedata.normalize("NFC", split_ending(name)[0])  # macOS stores accents apart from their letters
