"""PNG, TIFF and JPEG, through Pillow."""

import io
from pathlib import Path
from typing import BinaryIO
from warnings import catch_warnings, filterwarnings

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.io import jpeg_labels
from segbanana.imaging.io.raster import Header, Raster, Unusable, grid_of, in_8_bits, with_four_axes

# Pillow turns a TIFF, and no other format, by its orientation tag. These turn it back.
_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

AS_SHOWN = {
    tag: AxisOrder((1, 0, 2) if tag > 4 else (0, 1, 2), (tag in (2, 3, 6, 7), tag in (3, 4, 7, 8), False))
    for tag in _UNDO
}
"""How viewers turn a picture, by its EXIF orientation."""


def _open(file: BinaryIO) -> Image.Image:
    try:
        with catch_warnings():
            if file.read(2) in (b"II", b"MM"):  # Pillow only warns of a cut-off TIFF directory, and goes on
                filterwarnings("error", "Corrupt EXIF|Truncated File", module="PIL.TiffImagePlugin")
            return Image.open(file, formats=("PNG", "JPEG", "TIFF"))
    except UnidentifiedImageError:
        raise Unusable("it is not a whole PNG, JPEG or TIFF picture. Check its ending, or copy it again.") from None
    except Image.DecompressionBombError:
        raise Unusable("it has too many pixels to open whole. Crop it, or scale it down.") from None


def read(path: Path, *, as_labels: bool) -> Raster:
    # Given a path, Pillow maps the file, and then scrambles a turned TIFF.
    with path.open("rb") as file:
        picture = _open(file)
        if picture.format == "TIFF" and (pages := getattr(picture, "n_frames", 1)) > 1:
            raise Unusable(f"it holds {pages} pages and no spacing between them. Save the stack as NIfTI or NRRD.")
        warnings: list[str] = []
        deep = picture.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in getattr(picture, "tile", ()))
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        if picture.format == "TIFF" and orientation in _UNDO:
            picture = picture.transpose(_UNDO[orientation])
        if as_labels and picture.format == "JPEG":
            pixels, warnings = jpeg_labels.decode(picture)
        elif deep and (picture.format == "PNG" or orientation not in _UNDO):
            picture.load()  # Pillow notices damage, where ITK prints it
            pixels = _deep_colour(path, picture.format, as_labels)
        elif picture.mode in ("1", "L", "I", "F") or picture.mode.startswith("I;16"):
            pixels = np.array(picture)
        elif as_labels and picture.mode == "P":
            pixels = np.array(picture)  # the palette only colours the values
        else:
            rgba = np.array(picture.convert("RGBA"))
            if as_labels:
                rgba[rgba[..., 3] == 0] = 0  # paint programs leave any colour under what is transparent
            pixels = rgba[..., :3]
        if orientation in _UNDO:
            warnings.append("its EXIF tag asks viewers to turn it; the pixels were used as they are stored.")
    if pixels.dtype == bool:
        pixels = np.where(pixels, np.uint8(1), np.uint8(0))
    array = with_four_axes(pixels.swapaxes(0, 1), 2)
    header = Header(grid_of(array, np.eye(4), two_dimensional=True), two_dimensional=True, exif_orientation=orientation)
    return Raster(array, header, colour=array.shape[3] == 3, warnings=tuple(warnings), channels=array.shape[3])


def _deep_colour(path: Path, format: str | None, as_labels: bool) -> NDArray:
    """Pillow keeps only the top 8 of 16 bits, which leaves little of a 12-bit picture and nothing of a labelmap."""
    pixels = sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO=f"{format}ImageIO"))
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0) if as_labels else pixels[..., :-1]
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else in_8_bits(pixels)


def encode(values: NDArray, ending: str) -> bytes:
    """Lossless PNG or TIFF of `values`, which is [i, j]."""
    if values.dtype.itemsize > 2:
        raise Unusable("a picture holds label values up to 65,535. Use .nii.gz or .nrrd.")
    picture, buffer = Image.fromarray(np.ascontiguousarray(values.T)), io.BytesIO()
    picture.save(buffer, "PNG" if ending == ".png" else "TIFF")
    return buffer.getvalue()
