"""Gemini redoes the slices that the critic doubts most, for as long as the budget lasts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segbanana.agent.task import Finding
from segbanana.context import RunContext
from segbanana.engines.gemini.hosted import Hosted
from segbanana.engines.hybrid.gate import GatedCritic
from segbanana.engines.hybrid.rounds import MOST_ROUNDS, calls_a_round, with_rounds
from segbanana.quality.rating import rate
from segbanana.report.schema import DOUBT_BELOW
from segbanana.volume.consistency import TRUST_ABOVE
from segbanana.volume.guided import FittedRoi, GuidedRois
from segbanana.volume.roi import Roi
from segbanana.volume.segmented import Place, Segmented

_REDONE = Finding("second_opinion", words="it was redone by Gemini, whose mask also measured better")
Doubt = tuple[FittedRoi, int, list[str]]


class SecondOpinions:
    def __init__(self, hosted: Hosted, guided: GuidedRois, budget: int) -> None:
        self._hosted, self._guided, self._budget = hosted, guided, budget
        self.asked: list[Place] = []

    def doubts(self, found: Segmented) -> list[Doubt]:
        """The slice with the most at stake first. Only a mask that the local engine made can be defended by it."""
        doubts: dict[tuple[FittedRoi, int], list[str]] = {}
        ratings = rate(found, list(found.masks))
        verdicts = {(label, n): v for n, each in enumerate(ratings.verdicts) for label, v in each.items()}
        for (label, index), verdict in sorted(verdicts.items(), key=lambda each: -each[1].at_stake):
            fitted = self._guided.holding(label)
            outcome = fitted and fitted.roi.outcomes.get((label, index))
            is_poor = verdict.quality is not None and verdict.quality < DOUBT_BELOW
            is_doubted = is_poor or (verdict.suspects and index in ratings.to_check)
            wanted = is_doubted and index in found.wanted and (label, index) not in self.asked
            if wanted and fitted and outcome and outcome.probability is not None:
                doubts.setdefault((fitted, index), []).append(label)
        return [(fitted, index, labels) for (fitted, index), labels in doubts.items()]

    def ask(self, doubts: Sequence[Doubt], context: RunContext) -> None:
        """In waves that fit the budget even if every slice takes all its rounds."""
        hosted, gemini = self._hosted, self._hosted.gemini
        tools = {each: self._guided.tools(each, context.span(0, 0)) for each in dict.fromkeys(d[0] for d in doubts)}
        while doubts and not gemini.service.ledger.capped:
            left = self._budget - gemini.tally.image_calls
            costs = np.cumsum([calls_a_round(hosted.work, labels) for _, _, labels in doubts])
            rounds = min(MOST_ROUNDS, left // int(costs[0]))
            if rounds < 1:
                return
            context.report("Asking Gemini about doubtful slices", 1 - left / self._budget)
            count = int((costs * rounds <= left).sum())
            wave, doubts = doubts[:count], doubts[count:]
            self.asked += [(label, index) for _, index, labels in wave for label in labels]
            for fitted, local in tools.items():
                roi, before, overlapping = fitted.roi, dict(fitted.roi.outcomes), hosted.work.overlapping
                work = {n: (labels, _trusted(roi, labels, n)) for each, n, labels in wave if each is fitted}
                critic = GatedCritic(local, gemini.critic(overlapping, context))
                gated = replace(gemini.tools(overlapping, context, local.retriever), critic=critic)
                try:
                    with_rounds(roi, rounds).run(work, hosted.advised(gated, context), context, why={})
                finally:
                    for place, outcome in roi.outcomes.items():
                        # Where the local mask held on, so does all that was known of it.
                        kept = outcome.probability is before[place].probability
                        roi.outcomes[place] = before[place] if kept else outcome.noting(_REDONE)


def _trusted(roi: Roi, labels: Sequence[str], index: int) -> set[int]:
    """For each label, the nearest slice to either side whose result is not in doubt."""
    guides = set()
    for label, way in ((label, way) for label in labels for way in (-1, 1)):
        near = (index + way * step for step in range(1, roi.reach + 1))
        guides.update([n for n in near if (label, n) in roi.outcomes and roi.quality(label, n) >= TRUST_ABOVE][:1])
    return guides
