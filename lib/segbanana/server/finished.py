"""What a finished job keeps for an hour. It holds no scan, and each file is made only if it is asked for."""

import base64
import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage

from segbanana.imaging.error_map import ErrorMaps
from segbanana.imaging.io import nrrd_file
from segbanana.imaging.io.raster import Header
from segbanana.imaging.segmentation import Mask, Segmentation, union
from segbanana.imaging.terminology import standard_colour, term_of
from segbanana.report.serialise import to_json, with_warnings
from segbanana.session.result import Result
from segbanana.session.trajectories.writing import export_files, zipped

DOUBTFUL_PERCENT = 35


@dataclass(frozen=True)
class Finished:
    segmentation: Segmentation
    report: bytes
    errors: ErrorMaps | None
    is_flat: bool
    trajectories: bytes

    @classmethod
    def of(cls, result: Result, trajectories: bool) -> "Finished":
        report, export = (
            to_json(with_warnings(result.report, ())),
            zipped(export_files(result)) if trajectories else b"",
        )
        return cls(result.segmentation, report, result.errors, Header.of(result.volume).dimension == 2, export)

    @property
    def nbytes(self) -> int:
        maps = self.errors.by_label.values() if self.errors else ()
        masks = sum(mask.inside.nbytes for mask in self.segmentation.masks.values())
        return masks + sum(3 * each.marked.nbytes for each in maps) + len(self.report) + len(self.trajectories)

    def error_map(self) -> bytes:
        return nrrd_file.encode(self._percent()[:, :, 0] if self.is_flat else self._percent(), self.segmentation.grid)

    def doubts(self) -> dict[str, Any]:
        return doubts_in(self._percent(), self.errors.slicing.axis if self.errors else 2)

    def changes(self, earlier: "Finished | None") -> list[dict[str, Any]]:
        """Each label's voxels in the smallest box that holds all its differences from the earlier result."""
        before, entries = earlier.segmentation.masks if earlier else {}, []
        for label in self.segmentation.labels:
            mask, term = self.segmentation.masks[label.name], term_of(label.name)
            differences = [mask - old, old - mask] if (old := before.get(label.name)) else [mask]
            entry = {"name": label.name, "value": label.value, "colour": standard_colour(label)}
            entry["terminology"] = term and term.slicer_entry
            entries.append(entry | _patch(mask, union(each.box for each in differences if each.inside.size)))
        return entries

    def _percent(self) -> np.ndarray:
        shape, names = self.segmentation.grid.shape, self.segmentation.masks
        return self.errors.percent(names) if self.errors else np.zeros(shape, np.uint8)


def doubts_in(percent: np.ndarray, axis: int) -> dict[str, Any]:
    """Without rims of one voxel in the slices across `axis`. Every outline has one, and it would hide the outline."""
    mask, block = Mask.crop(percent >= DOUBTFUL_PERCENT), np.expand_dims(np.ones((2, 2), bool), axis)
    mask = replace(mask, inside=ndimage.binary_opening(mask.inside, block)).tightened() if mask.inside.size else mask
    return _patch(mask, mask.box if mask.inside.size else None)


def _patch(mask: Mask, box: tuple[slice, ...] | None) -> dict[str, Any]:
    bits = np.packbits(mask.within(box).ravel(order="F")).tobytes() if box else b""
    sides = box and [[int(side.start), int(side.stop)] for side in box]
    return {"box": sides, "voxels": base64.b64encode(zlib.compress(bits)).decode()}
