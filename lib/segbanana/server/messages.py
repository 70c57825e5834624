"""What a client may send."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from segbanana.datasets.case import Coverage
from segbanana.errors import InputError
from segbanana.imaging.marks import Box, Click, Lasso, Scribble

MOST_MARKS, MOST_POINTS = 1000, 10_000
MOST_MINUTES = 24 * 60
_Name = Annotated[str, Field(min_length=1, max_length=200)]
_Index = Annotated[int, Field(ge=0)]
_Voxel = Annotated[tuple[int, ...], Field(min_length=2, max_length=3)]
InitialIs = Literal["checked", "mine", "prediction"]
"""Judged and left alone; changed by marks alone; or the case's stored prediction, which marks go on from."""


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ClickMessage(_Message):
    label: _Name
    ijk: _Voxel
    positive: bool = True


class BoxMessage(_Message):
    label: _Name
    first: _Voxel
    last: _Voxel
    positive: bool = True


class LineMessage(_Message):
    label: _Name
    points: list[_Voxel] = Field(min_length=1, max_length=MOST_POINTS)
    positive: bool = True


class Order(_Message):
    """What to segment, and the guidance that needs no file."""

    labels: list[_Name] | None = None
    target: str | None = Field(None, max_length=2000)
    slices: tuple[_Index, _Index] | None = None
    plane: Literal["auto", "axial", "coronal", "sagittal"] = "auto"
    engine: str | None = None
    max_cost: float | None = Field(None, ge=0)
    absent: dict[_Name, list[_Index]] = {}
    clicks: list[ClickMessage] = Field([], max_length=MOST_MARKS)
    boxes: list[BoxMessage] = Field([], max_length=MOST_MARKS)
    scribbles: list[LineMessage] = Field([], max_length=MOST_MARKS)
    lassos: list[LineMessage] = Field([], max_length=MOST_MARKS)

    @property
    def scope(self) -> dict[str, Any]:
        """The arguments of `Session` that a refinement cannot change, but for the plane."""
        target = (self.target or "").strip() or None
        return {"labels": self.labels or None, "target": target, "slices": self.slices}

    @property
    def guidance(self) -> dict[str, Any]:
        return {
            "absent": self.absent,
            "clicks": [Click(click.label, click.ijk, click.positive) for click in self.clicks],
            "boxes": [Box(box.label, box.first, box.last, box.positive) for box in self.boxes],
            "scribbles": [Scribble(line.label, line.points, line.positive) for line in self.scribbles],
            "lassos": [Lasso(line.label, line.points, line.positive) for line in self.lassos],
        }


class Scan(_Message):
    volume: str | None = None
    case: str | None = None
    session: str | None = Field(None, max_length=64)

    @model_validator(mode="after")
    def _names_one_scan(self) -> Self:
        if (self.volume is None) == (self.case is None):
            raise ValueError("give either volume or case")
        return self


class JobRequest(Order, Scan):
    trajectories: bool = False
    initial_is: InitialIs | None = None


class TrainRequest(_Message):
    minutes: float | None = Field(None, gt=0, le=MOST_MINUTES)


class NewCase(_Message):
    volume: str
    case: str


class SecondReader(_Message):
    user: str = Field(min_length=1, max_length=100)


class CoveredSlices(_Message):
    axis: Literal[0, 1, 2]
    slices: list[_Index]


class Submission(_Message):
    coverage: dict[_Name, Literal["all"] | CoveredSlices] | None = None
    base_version: _Index = 0
    force: bool = False

    @property
    def covered(self) -> dict[str, Coverage] | None:
        if self.coverage is None:
            return None
        return {
            name: Coverage() if part == "all" else Coverage(part.axis, frozenset(part.slices))
            for name, part in self.coverage.items()
        }


_M = TypeVar("_M", bound=BaseModel)


def parse(kind: type[_M], content: str | dict[str, Any]) -> _M:
    try:
        return kind.model_validate_json(content or "{}") if isinstance(content, str) else kind.model_validate(content)
    except ValidationError as error:
        raise InputError(malformed(error.errors())) from None


def malformed(errors: Any) -> str:
    """Without the values that were sent, since one may be a password."""
    faults = [f"{'.'.join(map(str, each['loc'])) or 'request'}: {each['msg']}" for each in errors[:3]]
    return f"The request is malformed. {'; '.join(faults)}. See docs/reference/routes.md."
