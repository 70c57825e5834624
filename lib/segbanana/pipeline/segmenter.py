"""Segments one scan from its guidance, and keeps what it needs to redo only what new guidance affects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.engines.local.atlas import Atlas
from segbanana.engines.local.engine import Lesson, LocalEngine
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask, bounding_box, union
from segbanana.pipeline.assemble import assemble
from segbanana.pipeline.clicks import Pixels, marked_mask
from segbanana.pipeline.consistency import send_back
from segbanana.pipeline.guidance import Guidance, Marks, marks_by_slice
from segbanana.pipeline.locate import locate
from segbanana.pipeline.region import Region
from segbanana.pipeline.regularise import Regularised, regularise
from segbanana.pipeline.sweep import sweep_all, sweep_outward
from segbanana.pipeline.verdicts import all_verdicts
from segbanana.pipeline.zoom import VoxelBox, Zoom, group_labels, lesson_of
from segbanana.report.diagnosis import Verdict
from segbanana.supports.alignment import aligned
from segbanana.supports.priors import Prior, layered_labels, prior_of
from segbanana.supports.stack import LabelledStack


@dataclass(frozen=True, eq=False)
class Zoomed:
    region: Region
    zoom: Zoom
    lesson: Lesson
    atlas: Atlas


class Segmenter:
    def __init__(
        self, engine: LocalEngine, query: LabelledStack, supports: Sequence[LabelledStack], wanted: range
    ) -> None:
        self.engine, self.query, self.wanted = engine, query, wanted
        self.supports = aligned(supports, query, engine.models) if supports else []
        self.layered: Collection[str] = frozenset()
        self.priors: dict[str, Prior] = {}
        self.clicked: dict[tuple[str, int], tuple[Marks, np.ndarray, float]] = {}
        """The marks on a slice, the mask that they gave, and its quality."""
        self._zoomed: dict[tuple[str, ...], Zoomed] = {}
        self._not_found: set[str] = set()
        self._changed: dict[str, set[int]] = {}
        """Slices whose guidance a region has yet to follow. They outlast a cancelled run."""
        self.unfamiliar: set[str] = set()
        """The labels whose supports do not look like this scan."""

    @property
    def regions(self) -> list[Region]:
        return [each.region for each in self._zoomed.values()]

    @property
    def all_regions(self) -> list[Region]:
        """Also those that only guided others."""
        return self.regions

    def segment(
        self, labels: Sequence[str], guidance: Guidance, context: RunContext
    ) -> tuple[dict[str, Mask], list[tuple[Region, Regularised]]]:
        """The masks in stack order, and each region as it was assembled."""
        marks = {
            place: each
            for place, each in marks_by_slice(guidance).items()
            if place[0] in labels and not guidance.drawn.knows(*place)
        }
        self.clicked = {place: made for place, made in self.clicked.items() if marks.get(place) == made[0]}
        self.layered = layered_labels([replace(self.query, annotation=guidance.drawn), *self.supports])
        nothing = np.zeros(self.query.slicing.shape[1:], dtype=bool)
        for (label, index), each in marks.items():
            guided = guidance.drawn.shows(label) or self._is_supported(label) or self._region_of(label)
            if each.can_start and not guided and (label, index) not in self.clicked:
                self._click(label, index, each, nothing, nothing)
        # The other marks correct a result, so there has to be one first.
        corrections = {place: each for place, each in marks.items() if place not in self.clicked}
        self._follow(labels, self._locked(guidance), context.span(0, 0.8 if corrections else 1))
        if corrections:
            present, regions = self._assembled(labels, guidance)
            verdicts = all_verdicts(regions, present)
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
    ) -> tuple[dict[str, Mask], list[tuple[Region, Regularised]]]:
        results = [(region, regularise(region, self.priors)) for region in self.regions]
        framed = [(region.view.frame, result) for region, result in results]
        masks = assemble(framed, labels, self.query.annotation, self.layered, self.wanted)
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

    def _region_of(self, label: str) -> Zoomed | None:
        return next((each for labels, each in self._zoomed.items() if label in labels), None)

    def _follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        """Bring every region in line with the locked slices."""
        changed = self._lock(labels, locked)
        for group, each in list(self._zoomed.items()):
            if not (set(group) <= set(labels) and self._still_fits(each)):
                del self._zoomed[group]
        mending = [each for group, each in self._zoomed.items() if changed.keys() & set(group)]
        # A label that the supports did not find in this scan is looked for again only with new guidance.
        fresh = [k for k in labels if not self._region_of(k) and (k in changed or k not in self._not_found)]
        share = len(mending) / max(len(mending) + 4 * len(fresh), 1)
        for n, each in enumerate(mending):
            part = context.span(share * n / len(mending), share * (n + 1) / len(mending))
            starts = {label: changed[label] for label in each.region.labels if label in changed}
            sweep_outward(each.region, starts, self._tools(each, part), part)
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

    def _still_fits(self, zoomed: Zoomed) -> bool:
        box = self.query.annotation.box(zoomed.region.labels)
        if box is None:
            return zoomed.region.has_supports
        return all(
            s.start <= t.start and t.stop <= s.stop for s, t in zip(zoomed.region.view.frame.box, box[1:], strict=True)
        )

    def _start(self, labels: Sequence[str], context: RunContext) -> None:
        supported = [label for label in labels if self._is_supported(label)]
        drawn = [label for label in labels if label not in supported and self.query.annotation.shows(label)]
        self.priors |= {label: prior_of(label, self.supports) for label in supported}
        boxes: dict[str, VoxelBox] = {}
        located = 0.25 if supported else 0
        if supported:
            priors = {label: self.priors[label] for label in supported}
            boxes, familiar = locate(self.engine, self.query, self.supports, priors, context.span(0, located))
            self.unfamiliar |= set() if familiar else set(supported)
        zooms = [Zoom.of(group, self.supports) for group in group_labels(supported, self.supports)]
        zooms += [Zoom(group) for group in group_labels(drawn, [self.query])]
        for n, zoom in enumerate(zooms):
            found = zoom.around(self.query, [box for label, box in boxes.items() if label in zoom.labels])
            if box := union([found, self.query.annotation.box(zoom.labels)]):
                part = context.span(*(located + (1 - located) * step / len(zooms) for step in (n, n + 1)))
                zoomed = self._segmented(zoom, box, part)
                if wider := self._outgrown(zoomed.region, box):
                    zoomed = self._segmented(zoom, wider, part.span(1, 1))
                self._zoomed[zoom.labels] = zoomed
                self._followed(zoom.labels)
        self._not_found = (self._not_found | set(supported)) - {k for group in self._zoomed for k in group}

    def _segmented(self, zoom: Zoom, box: VoxelBox, context: RunContext) -> Zoomed:
        view, has_supports = zoom.view(self.query, box), zoom.usual_mm is not None
        region = Region(view, zoom.labels, self.layered, self.wanted, has_supports, self.engine.settings.agent)
        region.cases = zoom.views(self.supports)
        placed = max(self.priors.get(label, Prior()).placed for label in zoom.labels)
        lesson = lesson_of(zoom.labels, region.cases if has_supports else [(self.query, view)], placed)
        zoomed = Zoomed(region, zoom, lesson, self.engine.atlas(lesson, context.span(0, 0.3)))
        tools = self._tools(zoomed, context)
        if has_supports:
            sweep_all(region, tools, context.span(0.3, 0.9))
        else:
            starts = {
                k: [n for n in region.drawn if region.is_drawn(k, n) and region.mask(k, n).any()] for k in zoom.labels
            }
            sweep_outward(region, starts, tools, context.span(0.3, 0.9))
        if region.settings.consistency:
            send_back(region, tools, context.span(0.9, 1))
        return zoomed

    def _tools(self, zoomed: Zoomed, context: RunContext) -> Tools:
        region = zoomed.region
        region.layered = self.layered
        region.drawn = {each.index: each for each in self.query.examples(region.view, region.labels)}
        teaching = self.query.examples(region.view, region.labels, most=24)
        return self.engine.tools(zoomed.atlas, zoomed.lesson, teaching, self.layered, context)

    def _outgrown(self, region: Region, box: VoxelBox) -> VoxelBox | None:
        """A wider box, if the result runs out of the frame where the scan goes on."""
        seen = np.sum([region.mask(*place) for place in region.outcomes], axis=0)
        if (
            not np.any(seen)
            or max(edge.sum() for edge in (seen[0], seen[-1], seen[:, 0], seen[:, -1])) < 0.002 * seen.sum()
        ):
            return None
        wider = union([box, (box[0], *bounding_box(region.view.frame.to_slice(seen > 0) > 0.5))])
        return wider if region.view.frame.side < self.query.whole_frame.side else None
