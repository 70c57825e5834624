"""The order in which an ROI's slices go through the agent."""

from collections.abc import Collection, Mapping

from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.imaging.segmentation import dice
from segbanana.volume.regularise import FAINT_BELOW
from segbanana.volume.roi import WAVE, Roi

SETTLED_ABOVE = 0.95
"""A correction has spread far enough once a redone slice agrees this well with its earlier mask."""
FADED_BELOW = 0.68
"""Past its drawn slices, a structure has ended once quality falls to this share of the best. Tracking never says so."""


def sweep_all(roi: Roi, tools: Tools, context: RunContext) -> None:
    """With supports: every slice where the labels were located, then outward for as long as they go on."""
    wanted = [index for index in roi.view.span if index in roi.wanted]
    done: set[int] = set()
    while wanted:
        for start in range(0, len(wanted), WAVE // 2):
            context.report(f"Segmenting {', '.join(roi.labels)}", len(done) / (len(done) + len(wanted) - start + 1))
            chunk = wanted[start : start + WAVE // 2]
            open_labels = {n: [label for label in roi.labels if not roi.is_drawn(label, n)] for n in chunk}
            roi.run({n: (labels, ()) for n, labels in open_labels.items() if labels}, tools, context)
            done.update(chunk)
        ends = ((min(done), min(done) - 1), (max(done), max(done) + 1))
        wanted = [n for end, n in ends if n in roi.wanted and any(roi.mask(k, end).any() for k in roi.labels)]


def sweep_outward(roi: Roi, starts: Mapping[str, Collection[int]], tools: Tools, context: RunContext) -> None:
    """From these slices to both sides, each slice guided by the one before, until a label ends or settles."""
    fronts = {(label, index, way) for label, indices in starts.items() for index in indices for way in (-1, 1)}
    seen = {(label, index) for label, index, _ in fronts}
    _run_unlocked(roi, starts, tools, context)
    shown = {label: roi.drawn_showing(label) for label in roi.labels}
    expected, steps = len(roi.view.span) * len(starts), 0
    best: dict[str, float] = {}
    while fronts and not (roi.has_supports and steps >= roi.reach):
        context.report(f"Segmenting {', '.join(starts)}", len(seen) / max(expected, len(seen) + 2 * len(fronts)))
        moves = {
            (label, index + way, way)
            for label, index, way in fronts
            if _may_enter(roi, label, index + way, way) and (label, index + way) not in seen
        }
        before = {(k, n): roi.mask(k, n) for k, n, _ in moves if (k, n) in roi.outcomes}
        work = {
            n: (
                [label for label in roi.labels if any(move[:2] == (label, n) for move in moves)],
                {n - way for label, index, way in moves if index == n and roi.mask(label, n - way).any()},
            )
            for _, n, _ in moves
        }
        roi.run(work, tools, context)
        seen |= {move[:2] for move in moves}
        fronts, steps = set(), steps + 1
        for label, index, way in sorted(moves):
            mask, earlier = roi.mask(label, index), before.get((label, index))
            between = min(shown[label], default=index) < index < max(shown[label], default=index)
            failed = roi.outcomes[label, index].probability is None and roi.mask(label, index - way).any()
            best[label] = max(best.get(label, 0), roi.quality(label, index) if mask.any() else 0)
            goes_on = mask.any() and roi.quality(label, index) >= max(FAINT_BELOW, FADED_BELOW * best[label])
            changed = earlier is not None and dice(mask, earlier) < SETTLED_ABOVE
            if changed or (earlier is None and (goes_on or between or failed)):
                fronts.add((label, index, way))


def _run_unlocked(roi: Roi, starts: Mapping[str, Collection[int]], tools: Tools, context: RunContext) -> None:
    """Slices whose guidance was taken back. Without supports, only their neighbours can guide them."""
    work = {}
    for index in {index for indices in starts.values() for index in indices}:
        if labels := [k for k, indices in starts.items() if index in indices and not roi.is_drawn(k, index)]:
            beside = () if roi.has_supports else (index - 1, index + 1)
            work[index] = (labels, {n for n in beside if any(roi.mask(label, n).any() for label in labels)})
    roi.run(work, tools, context)


def _may_enter(roi: Roi, label: str, index: int, way: int) -> bool:
    """Slices short of the wanted ones are crossed, since a drawn slice may lie outside them."""
    passed = index >= roi.wanted.stop if way > 0 else index < roi.wanted.start
    return not passed and 0 <= index < len(roi.view.stack) and not roi.is_drawn(label, index)
