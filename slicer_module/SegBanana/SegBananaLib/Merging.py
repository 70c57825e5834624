"""How a result meets what a segment holds. It touches no node, so it can run on a thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from . import Locks
from .Diagnosis import UNKNOWN
from .Grid import Box
from .Labels import Label
from .Mask import EMPTY, Mask


@dataclass(frozen=True)
class Present:
    """A segment as it is now. Two are equal only if they hold the very same mask."""

    segmentId: str | None
    name: str
    mask: Mask = EMPTY
    """Whole: what reaches beyond the scan is the user's too."""
    written: dict[str, Any] | None = None
    sent: Mask | None = None
    """As it was when the job started."""


def merged(
    present: Present, label: Label, report: Mapping[str, Any], scan: Box, region: Box | None
) -> tuple[Mask | None, dict[str, Any]]:
    """The segment's new mask, or None where it stays as it is; and what to note about it."""
    axis, written, onScan = report["slice_axis"], present.written, present.mask.clipped(scan)
    statuses = {entry["index"]: entry["labels"][label.name]["status"] for entry in report["slices"]}
    unknown = {index for index, status in statuses.items() if status in UNKNOWN}
    locked = Locks.lockedSlices(written["free"] if written else {}, onScan.digests(axis))
    if report.get("provenance", {}).get("checked"):
        mask, locked, marked = present.mask, set(), label.mask.slices(axis)
        if marked and len(marked) <= max(marked) - min(marked):  # drawn on separate slices, and not finished
            unknown |= statuses.keys() - marked
    else:
        if not written and present.sent:
            # A stroke in another plane crosses many slices, and the server does not count those as drawn.
            locked = {index for index in locked if statuses[index] == "drawn" or index in unknown}
            locked |= Locks.changedSlices(present.sent.digests(axis), onScan.digests(axis))
        mask = label.mask
        if locked or unknown or region or onScan is not present.mask:
            mask = present.mask.withSlices(mask, axis, statuses.keys() - unknown - locked, region or scan)
    mask = present.mask if mask.equals(present.mask) else mask
    isWhole, interval = mask.equals(label.mask), report.get("volume_intervals_ml", {}).get(label.name)
    return None if mask is present.mask else mask, {
        "name": present.name,
        "value": report["labels"][label.name],
        "volumeMl": report["volumes_ml"].get(label.name) if isWhole else None,
        "intervalMl": interval if isWhole else None,
        "free": Locks.freeExcept(mask.clipped(scan).digests(axis), locked),
        "unknown": sorted(unknown & set(written["unknown"]) if written else unknown),
    }
