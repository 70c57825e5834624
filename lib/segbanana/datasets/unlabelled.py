"""List the scans of a folder that has no labels."""

import os
from pathlib import Path

from segbanana.datasets.dataset_json import declared_channels
from segbanana.datasets.layout import files_by_stem, shown_stem
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.channel_files import by_case
from segbanana.imaging.io.dicom.files import dicom_files
from segbanana.imaging.io.endings import ERROR_MAP
from segbanana.imaging.io.raster import Unusable

IMAGE_FOLDERS = ("images", "imagesTs", "imagesTr")
NOT_SCANS = ("labels", "labelsTr", "labelsTs", "masks", "segbanana", "__MACOSX", "@eaDir")


def list_scans(folder: str | os.PathLike[str], channels: int = 1) -> dict[str, Path]:
    """By a name that gives no patient away, each scan's file or DICOM folder, for `read_channels`. No voxel is read.

    CASE_0000, CASE_0001 and so on are one scan if `channels`, or the folder's dataset.json, says there are several.
    Raises InputError where there is no scan.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give the folder that holds the scans, or their images/.")
    images, channels = images_folder(folder), max(channels, declared_channels(folder))
    try:
        paths = [path for files in files_by_stem(images).values() for path in files if _is_scan(path)]
    except OSError as error:
        raise InputError(f"{folder}: cannot read it ({error.strerror}). Check who owns it.") from None
    if not paths:
        raise InputError(f"{folder}: it holds no scan. Give the folder that holds the files or DICOM folders.")
    scans: dict[str, Path] = {}
    for place, (path, case) in enumerate(by_case(paths, channels).items(), 1):
        name = shown_stem(case or split_ending(path.name)[0], path, place)
        scans[f"{name} ({place})" if name in scans else name] = path
    return scans


def images_folder(folder: Path) -> Path:
    return next((folder / name for name in IMAGE_FOLDERS if (folder / name).is_dir()), folder)


def is_mask(path: Path) -> bool:
    """Whether a file among scans is Slicer's segmentation, or a result of ours."""
    stem, ending = split_ending(path.name)
    reports = (path.with_name(f"{stem}{frame}.report.json") for frame in ("", ".frame-0", ".frame-00"))
    is_derived = ending == ".seg.nrrd" or path.name.endswith(ERROR_MAP)
    return is_derived or (bool(ending) and any(report.exists() for report in reports))


def _is_scan(path: Path) -> bool:
    if path.name in NOT_SCANS or path.name.upper() == "DICOMDIR":
        return False
    try:
        return next(dicom_files(path), None) is not None if path.is_dir() else not is_mask(path)
    except Unusable:
        return True  # reading it gives the reason
