"""Find DICOM files, and read their data sets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from warnings import catch_warnings, simplefilter

from segbanana.imaging.io import endings, limits
from segbanana.imaging.io.raster import Unusable


def is_dicom(path: Path) -> bool:
    """Scanners name files anyhow, so those without a known ending are told by their first bytes."""
    if ending := endings.split_ending(path.name)[1]:
        return ending in endings.DICOM
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives leave out the preamble, and start with a low element of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def visible_files(folder: Path) -> Iterator[Path]:
    """At any depth, in order of name, without hidden files and folders."""
    for parent, folders, names in os.walk(folder, onerror=_fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _fail(error: OSError) -> None:
    raise error


def dicom_files(path: Path) -> Iterator[Path]:
    for count, file in enumerate(visible_files(path) if path.is_dir() else [path]):
        if count >= limits.MOST_DICOM_FILES:
            raise Unusable(f"it holds over {limits.MOST_DICOM_FILES:,} files. Give the folder of one study or series.")
        if file.name.upper() != "DICOMDIR" and is_dicom(file):
            yield file


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of each value that bends the standard, and quotes it, even if it is the patient's name."""
    with catch_warnings():
        simplefilter("ignore")
        yield


def read_dataset(path: Path, *, pixels: bool = False, partial: bool = False) -> Any:
    """Unless `partial`, raises EOFError for an image that ends before its pixels, which pydicom lets pass."""
    import pydicom

    with path.open("rb") as file:
        explicit = file.read(6)[4:].isalpha()
        file.seek(0)
        dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
        read_to_end = pixels or dataset.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian
        if "Rows" in dataset and "SpectroscopyData" not in dataset and not (partial or read_to_end or file.read(1)):
            raise EOFError("no pixel data")
    if "TransferSyntaxUID" not in dataset.file_meta:
        syntax = pydicom.uid.ExplicitVRLittleEndian if explicit else pydicom.uid.ImplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Name the one damaged file among the hundreds of a series."""
    try:
        yield
    except (Unusable, PermissionError, MemoryError, ImportError):
        raise
    except Exception:  # without its cause, which may quote the header
        message = f"the DICOM file {file.name} is truncated or damaged. Copy or export it again."
        raise Unusable(message, quoted=file.name) from None


def frame_value(dataset: Any, index: int, group: str, keyword: str) -> Any:
    """A frame's own value, else the one that all frames share, else the classic attribute; None if there is none."""
    for name, place in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := dataset.get(name)) and (items := groups[place].get(group)) and keyword in items[0]:
            return items[0].get(keyword)
    return dataset.get(keyword)
