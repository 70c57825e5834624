"""How scans are shown to a network. It is chosen from the cases, and then never changes for that model."""

from pydantic import BaseModel, ConfigDict, Field

from segbanana.imaging.slicing import PLANES, Plane, Slicing, acquired_plane
from segbanana.imaging.volume import Volume

STRIDE = 16
"""Of the network's coarsest features. The sides of its input are multiples of it."""
WIDEST_GAP, FEWEST_SLICES = 2.6, 16
"""A scan can be cut in any plane if it has so many slices, at most so many pixels apart."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


class Channel(Stored):
    name: str
    window: tuple[float, float] | None = None
    """For CT, whose numbers mean the same in every scan. Any other channel is scaled by its own percentiles."""


class Plan(Stored):
    plane: Plane
    as_acquired: bool
    """Whether a scan is cut in its own plane, whichever that is nearest to: true of oblique stacks and 2D images."""
    spacing: float = Field(gt=0)
    """Of the network's pixels, in millimetres; in pixels of the file where that has no geometry."""
    context_mm: float = Field(ge=0)
    """How far away the slices before and after are taken. 0 for a 2D network."""
    patch: int = Field(ge=STRIDE, multiple_of=STRIDE)
    mirror: tuple[bool, bool, bool]
    """Whether the cases look alike when their slices, rows and columns are reversed."""
    degrees: float = Field(ge=0, le=180)
    three_planes: bool = False
    """Whether the network also learnt the two other planes. It then votes in each."""
    channels: tuple[Channel, ...] = Field(min_length=1)
    colour: bool

    @property
    def inputs(self) -> int:
        return len(self.channels) * (3 if self.context_mm else 1)

    def slicing(self, volume: Volume) -> Slicing:
        own = acquired_plane(volume.grid) if self.as_acquired or min(volume.grid.shape) == 1 else None
        return Slicing.of(volume.grid, own or self.plane)

    def slicings(self, volume: Volume) -> list[Slicing]:
        """Every way in which the network reads this scan, with its own plane first."""
        own = self.slicing(volume)
        if not (self.three_planes and can_reslice(own, self.spacing)):
            return [own]
        return [own, *(Slicing.of(volume.grid, plane) for plane in PLANES if plane != own.plane)]


def can_reslice(slicing: Slicing, spacing: float) -> bool:
    gap, *in_plane = slicing.spacing
    return slicing.shape[0] >= FEWEST_SLICES and gap <= WIDEST_GAP * max(spacing, min(in_plane))
