"""The report's keys. Scripts depend on them: add, never rename or remove."""

from typing import Any, Literal, NotRequired, TypedDict

SCHEMA = 1
DOUBT_BELOW = 0.7
"""A label or a case is called doubtful if its quality is under this."""

Status = Literal["drawn", "predicted", "empty", "filled", "failed", "skipped"]
"""`skipped`: outside the slices that were asked for, so nothing is claimed about it."""


class LabelEntry(TypedDict):
    status: Status
    quality: float | None
    findings: list[str]
    """Codes, such as `open_ring` or `border`."""


class SupportEntry(TypedDict):
    case: str | None
    """None for a slice of the scan itself: drawn, or a trusted neighbour."""
    index: int


class SliceEntry(TypedDict):
    index: int
    position: list[float]
    """The slice's centre in LPS millimetres; in pixels where the file has no geometry."""
    quality: float | None
    at_stake: NotRequired[float]
    """The Dice that this slice is expected to cost the volume. Reports that were saved without it are still read."""
    check: NotRequired[bool]
    """Whether it is worth checking. In reports that were saved without it, quality says so."""
    diagnosis: str
    labels: dict[str, LabelEntry]
    supports: list[SupportEntry]


class FindingEntry(TypedDict):
    """A region that is likely to be wrong."""

    label: str
    code: str
    other: str | None
    """The label across a doubtful border."""
    slices: list[int]
    """The first and the last."""
    ijk: list[int]
    """A voxel in the middle of its largest section."""
    volume_ml: float | None
    chance: float
    at_stake: float
    """The Dice that it is expected to cost its label."""
    diagnosis: str


class TaskEntry(TypedDict):
    labels: list[str]
    excluded: list[str]
    side: dict[str, str | None]
    """Each label's: the patient's `left` or `right`."""
    modality: str | None
    window: list[float] | None
    """The lowest and the highest Hounsfield number that the models were shown; None for other scans."""


class TargetEntry(TypedDict):
    request: str
    resolved_by: list[str]
    evidence: list[str]
    rationale: list[str]
    task: TaskEntry
    skills: list[str]
    sample_slices: list[int]


class Report(TypedDict):
    schema: int
    complete: bool
    warnings: list[str]
    summary: str
    calibrated: bool
    image: str
    labels: dict[str, int]
    quality: dict[str, float | None]
    volumes_ml: dict[str, float | None]
    volume_intervals_ml: NotRequired[dict[str, list[float] | None]]
    held_out_cases: NotRequired[dict[str, int]]
    slice_axis: int
    slices: list[SliceEntry]
    findings: NotRequired[list[FindingEntry]]
    provenance: dict[str, Any]
    """`version`, `engine`, `models` (id → revision) and `supports` (case → SHA-256)."""
    settings: dict[str, Any]
    usage: dict[str, Any]
    trace: list[dict[str, Any]]
    target: NotRequired[TargetEntry]


def rounded(quality: float | None) -> float | None:
    return None if quality is None else round(float(quality), 3)


def is_doubtful(entry: SliceEntry) -> bool:
    qualities = [entry["quality"], *(label["quality"] for label in entry["labels"].values())]
    return entry.get("check", any(quality is not None and quality < DOUBT_BELOW for quality in qualities))


def doubtful_slices(slices: list[SliceEntry]) -> list[SliceEntry]:
    """The slices to check. The poorest are mostly tiny end slices, so those with the most at stake come first."""
    return sorted(filter(is_doubtful, slices), key=lambda e: (-e.get("at_stake", 0), e["quality"] or 0, e["index"]))


def review_gain(slices: list[SliceEntry]) -> float:
    """The Dice that is to be gained by correcting the slices to check."""
    return sum(entry.get("at_stake", 0) for entry in filter(is_doubtful, slices))
