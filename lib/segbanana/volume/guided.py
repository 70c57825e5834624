"""ROIs that start from supports or from locked slices."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from segbanana.agent.task import SupportSlice
from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import bounding_box, union
from segbanana.volume.consistency import send_back
from segbanana.volume.cropping import SLICES_A_CASE, Cropping, VoxelBox, group_labels, with_boxes
from segbanana.volume.roi import Roi
from segbanana.volume.sweep import sweep_all, sweep_outward
from segbanana.volume.workspace import Workspace

ToolMaker = Callable[[Sequence[SupportSlice], Collection[str], RunContext], Tools]
"""The agent's tools for one ROI, given its locked slices and the labels that may overlap."""
OUTGROWN_ABOVE = 0.002
"""The share of a result that may lie on one edge of its crop before the crop is widened."""
# Shares of the time, for the progress bar.
FRESH_COST, LOCATED_AT, FITTED_AT, SWEPT_AT = 4, 0.25, 0.3, 0.9


class Toolkit(Protocol):
    def locate(
        self, query: LabelledStack, supports: Sequence[LabelledStack], priors: Mapping[str, Prior], context: RunContext
    ) -> tuple[dict[str, VoxelBox], bool]:
        """A box for each label that seems to be there, surest first; and whether the scan is like the supports."""

    def fit(self, roi: Roi, query: LabelledStack, spatial_weight: float, context: RunContext) -> ToolMaker:
        """Learn from the ROI's supports, or else from the query's locked slices."""


@dataclass(frozen=True, eq=False)
class FittedRoi:
    roi: Roi
    make_tools: ToolMaker


