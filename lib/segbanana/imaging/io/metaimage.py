"""MHA and MHD, through SimpleITK."""

import math
import os
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.cache import SCRATCH_PREFIX
from segbanana.imaging.io import limits
from segbanana.imaging.io.itk import from_sitk, to_image
from segbanana.imaging.io.raster import Header, Raster, Unusable
from segbanana.imaging.io.units import NO_VOXEL_SIZE, in_millimetres, millimetres

_ROUGHLY_PARALLEL = 0.3
_BYTES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "FLOAT": 4, "DOUBLE": 8}


def read(path: Path, admit: limits.Admit) -> Raster:
    fields = _check_whole(path, admit)
    image, warnings = sitk.ReadImage(str(path), imageIO="MetaImageIO"), []
    if image.GetDimension() == 3:
        warnings += [NO_VOXEL_SIZE] * (not fields.keys() & {"ElementSpacing", "ElementSize"})
        warnings += _orient(image, fields)
    raster = from_sitk(image)
    header = in_millimetres(raster.header, millimetres(fields.get("DistanceUnits", "mm")))
    return replace(raster, header=header, warnings=tuple(warnings))


def _orient(image: sitk.Image, fields: dict[str, str]) -> list[str]:
    """ITK ignores AnatomicalOrientation. Its letters say where each axis comes from, and ITK's where each goes."""
    stated = fields.get("AnatomicalOrientation", "").upper().translate(str.maketrans("RLAPIS", "LRPASI"))
    if sorted(stated.translate(str.maketrans("RAI", "LPS"))) != [*"LPS"]:
        return []
    direction = sitk.DICOMOrientImageFilter.GetDirectionCosinesFromOrientation(stated)
    if not fields.keys() & {"TransformMatrix", "Rotation", "Orientation"}:
        image.SetDirection(direction)
    elif (np.multiply(direction, image.GetDirection()).reshape(3, 3).sum(axis=0) < _ROUGHLY_PARALLEL).any():
        return ["its TransformMatrix and AnatomicalOrientation disagree. The matrix was used, as in Slicer."]
    return []


def encode(values: NDArray, like: Header) -> bytes:
    # ITK writes only to a path, and splits header from data unless that ends in a lower-case ".mha".
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as folder:
        path = Path(folder, "labels.mha")
        sitk.WriteImage(to_image(values, like), str(path), useCompression=True)
        _check_whole(path)
        return path.read_bytes()


def _check_whole(path: Path, admit: limits.Admit = lambda *_: None) -> dict[str, str]:
    """ITK reports missing or damaged data on stderr, and may then return an image all the same."""
    with path.open("rb") as file:
        fields = {}
        while "ElementDataFile" not in fields and (line := file.readline(1 << 16)):
            key, _, value = os.fsdecode(line).partition("=")
            fields[key.strip()] = value.strip()
        if not {"NDims", "DimSize", "ElementType", "ElementDataFile"} <= fields.keys():
            raise Unusable("it does not start with a whole MetaImage header. Check its ending, or copy it again.")
        limits.check_voxels([*map(int, fields["DimSize"].split()), int(fields.get("ElementNumberOfChannels", 1))])
        size = _BYTES[fields["ElementType"].removeprefix("MET_").removeprefix("U").removesuffix("_ARRAY")]
        expected = size * int(fields.get("ElementNumberOfChannels", 1)) * math.prod(map(int, fields["DimSize"].split()))
        zipped, data_name = fields.get("CompressedData", "").lower() == "true", fields["ElementDataFile"]
        if data_name.upper() == "LOCAL":
            admit([*map(int, fields["DimSize"].split()[:3])], path.stat().st_size)
            found = _data_size(file, zipped)
        elif (path.parent / data_name).is_file():
            with (path.parent / data_name).open("rb") as data:
                found = _data_size(data, zipped)
        else:
            raise Unusable(f"its data file {data_name} is not there. Put it beside the header, or save one .mha file.")
    if found < expected:
        raise Unusable(f"it is truncated: {found:,} of {expected:,} bytes of voxels are there. Copy it again.")
    return fields


def _data_size(file: BinaryIO, zipped: bool) -> int:
    if not zipped:
        return os.fstat(file.fileno()).st_size - file.tell()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    size = sum(len(inflater.decompress(part)) for part in iter(lambda: file.read(1 << 16), b""))
    if not inflater.eof:
        raise EOFError("the compressed voxels end early")
    return size
