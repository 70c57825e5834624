"""Write a segmentation on exactly its scan's grid."""

from pathlib import Path

import SimpleITK as sitk

from segbanana.atomic import atomic_path
from segbanana.errors import InputError, SegBananaError
from segbanana.imaging.io import endings, itk, jpeg_labels, metaimage, nifti, nrrd_file, pictures, segments
from segbanana.imaging.io.opening import blaming
from segbanana.imaging.io.raster import Header
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume


def check_writable_format(path: Path, like: Volume) -> None:
    """Raise InputError unless the ending of `path` names a format that can hold labels for `like`."""
    ending = endings.split_ending(path.name)[1]
    if ending not in endings.WRITABLE:
        raise InputError(f"{path}: cannot write this format. End the name in one of {', '.join(endings.WRITABLE)}.")
    if ending in endings.PICTURES and like.grid.shape[2] > 1:
        raise InputError(f"{path}: {ending} holds one 2D image, but {like.name} is {like.grid}. Use .nii.gz or .nrrd.")


def to_sitk(segmentation: Segmentation, like: Volume) -> sitk.Image:
    """The flattened labelmap; a 2D image where `like` was read from one."""
    return itk.to_image(segmentation.flatten(), _header(segmentation, like))


def write_segmentation(segmentation: Segmentation, path: Path, like: Volume) -> list[str]:
    """Write the file whole or not at all, in the format its ending names. Returns what that format lost."""
    check_writable_format(path, like)
    try:
        with blaming(path, path.name):
            data, warnings = _encode(segmentation, endings.split_ending(path.name)[1], _header(segmentation, like))
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)
    except OSError as error:
        raise SegBananaError(
            f"{path}: cannot write it ({error.strerror}). Check that its folder exists, is writable and has room."
        ) from error
    return [f"{path.name}: {warning}" for warning in warnings]


def _header(segmentation: Segmentation, like: Volume) -> Header:
    if not segmentation.grid.matches(like.grid):
        raise ValueError(f"expected a segmentation on {like.grid}, got one on {segmentation.grid}")
    return Header.of(like)


def _encode(segmentation: Segmentation, ending: str, header: Header) -> tuple[bytes, list[str]]:
    if ending == ".seg.nrrd":
        return segments.encode(segmentation), []
    values, warnings = segmentation.flatten(), []
    if hidden := segmentation.hidden_by_flattening():
        lost = ", ".join(f"{name} lost {count:,} voxels" for name, count in hidden.items())
        warnings.append(f"labels overlap and this format holds one a voxel, so {lost}. A .seg.nrrd keeps them all.")
    if ending in endings.NIFTI:
        return nifti.encode(values, header, zipped=ending == ".nii.gz"), warnings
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
