"""PNG, TIFF and JPEG, through Pillow."""

import io
from pathlib import Path
from typing import BinaryIO
from warnings import catch_warnings, filterwarnings

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from segbanana.imaging.io import jpeg_labels
from segbanana.imaging.io.raster import Header, Raster, Unusable, grid_of, with_four_axes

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
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        if picture.format == "TIFF" and orientation in _UNDO:
            picture = picture.transpose(_UNDO[orientation])
        if as_labels and picture.format == "JPEG":
            pixels, warnings = jpeg_labels.decode(picture)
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
    header = Header(grid_of(array, np.eye(4), two_dimensional=True), two_dimensional=True)
    return Raster(array, header, colour=array.shape[3] == 3, warnings=tuple(warnings))


def encode(values: NDArray, ending: str) -> bytes:
    """Lossless PNG or TIFF of `values`, which is [i, j]."""
    if values.dtype.itemsize > 2:
        raise Unusable("a picture holds label values up to 65,535. Use .nii.gz or .nrrd.")
    picture, buffer = Image.fromarray(np.ascontiguousarray(values.T)), io.BytesIO()
    picture.save(buffer, "PNG" if ending == ".png" else "TIFF")
    return buffer.getvalue()
