"""NIfTI, through nibabel: ITK refuses slightly sheared files and fills truncated ones with zeros."""

import gzip
import math
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header, Nifti2Image
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from segbanana.imaging.grid import Grid
from segbanana.imaging.io import limits
from segbanana.imaging.io.raster import RAS_TO_LPS, Header, Raster, Unusable, grid_of, with_four_axes

_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""In a metre and a micron, by unit code."""
_SCANNER = 1
"""The code of a form that gives the scanner's own coordinates."""
# ITK gives up on an sform whose axes are further from square than about 1e-4.
_SHEAR_TOLERANCE = 2e-5
_VISIBLE_SHEAR, _SAME_SIZE = 1e-3, 0.01
_BEST_GZIP_RATIO = 1032


def read(path: Path, admit: limits.Admit) -> Raster:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    stream: Any
    with gzip.open(path) if zipped else path.open("rb") as stream:
        start = stream.read(348)
        kind = Nifti1Image if start[344:347] == b"n+1" else Nifti2Image if start[4:7] == b"n+2" else None
        if kind is None:
            raise Unusable("it does not start with a whole NIfTI header. Check its ending, or copy it again.")
        stream.seek(0)
        image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
        limits.check_voxels(image.shape)
        room = path.stat().st_size * (_BEST_GZIP_RATIO if zipped else 1)
        if math.prod(map(int, image.shape)) * image.get_data_dtype().itemsize > room:
            raise EOFError("the file is too small for its voxels")
        admit([int(size) for size in image.shape[:3]], path.stat().st_size)
        raster = from_nibabel(image)
        while zipped and stream.read(1 << 20):  # gzip checks its sum only at the end
            pass
    return raster


def from_nibabel(image: Any) -> Raster:
    limits.check_voxels(image.shape)
    array = np.asarray(image.dataobj)
    header = _header_of(image)
    spatial, channels = min(array.ndim, 3), array.dtype.names
    per_frame = 3 if channels else math.prod(array.shape[4:]) if math.prod(array.shape[3:4]) > 1 else 1
    if channels:
        array = np.stack([array[channel] for channel in channels[:3]], axis=-1)
    array = with_four_axes(array, spatial)

    warnings = []
    if header["sform_code"] or header["qform_code"]:
        matrix = RAS_TO_LPS @ header.get_best_affine()
    else:
        matrix = np.diag([*np.abs(header["pixdim"][1:4]), 1.0])  # as ITK and Slicer show it
        warnings.append("the header gives no orientation, so left and right may be swapped; LPS was assumed.")
    scale = np.diag([_MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)] * 3 + [1.0])
    grid = grid_of(array, scale @ matrix, two_dimensional=spatial < 3)
    rival = None
    qform = _qform(header, array, scale) if header["sform_code"] and header["qform_code"] else None
    if header["sform_code"] and (sized := _by_pixdim(header, grid, scale)):
        used, grid, rival = ("pixdim", qform or sized, grid) if _is_nominal(grid) else ("sform", grid, qform or sized)
        sizes = " and ".join("×".join(f"{each:.3g}" for each in x.spacing) for x in (grid, rival))
        warnings.append(
            f"its sform and pixdim state two voxel sizes, {sizes} mm. The first, from the {used}, was used."
        )
    elif qform and not grid.matches(qform):
        # ITK's rule, so that a mask in any format lands where Slicer shows the scan.
        by_sform = header["sform_code"] == _SCANNER
        grid, rival = (grid, qform) if by_sform else (qform, grid)
        used, other = ("sform", "qform") if by_sform else ("qform", "sform")
        warnings.append(f"its qform and sform disagree. The {used} was used; some programs show the {other}.")
    stated = Header(grid, spatial < 3, header, rival)
    return Raster(array, stated, bool(channels), warnings=tuple(warnings), channels=per_frame, names=_names(header))


