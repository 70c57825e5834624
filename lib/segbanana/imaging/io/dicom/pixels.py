"""Decode a DICOM file's pixels, to the same values under pydicom 2 and 3."""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.cache import SCRATCH_PREFIX
from segbanana.imaging.io.raster import Unusable

_RLE = "1.2.840.10008.1.2.5"
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_VIDEO = tuple(f"1.2.840.10008.1.2.4.10{n}" for n in range(9))
_PIXEL_MODULE = (
    *("SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "NumberOfFrames", "Rows", "Columns"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "PixelData"),
)


def stored_values(dataset: Any) -> NDArray:
    """[frame, row, column, sample], before any rescale. Colour is RGB."""
    syntax, photometric = dataset.file_meta.TransferSyntaxUID, dataset.PhotometricInterpretation
    if syntax.startswith(_VIDEO) or not syntax.is_transfer_syntax:
        raise Unusable(f"its pixels are encoded as {syntax.name}, which is not read. Export it uncompressed.")
    by_gdcm = (syntax.is_compressed and syntax != _RLE) or photometric.startswith("YBR")
    values = _through_gdcm(dataset) if by_gdcm else dataset.pixel_array
    if not by_gdcm and values.dtype.kind in "iu" and (spare := dataset.BitsAllocated - dataset.BitsStored) > 0:
        values = values << spare >> spare  # pydicom 2 leaves overlays in the spare bits, and the sign unextended
    if photometric == "PALETTE COLOR":
        values = _coloured(values, dataset)
    values = values.reshape(int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns, -1)
    if photometric == "MONOCHROME1":  # low values are shown bright; turned over as ITK does
        return np.invert(values) if dataset.PixelRepresentation else (2**dataset.BitsStored - 1) - values
    return np.asarray(values)


def _coloured(indices: NDArray, dataset: Any) -> NDArray:
    import pydicom

    tools = getattr(pydicom, "pixels", None) or pydicom.pixel_data_handlers.util
    return np.asarray(tools.apply_color_lut(indices, dataset)[..., :3])


def _through_gdcm(dataset: Any) -> NDArray:
    """SimpleITK brings every JPEG codec. It gets the pixels alone, so that it neither rescales nor inverts them."""
    import pydicom

    bare: Any = pydicom.Dataset()
    for keyword in _PIXEL_MODULE:
        if keyword in dataset:
            bare[keyword] = dataset[keyword]
    if dataset.SamplesPerPixel == 1:
        bare.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")
    bare.SOPClassUID, bare.SOPInstanceUID = _SECONDARY_CAPTURE, pydicom.uid.generate_uid()
    save(bare, buffer := io.BytesIO(), dataset.file_meta.TransferSyntaxUID)
    try:
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as folder:
            (path := Path(folder, "pixels.dcm")).write_bytes(buffer.getvalue())
            return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except OSError as error:  # or else a full disk would be taken for a damaged file
        raise Unusable(
            f"its pixels are unpacked in the temporary folder, which cannot be written ({error.strerror}). "
            "Free some space there, or point TMPDIR at another disk."
        ) from None


def save(dataset: Any, target: Any, syntax: Any) -> None:
    import pydicom

    dataset.file_meta = getattr(dataset, "file_meta", None) or pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    options: dict[str, Any] = {"enforce_file_format": True}
    if pydicom.__version__.startswith("2."):
        dataset.is_little_endian, dataset.is_implicit_VR = syntax.is_little_endian, syntax.is_implicit_VR
        options = {"write_like_original": False}
    pydicom.dcmwrite(target, dataset, **options)
