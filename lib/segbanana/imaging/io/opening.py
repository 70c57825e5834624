"""Open any source with the reader for its format, and turn every failure into a short error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk
from nibabel.spatialimages import SpatialImage

from segbanana.errors import InputError
from segbanana.imaging.io import endings, itk, metaimage, nifti, nrrd_file, pictures
from segbanana.imaging.io.raster import Raster, Unusable

Source: TypeAlias = str | os.PathLike[str] | sitk.Image | SpatialImage


def name_of(source: object, otherwise: str) -> str:
    """What warnings and reports call a source: never a path."""
    if isinstance(source, SpatialImage):
        source = source.get_filename()
    return Path(source).name if isinstance(source, str | os.PathLike) else otherwise


@contextmanager
def blaming(source: object, otherwise: str) -> Iterator[None]:
    """Raise `Unusable` as an InputError that names the source as the user gave it."""
    try:
        yield
    except Unusable as error:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else name_of(source, otherwise)
        raise InputError(f"{name}: {error}") from error


def open_raster(source: Source, *, as_labels: bool = False) -> Raster:
    try:
        if isinstance(source, sitk.Image):
            return itk.from_sitk(source)
        if isinstance(source, SpatialImage):
            return nifti.from_nibabel(source)
        if isinstance(source, str | os.PathLike):
            return _open_file(Path(source), as_labels)
    except Unusable:
        raise
    except FileNotFoundError as error:
        raise Unusable(f"its data file {Path(error.filename or '').name} is not there. Put it back.") from error
    except PermissionError as error:
        raise Unusable("no permission to read it. Check who owns the file.") from error
    except MemoryError as error:
        raise Unusable("its header asks for more memory than there is. Crop the scan, or export it again.") from error
    except Exception as error:  # each decoder has its own, undocumented, ways to fail on damaged bytes
        raise Unusable("it is truncated or damaged. Copy or export it again.") from error
    raise Unusable(f"expected a path, a SimpleITK image or a nibabel image, got {type(source).__name__}.")


def _open_file(path: Path, as_labels: bool) -> Raster:
    ending = endings.split_ending(path.name)[1]
    if not path.exists():
        raise Unusable("no such file. Check the path.")
    if path.is_dir() or not ending:
        cause = "it is a folder" if path.is_dir() else "its ending is not a known format"
        raise Unusable(f"{cause}. Give a file that ends in {', '.join(endings.READABLE)}.")
    if path.stat().st_size == 0:
        raise Unusable("the file is empty. Copy or export it again.")
    if ending in endings.NIFTI:
        return nifti.read(path)
    if ending in endings.NRRD:
        return nrrd_file.read(path)
    if ending in endings.METAIMAGE:
        return metaimage.read(path)
    return pictures.read(path, as_labels=as_labels)
