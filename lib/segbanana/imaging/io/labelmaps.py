"""Read labels onto a scan's grid: a labelmap, a Slicer or DICOM segmentation, or a folder of masks."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from segbanana.imaging.grid import Grid
from segbanana.imaging.io import endings, limits
from segbanana.imaging.io.colour_masks import colour_parts
from segbanana.imaging.io.dicom import seg_reading
from segbanana.imaging.io.dicom.files import is_dicom, quietly, read_dataset
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.opening import Source, blaming, decoding, name_of, open_raster
from segbanana.imaging.io.pictures import AS_SHOWN
from segbanana.imaging.io.placement import Placement, empty_mask, find_placement, has_lost_header
from segbanana.imaging.io.raster import Header, Raster, Unusable
from segbanana.imaging.io.segments import Segment, declared_segments, reference_shape
from segbanana.imaging.io.values import masks_by_value, with_unique_values
from segbanana.imaging.labels import Colour, Label, name_key
from segbanana.imaging.segmentation import Mask, Segmentation, union
from segbanana.imaging.volume import Volume

LabelSource: TypeAlias = Source | Segmentation
_Parts: TypeAlias = list[tuple[Label, Mask]]


@dataclass(frozen=True)
class _Reading:
    """What every file of one source is read against, and the warnings so far."""

    volume: Volume
    names: Mapping[int, str] = field(default_factory=dict)
    colours: Mapping[Colour, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_segmentation(
    source: LabelSource,
    volume: Volume,
    names: Mapping[int, str] | None = None,
    *,
    colours: Mapping[Colour, str] | None = None,
) -> Segmentation:
    """The labels of `source` on `volume.grid`. `names` and `colours` name what the source itself does not.

    Of a 4D labelmap, the volume's own frame is read.
    Raises InputError where the source is unreadable, is no labelmap, or lies on another grid.
    """
    name, private = name_of(source, "labelmap"), Header.of(volume).private
    reading = _Reading(volume, {value: name for value, name in (names or {}).items() if value}, colours or {})
    inherited: tuple[str, ...] = ()
    with blaming(source, name, private):
        if isinstance(source, Segmentation):
            parts = [(label, source.masks[label.name]) for label in source.labels]
            parts, inherited = _placed(parts, source.grid, reading), source.warnings
        else:
            with decoding():
                path = Path(source) if isinstance(source, str | os.PathLike) else None
                parts = _folder_parts(path, reading) if path and path.is_dir() else _parts(source, reading)
                name = _dicom_kind(path) if path and is_dicom(path) else redact(name, private)
    labels, masks = _joined(
        _named(_told_apart(parts, reading.warnings), reading.names, reading.warnings), reading.warnings
    )
    warnings = (f"{name}: {warning}" for warning in dict.fromkeys(reading.warnings))
    return Segmentation(volume.grid, labels, masks, (*inherited, *warnings))


def has_frames(source: LabelSource) -> bool:
    """Whether labels that `read_segmentation` accepts are 4D, so that each frame of a scan has its own."""
    if isinstance(source, Segmentation):
        return False
    if isinstance(source, str | os.PathLike):
        if (path := Path(source)).is_dir():
            files = [file for file in path.iterdir() if file.is_file() and not file.name.startswith(".")]
            return all(has_frames(file) for file in files if endings.split_ending(file.name)[1] or is_dicom(file))
        if is_dicom(path):
            return False
    with blaming(source, "labelmap"):
        raster = open_raster(source, as_labels=True)
    return raster.frames > 1 and not declared_segments(raster.fields)


def _folder_parts(folder: Path, reading: _Reading) -> _Parts:
    """One file a structure, named after it. A segmentation among them brings its own names."""
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".") and path.is_file()]
    files = [path for path in visible if endings.split_ending(path.name)[1] or is_dicom(path)]
    if not files:
        raise Unusable("it is a folder without masks. Put one file a structure in it, such as liver.nii.gz.")
    limits.check_labels(len(files))
    values, parts = {name_key(name): value for value, name in reading.names.items()}, []
    for place, file in enumerate(files, max(reading.names, default=0) + 1):
        name = endings.split_ending(file.name)[0].strip()
        try:
            found = _parts(file, _Reading(reading.volume, warnings=reading.warnings), one_structure=True)
        except Unusable as error:
            raise Unusable(f"{file.name}: {error}", quoted=file.name) from error
        if not any(label.named for label, _ in found):
            if len(found) > 1:
                message = f"{file.name} holds {len(found)} labels, but should be one structure. Move it away."
                raise Unusable(message, quoted=file.name)
            mask = found[0][1] if found else empty_mask(reading.volume.grid.shape)
            found = [(Label(name, values.get(name_key(name), place)), mask)]
        parts += found
    return parts


def _parts(source: Source, reading: _Reading, *, one_structure: bool = False) -> _Parts:
    volume = reading.volume
    if isinstance(source, str | os.PathLike) and Path(source).is_file() and is_dicom(Path(source)):
        return seg_reading.read(Path(source), volume, reading.warnings)
    raster = open_raster(source, as_labels=True, admit=partial(limits.check_fits, volume))
    reading.warnings.extend(raster.warnings)
    if segments := declared_segments(raster.fields):
        parts = _segment_parts(raster, segments)
        if raster.array[..., 0].size == 1 and not raster.array.any():  # how Slicer saves segments not yet drawn
            return [(label, empty_mask(volume.grid.shape)) for label, _ in parts]
        # Scans with nominal headers all share one lattice, so a crop must also come from a scan of this size.
        drawn_on = reference_shape(raster.fields) or volume.grid.shape
        return _placed(parts, raster.grid, reading, may_be_cropped=sorted(drawn_on) == sorted(volume.grid.shape))
    array, frames = raster.array, raster.frames if raster.colour else raster.array.shape[3]
    if frames > 1:
        if volume.frame is None or frames != Header.of(volume).frames:
            raise Unusable(
                f"it is 4D, with {frames} frames or channels, but {volume.name} has {Header.of(volume).frames}. "
                "Save one labelmap, one file a structure, or a .seg.nrrd."
            )
        array = array[..., volume.frame :: frames]
    is_grey = not raster.colour or (array[..., 1:3] == array[..., :1]).all()
    if is_grey and not (raster.colour and (int(array.max()),) * 3 in reading.colours):
        parts = [(Label.unnamed(value), mask) for value, mask in masks_by_value(array[..., 0]).items()]
        own = (
            {} if one_structure else {value: name for value, name in raster.names.items() if value not in reading.names}
        )
        parts = [(Label(own[x.value], x.value) if x.value in own else x, mask) for x, mask in parts]
    else:
        parts = colour_parts(array[..., :3], reading.names, reading.colours, reading.warnings)
        parts = [(Label.unnamed(label.value), mask) for label, mask in parts] if one_structure else parts
    if _is_cropped(parts, raster.grid, volume.grid):
        reading.warnings.append("it covers only a part of the scan, and was padded.")
        return _placed(parts, raster.grid, reading, may_be_cropped=True)
    return _placed(parts, raster.grid, reading)


def _is_cropped(parts: _Parts, grid: Grid, scan: Grid) -> bool:
    """Scans with nominal headers share their first voxel, so there a crop must be tight, or it is another patient's."""
    placement = find_placement(grid, scan, may_be_cropped=True) if sorted(grid.shape) != sorted(scan.shape) else None
    whole = tuple(slice(0, size) for size in grid.shape)
    if not (grid.physical and placement and placement.move(Mask(grid.shape, whole, np.broadcast_to(True, grid.shape)))):
        return False
    is_tight = union(mask.box for _, mask in parts if mask.inside.size) == whole
    return is_tight or not np.allclose(grid.ijk_to_lps[:3, 3], scan.ijk_to_lps[:3, 3], atol=scan.spacing.min() / 2)


