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
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom import series
from segbanana.imaging.io.dicom.files import is_dicom
from segbanana.imaging.io.dicom.privacy import identifiers_in, redact
from segbanana.imaging.io.limits import Admit, check_not_blank
from segbanana.imaging.io.raster import Raster, Unusable

Source: TypeAlias = str | os.PathLike[str] | sitk.Image | SpatialImage


def name_of(source: object, otherwise: str) -> str:
    """What warnings and reports call a source: never a path."""
    if isinstance(source, SpatialImage):
        source = source.get_filename()
    return Path(source).name if isinstance(source, str | os.PathLike) else otherwise


@contextmanager
def blaming(source: object, otherwise: str, private: frozenset[str] = frozenset()) -> Iterator[None]:
    """Raise `Unusable` as an InputError that names the source as the user gave it, but never the patient."""
    try:
        yield
    except Unusable as error:
        name = name_of(source, otherwise)
        if isinstance(source, str | os.PathLike):
            name, private = os.fspath(source), private | identifiers_in(Path(source))
        if private:
            cause = str(error).replace(error.quoted, redact(error.quoted, private))
            raise InputError(f"{redact(name, private)}: {cause}") from None
        raise InputError(f"{name}: {error}") from error


@contextmanager
def decoding() -> Iterator[None]:
    """Raise any failure to read as `Unusable`."""
    try:
        yield
    except (Unusable, ImportError):
        raise
    except FileNotFoundError as error:
        raise Unusable(f"its data file {Path(error.filename or '').name} is not there. Put it back.") from error
    except PermissionError as error:
        raise Unusable("no permission to read it. Check who owns the file.") from error
    except MemoryError as error:
        raise Unusable("its header asks for more memory than there is. Crop the scan, or export it again.") from error
    except Exception as error:  # each decoder has its own, undocumented, ways to fail on damaged bytes
        raise Unusable("it is truncated or damaged. Copy or export it again.") from error


def open_raster(
    source: Source, choice: Choice | None = None, *, as_labels: bool = False, admit: Admit | None = None
) -> Raster:
    admit = admit or ((lambda *_: None) if as_labels else check_not_blank)
    with decoding():
        if isinstance(source, sitk.Image):
            return itk.from_sitk(source)
        if isinstance(source, SpatialImage):
            return nifti.from_nibabel(source)
        if isinstance(source, str | os.PathLike):
            return _open_file(Path(source), choice or Choice(), as_labels, admit)
    raise Unusable(f"expected a path, a SimpleITK image or a nibabel image, got {type(source).__name__}.")


def _open_file(path: Path, choice: Choice, as_labels: bool, admit: Admit) -> Raster:
    ending = endings.split_ending(path.name)[1]
    if not path.exists():
        raise Unusable("no such file. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise Unusable("the file is empty. Copy or export it again.")
    if path.is_dir() or is_dicom(path):
        return series.read(path.parent if path.name.upper() == "DICOMDIR" else path, choice)
    if not ending:
        formats = ", ".join(endings.READABLE)
        raise Unusable(f"its ending is not a known format. Give a DICOM folder, or a file that ends in {formats}.")
    if ending in endings.NIFTI:
        return nifti.read(path, admit)
    if ending in endings.NRRD:
        return nrrd_file.read(path, admit)
    if ending in endings.METAIMAGE:
        return metaimage.read(path, admit)
    return pictures.read(path, as_labels=as_labels)
