"""The report's slices, arranged for the page's strip and tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, get_args

from segbanana.imaging.slicing import PLANES, Plane
from segbanana.report.schema import DOUBT_BELOW, LabelEntry, SliceEntry, is_doubtful
from segbanana.report.suspects import Code

GRADES = {
    "doubtful": "doubtful",
    "failed": "failed",
    "good": "no doubt raised",
    "drawn": "drawn by you",
    "empty": "empty",
    "skipped": "not asked for",
}
"""The page's colour classes and their words, most urgent first."""
_ENDS = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


@dataclass(frozen=True)
class Run:
    """Consecutive slices that look alike on the page."""

    grade: str
    entries: list[SliceEntry]

    @property
    def span(self) -> str:
        first, last = self.entries[0]["index"], self.entries[-1]["index"]
        return str(first) if first == last else f"{first}–{last}"


def label_grade(entry: LabelEntry | None) -> str:
    if entry is None:
        return "empty"
    if entry["status"] in ("drawn", "failed", "skipped"):
        return entry["status"]
    if set(entry["findings"]) & set(get_args(Code)) or quality_grade(entry["quality"]) == "doubtful":
        return "doubtful"
    return "empty" if entry["status"] == "empty" else quality_grade(entry["quality"])


def quality_grade(quality: float | None) -> str:
    return "empty" if quality is None else "doubtful" if quality < DOUBT_BELOW else "good"


def slice_grade(entry: SliceEntry) -> str:
    grades = {label_grade(label) for label in entry["labels"].values()}
    if "failed" in grades:
        return "failed"
    if grades == {"skipped"}:
        return "skipped"
    if "drawn" in grades and grades <= {"drawn", "empty", "skipped"}:
        return "drawn"
    return "doubtful" if is_doubtful(entry) else "empty" if entry["quality"] is None or grades == {"empty"} else "good"


def label_runs(slices: Iterable[SliceEntry], name: str) -> list[Run]:
    runs = groupby(slices, lambda entry: label_grade(entry["labels"].get(name)))
    return [Run(grade, list(entries)) for grade, entries in runs]


def table_runs(slices: Iterable[SliceEntry]) -> list[Run]:
    """One run a slice, but one for each stretch of empty or skipped slices that say the same."""

    def key(entry: SliceEntry) -> tuple[str, str | int]:
        grade = slice_grade(entry)
        return grade, entry["diagnosis"] if grade in ("empty", "skipped") else entry["index"]

    return [Run(grade, list(entries)) for (grade, _), entries in groupby(slices, key)]


def worth_a_look(slices: Sequence[SliceEntry]) -> list[SliceEntry]:
    """Slices with a label, and the empty ones next to them, where a missed end would be. With no label, all."""
    asked = [entry for entry in slices if slice_grade(entry) != "skipped"]
    near = {entry["index"] + step for entry in asked if slice_grade(entry) != "empty" for step in (-1, 0, 1)}
    return [entry for entry in asked if not near or entry["index"] in near]


def clicks_by_slice(trace: Iterable[Mapping[str, Any]]) -> dict[int, list[Mapping[str, Any]]]:
    """The agent's clicks, in order. Those of a label that went through the loop again since are left out."""
    clicks: dict[int, list[Mapping[str, Any]]] = {}
    for step in trace:
        if step["step"] == "CLICK" and "ijk" in step:
            clicks.setdefault(step["slice"], []).append(step)
        elif step["step"] == "GENERATE" and step["round"] == 1 and step["slice"] in clicks:
            clicks[step["slice"]] = [each for each in clicks[step["slice"]] if each["label"] not in step["labels"]]
    return clicks


def position(entry: SliceEntry, plane: Plane) -> str:
    """In words, since a viewer's "I 41.5" would read as the index I."""
    axis = PLANES.index(plane)
    mm = entry["position"][axis]
    return f"{abs(mm):.1f} mm {_ENDS[axis][mm >= 0]}"


def direction(slices: Sequence[SliceEntry], plane: Plane) -> str:
    """Which way the slice numbers run through the patient."""
    axis = PLANES.index(plane)
    rising = slices[-1]["position"][axis] >= slices[0]["position"][axis]
    return " to ".join(_ENDS[axis][:: 1 if rising else -1])


def evenly(entries: Sequence[SliceEntry], limit: int) -> list[SliceEntry]:
    """At most `limit` of the entries, spread from the first to the last."""
    if len(entries) <= limit:
        return list(entries)
    return [entries[round(step * (len(entries) - 1) / (limit - 1))] for step in range(limit)]


def supports_used(entry: SliceEntry, single: bool = False) -> str:
    """With `single`, the scan is a 2D image, and supports that are too get no slice number."""
    by_case: dict[str | None, list[int]] = {}
    for support in entry["supports"]:
        by_case.setdefault(support["case"], []).append(support["index"])
    if single and all(case and not any(indices) for case, indices in by_case.items()):
        return ", ".join(map(str, by_case))
    return "; ".join(
        f"{'this scan' if case is None else case}, slice{'s' * (len(set(indices)) > 1)} "
        + ", ".join(str(index) for index in sorted(set(indices)))
        for case, indices in by_case.items()
    )
