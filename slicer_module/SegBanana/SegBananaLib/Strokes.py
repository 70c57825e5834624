"""Clicks, scribbles, lassos and dragged boxes, as the server takes them.

A result's revision lists the marks that it obeys. So Undo, which brings back a revision, also takes back its last mark.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .Errors import SegBananaError
from .Labels import nameKey
from .Record import Record
from .Volumes import ijkFromWorld

KEYS = {"click": "clicks", "scribble": "scribbles", "lasso": "lassos", "box": "boxes"}
"""Each kind's list in a request."""
Stroke = dict[str, Any]


def stroke(record: Record, label: str, kind: str, pointsRas: Sequence[Sequence[float]], positive: bool) -> Stroke:
    if not nameKey(label):
        raise SegBananaError("Choose or type the label to mark.")
    if kind not in KEYS or not len(pointsRas):
        raise SegBananaError(f"A mark is a click, scribble, lasso or box with at least one point, not {kind!r}.")
    exact, last = np.array([ijkFromWorld(record.volume, record.grid, each) for each in pointsRas]), record.grid.shape
    if kind in ("lasso", "box"):
        exact = _onOneSlice(exact if kind == "lasso" else exact[[0, -1]], kind)
    ijk = np.rint(exact).astype(int)
    if (ijk.max(axis=0) < 0).any() or (ijk.min(axis=0) >= last).any():
        raise SegBananaError(f"That {kind} is outside the scan.")
    inside = np.clip(ijk, 0, np.array(last) - 1)
    points = inside[np.r_[True, np.diff(inside, axis=0).any(axis=1)]].tolist()
    made: Stroke = {"kind": kind, "label": " ".join(label.split()), "positive": positive}
    if kind == "click":
        return {**made, "ijk": points[0]}
    if kind != "scribble" and np.count_nonzero(np.ptp(inside, axis=0)) < 2:
        raise SegBananaError(f"That {kind} encloses nothing. Hold the mouse button, and drag.")
    if kind == "box":
        return {**made, "first": inside.min(axis=0).tolist(), "last": inside.max(axis=0).tolist()}
    return {**made, "points": points}


def points(made: Stroke) -> list[list[int]]:
    return made.get("points") or [made[key] for key in ("ijk", "first", "last") if key in made]


def addTo(request: dict[str, Any], strokes: Iterable[Stroke]) -> None:
    for each in strokes:
        # An earlier server knows no sign on a box.
        message = {key: value for key, value in each.items() if key != "kind" and (key, value) != ("positive", True)}
        request.setdefault(KEYS[each["kind"]], []).append(message)


def needsNewServer(each: Stroke) -> bool:
    return each["kind"] != "click" and (each["kind"] != "box" or not each["positive"])


def _onOneSlice(ijk: np.ndarray, kind: str) -> np.ndarray:
    """A view that lies between two slices must not spread a mark over both."""
    across = int(np.ptp(ijk, axis=0).argmin())
    if np.ptp(ijk[:, across]) > 1:
        raise SegBananaError(f"A {kind} must lie on one slice. In the view's bar, press Rotate to volume plane.")
    ijk[:, across] = np.median(ijk[:, across])
    return ijk
