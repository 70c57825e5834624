"""MHA and MHD, through SimpleITK."""

import math
import os
import tempfile
import zlib
from pathlib import Path
from typing import BinaryIO

import SimpleITK as sitk
from numpy.typing import NDArray

from segbanana.cache import SCRATCH_PREFIX
from segbanana.imaging.io import limits
from segbanana.imaging.io.itk import from_sitk, to_image
from segbanana.imaging.io.raster import Header, Raster, Unusable

_BYTES = {"CHAR": 1, "SHORT": 2, "INT": 4, "LONG": 4, "LONG_LONG": 8, "FLOAT": 4, "DOUBLE": 8}


def read(path: Path) -> Raster:
    _check_whole(path)
    return from_sitk(sitk.ReadImage(str(path), imageIO="MetaImageIO"))


def encode(values: NDArray, like: Header) -> bytes:
    # ITK writes only to a path, and splits header from data unless that ends in a lower-case ".mha".
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as folder:
        path = Path(folder, "labels.mha")
        sitk.WriteImage(to_image(values, like), str(path), useCompression=True)
        _check_whole(path)
        return path.read_bytes()


def _check_whole(path: Path) -> None:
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
            found = _data_size(file, zipped)
        elif (path.parent / data_name).is_file():
            with (path.parent / data_name).open("rb") as data:
                found = _data_size(data, zipped)
        else:
            raise Unusable(f"its data file {data_name} is not there. Put it beside the header, or save one .mha file.")
    if found < expected:
        raise Unusable(f"it is truncated: {found:,} of {expected:,} bytes of voxels are there. Copy it again.")


def _data_size(file: BinaryIO, zipped: bool) -> int:
    if not zipped:
        return os.fstat(file.fileno()).st_size - file.tell()
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    size = sum(len(inflater.decompress(part)) for part in iter(lambda: file.read(1 << 16), b""))
    if not inflater.eof:
        raise EOFError("the compressed voxels end early")
    return size