def _dicom_kind(path: Path) -> str:
    with quietly():
        return f"DICOM {read_dataset(path).Modality}"


def _told_apart(parts: _Parts, warnings: list[str]) -> _Parts:
    """Two segments are two structures, even under one name."""
    taken, seen, apart = {name_key(label.name) for label, _ in parts}, set(), []
    for label, mask in parts:
        if name_key(label.name) in seen:
            name = next(x for n in itertools.count(2) if name_key(x := f"{label.name} ({n})") not in taken)
            warnings.append(f"more than one label is called {label.name}, so one is now {name}.")
            label = replace(label, name=name)
            taken.add(name_key(name))
        seen.update([name_key(label.name)] * label.named)
        apart.append((label, mask))
    return apart


def _segment_parts(raster: Raster, segments: list[Segment]) -> _Parts:
    layers = [masks_by_value(raster.array[..., layer]) for layer in range(raster.array.shape[3])]
    found = {(layer, value): mask for layer, masks in enumerate(layers) for value, mask in masks.items()}
    parts = []
    for segment in segments:
        if segment.value > 0:
            label = Label(segment.name, segment.value) if segment.name else Label.unnamed(segment.value)
            mask = found.pop((segment.layer, segment.value), empty_mask(raster.grid.shape))
            parts.append((replace(label, colour=segment.colour), mask))
    return parts + [(Label.unnamed(value), mask) for (_, value), mask in found.items()]


