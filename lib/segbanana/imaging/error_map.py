"""For each voxel, the chance that a mask is wrong there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.cells import Cells, Field
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing


@dataclass(frozen=True, eq=False)
class ErrorMap:
    """Of one label, in the stack's order. Outside its cells, the chance is 0."""

    mask: Mask
    cells: Cells
    marked: Field
    """The share of each cell that the mask fills."""
    excess: Field
    """The chance that a marked voxel of the cell is not the label."""
    missing: Field
    """The chance that an unmarked voxel of the cell is."""
    presence: NDArray[np.float64]
    """For each slice of the cells on which nothing is marked, the chance that the label is somewhere on it."""

    @property
    def belief(self) -> Field:
        """The share of each cell that the label is expected to fill."""
        return np.asarray(self.marked * (1 - self.excess) + (1 - self.marked) * self.missing)

    def at(self, index: int) -> NDArray[np.float32]:
        """One whole slice."""
        chances, cells = np.zeros(self.mask.shape[1:], dtype=np.float32), self.cells
        if index in cells.slices:
            inside, outside = (cells.spread(each[index - cells.slices.start]) for each in (self.excess, self.missing))
            chances[cells.box[1:]] = np.where(self.mask.at(index)[cells.box[1:]], inside, outside)
        return chances


@dataclass(frozen=True, eq=False)
class ErrorMaps:
    """Of a scan's labels. One that nothing speaks for or against has none."""

    slicing: Slicing
    by_label: Mapping[str, ErrorMap]

    def at(self, index: int, labels: Collection[str] | None = None) -> NDArray[np.float32]:
        """The highest of the labels' chances, on one slice of the stack."""
        highest = np.zeros(self.slicing.shape[1:], dtype=np.float32)
        for label, each in self.by_label.items():
            if index in each.cells.slices and (labels is None or label in labels):
                np.maximum(highest, each.at(index), out=highest)
        return highest

    def percent(self, labels: Collection[str]) -> NDArray[np.uint8]:
        """The same for the whole scan, in the file's order."""
        stack = [np.rint(100 * self.at(index, labels)).astype(np.uint8) for index in range(self.slicing.shape[0])]
        return self.slicing.to_file(np.stack(stack))
