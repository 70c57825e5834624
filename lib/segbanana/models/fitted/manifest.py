"""model.json: all that is known of a fitted network but its weights."""

from typing import Annotated, Literal

from pydantic import Field

from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.labels import Label
from segbanana.models.fitted.plan import Plan, Stored

VERSION = 1
Byte = Annotated[int, Field(ge=0, le=255)]
Length = Annotated[float, Field(gt=0)]


class UsualPlace(Stored):
    """An ellipsoid of an organ's usual volume, along L, P and S in millimetres."""

    centre: tuple[float, float, float]
    """From the mean of the centres of the model's organs."""
    radii: tuple[Length, Length, Length]


class LearntLabel(Stored):
    name: str = Field(min_length=1)
    value: int = Field(ge=1)
    colour: tuple[Byte, Byte, Byte] | None = None
    parts: int | None = Field(default=None, ge=1)
    """How many connected parts it has, where every case agrees."""
    spatial_weight: float = Field(default=1.0, ge=0, le=1)
    overlaps: bool = False
    always_present: bool = False
    place: UsualPlace | None = None
    expected_dice: float | None = Field(default=None, ge=0, le=1)
    """On cases that the network had not seen when it was measured."""

    @property
    def label(self) -> Label:
        return Label(self.name, self.value, self.colour)


class SeenCase(Stored):
    id: str
    scan: str
    """Its `scan_id`, by which a purge finds it."""
    digest: str | None = None
    """Of its image and labels. None for an unlabelled scan."""


class Manifest(Stored):
    format: Literal["segbanana-model"] = "segbanana-model"
    version: Literal[1] = 1
    segbanana: str
    plan: Plan
    channel: int | None = Field(default=None, ge=0)
    """The one of several channels that it was trained on, if one was picked."""
    labels: tuple[LearntLabel, ...] = Field(min_length=1)
    cases: tuple[SeenCase, ...]
    """All that it has learnt from, in earlier runs too."""
    held_out: tuple[str, ...] = ()
    """The cases that the expected Dice was measured on."""
    held_out_labels: tuple[dict[str, HeldOut], ...] = ()
    """How each of those came out, where it was labelled on every slice."""
    measured_at: int = Field(default=0, ge=0)
    """The step at which it was measured."""
    encoder: dict[str, str]
    """The name and revision of the weights that it started from."""
    steps: int = Field(default=0, ge=0)
    seconds: float = Field(default=0, ge=0)
    seed: int = 0
    finished: bool = False
    """False for the checkpoint of a run that was stopped."""
    sha256: str = Field(default="", pattern=r"^([0-9a-f]{64})?$")
    """Of the weights."""

    @property
    def weights_name(self) -> str:
        """It follows the content, so that a kill between the two files leaves the earlier pair whole."""
        return f"weights-{self.sha256[:12]}.safetensors"

    @property
    def labelled(self) -> list[SeenCase]:
        return [case for case in self.cases if case.digest]
