"""Gemini does every slice. The local models load only for supports, drawn slices and its own clicks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from segbanana.agent.task import SupportSlice
from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.datasets.priors import Prior
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.gemini.hosted import Hosted
from segbanana.engines.local.segmenter import LocalSegmenter
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.guidance import Guidance
from segbanana.volume.consistency import send_back
from segbanana.volume.cropping import VoxelBox
from segbanana.volume.guided import SWEPT_AT, GuidedRois, ToolMaker
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import Place, Remark, Segmented, Unknown
from segbanana.volume.sweep import sweep_all, sweep_outward

SURVEYED_AT = 0.05
"""For the progress bar."""


class GeminiSegmenter:
    def __init__(self, hosted: Hosted) -> None:
        self._hosted, self._segmenter = hosted, LocalSegmenter(hosted.local, hosted.work, _WordedRois(hosted))

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        self._hosted.start_run()
        found = self._segmenter.segment(labels, guidance, context)
        return self._hosted.finished(found, guidance, _beyond_failures(found))


@dataclass(frozen=True)
class _PaintingToolkit:
    """The local models locate the labels and retrieve the supports. Gemini does the rest."""

    hosted: Hosted

    def locate(
        self, query: LabelledStack, supports: Sequence[LabelledStack], priors: Mapping[str, Prior], context: RunContext
    ) -> tuple[dict[str, VoxelBox], bool]:
        return self.hosted.local.locate(query, supports, priors, context)

    def fit(self, roi: Roi, query: LabelledStack, spatial_weight: float, context: RunContext) -> ToolMaker:
        local_tools = self.hosted.local.fit(roi, query, spatial_weight, context)

        def tools(drawn: Sequence[SupportSlice], overlapping: Collection[str], context: RunContext) -> Tools:
            retriever = local_tools(drawn, overlapping, context).retriever
            return self.hosted.advised(self.hosted.gemini.tools(overlapping, context, retriever), context)

        return tools


class _WordedRois:
    """The guided ROIs, and after them those that were found from words alone."""

    def __init__(self, hosted: Hosted) -> None:
        self._hosted, self._work = hosted, hosted.work
        self._guided, self._worded = GuidedRois(hosted.work, _PaintingToolkit(hosted)), list[Roi]()

    @property
    def rois(self) -> list[Roi]:
        return [*self._guided.rois, *self._worded]

    def follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        hosted, changed = self._hosted, self._work.lock(labels, locked)
        for roi in self._worded:
            if starts := {label: changed[label] for label in roi.labels if label in changed}:
                sweep_outward(roi, starts, self._tools(roi, context), context.span(0, 0))
                self._work.followed(starts)
        fresh = hosted.unguided(labels, locked)
        share = len(fresh) / max(len(labels), 1)
        if fresh:
            self._from_words(fresh, context.span(0, share))
            self._work.followed(fresh)
        worded = {label for roi in self._worded for label in roi.labels}
        hosted.sightings = {k: seen for k, seen in hosted.sightings.items() if k in worded or not locked.shows(k)}
        self._guided.follow([label for label in labels if label not in worded], locked, context.span(share, 1))

    def _from_words(self, labels: Sequence[str], context: RunContext) -> None:
        seen, rois = self._hosted.surveyed(labels, context)
        for n, roi in enumerate(rois):
            part = context.span(SURVEYED_AT, 1).part(n, len(rois), "")
            tools = self._tools(roi, part)
            sweep_all(roi, tools, part.span(0, SWEPT_AT))
            if roi.settings.consistency:
                send_back(roi, tools, part.span(SWEPT_AT, 1))
        self._hosted.sightings |= seen
        self._worded += rois

    def _tools(self, roi: Roi, context: RunContext) -> Tools:
        roi.take_locked(self._work.query)
        return self._hosted.advised(self._hosted.gemini.tools(roi.overlapping, context), context)


def _beyond_failures(found: Segmented) -> dict[Place, Remark]:
    """A sweep from drawn slices ends where calls fail, and nothing is known of the slices beyond."""
    remarks: dict[Place, Remark] = {}
    for roi, _ in found.rois:
        for (label, index), outcome in roi.outcomes.items():
            for way in (-1, 1) if outcome.probability is None and not roi.has_supports else ():
                n = index + way
                while n in found.wanted and (label, n) not in roi.outcomes and not roi.is_drawn(label, n):
                    remarks[label, n] = Unknown(outcome.failure or "")
                    n += way
    return remarks