def _placed(parts: _Parts, grid: Grid, reading: _Reading, *, may_be_cropped: bool = False) -> _Parts:
    volume, header = reading.volume, Header.of(reading.volume)
    # The program that drew the labels may have believed the scan's other NIfTI form, or ignored its tilt.
    for scan in (volume.grid, header.rival):
        if scan and (placement := find_placement(grid, scan, may_be_cropped=may_be_cropped)):
            moved = [(label, new) for label, mask in parts if (new := placement.move(mask))]
            if len(moved) == len(parts):
                return moved
    if guess := _guessed_placement(grid, reading):
        return [(label, guess.move(mask) or empty_mask(guess.shape)) for label, mask in parts]
    ours, theirs = str(grid), str(volume.grid)
    if ours == theirs:
        ours, theirs = (f"{g} with axes {(g.directions.T.round(3) + 0.0).tolist()}" for g in (grid, volume.grid))
    raise Unusable(
        f"its grid is {ours}, but that of {volume.name} is {theirs}.\n"
        "Check that they belong together, or export the labels with this scan as the reference volume."
    )


def _guessed_placement(grid: Grid, reading: _Reading) -> Placement | None:
    """For labels without geometry of their own, where their size leaves one way to lay them on the scan."""
    scan, turn = reading.volume.grid, AS_SHOWN.get(Header.of(reading.volume).exif_orientation)
    if turn and not grid.physical and grid.shape == turn.apply_to_grid(scan).shape:
        reading.warnings.append("it was drawn on the picture as its EXIF tag turns it, and was turned back.")
        return Placement(turn.inverse, (0, 0, 0), scan.shape)
    if grid.shape == scan.shape and has_lost_header(grid, scan):
        reading.warnings.append("it has lost its position and orientation, and was laid on the scan voxel by voxel.")
        return find_placement(Grid(grid.shape, np.eye(4), physical=False), scan)
    return None


def _named(parts: _Parts, names: Mapping[int, str], warnings: list[str]) -> _Parts:
    if len(names) == len(parts) == 1 and 255 not in names and parts[0][0] == Label.unnamed(255):
        ((value, name),) = names.items()
        warnings.append(f"its only value, 255, was taken as {name} ({value}).")
        return [(Label(name, value), parts[0][1])]
    return [
        (label if label.named or label.value not in names else Label(names[label.value], label.value, label.colour), m)
        for label, m in parts
    ]


def _joined(parts: _Parts, warnings: list[str]) -> tuple[tuple[Label, ...], dict[str, Mask]]:
    """Labels with unique names and values, and their masks."""
    labels: dict[str, Label] = {}
    masks: dict[str, Mask] = {}
    for label, mask in parts:
        first = labels.setdefault(name_key(label.name), label)
        if first.name in masks:
            mask = Mask.crop(masks[first.name].full() | mask.full())
            warnings.append(f"more than one label is called {first.name}; they were joined.")
        masks[first.name] = mask
    return with_unique_values(list(labels.values())), masks
