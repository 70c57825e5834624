"""`--engine hybrid`: the local engine everywhere, and Gemini on key and doubtful slices, within a budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segbanana.agent.task import Finding
from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.gemini.engine import GeminiEngine
from segbanana.engines.gemini.estimate import LEAST_HYBRID_SLICES, hybrid_image_calls
from segbanana.engines.gemini.pictures import legends
from segbanana.engines.gemini.segmenter import HostedSegmenter, Segmented
from segbanana.engines.gemini.words import failed
from segbanana.engines.hybrid.key_slices import KeySlice, fences, in_turn, keys_of, wished_keys
from segbanana.engines.local.engine import LocalEngine
from segbanana.engines.local.segmenter import FittedRoi
from segbanana.errors import ModelError
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask
from segbanana.quality.verdicts import all_verdicts
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import DOUBT_BELOW, Report
from segbanana.volume.consistency import TRUST_ABOVE
from segbanana.volume.guidance import Guidance
from segbanana.volume.roi import Roi

ROUNDS = 2
"""More slices are worth more than a third round on each."""
KEY_SHARE = 2 / 3
"""The most of the budget that goes on key slices."""
_REDONE = Finding("second_opinion", words="it was redone by Gemini, whose mask also measured better")
Doubt = tuple[FittedRoi, int, list[str]]


class HybridSegmenter(HostedSegmenter):
    def __init__(
        self,
        gemini: GeminiEngine,
        engine: LocalEngine,
        query: LabelledStack,
        supports: Sequence[LabelledStack],
        wanted: range,
    ) -> None:
        super().__init__(gemini, engine, query, supports, wanted)
        self._budget = hybrid_image_calls(engine.settings, len(wanted))
        self._keys: dict[str, dict[int, KeySlice]] = {}
        self._key_rois: list[Roi] = []
        self._asked: list[tuple[str, int]] = []
        self._stopped_by: str | None = None

    @property
    def all_rois(self) -> list[Roi]:
        return [*self._key_rois, *self.rois]

    def add_to(self, report: Report) -> None:
        renumber = self.query.slicing.renumber
        report["usage"]["hybrid"] = {
            "image_budget": self._budget,
            "image_calls": self.gemini.tally.image_calls,
            "key_slices": sorted({renumber(index) for keys in self._keys.values() for index in keys}),
            "second_opinions": list(dict.fromkeys(renumber(index) for _, index in self._asked)),
        }
        if self._stopped_by:
            report["complete"] = False
            report["warnings"].append(f"Doubtful slices were left as the local engine made them. {self._stopped_by}")
        super().add_to(report)

    def _other_steps(self) -> list[dict[str, Any]]:
        return [*(step for roi in self._key_rois for step in roi.trace), *super()._other_steps()]

    def _segment(self, labels: Sequence[str], guidance: Guidance, context: RunContext) -> Segmented:
        masks, rois = super()._segment(labels, guidance, context.span(0, 0.8))
        verdicts = all_verdicts(rois, masks)
        if not (doubts := self._doubts(verdicts)):
            return masks, rois
        try:
            self._second_opinions(doubts, context.span(0.8, 1))
        except ModelError as error:  # the local result is whole, and must not be lost to a bad key or a quota
            self._stopped_by = " ".join(str(error).splitlines())
        return self._assembled(labels, guidance)

    def _follow(self, labels: Sequence[str], locked: Annotation, context: RunContext) -> None:
        if fresh := self._unguided(labels, locked):
            self._make_keys(fresh, context.span(0, 0.2))
        for label, keys in self._keys.items():
            nothing = np.zeros(locked.shape[1:], dtype=bool)
            # Where the user has drawn the label, it may reach past what the survey saw.
            ends = [] if locked.shows(label) else fences(self._sightings[label], self.wanted)
            slices = dict.fromkeys(ends, nothing) | {index: key.mask for index, key in keys.items()}
            locked = locked.with_slices(label, {n: mask for n, mask in slices.items() if not locked.knows(label, n)})
        super()._follow(labels, locked, context.span(0.2 * bool(fresh), 1))

    def _make_keys(self, labels: Sequence[str], context: RunContext) -> None:
        seen, rois = self._surveyed(labels, context)
        allowed = max(int(KEY_SHARE * self._budget), LEAST_HYBRID_SLICES * self.engine.settings.agent.candidates)
        jobs = in_turn([[(roi, index) for index in wished_keys(roi, seen)] for roi in rois])
        costs = np.cumsum([0, *(self._calls_a_round(roi.labels) for roi, _ in jobs)])
        # Every region gets a key slice, whatever the budget.
        jobs = jobs[: max(int((costs[1:] <= allowed).sum()), len(rois))]
        rounds = allowed // max(int(costs[len(jobs)]), 1)
        for n, roi in enumerate(rois):
            context.report(f"Segmenting key slices of {', '.join(roi.labels)}", n / len(rois))
            work = {index: (roi.labels, ()) for each, index in jobs if each is roi}
            _with_rounds(roi, rounds).run(work, self._advised(self.gemini.tools((), context), context), context)
        self._keys |= {k: keys for roi in rois for k in roi.labels if (keys := keys_of(roi, k))}
        self._sightings, self._key_rois = self._sightings | seen, [*self._key_rois, *rois]

    def _doubts(self, verdicts: Mapping[tuple[str, int], Verdict]) -> list[Doubt]:
        """The most doubtful slice first. Only a mask that the local engine made can be defended by it."""
        doubts: dict[tuple[FittedRoi, int], list[str]] = {}
        rated = sorted((v.quality, place) for place, v in verdicts.items() if v.quality is not None)
        for quality, (label, index) in rated:
            zoomed = self._roi_of(label)
            outcome = zoomed and zoomed.roi.outcomes.get((label, index))
            wanted = quality < DOUBT_BELOW and index in self.wanted and (label, index) not in self._asked
            if wanted and zoomed and outcome and outcome.probability is not None:
                doubts.setdefault((zoomed, index), []).append(label)
        return [(zoomed, index, labels) for (zoomed, index), labels in doubts.items()]

    def _second_opinions(self, doubts: list[Doubt], context: RunContext) -> None:
        """In waves that fit the budget even if every slice takes all its rounds."""
        tools = {
            zoomed: self._tools(zoomed, context.span(0, 0)) for zoomed in dict.fromkeys(each[0] for each in doubts)
        }
        while doubts and not self.gemini.service.ledger.capped:
            left = self._budget - self.gemini.tally.image_calls
            costs = np.cumsum([self._calls_a_round(labels) for _, _, labels in doubts])
            rounds = min(ROUNDS, left // int(costs[0]))
            if rounds < 1:
                return
            context.report("Asking Gemini about doubtful slices", 1 - left / self._budget)
            count = int((costs * rounds <= left).sum())
            wave, doubts = doubts[:count], doubts[count:]
            self._asked += [(label, index) for _, index, labels in wave for label in labels]
            for zoomed, local in tools.items():
                roi, before = zoomed.roi, dict(zoomed.roi.outcomes)
                work = {n: (labels, _trusted(roi, labels, n)) for each, n, labels in wave if each is zoomed}
                try:
                    hosted = self._advised(self.gemini.second_opinion(local, self.overlapping, context), context)
                    _with_rounds(roi, rounds).run(work, hosted, context, why={})
                finally:
                    for place, outcome in roi.outcomes.items():
                        # Where the local mask held on, so does all that was known of it.
                        assessment = replace(outcome.assessment, findings=(*outcome.assessment.findings, _REDONE))
                        kept = outcome.probability is before[place].probability
                        roi.outcomes[place] = before[place] if kept else replace(outcome, assessment=assessment)

    def _calls_a_round(self, labels: Sequence[str]) -> int:
        return self.engine.settings.agent.candidates * len(legends(labels, self.overlapping))

    def _stated(self, masks: Mapping[str, Mask]) -> dict[tuple[str, int], Verdict]:
        stated = super()._stated(masks)
        for roi in self._key_rois:
            for (label, _), outcome in roi.outcomes.items():
                if outcome.probability is None and not masks[label].count:
                    stated |= {(label, index): failed(outcome.failure or "") for index in roi.view.span}
        return stated | {(label, n): key.verdict for label, keys in self._keys.items() for n, key in keys.items()}


def _with_rounds(roi: Roi, rounds: int) -> Roi:
    """It shares the region's outcomes, trace and trajectories."""
    rounds = max(min(rounds, ROUNDS, roi.settings.rounds), 1)
    return replace(roi, settings=roi.settings.model_copy(update={"rounds": rounds}))


def _trusted(roi: Roi, labels: Sequence[str], index: int) -> set[int]:
    """For each label, the nearest slice to either side whose result is not in doubt."""
    guides = set()
    for label, way in ((label, way) for label in labels for way in (-1, 1)):
        near = (index + way * step for step in range(1, roi.reach + 1))
        guides.update([n for n in near if (label, n) in roi.outcomes and roi.quality(label, n) >= TRUST_ABOVE][:1])
    return guides
