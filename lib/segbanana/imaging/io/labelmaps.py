"""Read a labelmap or a Slicer segmentation onto a scan's grid."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from segbanana.imaging.grid import Grid
from segbanana.imaging.io.opening import Source, blaming, name_of, open_raster
from segbanana.imaging.io.placement import empty_mask, find_placement
from segbanana.imaging.io.raster import Header, Raster, Unusable
from segbanana.imaging.io.segments import Segment, declared_segments, reference_shape
from segbanana.imaging.io.values import masks_by_value, with_unique_values
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume

LabelSource: TypeAlias = Source | Segmentation
_Parts: TypeAlias = list[tuple[Label, Mask]]


def read_segmentation(source: LabelSource, volume: Volume, names: Mapping[int, str] | None = None) -> Segmentation:
    """The labels of `source` on `volume.grid`. `names` names the values that the source itself does not.

    Raises InputError where the source is unreadable, is no labelmap, or lies on another grid.
    """
    name = name_of(source, "labelmap")
    warnings: list[str] = []
    with blaming(source, name):
        if isinstance(source, Segmentation):
            parts = [(label, source.masks[label.name]) for label in source.labels]
            parts, inherited = _placed(parts, source.grid, volume), source.warnings
        else:
            raster = open_raster(source, as_labels=True)
            parts, inherited = _parts_on(volume, raster), ()
            warnings += raster.warnings
    labels, masks = _joined(_named(parts, names or {}, warnings), warnings)
    return Segmentation(volume.grid, labels, masks, (*inherited, *(f"{name}: {warning}" for warning in warnings)))


def _parts_on(volume: Volume, raster: Raster) -> _Parts:
    if segments := declared_segments(raster.fields):
        parts = _segment_parts(raster, segments)
        if raster.array[..., 0].size == 1 and not raster.array.any():  # how Slicer saves segments not yet drawn
            return [(label, empty_mask(volume.grid.shape)) for label, _ in parts]
        # Scans with nominal headers all share one lattice, so a crop must also come from a scan of this size.
        drawn_on = reference_shape(raster.fields) or volume.grid.shape
        return _placed(parts, raster.grid, volume, may_be_cropped=sorted(drawn_on) == sorted(volume.grid.shape))
    array = raster.array
    if raster.colour and not (array[..., 1:3] == array[..., :1]).all():
        raise Unusable("it is a colour picture, not a labelmap. Save it in grey or with a palette, one value a label.")
    if not raster.colour and array.shape[3] > 1:
        raise Unusable(f"it is 4D, with {array.shape[3]} frames or channels. Save one labelmap, or a .seg.nrrd.")
    parts = [(Label.unnamed(value), mask) for value, mask in masks_by_value(array[..., 0]).items()]
    return _placed(parts, raster.grid, volume)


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


def _placed(parts: _Parts, grid: Grid, volume: Volume, *, may_be_cropped: bool = False) -> _Parts:
    # The program that drew the labels may have believed the scan's other NIfTI form.
    for scan in (volume.grid, Header.of(volume).rival):
        if scan and (placement := find_placement(grid, scan, may_be_cropped=may_be_cropped)):
            moved = [(label, new) for label, mask in parts if (new := placement.move(mask))]
            if len(moved) == len(parts):
                return moved
    ours, theirs = str(grid), str(volume.grid)
    if ours == theirs:
        ours, theirs = (f"{g} with axes {(g.directions.T.round(3) + 0.0).tolist()}" for g in (grid, volume.grid))
    raise Unusable(
        f"its grid is {ours}, but that of {volume.name} is {theirs}.\n"
        "Check that they belong together, or export the labels with this scan as the reference volume."
    )


def _named(parts: _Parts, names: Mapping[int, str], warnings: list[str]) -> _Parts:
    names = {value: name for value, name in names.items() if value}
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
