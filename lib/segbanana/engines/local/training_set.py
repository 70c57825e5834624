"""The labelled slices that a head is fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from segbanana.agent.task import SupportSlice
from segbanana.cache import content_key
from segbanana.datasets.augmentation import augmented
from segbanana.datasets.priors import ORGAN_ABOVE
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.view import View
from segbanana.volume.cropping import SLICES_A_CASE

FEW_SLICES, VARIANTS_A_CASE = 25, 16
"""Supports with so few slices in all are augmented. More vary enough by themselves."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled slices that show the same ROI, and a key that changes whenever any of them does."""

    labels: tuple[str, ...]
    examples: tuple[SupportSlice, ...]
    key: str
    spatial_weight: float = 1.0
    """The weight of the spatial prior: from 0 to 1, how much position tells."""
    variants: Callable[[], Sequence[SupportSlice]] = tuple
    """More slices for the regression alone. They are made only if its fit is not cached."""

    @classmethod
    def of(
        cls, labels: tuple[str, ...], views: Sequence[tuple[LabelledStack, View]], spatial_weight: float
    ) -> "TrainingSet":
        examples = tuple(example for case, view in views for example in case.examples(view, labels, SLICES_A_CASE))

        def variants() -> list[SupportSlice]:
            count, lesion = VARIANTS_A_CASE if len(examples) <= FEW_SLICES else 0, spatial_weight < ORGAN_ABOVE
            return [each for case, view in views for each in augmented(case, view, labels, count, lesion=lesion)]

        key = content_key(labels, [case.key(view) for case, view in views], len(examples), spatial_weight)
        return cls(labels, examples, key, spatial_weight, variants)

    @property
    def from_supports(self) -> bool:
        """Rather than from the query's own locked slices."""
        return self.examples[0].case is not None
