"""All that is known about one slice when a mark is answered. Every map lies on the frame."""

from dataclasses import dataclass

from segbanana.corrections.frames import Pixels
from segbanana.imaging.cells import Field

FINE_BELOW = 1.5


@dataclass(frozen=True, eq=False)
class Section:
    """A slice of the label, as it was before the mark."""

    index: int
    positive: bool
    """Whether the mark adds to the label."""
    image: Field
    """[channel, row, column]."""
    marked: Field
    """The share of each pixel that the label fills."""
    beside: tuple[Field, Field]
    """The same, one step to either side. Where the mark is carried on, the one behind comes first."""
    belief: Field
    """The chance of the label."""
    is_rated: bool
    """Whether that began as the critic's error map, and not with marks alone."""
    rivals: Field
    """Other labels, but for those that the mark lies on."""
    holders: Field | None
    """Those. None if it lies on none."""
    pixel: float
    """One of the scan's pixels, in the frame's."""
    is_boxed: bool
    """Whether the mark is a solid box."""

    @property
    def sign(self) -> int:
        return 1 if self.positive else -1

    def centred(self, depth: float) -> float:
        """From the depth of a mark's deepest pixel to that of its middle. They differ where voxels are coarse."""
        return max(depth - max(self.pixel - FINE_BELOW, 0), 1)

    @property
    def side(self) -> Pixels:
        """The pixels that the mark may flip."""
        return (self.marked > 0.5) != self.positive


@dataclass(frozen=True, eq=False)
class Marked:
    """The slice that the mark is on."""

    kind: str
    """`start` a structure, `restart` it on a slice where it is not near, or `grow` or `cut` its section."""
    section: Section
    seeds: Pixels
    """Where the mark contradicts the label."""
    is_line: bool
    guess: Field
    """A rough shape for the change: a first outline, a nearby section moved onto the mark, or a disc."""
    redrawn: Field
    """SAM's log odds of the label, given the mark."""
    alone: Field
    """[choice, row, column]: its log odds of the thing that the mark is on."""
    tracked: Field | None
    """Its log odds of the label, from the slices to either side."""
    learnt: Field
    """The regression's chance of the label."""


@dataclass(frozen=True, eq=False)
class Corrected:
    """A slice that has been answered."""

    section: Section
    change: Field
    """The share of each pixel that was flipped."""
    chance: Field
    """That each pixel of the section's `side` was wrong."""

    @property
    def marked(self) -> Field:
        return (self.section.marked + self.section.sign * self.change).clip(0, 1)

    @property
    def changed(self) -> Pixels:
        return self.change > 0.5 * self.change.max()


@dataclass(frozen=True, eq=False)
class Onward:
    """A slice that the correction may go on into."""

    kind: str
    """`extend` the label into an empty slice, or `grow on` or `cut on`."""
    section: Section
    first: Corrected
    last: Corrected
    away: float
    """From the first, in the frame's pixels."""
    step: float
    """The same, from the last."""
    gaps: tuple[float, float]
    """From the first slice to the label as it was, behind and ahead. Infinite where it does not go on."""
    tracked: Field
    """SAM's log odds of the label, from the first slice and the last."""
    redrawn: Field
    """The same, from a box around the last slice's."""
    learnt: Field
    """The regression's chance that a pixel is like the first change."""
