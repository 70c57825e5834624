"""What is known about a stack's labels. Unlabelled is not empty."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.segmentation import Mask, union


@dataclass(frozen=True, eq=False)
class Annotation:
    """For each label, a mask as [slice, row, column] and the slices on which it is the whole truth."""

    shape: tuple[int, int, int]
    masks: Mapping[str, Mask] = field(default_factory=dict)
    known: Mapping[str, Collection[int]] = field(default_factory=dict)

    def knows(self, label: str, index: int) -> bool:
        return index in self.known.get(label, ())

    def shows(self, label: str) -> bool:
        return label in self.masks and self.masks[label].inside.size > 0

    def is_complete(self, label: str) -> bool:
        return len(self.known.get(label, ())) == self.shape[0]

    def at(self, label: str, index: int) -> NDArray[np.bool_]:
        return self.masks[label].at(index) if label in self.masks else np.zeros(self.shape[1:], dtype=bool)

    def box(self, labels: Iterable[str]) -> tuple[slice, ...] | None:
        """The smallest box around those of `labels` that are shown."""
        return union(self.masks[label].box for label in labels if self.shows(label))

    def with_slices(self, label: str, slices: Mapping[int, NDArray[np.bool_]]) -> "Annotation":
        """A copy in which these slices are known, and hold these masks."""
        shown = range(*self.masks[label].box[0].indices(self.shape[0])) if label in self.masks else ()
        sections = {n: Mask.crop(slices[n] if n in slices else self.at(label, n)) for n in {*shown, *slices}}
        known = frozenset((*self.known.get(label, ()), *slices))
        masks = {**self.masks, label: Mask.stacked(sections, self.shape)}
        return Annotation(self.shape, masks, {**self.known, label: known})

    def differences(self, other: "Annotation", label: str) -> set[int]:
        """The slices that only one of the two knows, or on which they differ."""
        ours, theirs = set(self.known.get(label, ())), set(other.known.get(label, ()))
        return (ours ^ theirs) | {n for n in ours & theirs if (self.at(label, n) != other.at(label, n)).any()}