class GuidedRois:
    def __init__(self, work: Workspace, toolkit: Toolkit) -> None:
        self._work, self._toolkit = work, toolkit
        self._fitted: dict[tuple[str, ...], FittedRoi] = {}
        self._not_found: set[str] = set()

    @property
    def rois(self) -> list[Roi]:
        return [each.roi for each in self._fitted.values()]

    def holding(self, label: str) -> FittedRoi | None:
        return next((each for labels, each in self._fitted.items() if label in labels), None)

    def tools(self, fitted: FittedRoi, context: RunContext) -> Tools:
        """They know of every slice that is locked by now, and so does the ROI."""
        roi, query = fitted.roi, self._work.query
        roi.overlapping = self._work.overlapping
        roi.take_locked(query)
        return fitted.make_tools(query.examples(roi.view, roi.labels, most=SLICES_A_CASE), roi.overlapping, context)

    def follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        changed = self._work.lock(labels, locked)
        for group, each in list(self._fitted.items()):
            if not (set(group) <= set(labels) and self._still_fits(each.roi)):
                del self._fitted[group]
        mending = [each for group, each in self._fitted.items() if changed.keys() & set(group)]
        # A label that the supports did not find in this scan is looked for again only with new guidance.
        fresh = [k for k in labels if not self.holding(k) and (k in changed or k not in self._not_found)]
        share = len(mending) / max(len(mending) + FRESH_COST * len(fresh), 1)
        for n, each in enumerate(mending):
            part = context.span(share * n / len(mending), share * (n + 1) / len(mending))
            starts = {label: changed[label] for label in each.roi.labels if label in changed}
            was_outgrown = _is_outgrown(each.roi)
            sweep_outward(each.roi, starts, self.tools(each, part), part)
            self._work.followed(starts)
            box = (slice(0, self._work.query.slicing.shape[0]), *each.roi.view.crop.box)
            if not was_outgrown and self._outgrown(each.roi, box):  # it starts again, and is widened as a new one is
                del self._fitted[each.roi.labels]
                fresh += each.roi.labels
        self._start(fresh, context.span(share, 1))
        self._work.followed(labels)

    def _still_fits(self, roi: Roi) -> bool:
        box = self._work.query.annotation.box(roi.labels)
        if box is None:
            return roi.has_supports
        return all(s.start <= t.start and t.stop <= s.stop for s, t in zip(roi.view.crop.box, box[1:], strict=True))

    def _start(self, labels: Sequence[str], context: RunContext) -> None:
        work, query = self._work, self._work.query
        priors = {label: work.prior(label) for label in labels if work.can_find(label)}
        work.priors |= priors
        boxes: dict[str, VoxelBox] = {}
        located = LOCATED_AT if priors else 0
        if priors:
            boxes, in_distribution = self._toolkit.locate(query, work.supports, priors, context.span(0, located))
            work.out_of_distribution |= set() if in_distribution else set(priors)
        croppings = self._croppings(labels, boxes)
        for n, cropping in enumerate(croppings):
            found = cropping.around(query, [box for label, box in boxes.items() if label in cropping.labels])
            if box := union([found, query.annotation.box(cropping.labels)]):
                part = context.span(*(located + (1 - located) * step / len(croppings) for step in (n, n + 1)))
                fitted = self._segmented(cropping, box, part)
                if wider := self._outgrown(fitted.roi, box):
                    fitted = self._segmented(cropping, wider, part.span(1, 1))
                self._fitted[cropping.labels] = fitted
                work.followed(cropping.labels)
        self._not_found = (self._not_found | set(priors)) - {k for group in self._fitted for k in group}

    def _croppings(self, labels: Sequence[str], boxes: Mapping[str, VoxelBox]) -> list[Cropping]:
        """Sized by the supports; else by where the model found the labels; else by their locked slices."""
        work, query = self._work, self._work.query
        supported = [label for label in labels if work.is_supported(label)]
        learnt = [label for label in labels if label not in supported and label in boxes]
        drawn = [label for label in labels if label not in (*supported, *learnt) and query.annotation.shows(label)]
        found = with_boxes(query, {k: union([boxes[k], query.annotation.box([k])]) or boxes[k] for k in learnt})
        sized = [(group, work.supports) for group in group_labels(supported, work.supports)]
        sized += [(group, [found]) for group in group_labels(learnt, [found])]
        return [
            *(
                Cropping.of(group, cases, work.finest_mm if work.learnt.keys() & group else None)
                for group, cases in sized
            ),
            *(Cropping(group) for group in group_labels(drawn, [query])),
        ]

    def _segmented(self, cropping: Cropping, box: VoxelBox, context: RunContext) -> FittedRoi:
        work, labels, has_supports = self._work, cropping.labels, cropping.usual_mm is not None
        view, cases = cropping.view(work.query, box), cropping.views(work.supports)
        # A network gives the same answer however often it is asked, and editing would load the frozen models.
        alone = has_supports and not cases
        settings = work.settings.model_copy(update={"rounds": 1}) if alone else work.settings
        roi = Roi(view, labels, work.overlapping, work.wanted, has_supports, settings, cases, alone, cropping.tiles)
        spatial_weight = max(work.priors.get(label, Prior()).spatial_weight for label in labels)
        fitted = FittedRoi(roi, self._toolkit.fit(roi, work.query, spatial_weight, context.span(0, FITTED_AT)))
        tools, sweeping = self.tools(fitted, context), context.span(FITTED_AT, SWEPT_AT)
        if has_supports:
            sweep_all(roi, tools, sweeping)
        else:
            sweep_outward(roi, {label: roi.drawn_showing(label) for label in labels}, tools, sweeping)
        if settings.consistency and not alone:
            send_back(roi, tools, context.span(SWEPT_AT, 1))
        return fitted

    def _outgrown(self, roi: Roi, box: VoxelBox) -> VoxelBox | None:
        """A wider box, if the result runs out of the crop where the scan goes on."""
        if not _is_outgrown(roi):
            return None
        seen = _seen(roi)
        wider = union([box, (box[0], *bounding_box(roi.view.crop.to_slice(seen > 0) > 0.5))])
        return wider if roi.view.crop.side < self._work.query.whole_crop.side else None


def _seen(roi: Roi) -> np.ndarray:
    return np.asarray(np.sum([roi.mask(*place) for place in roi.outcomes], axis=0))


def _is_outgrown(roi: Roi) -> bool:
    if not np.any(seen := _seen(roi)):
        return False
    return bool(max(edge.sum() for edge in (seen[0], seen[-1], seen[:, 0], seen[:, -1])) >= OUTGROWN_ABOVE * seen.sum())
