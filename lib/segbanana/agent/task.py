"""What the agent is asked, and what its tools hand to one another."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from segbanana.imaging.shapes import Side
from segbanana.imaging.view import View

ProbabilityMap = NDArray[np.float32]
"""A square of the view's `mask_size`, over its crop: how much of each pixel a label fills, or how likely it is to."""
Masks = Mapping[str, ProbabilityMap]
Region = tuple[float, float, float, float]
"""Top, left, bottom and right, as fractions of the crop's side."""
Point = tuple[float, float]
"""Down and right, as fractions of the crop's side."""
CorrectionKind = Literal["add", "remove", "close_ring", "fill_hole", "boundary"]


@dataclass(frozen=True, eq=False)
class SupportSlice:
    """A slice with masks to learn from. It says nothing about a label that is not in `masks`."""

    case: str | None
    """None for a slice of the scan being segmented."""
    view: View
    index: int
    masks: Masks
    given: bool = True
    """False where the masks are the agent's own, trusted, result."""


@dataclass(frozen=True, eq=False)
class Candidate:
    source: str
    """How it was made, in a word or two, for the trace."""
    masks: Masks
    supports: tuple[SupportSlice, ...] = ()
    votes: Mapping[str, Masks] = field(default_factory=dict)
    """The separate opinions behind the masks, by name. A critic can measure how far they agree."""
    signals: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Other measurements that its maker took, by label and name."""
    redrawn: ProbabilityMap | None = None
    """For an edit: its label as the editor drew it, before all that was to stay was put back."""


def pooled_votes(pool: Sequence[Candidate]) -> dict[str, dict[str, ProbabilityMap]]:
    """Each generator's mean opinion over the pool, so that every candidate faces the same evidence."""
    cast: dict[str, dict[str, list[ProbabilityMap]]] = {}
    for candidate in pool:
        for name, vote in candidate.votes.items():
            for label, probability in vote.items():
                cast.setdefault(name, {}).setdefault(label, []).append(probability)
    return {
        name: {label: np.mean(probabilities, axis=0) for label, probabilities in vote.items()}
        for name, vote in cast.items()
    }


@dataclass(frozen=True, eq=False)
class Task:
    """Find `labels` on one slice."""

    view: View
    index: int
    labels: tuple[str, ...]
    neighbours: tuple[SupportSlice, ...] = ()
    """Drawn or trusted slices of the same scan, nearest first. They stay frozen while the task runs."""
    earlier: Candidate | None = None
    """The slice's present result, when it is sent back. It competes with the new candidates."""
    overlapping: Collection[str] = ()
    """The labels that may overlap others."""


@dataclass(frozen=True)
class Finding:
    """Something measured that may be wrong with a mask."""

    code: str
    region: Region | None = None
    amount: float | None = None
    """What was measured; its meaning depends on the code."""
    side: Side | None = None
    """Which way from the mask's centre it lies, as the slice is shown."""
    words: str = ""
    """Set by a critic that writes its own diagnosis."""


@dataclass(frozen=True)
class Assessment:
    quality: float
    """Estimated Dice. For an empty mask, how likely it is that the label really is absent."""
    findings: tuple[Finding, ...] = ()
    is_stated: bool = False
    """Whether it comes from a model that was asked to look, whose word no signal can replace."""


@dataclass(frozen=True)
class Correction:
    """One specific change to one label."""

    label: str
    kind: CorrectionKind
    region: Region | None = None
    keep: tuple[Region, ...] = ()
    words: str = ""
    by_clicks: bool = False
    """Whether it is made click by click, or by the engine's editor in one go."""


@dataclass(frozen=True)
class PlacedClick:
    """A point that the agent gives SAM: inside the label if `positive`, else outside it."""

    point: Point
    positive: bool
    reason: str


@dataclass(frozen=True)
class Stop:
    """A click policy's answer when no click would help."""

    reason: str


@dataclass(frozen=True)
class Decision:
    action: Literal["GENERATE", "EDIT", "ACCEPT"]
    reason: str
    use_supports: bool = True
    instruction: str = ""
    correction: Correction | None = None
    """Required for EDIT."""


@dataclass(frozen=True)
class Failure:
    """What a tool returns for a request that it could not serve. Other requests are unaffected."""

    reason: str
    final: bool = False
    """True where trying again cannot help, as when a budget is spent."""