def _by_pixdim(header: Nifti1Header, sform: Grid, scale: NDArray) -> Grid | None:
    """The sform's directions with pixdim's sizes, where the two differ by more than a tilt explains."""
    sizes = np.where(np.array(sform.shape) > 1, np.abs(header["pixdim"][1:4]) * scale[0, 0], sform.spacing)
    heights = 1 / np.linalg.norm(np.linalg.inv(sform.ijk_to_lps[:3, :3]), axis=1)
    agrees = np.isclose(sizes, [sform.spacing, heights], rtol=_SAME_SIZE).any(axis=0).all()
    if agrees or not (np.isfinite(sizes).all() and sizes.all()):
        return None
    return Grid(sform.shape, sform.ijk_to_lps @ np.diag([*(sizes / sform.spacing), 1]))


def _is_nominal(grid: Grid) -> bool:
    """As a program leaves it that knew only the directions."""
    return np.allclose(grid.spacing[np.array(grid.shape) > 1], 1, rtol=1e-4)


def _names(header: Nifti1Header) -> dict[int, str]:
    """From the table in XML that TotalSegmentator and Connectome Workbench put in an extension."""
    names = {}
    for extension in header.extensions:
        with suppress(ElementTree.ParseError, KeyError, ValueError, LookupError):
            for label in ElementTree.fromstring(extension.content.rstrip(b"\0")).iterfind(".//LabelTable/Label"):
                names[int(label.attrib["Key"])] = " ".join((label.text or "").split())
    return {value: name for value, name in names.items() if name}


def _qform(header: Nifti1Header, array: NDArray, scale: NDArray) -> Grid | None:
    try:
        return grid_of(array, scale @ RAS_TO_LPS @ header.get_qform())
    except (HeaderDataError, ValueError, Unusable):
        return None


def _header_of(image: Any) -> Nifti1Header:
    """The header that nibabel would save: an image in memory may have been given another affine."""
    if not isinstance(image.header, Nifti1Header):
        return Nifti1Image(image.dataobj, image.affine, dtype=np.float32).header
    header: Nifti1Header = image.header.copy()
    if image.affine is not None and not np.allclose(image.affine, header.get_best_affine(), equal_nan=True):
        header.set_sform(image.affine, "aligned")
        header.set_qform(image.affine, "unknown")
    return header


def loses_tilt(like: Header) -> bool:
    """Whether ITK reads the scan on a sheared grid, as it does a NRRD. It never reads a NIfTI on one."""
    return like.nifti is None and not like.dicom and _shear(like.grid) > _VISIBLE_SHEAR


def _shear(grid: Grid) -> float:
    return float(np.abs(grid.directions.T @ grid.directions - np.eye(3)).max())


def encode(values: NDArray, like: Header, *, zipped: bool) -> bytes:
    """`values` is [i, j, k] or [i, j, k, frame]."""
    wide = isinstance(like.nifti, Nifti2Header) or max(values.shape) > np.iinfo(np.int16).max
    header = Nifti2Header() if wide else Nifti1Header()
    header.set_data_dtype(values.dtype)
    if like.nifti is None:
        header.set_data_shape(values.shape if values.ndim == 4 else values.shape[: like.dimension])
        header.set_xyzt_units("mm")
        header.set_sform(RAS_TO_LPS @ like.grid.ijk_to_lps, "scanner")
        # A qform cannot hold a tilt. ITK reads the qform then, so it gets the grid on which ITK reads the series.
        header.set_qform(RAS_TO_LPS @ ((like.dicom and like.rival) or like.grid).ijk_to_lps, "scanner")
    else:
        # Copied, not recomputed: whichever form a viewer believes, the mask then lies on the scan.
        source = like.nifti.get_data_shape()
        same = math.prod(map(int, source)) == values.size and (values.ndim == 3 or len(source) > 3)
        header.set_data_shape(source if same else values.shape)
        for key in _GEOMETRY:
            header[key] = like.nifti[key]
        if not header["qform_code"] and _shear(like.grid) > _SHEAR_TOLERANCE:
            header.set_qform(header.get_sform(), "aligned")  # something for ITK to fall back on
    data = (Nifti2Image if wide else Nifti1Image)(values.reshape(header.get_data_shape()), None, header).to_bytes()
    return gzip.compress(data, compresslevel=6, mtime=0) if zipped else data
