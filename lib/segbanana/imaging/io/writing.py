"""Write a segmentation on exactly its scan's grid."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.atomic import atomic_path
from segbanana.errors import SegBananaError
from segbanana.imaging.io import endings, itk, jpeg_labels, metaimage, nifti, nrrd_file, pictures, segments
from segbanana.imaging.io.dicom import rtstruct_writing, seg_writing, sources
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.opening import blaming
from segbanana.imaging.io.raster import Header, Unusable
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume


def check_writable_format(path: Path, like: Volume, *, frames: int = 1) -> None:
    """Raise InputError unless the ending of `path` names a format that can hold labels for `like`."""
    ending = endings.split_ending(path.name)[1]
    with blaming(None, str(path), Header.of(like).private):
        if ending not in endings.WRITABLE:
            raise Unusable(f"cannot write this format. End the name in one of {', '.join(endings.WRITABLE)}.")
        if ending in endings.PICTURES and like.grid.shape[2] > 1:
            raise Unusable(f"{ending} holds one 2D image, but {like.name} is {like.grid}. Use .nii.gz or .nrrd.")
        if frames > 1 and ending not in endings.WRITABLE_4D:
            raise Unusable(f"{ending} cannot hold {frames} frames. Use .nii.gz or .nrrd, or give --frame N.")
        if ending in endings.DICOM:
            sources.source_planes(like)


def to_sitk(segmentation: Segmentation, like: Volume) -> sitk.Image:
    """The flattened labelmap; a 2D image where `like` was read from one."""
    return itk.to_image(segmentation.flatten(), _header(segmentation, like))


def error_image(percent: NDArray[np.uint8], like: Volume) -> sitk.Image:
    return itk.to_image(percent, Header.of(like))


def encode_error_maps(frames: Sequence[NDArray[np.uint8]], like: Volume) -> bytes:
    """Always as NRRD, which holds every grid: flat, tilted or with frames."""
    header, single = Header.of(like), frames[0]
    values = np.stack(frames) if len(frames) > 1 else single if header.dimension == 3 else single[:, :, 0]
    return nrrd_file.encode(values, header.grid)


def write_segmentation(segmentation: Segmentation, path: Path, like: Volume) -> list[str]:
    """Write the file whole or not at all, in the format its ending names. Returns what that format lost."""
    check_writable_format(path, like)
    return _write(path, like, lambda ending: _encode(segmentation, ending, like))


def write_frames(segmentations: Sequence[Segmentation], path: Path, like: Volume) -> list[str]:
    """As `write_segmentation`, with one segmentation for each volume of `read_frames`, as one 4D labelmap."""
    if len(segmentations) == 1:
        return write_segmentation(segmentations[0], path, like)
    check_writable_format(path, like, frames=len(segmentations))
    table = {(label.name, label.value) for segmentation in segmentations for label in segmentation.labels}
    if not len(table) == len(dict(table)) == len({value for _, value in table}):
        raise ValueError(f"expected one label table for all frames, got {sorted(table)}")
    return _write(path, like, lambda ending: _encode_frames(segmentations, ending, like))


def _write(path: Path, like: Volume, encode: Callable[[str], tuple[bytes, list[str]]]) -> list[str]:
    private = Header.of(like).private
    try:
        with blaming(None, str(path), private):
            data, warnings = encode(endings.split_ending(path.name)[1])
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)
    except OSError as error:
        raise SegBananaError(
            f"{redact(str(path), private)}: cannot write it ({error.strerror}). "
            "Check that its folder exists, is writable and has room."
        ) from error
    return [f"{redact(path.name, private)}: {warning}" for warning in warnings]


def _header(segmentation: Segmentation, like: Volume) -> Header:
    if not segmentation.grid.matches(like.grid):
        raise ValueError(f"expected a segmentation on {like.grid}, got one on {segmentation.grid}")
    return Header.of(like)


def _overlap(segmentation: Segmentation) -> list[str]:
    if not (hidden := segmentation.hidden_by_flattening()):
        return []
    lost = ", ".join(f"{name} lost {count:,} voxels" for name, count in hidden.items())
    return [f"labels overlap and this format holds one a voxel, so {lost}. A .seg.nrrd keeps them all."]


def _tilt(header: Header) -> list[str]:
    ignored = "the tilt is in its sform, which programs built on ITK ignore"
    if nifti.loses_tilt(header):
        return [f"{ignored}, so they show it off the scan. Save a .nrrd."]
    is_tilted = header.dicom and header.rival and not header.rival.matches(header.grid)
    return [f"{ignored}. A .nrrd or .dcm is safer."] if is_tilted else []


def _encode_frames(segmentations: Sequence[Segmentation], ending: str, like: Volume) -> tuple[bytes, list[str]]:
    header, *_ = (_header(segmentation, like) for segmentation in segmentations)
    values = np.stack([segmentation.flatten() for segmentation in segmentations])
    warnings = [f"in frame {n}, {warning}" for n, frame in enumerate(segmentations) for warning in _overlap(frame)]
    if ending in endings.NIFTI:
        return nifti.encode(np.moveaxis(values, 0, 3), header, zipped=ending == ".nii.gz"), warnings + _tilt(header)
    return nrrd_file.encode(values, header.grid), warnings


def _encode(segmentation: Segmentation, ending: str, like: Volume) -> tuple[bytes, list[str]]:
    header = _header(segmentation, like)
    if ending == ".seg.nrrd":
        return segments.encode(segmentation), []
    if ending in endings.DICOM:
        return (rtstruct_writing if ending == endings.RTSTRUCT else seg_writing).encode(segmentation, like)
    values, warnings = segmentation.flatten(), _overlap(segmentation)
    if ending in endings.NIFTI:
        return nifti.encode(values, header, zipped=ending == ".nii.gz"), warnings + _tilt(header)
    if ending in endings.NRRD:
        return nrrd_file.encode(values if header.dimension == 3 else values[:, :, 0], header.grid), warnings
    if ending in endings.METAIMAGE:
        return metaimage.encode(values, header), warnings
    if header.grid.physical:
        warnings.append("a picture keeps neither spacing nor position. A .nii.gz or .nrrd does.")
    if ending in endings.JPEG:
        data, warning = jpeg_labels.encode(values[:, :, 0], [label.value for label in segmentation.labels])
        return data, [*warnings, warning]
    return pictures.encode(values[:, :, 0], ending), warnings
