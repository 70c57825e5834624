"""Read a scan."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.opening import Source, blaming, name_of, open_raster
from segbanana.imaging.io.raster import Raster, Unusable
from segbanana.imaging.io.units import size_warnings
from segbanana.imaging.volume import Volume

ImageSource: TypeAlias = Source | Volume


def read_volume(
    source: ImageSource, *, series: int | str | None = None, channel: int | None = None, frame: int | None = None
) -> Volume:
    """A scan with finite intensities. `series` is a DICOM number, UID or description; the others count from 0.

    A Volume is already one choice, and is only checked. Raises InputError where the source is unreadable or
    blank, or holds several scans and none was chosen.
    """
    return read_chosen(source, Choice(series, channel, frame))[0]


def read_frames(source: ImageSource, *, series: int | str | None = None, channel: int | None = None) -> list[Volume]:
    """Every frame of a 4D scan, on one grid, for `write_frames`. A 3D scan is one frame."""
    return read_chosen(source, Choice(series, channel), every_frame=True)


def read_chosen(source: ImageSource, choice: Choice, *, every_frame: bool = False) -> list[Volume]:
    if isinstance(source, Volume):
        with blaming(source, source.name):
            return [checked(source)]
    with blaming(source, name_of(source, "image")):
        return volumes_of(open_raster(source, choice), source, choice, every_frame=every_frame)


def volumes_of(raster: Raster, source: Source, choice: Choice, *, every_frame: bool = False) -> list[Volume]:
    """Raises Unusable."""
    name = name_of(source, "image")
    header, notes, modality = (
        replace(raster.header, frames=raster.frames),
        (*raster.warnings, *size_warnings(raster.grid)),
        None,
    )
    if header.dicom:
        name, modality = f"DICOM series {header.dicom.key}", header.dicom.modality or None
    elif choice.series is not None:
        notes += (f"it is not DICOM, so the choice of series {choice.series} was not used.",)
    has_one = raster.channels == 1 and (raster.frames == 1 or choice.frame is not None or every_frame)
    if choice.shared_channel and choice.channel and has_one:
        notes += (f"it has one channel, so --channel {choice.channel} applies only to supports with several.",)
    warnings = tuple(f"{name}: {note}" for note in notes)
    volumes = []
    for index, array in choice.pick(raster, every_frame=every_frame).items():
        frame = index if raster.frames > 1 else None
        voxels = intensities_of(array)
        volumes.append(Volume(voxels, raster.grid, name, warnings, header, frame, modality, header.slice_positions))
    return [checked(volume) for volume in volumes]


def intensities_of(array: NDArray) -> NDArray:
    if array.shape[3] > 1:
        is_grey = (array[..., 1:3] == array[..., :1]).all()
        return array[..., 0].copy() if is_grey else array[..., :3]
    with np.errstate(over="ignore"):  # what overflows is repaired as infinite
        return array[..., 0].astype(np.float32 if array.dtype.kind == "f" else array.dtype, copy=False)


def checked(volume: Volume) -> Volume:
    voxels = volume.voxels
    if sorted(volume.grid.shape)[1] < 2:
        raise Unusable(f"it is only {volume.grid}. Give a 2D image or a 3D scan.")
    if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
        if not finite.any():
            raise Unusable("no voxel is a finite number. Export the scan again.")
        low, high = voxels.min(where=finite, initial=np.inf), voxels.max(where=finite, initial=-np.inf)
        warning = (
            f"{volume.name}: {finite.size - np.count_nonzero(finite):,} voxels were NaN or infinite, and were set to "
            f"the lowest intensity, {low:.4g} (positive infinity to the highest, {high:.4g})."
        )
        voxels = np.nan_to_num(voxels, nan=low, neginf=low, posinf=high)
        volume = replace(volume, voxels=voxels, warnings=(*volume.warnings, warning))
    if (voxels == voxels[0, 0, 0]).all():
        every = "every voxel" if volume.frame is None else f"every voxel of frame {volume.frame}"
        raise Unusable(f"{every} is {voxels[0, 0, 0]}, so there is nothing to segment. Check that it is the scan.")
    return volume
