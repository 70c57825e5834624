"""The verifier's three questions, answered in pixels. Every engine's edits face them."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.agent.edits import Check, Pixels, may_change, pixel_at
from segbanana.agent.task import Correction, Task
from segbanana.agent.tools import VerifyRequest
from segbanana.imaging.shapes import argmax_labels, components, holes, region_of

LEAST_PIXELS = 4
"""A piece, a hole or a change that is smaller than this is noise."""
MOST_GROWTH = 2.5
"""Of a mask's area, either way. More is another structure, and needs a new generation."""
MOST_RAGGED, LEAST_EDGE = 1.03, 0.99
"""The outline's length for its area, and the scan's gradient along it, as shares of what they were."""
JITTER = 2
"""Pixels by which a model's redrawn outline wanders even where it means no change."""
MOST_DRIFT = 0.2
"""The share of the mask that an editor may redraw where it was to stay. Beyond that, it has not understood."""
MOST_TAKEN = 0.25
"""The share of a neighbouring label that an edit may take."""
RING_HOLE = 0.1
"""A mask is a ring if it has a hole of more than this share of its area."""


def measured_checks(request: VerifyRequest) -> tuple[Check, ...]:
    task, label = request.task, request.correction.label
    before, after = (
        argmax_labels(masks, task.overlapping) for masks in (request.before, request.draft.candidate.masks)
    )
    return (
        _changed(request, before[label], after[label]),
        _plausible(task, request.correction, before[label], after[label]),
        _preserved(request, before, after),
    )


def _changed(request: VerifyRequest, before: Pixels, after: Pixels) -> Check:
    kind, clicks = request.correction.kind, request.draft.clicks
    added, removed = int((after & ~before).sum()), int((before & ~after).sum())
    counts = f"{added} pixels were added and {removed} removed"
    if added + removed < (1 if kind == "close_ring" else LEAST_PIXELS):
        return Check("changed", False, f"The mask hardly changed: {counts}.")
    if clicks and after[pixel_at(clicks[-1], len(after))] != clicks[-1].positive:
        return Check("changed", False, "The mask did not follow the last click.")
    hollowed = int(holes(after).sum()) - int(holes(before).sum())
    made, fault = {
        "add": (added > removed, f"It was to grow, but {counts}."),
        "remove": (removed > added, f"It was to shrink, but {counts}."),
        "close_ring": (hollowed >= LEAST_PIXELS, "The ring is still open."),
        "fill_hole": (hollowed < 0, "The hole is still there."),
        "boundary": (True, ""),
    }[kind]
    return Check("changed", made, f"{counts}." if made else fault)


def _plausible(task: Task, correction: Correction, before: Pixels, after: Pixels) -> Check:
    """Judged against the mask before, so that no shape is assumed: two kidneys or a ring are as good as a ball."""
    if not before.any() or not after.any():
        # Whether the structure is here at all is the critic's question, but a mask must not vanish as a side effect.
        meant = not before.any() or correction.kind == "remove"
        return Check("plausible", meant, "There is no shape to compare." if meant else "The mask has vanished.")
    growth, old, new = after.sum() / before.sum(), _pieces(before), _pieces(after)
    if not 1 / MOST_GROWTH <= growth <= MOST_GROWTH:
        return Check("plausible", False, f"Its area is {growth:.1f} times what it was.")
    fresh = [piece for piece in new if not (piece & before).any()]
    # A missing piece may be just what was asked for.
    asked = len(fresh) if correction.kind == "add" and correction.region else 0
    if len(new) - asked > len(old):
        where = region_of(fresh[0]) if fresh else None
        return Check("plausible", False, f"It is in {len(new)} pieces, and was in {len(old)}.", where)
    old_holes, new_holes = _pieces(holes(before)), _pieces(holes(after))
    if punched := [hole for hole in new_holes if before[hole].all()]:
        return Check("plausible", False, "It has a new hole.", region_of(punched[0]))
    if (
        any(hole.sum() > RING_HOLE * before.sum() for hole in old_holes)
        and not new_holes
        and correction.kind != "fill_hole"
    ):
        return Check("plausible", False, "It was a ring, and is one no more.")
    if len(new) != len(old) or correction.kind in ("close_ring", "fill_hole"):  # then the outlines are not alike
        return Check("plausible", True, "Its pieces and holes changed only as was asked.")
    return _outline(task, before, after)


def _outline(task: Task, before: Pixels, after: Pixels) -> Check:
    ragged = _raggedness(after) / _raggedness(before)
    if ragged > MOST_RAGGED:
        return Check("plausible", False, f"Its outline is {ragged - 1:.0%} more ragged.")
    picture = task.view.picture(task.index, len(before)).astype(np.float32)
    gradient = ndimage.gaussian_gradient_magnitude(np.atleast_3d(picture).mean(axis=2), 1)
    old, new = _along_outline(gradient, before), _along_outline(gradient, after)
    if new < LEAST_EDGE * old:
        return Check("plausible", False, f"Its outline lies on edges that are {1 - new / old:.0%} weaker.")
    return Check("plausible", True, "Its outline is as smooth as before, and on edges as strong.")


def _preserved(request: VerifyRequest, before: dict[str, Pixels], after: dict[str, Pixels]) -> Check:
    label, draft = request.correction.label, request.draft
    staying = ~may_change(request.correction, request.before[label], draft.clicks)
    moved = np.any([before[name] != after[name] for name in before], axis=0) & staying
    if moved.any():
        return Check("preserved", False, f"{moved.sum()} pixels that were to stay have changed.", region_of(moved))
    for name in (name for name in before if name != label):
        taken = before[name] & ~after[name]
        if taken.sum() > max(MOST_TAKEN * before[name].sum(), LEAST_PIXELS):
            return Check("preserved", False, f"It took {taken.sum()} pixels from {name}.", region_of(taken))
    drift = 0
    if draft.candidate.redrawn is not None:
        old = before[label]
        near = ndimage.binary_dilation(old, iterations=JITTER) & ~ndimage.binary_erosion(old, iterations=JITTER)
        drift = int((((draft.candidate.redrawn > 0.5) != old) & staying & ~near).sum())
    if drift > max(MOST_DRIFT * max(before[label].sum(), after[label].sum()), LEAST_PIXELS):
        return Check("preserved", False, f"The editor redrew {drift} pixels that were to stay.")
    put_back = f", once {drift} that the editor redrew were put back" if drift else ""
    return Check("preserved", True, f"No pixel that was to stay has changed{put_back}.")


def _pieces(mask: Pixels) -> list[Pixels]:
    return [piece for piece in components(mask) if piece.sum() >= LEAST_PIXELS]


def _raggedness(mask: Pixels) -> float:
    padded = np.pad(mask, 1)
    return float(sum(np.diff(padded, axis=axis).sum() for axis in (0, 1)) / np.sqrt(mask.sum()))


def _along_outline(values: NDArray[np.float32], mask: Pixels) -> float:
    return float(values[ndimage.binary_dilation(mask) & ~ndimage.binary_erosion(mask)].mean())
