"""nnU-Net's way to store a case with several channels: CASE_0000.nii.gz, CASE_0001.nii.gz and so on."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

import nibabel as nib
import SimpleITK as sitk
from PIL import Image

from segbanana.imaging.io import endings

MOST_CHANNELS = 8
"""Unless more are asked for, a longer run of numbered files is taken for numbered scans."""
_NUMBERED = re.compile(r"(.+)_([0-9]{4})")


def channel_file(source: object, channel: int) -> Path | None:
    """Where that channel of the file's case would be. None if `source` is not named like a channel."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    stem, ending = endings.split_ending(path.name)
    if ending in ("", *endings.DICOM) or not (match := _NUMBERED.fullmatch(stem)):
        return None
    return path.with_name(f"{match[1]}_{channel:04}{path.name[len(stem) :]}")


def channel_files(source: object, wanted: int = 1) -> dict[int, Path]:
    """By channel, the files of the case that `source` is one channel of. Empty where it is a scan by itself."""
    most = max(wanted, MOST_CHANNELS)
    try:
        files = {n: file for n in range(most + 1) if (file := channel_file(source, n)) and file.is_file()}
    except OSError:  # reading the scan explains a closed folder
        return {}
    if 0 not in files or most in files or Path(str(source)) not in files.values() or _has_own_channels(files[0]):
        return {}
    return files


def by_case(paths: Iterable[Path], wanted: int) -> dict[Path, str | None]:
    """Without the further channels' files. A first channel's file has its case's name, and any other scan None.

    Where one channel is `wanted`, nothing says that the numbers count channels, so each file is a scan.
    """
    cases: dict[Path, str | None] = {}
    for path in paths:
        if wanted < 2 or not (files := channel_files(path, wanted)):
            cases[path] = None
        elif path == files[0]:
            cases[path] = endings.stem_of(path.name).removesuffix("_0000")
    return cases


def _has_own_channels(path: Path) -> bool:
    """Or frames, or colours. From the header alone, since whole folders are asked."""
    try:
        if endings.split_ending(path.name)[1] in endings.NIFTI:
            return math.prod(getattr(nib.load(path), "shape", ())[3:]) > 1
        if endings.split_ending(path.name)[1] in endings.PICTURES:
            with Image.open(path) as picture:
                return Image.getmodebase(picture.mode) != "L"
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        return bool(math.prod(reader.GetSize()[3:]) * reader.GetNumberOfComponents() > 1)
    except Exception:  # reading the scan explains the damage
        return False
