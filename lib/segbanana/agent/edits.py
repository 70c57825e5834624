"""What is known of one edit: the masks that it made, the verdict on each, and which was kept."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from segbanana.agent.task import Candidate, Correction, Masks, PlacedClick, ProbabilityMap, Region

Pixels = NDArray[np.bool_]
CheckName = Literal["changed", "plausible", "preserved"]
MARGIN = 3
"""Pixels around a correction's region that may change too: a box is never drawn exactly."""


@dataclass(frozen=True)
class Check:
    """One of the verifier's three questions, answered."""

    name: CheckName
    passed: bool
    reason: str
    region: Region | None = None
    """Where the fault lies, if it lies anywhere."""


@dataclass(frozen=True, eq=False)
class Draft:
    """A mask that an edit made. Clicking makes one a click."""

    candidate: Candidate
    clicks: tuple[PlacedClick, ...] = ()
    """All that led to it, in order."""
    checks: tuple[Check, ...] = ()
    """Empty where verification is off."""
    quality: float | None = None
    """The critic's. None where it never saw the mask."""

    @property
    def faults(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)


@dataclass(frozen=True, eq=False)
class Edit:
    correction: Correction
    before: Masks
    drafts: tuple[Draft, ...] = ()
    ended: str = ""
    """Why the clicking stopped, or why the editor or the critic gave nothing."""
    kept: int | None = None
    """The draft that replaced the best mask."""
    failed: bool = False
    """Whether it ended because a reply was missing or unreadable."""

    @property
    def faults(self) -> tuple[Check, ...]:
        return tuple(dict.fromkeys(check for draft in self.drafts for check in draft.faults))

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it was not kept."""
        if self.kept is not None:
            return ()
        lost = any(draft.quality is not None for draft in self.drafts)
        reasons = [*(check.reason for check in self.faults), *["The critic found it no better."] * lost]
        return tuple(dict.fromkeys(reasons)) or (self.ended,)


def pixels_in(region: Region, size: int, margin: int = 0) -> Pixels:
    top, left, bottom, right = (round(edge * size) for edge in region)
    inside = np.zeros((size, size), dtype=bool)
    inside[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin] = True
    return inside


def pixel_at(click: PlacedClick, size: int) -> tuple[int, int]:
    row, column = (min(int(edge * size), size - 1) for edge in click.point)
    return row, column


def may_change(correction: Correction, probability: ProbabilityMap, clicks: tuple[PlacedClick, ...] = ()) -> Pixels:
    """The correction's region, and half the mask's width around each click, less the regions to keep."""
    allowed = pixels_in(correction.region or (0, 0, 1, 1), len(probability), MARGIN)
    reach = max(np.sqrt((probability > 0.5).sum()) / 2, 2 * MARGIN)
    rows, columns = np.indices(probability.shape)
    for row, column in (pixel_at(click, len(probability)) for click in clicks):
        allowed |= np.hypot(rows - row, columns - column) <= reach
    for region in correction.keep:
        allowed &= ~pixels_in(region, len(probability))
    return allowed


def confined(masks: Masks, correction: Correction, redrawn: ProbabilityMap) -> Candidate:
    """Models redraw the whole mask, so what was to stay is put back. The verifier still sees what they drew."""
    probability = masks[correction.label]
    edited = np.where(may_change(correction, probability), redrawn, probability).astype(np.float32)
    return Candidate(f"edit {correction.kind}", {**masks, correction.label: edited}, redrawn=redrawn)
