"""Segments one scan from its guidance, and keeps what it needs to redo only what new guidance affects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.datasets.alignment import aligned
from segbanana.datasets.priors import Prior, overlapping_labels, prior_of
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.engine import LocalEngine, TrainingSet
from segbanana.engines.local.linear_head import LinearHead
from segbanana.engines.local.locate import locate
from segbanana.engines.local.marks import Pixels, marked_mask
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask, bounding_box, union
from segbanana.quality.verdicts import all_verdicts
from segbanana.report.diagnosis import Verdict
from segbanana.volume.assemble import assemble
from segbanana.volume.consistency import send_back
from segbanana.volume.cropping import Cropping, VoxelBox, group_labels, training_set_of
from segbanana.volume.guidance import Guidance, Marks, marks_by_slice
from segbanana.volume.regularise import Regularised, regularise
from segbanana.volume.roi import Roi
from segbanana.volume.sweep import sweep_all, sweep_outward


@dataclass(frozen=True, eq=False)
class FittedRoi:
    roi: Roi
    cropping: Cropping
    training_set: TrainingSet
    head: LinearHead


class Segmenter:
    def __init__(
        self, engine: LocalEngine, query: LabelledStack, supports: Sequence[LabelledStack], wanted: range
    ) -> None:
        self.engine, self.query, self.wanted = engine, query, wanted
        self.supports = aligned(supports, query, engine.models) if supports else []
        self.overlapping: Collection[str] = frozenset()
        self.priors: dict[str, Prior] = {}
        self.clicked: dict[tuple[str, int], tuple[Marks, np.ndarray, float]] = {}
        """The marks on a slice, the mask that they gave, and its quality."""
        self._zoomed: dict[tuple[str, ...], FittedRoi] = {}
        self._not_found: set[str] = set()
        self._changed: dict[str, set[int]] = {}
        """Slices whose guidance a region has yet to follow. They outlast a cancelled run."""
        self.out_of_distribution: set[str] = set()
        """The labels whose supports do not look like this scan."""

    @property
    def rois(self) -> list[Roi]:
        return [each.roi for each in self._zoomed.values()]

    @property
    def all_rois(self) -> list[Roi]:
        """Also those that only guided others."""
        return self.rois

    def segment(
        self, labels: Sequence[str], guidance: Guidance, context: RunContext
    ) -> tuple[dict[str, Mask], list[tuple[Roi, Regularised]]]:
        """The masks in stack order, and each region as it was assembled."""
        marks = {
            place: each
            for place, each in marks_by_slice(guidance).items()
            if place[0] in labels and not guidance.drawn.knows(*place)
        }
        self.clicked = {place: made for place, made in self.clicked.items() if marks.get(place) == made[0]}
        self.overlapping = overlapping_labels([replace(self.query, annotation=guidance.drawn), *self.supports])
        nothing = np.zeros(self.query.slicing.shape[1:], dtype=bool)
        for (label, index), each in marks.items():
            guided = guidance.drawn.shows(label) or self._is_supported(label) or self._roi_of(label)
            if each.can_start and not guided and (label, index) not in self.clicked:
                self._click(label, index, each, nothing, nothing)
        # The other marks correct a result, so there has to be one first.
        corrections = {place: each for place, each in marks.items() if place not in self.clicked}
        self._follow(labels, self._locked(guidance), context.span(0, 0.8 if corrections else 1))
        if corrections:
            present, rois = self._assembled(labels, guidance)
            verdicts = all_verdicts(rois, present)
            for (label, index), each in corrections.items():
                adjacent = [present[label].at(n) for n in (index - 1, index + 1) if n in self.wanted]
                beside = np.any([nothing, *adjacent], axis=0)
                self._click(label, index, each, present[label].at(index), beside, verdicts.get((label, index)))
            self._follow(labels, self._locked(guidance), context.span(0.8, 1))
        return self._assembled(labels, guidance)

    def _click(
        self, label: str, index: int, marks: Marks, present: Pixels, beside: Pixels, verdict: Verdict | None = None
    ) -> None:
        mask, quality = marked_mask(self.engine.models, self.query, index, marks, present, beside)
        if quality is None and verdict:  # marks that change nothing say nothing about the outline
            quality = verdict.quality
        self.clicked[label, index] = (marks, mask, quality or 0.0)

    def _locked(self, guidance: Guidance) -> Annotation:
        locked = guidance.drawn
        for label in dict.fromkeys(label for label, _ in self.clicked):
            locked = locked.with_slices(label, {n: made[1] for (k, n), made in self.clicked.items() if k == label})
        return locked

    def _assembled(
        self, labels: Sequence[str], guidance: Guidance
    ) -> tuple[dict[str, Mask], list[tuple[Roi, Regularised]]]:
        results = [(roi, regularise(roi, self.priors)) for roi in self.rois]
        framed = [(roi.view.crop, result) for roi, result in results]
        masks = assemble(framed, labels, self.query.annotation, self.overlapping, self.wanted)
        for label in labels:
            if within := self._within_boxes(label, guidance):
                masks[label] = Mask.crop(masks[label].full() & within.full())
            if label in guidance.across:
                masks[label] = Mask.crop(masks[label].full() | guidance.across[label].full())
        return masks, results

    def _within_boxes(self, label: str, guidance: Guidance) -> Mask | None:
        """Where a label may be, if nothing but boxes started it. A flat box sets no limit."""
        boxes = [box for box in guidance.boxes if box.label == label]
        if not boxes or self._is_supported(label) or guidance.drawn.shows(label):
            return None
        within = np.zeros(self.query.slicing.shape, dtype=bool)
        for box in boxes:
            within[tuple(slice(a, b + 1) for a, b in zip(box.first, box.last, strict=True))] = True
        clicks = [click for click in guidance.clicks if click.label == label and click.positive]
        flat = any(box.first[0] == box.last[0] for box in boxes)
        return None if flat or not all(within[click.ijk] for click in clicks) else Mask.crop(within)

    def _is_supported(self, label: str) -> bool:
        return any(case.annotation.shows(label) for case in self.supports)

    def _roi_of(self, label: str) -> FittedRoi | None:
        return next((each for labels, each in self._zoomed.items() if label in labels), None)

    def _follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        """Bring every region in line with the locked slices."""
        changed = self._lock(labels, locked)
        for group, each in list(self._zoomed.items()):
            if not (set(group) <= set(labels) and self._still_fits(each)):
                del self._zoomed[group]
        mending = [each for group, each in self._zoomed.items() if changed.keys() & set(group)]
        # A label that the supports did not find in this scan is looked for again only with new guidance.
        fresh = [k for k in labels if not self._roi_of(k) and (k in changed or k not in self._not_found)]
        share = len(mending) / max(len(mending) + 4 * len(fresh), 1)
        for n, each in enumerate(mending):
            part = context.span(share * n / len(mending), share * (n + 1) / len(mending))
            starts = {label: changed[label] for label in each.roi.labels if label in changed}
            sweep_outward(each.roi, starts, self._tools(each, part), part)
            self._followed(starts)
        self._start(fresh, context.span(share, 1))
        self._followed(labels)

    def _lock(self, labels: Sequence[str], locked: Annotation) -> dict[str, set[int]]:
        """Take these as the locked slices, and return those that are still to be followed."""
        for label in labels:
            if found := locked.differences(self.query.annotation, label):
                self._changed[label] = self._changed.get(label, set()) | found
        self.query = replace(self.query, annotation=locked)
        return self._changed

    def _followed(self, labels: Collection[str]) -> None:
        self._changed = {label: slices for label, slices in self._changed.items() if label not in labels}

    def _still_fits(self, zoomed: FittedRoi) -> bool:
        box = self.query.annotation.box(zoomed.roi.labels)
        if box is None:
            return zoomed.roi.has_supports
        return all(
            s.start <= t.start and t.stop <= s.stop for s, t in zip(zoomed.roi.view.crop.box, box[1:], strict=True)
        )

    def _start(self, labels: Sequence[str], context: RunContext) -> None:
        supported = [label for label in labels if self._is_supported(label)]
        drawn = [label for label in labels if label not in supported and self.query.annotation.shows(label)]
        self.priors |= {label: prior_of(label, self.supports) for label in supported}
        boxes: dict[str, VoxelBox] = {}
        located = 0.25 if supported else 0
        if supported:
            priors = {label: self.priors[label] for label in supported}
            boxes, in_distribution = locate(self.engine, self.query, self.supports, priors, context.span(0, located))
            self.out_of_distribution |= set() if in_distribution else set(supported)
        croppings = [Cropping.of(group, self.supports) for group in group_labels(supported, self.supports)]
        croppings += [Cropping(group) for group in group_labels(drawn, [self.query])]
        for n, cropping in enumerate(croppings):
            found = cropping.around(self.query, [box for label, box in boxes.items() if label in cropping.labels])
            if box := union([found, self.query.annotation.box(cropping.labels)]):
                part = context.span(*(located + (1 - located) * step / len(croppings) for step in (n, n + 1)))
                zoomed = self._segmented(cropping, box, part)
                if wider := self._outgrown(zoomed.roi, box):
                    zoomed = self._segmented(cropping, wider, part.span(1, 1))
                self._zoomed[cropping.labels] = zoomed
                self._followed(cropping.labels)
        self._not_found = (self._not_found | set(supported)) - {k for group in self._zoomed for k in group}

    def _segmented(self, cropping: Cropping, box: VoxelBox, context: RunContext) -> FittedRoi:
        view, has_supports = cropping.view(self.query, box), cropping.usual_mm is not None
        roi = Roi(view, cropping.labels, self.overlapping, self.wanted, has_supports, self.engine.settings.agent)
        roi.cases = cropping.views(self.supports)
        spatial_weight = max(self.priors.get(label, Prior()).spatial_weight for label in cropping.labels)
        training_set = training_set_of(
            cropping.labels, roi.cases if has_supports else [(self.query, view)], spatial_weight
        )
        zoomed = FittedRoi(roi, cropping, training_set, self.engine.head(training_set, context.span(0, 0.3)))
        tools = self._tools(zoomed, context)
        if has_supports:
            sweep_all(roi, tools, context.span(0.3, 0.9))
        else:
            starts = {k: [n for n in roi.drawn if roi.is_drawn(k, n) and roi.mask(k, n).any()] for k in cropping.labels}
            sweep_outward(roi, starts, tools, context.span(0.3, 0.9))
        if roi.settings.consistency:
            send_back(roi, tools, context.span(0.9, 1))
        return zoomed

    def _tools(self, zoomed: FittedRoi, context: RunContext) -> Tools:
        roi = zoomed.roi
        roi.overlapping = self.overlapping
        roi.drawn = {each.index: each for each in self.query.examples(roi.view, roi.labels)}
        teaching = self.query.examples(roi.view, roi.labels, most=24)
        return self.engine.tools(zoomed.head, zoomed.training_set, teaching, self.overlapping, context)

    def _outgrown(self, roi: Roi, box: VoxelBox) -> VoxelBox | None:
        """A wider box, if the result runs out of the frame where the scan goes on."""
        seen = np.sum([roi.mask(*place) for place in roi.outcomes], axis=0)
        if (
            not np.any(seen)
            or max(edge.sum() for edge in (seen[0], seen[-1], seen[:, 0], seen[:, -1])) < 0.002 * seen.sum()
        ):
            return None
        wider = union([box, (box[0], *bounding_box(roi.view.crop.to_slice(seen > 0) > 0.5))])
        return wider if roi.view.crop.side < self.query.whole_crop.side else None
