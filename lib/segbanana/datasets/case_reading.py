"""Make one support case from an image and its labels."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from segbanana.datasets.case import Coverage, SupportCase
from segbanana.datasets.coverage import coverage_path, read_coverage, read_review
from segbanana.errors import InputError
from segbanana.imaging.io import ImageSource, LabelSource, read_segmentation, read_volume
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.placement import empty_mask
from segbanana.imaging.io.raster import Header
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Colour, Label, name_key
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume

# MONAI Label's Slicer plugin saves its working segments along with the real ones.
_NOT_STRUCTURES = ("background", "background scribbles", "foreground scribbles")


def read_case(
    id: str,
    image: ImageSource,
    label: LabelSource,
    names: Mapping[int, str] | None = None,
    *,
    coverage: Mapping[str, Coverage] | None = None,
    modality: str | None = None,
    ignored: str | None = None,
    regions: Mapping[str, tuple[int, ...]] | None = None,
    colours: Mapping[Colour, str] | None = None,
    called: str | None = None,
) -> SupportCase:
    """Without `coverage` or a coverage file beside `label`, the case is complete for the labels it shows.

    Slices that hold the label named `ignored` count as unlabelled. `regions` lists the stored values that make up
    each of `names`, as in nnU-Net. `called` is how warnings refer to the case. Raises InputError for unusable files.
    """
    volume = read_volume(image)
    found = read_segmentation(label, volume, None if regions else names, colours=colours)
    if regions:
        found = _as_regions(found, regions, names or {})
    shape, warnings, origin = volume.grid.shape, list(found.warnings), f"Support {id}"
    called = called or origin
    if coverage is None and isinstance(label, str | os.PathLike) and (sidecar := coverage_path(Path(label))).exists():
        coverage, origin = read_coverage(sidecar), redact(str(sidecar), Header.of(volume).private)
    is_stated = coverage is not None
    labels = {name_key(x.name): x for x in found.labels if x.name != ignored}
    labels = {key: x for key, x in labels.items() if key not in _NOT_STRUCTURES}
    masks = {x.name: found.masks[x.name] for x in labels.values()}
    if names and (strangers := [str(x.value) for x in labels.values() if not x.named]):
        warnings.append(f"{called} holds values that its label table does not name: {', '.join(strangers)}.")
    if coverage is None:
        whole = _outside(found.masks[ignored]) if ignored in found.masks and ignored else Coverage()
        coverage = {name: whole for name, mask in masks.items() if mask.count}

    known = {}
    values = {name_key(name): value for value, name in (names or {}).items()}
    for name, part in coverage.items():
        if part.axis is not None and (last := max(part.slices, default=0)) >= shape[part.axis]:
            raise InputError(
                f"{origin}: {name} is covered on slice {last}, but axis {part.axis} of {volume.name} ends at "
                f"{shape[part.axis] - 1}. Count slices from 0, in the image's own order."
            )
        if part.axis is None or part.slices:
            # A covered label that the labelmap lacks is known to be absent.
            spelling = labels.setdefault(name_key(name), Label(name, values.get(name_key(name)) or 1)).name
            masks.setdefault(spelling, empty_mask(shape))
            known[spelling] = part
    if unlisted := [name for name, mask in masks.items() if mask.count and name not in known]:
        warnings.append(f"{called} shows labels that its coverage leaves out, unused: {', '.join(unlisted)}.")
    segmentation = Segmentation(volume.grid, with_unique_values(list(labels.values())), masks, tuple(warnings))
    case = SupportCase(id, volume, segmentation, known, _digest(volume, masks, known), modality or volume.modality)
    file = Path(label) if isinstance(label, str | os.PathLike) else None
    return replace(case, label_file=file, origin=read_review(file).origin if file else None, states_coverage=is_stated)


def with_volume(case: SupportCase, volume: Volume) -> SupportCase:
    """With other voxels under its labels, and the digest that they would have been read with."""
    return replace(case, volume=volume, digest=_digest(volume, case.segmentation.masks, case.coverage))


def _as_regions(found: Segmentation, regions: Mapping[str, tuple[int, ...]], names: Mapping[int, str]) -> Segmentation:
    """With the unnamed values joined into regions, which may overlap."""
    stored = {label.value: label for label in found.labels if not label.named}
    used = {value for values in regions.values() for value in values}
    kept = [label for label in found.labels if label.named or label.value not in used]
    labels, masks = [], {label.name: found.masks[label.name] for label in kept}
    for value, name in names.items():
        if name not in masks and (parts := [found.masks[stored[n].name] for n in regions[name] if n in stored]):
            full = np.zeros(found.grid.shape, dtype=bool)
            for part in parts:
                full[part.box] |= part.inside
            labels.append(Label(name, value))
            masks[name] = Mask.crop(full)
    return replace(found, labels=(*labels, *kept), masks=masks)


def _outside(ignored: Mask) -> Coverage:
    """The slices free of `ignored`, across the axis that has the largest share of them."""
    full = ignored.full()
    free = [~full.any(axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    axis = max((2, 1, 0), key=lambda axis: float(free[axis].mean()))
    return Coverage(axis, frozenset(np.flatnonzero(free[axis]).tolist()))


def _digest(volume: Volume, masks: Mapping[str, Mask], coverage: Mapping[str, Coverage]) -> str:
    """Of content alone: not of file names, compression, label values or the spelling of names."""
    voxels, digest = volume.voxels, hashlib.sha256()
    matrix = (volume.grid.ijk_to_lps.round(4) + 0.0).tolist()
    digest.update(json.dumps([voxels.shape, voxels.dtype.name, matrix, volume.grid.physical]).encode())
    for channel in (voxels, *volume.others):
        for k in range(channel.shape[2]):
            digest.update(channel[:, :, k].tobytes(order="F"))
    for name in sorted(coverage, key=name_key):
        mask, known = masks[name], coverage[name]
        box = [(part.start, part.stop) for part in mask.box]
        digest.update(json.dumps([name_key(name), box, known.axis, sorted(known.slices)], default=int).encode())
        digest.update(np.packbits(mask.inside).tobytes())
    return digest.hexdigest()
