"""What the critic makes of a label once marks have changed it. The marks bring their own chances of error."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from segbanana.agent.task import Finding
from segbanana.imaging.chances import Chances
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask, shared_voxels, union
from segbanana.imaging.slicing import Slicing
from segbanana.quality.ends import peak_of
from segbanana.quality.evidence import cells_around
from segbanana.quality.rating import Judged
from segbanana.report.diagnosis import Verdict

DICE_BY_MARKS = {False: ((1, 3, 5), (0.58, 0.77, 0.82)), True: ((1, 3, 5), (0.75, 0.88, 0.93))}
"""Of a label that came from marks alone, in a volume or else in a 2D image. See docs/benchmarks.md."""
_MARKED = (Finding("clicked"),)


def after_marks(before: Judged, mask: Mask, wrong: Chances, marks: Sequence[Mark], slicing: Slicing) -> Judged:
    """`mask` and `wrong` are in the stack's order. `marks` are the label's own."""
    changed = _slices((mask - before.mask) | (before.mask - mask))
    said = [(mark.positive, mark.voxels.reordered(slicing.order)) for mark in marks if mark.is_exact]
    # Only where it is obeyed: it may have lain on a drawn label.
    marked = {n for positive, x in said for n in _slices(x - (x - mask) if positive else x - mask)}
    shown = _slices(mask)

    def verdict(index: int, earlier: Verdict) -> Verdict:
        if earlier.status in ("drawn", "skipped") or index not in changed | marked:
            return earlier
        if index not in shown:
            return Verdict("empty", None) if index in changed or "failed" not in earlier.codes else earlier
        return Verdict("predicted", None, _MARKED * (index in marked), supports=earlier.supports)

    facts = replace(before.facts, verdicts=[verdict(n, each) for n, each in enumerate(before.facts.verdicts)])
    if not before.is_rated:
        return replace(before, mask=mask, facts=facts)
    is_remade = 4 * shared_voxels(mask, before.mask) < mask.count + before.mask.count
    if before.errors is None or (marks and is_remade):
        facts = replace(facts, most_quality=float(np.interp(len(marks), *DICE_BY_MARKS[slicing.shape[0] == 1])))
    return Judged(mask, _error_map(before, mask, wrong, marked, slicing), facts, before.least_stake)


def _error_map(before: Judged, mask: Mask, wrong: Chances, marked: set[int], slicing: Slicing) -> ErrorMap | None:
    if not (box := union(each.box for each in (mask, wrong) if each.inside.size)):
        return None
    cells = cells_around(box, [mask] if mask.inside.size else [], slicing.spacing, slicing.shape, is_widened=False)
    share, inside = cells.share_of(mask), mask.within(wrong.box)
    excess, missing = (cells.pooled(wrong.inside * side, wrong.box) / 255 for side in (inside, ~inside))
    excess, missing = (excess / np.maximum(share, 1e-6)).clip(0, 1), (missing / np.maximum(1 - share, 1e-6)).clip(0, 1)
    is_empty, presence = ~share.any(axis=(1, 2)), expit(2 * peak_of(missing))
    if (earlier := before.errors) is not None:  # it knew more of the slices that were empty already
        known = dict(zip(earlier.cells.slices, earlier.presence, strict=True))
        presence = np.array([known.get(n) or own for n, own in zip(cells.slices, presence, strict=True)])
    # The user has looked at a slice that they marked and left empty.
    is_settled = is_empty & np.isin(cells.slices, list(marked))
    return ErrorMap(
        mask, cells, share, excess, missing * ~is_settled[:, None, None], presence * (is_empty & ~is_settled)
    )


def _slices(mask: Mask) -> set[int]:
    return set((mask.box[0].start + np.flatnonzero(mask.inside.any(axis=(1, 2)))).tolist())
