"""A labelled case, and which of its slices were labelled."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume

Origin = Literal["drawn", "corrected", "unchanged"]
"""Of a label: made without SegBanana; its result, which a person corrected or guided; or its result as it was."""


@dataclass(frozen=True)
class Coverage:
    """Where a label is known to be present or absent. Everywhere else it is unknown, not empty."""

    axis: int | None = None
    """The file axis (0, 1 or 2) that `slices` counts along; None where the whole case is known."""
    slices: frozenset[int] = frozenset()


@dataclass(frozen=True, eq=False)
class SupportCase:
    id: str
    volume: Volume
    segmentation: Segmentation
    """On the volume's grid."""
    coverage: Mapping[str, Coverage]
    """By label name. The case says nothing about a label that is not listed."""
    digest: str
    """SHA-256 of the image, the labels and the coverage."""
    modality: str | None = None
    label_file: Path | None = None
    origin: Origin | None = None
    states_coverage: bool = False
    """Whether the coverage was given, and not just taken from the labels that it shows."""
