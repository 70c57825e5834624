"""The JSON that the vision model is asked for. Labels are given by their number in the prompt."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, RootModel

from segbanana.agent.task import CorrectionKind, Region


def _ordered(box: list[float]) -> list[float]:
    if box[0] > box[2] or box[1] > box[3]:
        raise ValueError("a box's corners are out of order")
    return box


def _plain(text: str) -> str:
    """These words reach a terminal and a report."""
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())[:600]


Thousandths = Annotated[float, Field(ge=0, le=1000)]
Box = Annotated[
    list[Thousandths],
    Field(min_length=4, max_length=4, description="[ymin, xmin, ymax, xmax], from 0 to 1000 over the picture"),
    AfterValidator(_ordered),
]
Words = Annotated[str, AfterValidator(_plain)]


def as_region(box: list[float]) -> Region:
    top, left, bottom, right = (edge / 1000 for edge in box)
    return top, left, bottom, right


class Sighting(BaseModel):
    picture: int
    label: int
    box_2d: Box


class Survey(BaseModel):
    found: list[Sighting]


class Outline(BaseModel):
    label: str
    box_2d: Box
    mask: list[Annotated[list[Thousandths], Field(min_length=2, max_length=2)]] | str = Field(
        description="The polygon's [x, y] vertices, from 0 to 1000 over the whole picture"
    )


class Outlines(RootModel[list[Outline]]):
    pass


class Fault(BaseModel):
    code: Literal[
        "wrong_structure",
        "maybe_missed",
        "missing_region",
        "excess_region",
        "island",
        "hole",
        "open_ring",
        "unclear_edge",
    ]
    box_2d: Box | None = None
    words: Words


class Opinion(BaseModel):
    faults: list[Fault]
    quality: float = Field(ge=0, le=1)


class LabelComparison(BaseModel):
    label: int
    first: Opinion
    second: Opinion | None = None
    better: Literal["first", "second", "neither"]


class Comparison(BaseModel):
    labels: list[LabelComparison]


class Choice(BaseModel):
    reason: Words
    action: Literal["GENERATE", "EDIT", "ACCEPT"]
    use_supports: bool
    label: int | None = None
    kind: CorrectionKind | None = None
    error: Words = ""
    by_clicks: bool = False


class Instruction(BaseModel):
    instruction: Words
    box_2d: Box | None = None
    keep: list[Box] = []


class Rewrite(Instruction):
    pass


class NextClick(BaseModel):
    reason: Words
    action: Literal["positive", "negative", "stop"]
    point: Annotated[list[Thousandths], Field(min_length=2, max_length=2, description="[y, x]")] | None = None


class Ruling(BaseModel):
    reason: Words
    passed: bool


class Verification(BaseModel):
    changed: Ruling
    plausible: Ruling
