"""`--engine gemini`, and what it shares with hybrid: labels that only their names describe, and failed calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from segbanana.agent.tools import Tools
from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.gemini.editing import EditAdviser
from segbanana.engines.gemini.engine import GeminiEngine
from segbanana.engines.gemini.survey import Sightings, survey
from segbanana.engines.gemini.words import failed, rois_of, unanswered
from segbanana.engines.local.engine import LocalEngine
from segbanana.engines.local.segmenter import FittedRoi, Segmenter
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import Report
from segbanana.report.summary import summarise
from segbanana.volume.consistency import send_back
from segbanana.volume.guidance import Guidance
from segbanana.volume.regularise import Regularised
from segbanana.volume.roi import Roi, in_file_order
from segbanana.volume.sweep import sweep_all, sweep_outward

Segmented = tuple[dict[str, Mask], list[tuple[Roi, Regularised]]]


class HostedSegmenter(Segmenter):
    def __init__(
        self,
        gemini: GeminiEngine,
        engine: LocalEngine,
        query: LabelledStack,
        supports: Sequence[LabelledStack],
        wanted: range,
    ) -> None:
        super().__init__(engine, query, supports, wanted)
        self.gemini = gemini
        gemini.service.about(*(each.volume.voxels for each in (query, *supports)))
        self.stated: dict[tuple[str, int], Verdict] = {}
        """Verdicts that the regions cannot give: on key slices, and on slices that a failure left unknown."""
        self._sightings: dict[str, Sightings] = {}

    def segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        self.gemini.service.start_run()
        masks, rois = self._segment(labels, guidance, context)
        self.stated = {
            place: verdict
            for place, verdict in self._stated(masks).items()
            if place[1] in self.wanted and not guidance.drawn.knows(*place) and place not in self.clicked
        }
        return masks, rois

    def add_to(self, report: Report) -> None:
        """What the hosted calls cost, which models answered, and whether the cap cut the run short."""
        ledger, slicing = self.gemini.service.ledger, self.query.slicing
        report["usage"] |= self.gemini.usage()
        report["provenance"]["models"] = report["provenance"]["models"] | self.gemini.revisions
        report["trace"] += [in_file_order(step, slicing) for step in self._other_steps()]
        if self._sightings:
            report["warnings"].append(
                f"Gemini looked for {', '.join(self._sightings)} by name alone. Check that it is what you meant."
            )
        if ledger.capped:
            report["complete"] = False
            report["warnings"].append(
                f"The cost cap of ${ledger.cap_usd:.2f} was reached, so the result is partial. "
                "Raise --max-cost and run it again: cached replies cost nothing."
            )
        if not report["complete"]:
            # A label with no mask has no quality. Left in, it would be summed up as not found.
            marked = {label: quality for label, quality in report["quality"].items() if quality is not None}
            old, new = (
                summarise(report["slices"], q, list(marked), slicing.plane) for q in (report["quality"], marked)
            )
            summary = report["summary"].replace(old, new)
            report["summary"] = f"The result is partial: what is not marked may still be there. {summary}".strip()

    def _segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        return super().segment(labels, guidance, context)

    def _advised(self, tools: Tools, context: RunContext) -> Tools:
        """Gemini's tools, with Gemini also to place clicks, verify edits and rewrite their instructions."""
        adviser = EditAdviser(self.gemini.service, self.gemini.scene, context)
        return adviser.added_to(tools, lambda: self.engine.models)

    def _other_steps(self) -> list[dict[str, Any]]:
        return self.gemini.tally.notes

    def _unguided(self, labels: Sequence[str], locked: Annotation) -> list[str]:
        return [k for k in labels if k not in self._sightings and not self._is_supported(k) and not locked.shows(k)]

    def _surveyed(self, labels: Sequence[str], context: RunContext) -> tuple[dict[str, Sightings], list[Roi]]:
        context.report(f"Looking for {', '.join(labels)}", 0)
        seen = survey(self.gemini.service, self.gemini.scene, self.query.view(), labels, self.wanted, context)
        return seen, rois_of(seen, self.query, self.wanted, self.engine.settings.agent)

    def _stated(self, masks: Mapping[str, Mask]) -> dict[tuple[str, int], Verdict]:
        """A failure is never reported as an empty slice."""
        stated = {}
        for label, seen in self._sightings.items():
            for index, verdict in unanswered(seen, self.wanted).items():
                tried = [each.outcomes[label, index] for each in self.rois if (label, index) in each.outcomes]
                # A slice that the loop failed on says so itself, and one that it answered needs no survey.
                told = any(outcome.probability is None or verdict.status == "failed" for outcome in tried)
                if not told and not masks[label].at(index).any():
                    stated[label, index] = verdict
        return stated


class GeminiSegmenter(HostedSegmenter):
    """Gemini does every slice. The local models load only for supports, drawn slices and clicks."""

    _worded: tuple[Roi, ...] = ()

    @property
    def rois(self) -> list[Roi]:
        return [*super().rois, *self._worded]

    def _is_supported(self, label: str) -> bool:
        """Also true once words have found it, so that a click corrects the result rather than starts another."""
        return super()._is_supported(label) or any(label in roi.labels for roi in self._worded)

    def _tools(self, zoomed: FittedRoi, context: RunContext) -> Tools:
        local = super()._tools(zoomed, context)
        return self._advised(self.gemini.tools(self.overlapping, context, local.retriever), context)

    def _follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        changed = self._lock(labels, locked)
        for roi in self._worded:
            if starts := {label: changed[label] for label in roi.labels if label in changed}:
                sweep_outward(roi, starts, self._word_tools(roi, context), context.span(0, 0))
                self._followed(starts)
        fresh = self._unguided(labels, locked)
        share = len(fresh) / len(labels)
        if fresh:
            self._from_words(fresh, context.span(0, share))
            self._followed(fresh)
        worded = {label for roi in self._worded for label in roi.labels}
        self._sightings = {k: seen for k, seen in self._sightings.items() if k in worded or not locked.shows(k)}
        super()._follow([label for label in labels if label not in worded], locked, context.span(share, 1))

    def _from_words(self, labels: Sequence[str], context: RunContext) -> None:
        seen, rois = self._surveyed(labels, context)
        for n, roi in enumerate(rois):
            part = context.span(*(0.05 + 0.95 * step / len(rois) for step in (n, n + 1)))
            tools = self._word_tools(roi, part)
            sweep_all(roi, tools, part.span(0, 0.9))
            if roi.settings.consistency:
                send_back(roi, tools, part.span(0.9, 1))
        self._sightings, self._worded = self._sightings | seen, (*self._worded, *rois)

    def _word_tools(self, roi: Roi, context: RunContext) -> Tools:
        roi.drawn = {each.index: each for each in self.query.examples(roi.view, roi.labels)}
        return self._advised(self.gemini.tools(roi.overlapping, context), context)

    def _stated(self, masks: Mapping[str, Mask]) -> dict[tuple[str, int], Verdict]:
        """A sweep from drawn slices ends where calls fail, and nothing is known of the slices beyond."""
        stated = super()._stated(masks)
        for roi in self.rois:
            for (label, index), outcome in roi.outcomes.items():
                for way in (-1, 1) if outcome.probability is None and not roi.has_supports else ():
                    n = index + way
                    while n in self.wanted and (label, n) not in roi.outcomes and not roi.is_drawn(label, n):
                        stated[label, n] = failed(outcome.failure or "")
                        n += way
        return stated
