"""The critic's verdicts, as they are kept in the scene and shown in the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

UNKNOWN = ("skipped", "failed")
"""Statuses under which the server claims nothing about a slice."""

Entry = dict[str, Any]
"""One slice: its `quality`, `atStake` and `diagnosis`, and `labels`: segment id → status and quality."""


@dataclass(frozen=True)
class Row:
    index: int
    """Along the diagnosis's axis, on the server's grid."""
    quality: float | None
    diagnosis: str
    grade: str
    """`doubtful`, `good`, `locked`, `empty` or `skipped`."""
    locked: tuple[str, ...]
    """The names of the labels that are locked here."""
    worstSegmentId: str | None
    atStake: float = 0.0
    """The Dice that the slice is expected to cost the volume."""


@dataclass(frozen=True)
class Diagnosis:
    summary: str
    warnings: tuple[str, ...]
    calibrated: bool
    axis: int
    plane: str
    slices: tuple[Row, ...]
    """One for every slice, by index."""
    volumesMl: Mapping[str, float]
    reading: str = ""
    """How the server read a free-text target: its evidence, its rationale and the task."""
    intervalsMl: Mapping[str, Sequence[float] | None] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        """The slices with something to say: the doubtful first, by what is at stake, then the others by quality."""
        order = ("doubtful", "good", "locked")
        rows = [row for row in self.slices if row.grade in order]
        rows.sort(key=lambda row: row.grade != "locked" and (row.quality or 0))
        return sorted(rows, key=lambda row: (order.index(row.grade), row.grade == "doubtful" and -row.atStake))

    @property
    def doubts(self) -> list[Row]:
        return [row for row in self.rows if row.grade == "doubtful"]


def reading(report: Mapping[str, Any]) -> str:
    """Empty for exact names, and from a server that reads no free text."""
    if not (target := report.get("target")) or target["resolved_by"] == ["names"]:
        return ""
    task = target["task"]
    parts = [", ".join(name + f" (the patient's {side})" * bool(side) for name, side in task["side"].items())]
    parts += ["not " + ", ".join(task["excluded"])] if task["excluded"] else []
    parts += [task["modality"]] if task["modality"] else []
    parts += ["{:g} to {:g} HU".format(*task["window"])] if task["window"] else []
    evidence, rationale = (" ".join(target[key]) for key in ("evidence", "rationale"))
    return f"Task: {'; '.join(parts)}\nRationale: {rationale}\nEvidence: {evidence}"


def entries(report: Mapping[str, Any], segmentIds: Mapping[str, str], earlier: Sequence[Entry]) -> list[Entry]:
    """The report's slices. For labels and slices that this run left alone, the earlier verdicts stay."""
    merged = []
    for each in sorted(report["slices"], key=lambda each: each["index"]):
        labels = {
            segmentIds[name]: {"status": verdict["status"], "quality": verdict["quality"]}
            for name, verdict in each["labels"].items()
        }
        entry = {"quality": each["quality"], "diagnosis": each["diagnosis"], "labels": labels}
        entry["atStake"] = each.get("at_stake", 0.0)
        if "check" in each:  # an earlier server does not say
            entry["check"] = each["check"]
        merged.append(_merged(earlier[each["index"]], entry) if earlier else entry)
    return merged


def _merged(old: Entry, new: Entry) -> Entry:
    fresh = {key: verdict for key, verdict in new["labels"].items() if verdict["status"] != "skipped"}
    labels = {**new["labels"], **old["labels"], **fresh}
    if not fresh:
        return {**old, "labels": labels}
    kept = [each["quality"] for key, each in old["labels"].items() if key not in fresh and each["quality"] is not None]
    if kept and (new["quality"] is None or min(kept) < new["quality"]):
        said = old["diagnosis"].rpartition("From an earlier run: ")[2]
        before = "" if new["quality"] is None else new["diagnosis"] + " "
        text, stake = f"{before}From an earlier run: {said}", max(old.get("atStake", 0.0), new["atStake"])
        check = {"check": old["check"] or new["check"]} if "check" in old and "check" in new else {}
        return {"quality": min(kept), "diagnosis": text, "labels": labels, "atStake": stake, **check}
    return {**new, "labels": labels}


def rowOf(index: int, entry: Entry, names: Mapping[str, str], locks: Mapping[str, set[int]], doubtBelow: float) -> Row:
    """`names` and `locks` are by segment id. A label that is locked here, or deleted, is no longer in doubt."""
    locked = [key for key, indices in locks.items() if index in indices]
    free = {key: verdict for key, verdict in entry["labels"].items() if key in names and key not in locked}
    judged = {
        key: 0.0 if verdict["status"] == "failed" else verdict["quality"]
        for key, verdict in free.items()
        if verdict["status"] == "failed" or (verdict["quality"] is not None and verdict["status"] != "drawn")
    }
    worst = min(judged, key=judged.__getitem__, default=None)
    quality, text = entry["quality"], entry["diagnosis"]
    edited = [key for key in locked if entry["labels"].get(key, {}).get("status") != "drawn"]
    if worst is not None:
        if edited or quality is None or not entry["labels"].keys() <= names.keys():
            quality = judged[worst]
        # One weak label is worth a look, however good the slice is on average.
        isDoubtful = min(quality, judged[worst]) < doubtBelow
        if "check" in entry:  # the critic may have meant a label that is now locked or deleted
            isDoubtful = entry["check"] and (isDoubtful or not (edited or entry["labels"].keys() - names.keys()))
        grade = "doubtful" if isDoubtful else "good"
        text = f"Before your edit: {text}" if edited else text
    elif locked:
        quality, grade, text = None, "locked", "As you left it." if edited else text
    elif any(verdict["status"] == "drawn" for verdict in free.values()):
        quality, grade, text = None, "good", "Unlocked: Refine will redo it."
    else:
        skipped = all(verdict["status"] == "skipped" for verdict in free.values())
        quality, grade = None, "skipped" if skipped else "empty"
    worst = worst or next(iter(locked), None)
    return Row(index, quality, text, grade, tuple(names[key] for key in locked), worst, entry.get("atStake", 0.0))
