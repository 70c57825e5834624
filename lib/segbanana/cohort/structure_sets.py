"""The RTSTRUCTs of a PACS export, as labels for the series that they were drawn on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from segbanana.imaging.grid import Grid
from segbanana.imaging.io import read_segmentation, segments
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.dicom.rtstruct_reading import frames_of_reference, referenced_series
from segbanana.imaging.io.dicom.series import read_stack
from segbanana.imaging.io.dicom.stacks import Stack
from segbanana.imaging.io.volumes import volumes_of
from segbanana.imaging.segmentation import Mask, Segmentation


@dataclass(frozen=True, repr=False)
class StructureSet:
    path: Path
    made: str
    series: frozenset[str]
    frames: frozenset[str]

    @classmethod
    def of(cls, path: Path, dataset: Any) -> "StructureSet":
        made = f"{dataset.get('StructureSetDate') or ''} {dataset.get('StructureSetTime') or ''}"
        return cls(path, made, frozenset(referenced_series(dataset)), frozenset(frames_of_reference(dataset)))

    def is_of(self, stack: Stack) -> bool:
        """One that names no series goes with every scan of its frame of reference."""
        if self.series:
            return any(plane.instance.series_uid in self.series for plane in stack.planes)
        return stack.first.frame_of_reference in self.frames


def as_labelmap(drawn: StructureSet, stack: Stack, imported: Grid, private: set[str]) -> tuple[bytes, list[str]]:
    """On the grid of the imported scan, whose slices may have been spaced evenly. Raises InputError or Unusable."""
    (volume,) = volumes_of(read_stack(stack), "scan", Choice())
    found = read_segmentation(drawn.path, volume)
    masks = dict(found.masks)
    if volume.slice_positions is not None:
        places = imported.to_lps([(0, 0, k) for k in range(imported.shape[2])])
        nearest = np.linalg.norm(places[:, None] - volume.slice_positions, axis=2).argmin(axis=1)
        masks = {name: Mask.crop(mask.full()[:, :, nearest]) for name, mask in masks.items()}
    labels = {label.name: replace(label, name=redact(label.name, private)) for label in found.labels}
    labels = {k: x if x.name == k else replace(x, name=f"{x.name} {x.value}") for k, x in labels.items()}
    made = Segmentation(imported, tuple(labels.values()), {labels[name].name: mask for name, mask in masks.items()})
    return segments.encode(made), [redact(warning, private) for warning in found.warnings]
