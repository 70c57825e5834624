"""A labelled case cut into slices, the way the query is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from segbanana.agent.task import ProbabilityMap, SupportSlice
from segbanana.datasets.case import SupportCase
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.crop import Crop
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.view import DEFAULT_MASK_SIZE, View
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import Window


@dataclass(frozen=True, eq=False)
class LabelledStack:
    case: str | None
    """None for the scan being segmented."""
    digest: str
    volume: Volume
    slicing: Slicing
    annotation: Annotation
    window: Window | None = None
    """None where each region is windowed by its own percentiles."""
    degrees: float = 0.0
    mirrored: bool = False
    mask_size: int = DEFAULT_MASK_SIZE
    other_windows: tuple[Window | None, ...] = ()
    """As `window`, for the further channels."""

    @classmethod
    def of(cls, case: SupportCase, slicing: Slicing) -> "LabelledStack":
        """Labels that were drawn across another axis are left out: no slice of this stack shows all of them."""
        known = {
            label: range(slicing.shape[0]) if covered.axis is None else frozenset(map(slicing.renumber, covered.slices))
            for label, covered in case.coverage.items()
            if covered.axis in (None, slicing.axis)
        }
        masks = {label: case.segmentation.masks[label].reordered(slicing.order) for label in known}
        return cls(case.id, case.digest, case.volume, slicing, Annotation(slicing.shape, masks, known))

    @property
    def whole_crop(self) -> Crop:
        crop = Crop.whole(self.slicing.shape[1:], self.slicing.spacing[1:])
        return replace(crop, degrees=self.degrees, mirrored=self.mirrored)

    def view(self, crop: Crop | None = None, span: range | None = None) -> View:
        stack = self.slicing.to_stack(self.volume.voxels)
        return View(
            stack,
            crop or self.whole_crop,
            self.slicing.spacing[0],
            span or range(len(stack)),
            self.window,
            self.mask_size,
            others=tuple(zip_longest(map(self.slicing.to_stack, self.volume.others), self.other_windows)),
        )

    def examples(self, view: View, labels: Sequence[str], most: int | None = None) -> list[SupportSlice]:
        """The slices that know any of `labels`. With `most`, about that many, over the span and the labels' extent."""
        known = sorted({index for label in labels for index in self.annotation.known.get(label, ())})
        slices = range(len(view.stack))
        extents = [slices[self.annotation.masks[label].box[0]] for label in labels if self.annotation.shows(label)]
        if most and len(known := [n for n in known if any(n in each for each in (view.span, *extents))]) > most:
            spread = {known[round(n * (len(known) - 1) / (most - 1))] for n in range(most)}
            for extent in extents:  # a small structure must not fall between them
                if sum(index in extent for index in spread) < 3 and (inside := [n for n in known if n in extent]):
                    spread |= {inside[len(inside) * quarter // 4] for quarter in (1, 2, 3)}
            known = [index for index in known if index in spread]
        return [SupportSlice(self.case, view, n, _SliceMasks(self.annotation, view, n, labels)) for n in known]

    def key(self, view: View) -> tuple:
        """Equal for two stacks only if they give the same examples through `view`."""
        seen = self.window, view.crop, view.span, view.mask_size, *self.other_windows
        return self.case, self.digest, self.slicing.order, *seen


class _SliceMasks(Mapping[str, ProbabilityMap]):
    """Resampled when first read: of many supports, a query reads only the few slices that are retrieved."""

    def __init__(self, annotation: Annotation, view: View, index: int, labels: Sequence[str]) -> None:
        self._annotation, self._view, self._index = annotation, view, index
        self._probabilities: dict[str, ProbabilityMap | None] = {
            label: None for label in labels if annotation.knows(label, index)
        }

    def __getitem__(self, label: str) -> ProbabilityMap:
        probability = self._probabilities[label]
        if probability is None:
            drawn = self._annotation.at(label, self._index)
            probability = self._probabilities[label] = self._view.crop.to_canvas(drawn, self._view.mask_size)
        return probability

    def __contains__(self, label: object) -> bool:
        return label in self._probabilities

    def __iter__(self) -> Iterator[str]:
        return iter(self._probabilities)

    def __len__(self) -> int:
        return len(self._probabilities)
