"""The critic: a vision model compares each challenger with the best so far, label by label."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from segbanana.agent.state import Critique
from segbanana.agent.task import Assessment, Failure, Finding
from segbanana.agent.tools import CritiqueRequest
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Comparison, Opinion, as_region
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.painter import Tally
from segbanana.engines.gemini.pictures import PICTURE_SIZE, Legend, legends, overlay
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.segmentation import dice
from segbanana.quality.critic import MeasuringCritic
from segbanana.quality.opinions import judged_quality, unjudged_quality

SAME_ABOVE = 0.99
"""Masks that agree this well are not worth a call."""
LEAST_WINNER = 0.001
"""A winner must rank above the losers, which get 0."""
Winners = dict[str, tuple[int, Assessment]]


def rivals(request: CritiqueRequest, label: str) -> list[int]:
    """The best so far, if there is one, then the challengers."""
    incumbent = [request.best[label]] if label in request.best else []
    return incumbent + [n for n in range(request.first_challenger, len(request.pool)) if label in request.pool[n].masks]


def as_critique(request: CritiqueRequest, winners: Winners) -> Critique:
    """The loop keeps the highest quality, but here the comparison decides. So those that lost get none."""
    return {
        label: [
            replace(assessment, quality=max(assessment.quality, LEAST_WINNER))
            if n == winner
            else (Assessment(0.0) if n in rivals(request, label) else None)
            for n in range(len(request.pool))
        ]
        for label, (winner, assessment) in winners.items()
    }


@dataclass(frozen=True)
class ComparingCritic:
    service: Service
    scene: str
    overlapping: Collection[str]
    tally: Tally
    context: RunContext

    def judge(self, requests: Sequence[CritiqueRequest]) -> list[Critique | Failure]:
        measured = MeasuringCritic(self.overlapping).judge(requests)
        fields = [{label: rivals(request, label) for label in request.task.labels} for request in requests]
        return [
            self._unjudged(request, signals, found) if isinstance(found, Failure) else as_critique(request, found)
            for request, signals, found in zip(
                requests, measured, self.winners(requests, measured, fields), strict=True
            )
        ]

    def winners(
        self,
        requests: Sequence[CritiqueRequest],
        measured: Sequence[Critique],
        fields: Sequence[Mapping[str, Sequence[int]]],
    ) -> list[Winners | Failure]:
        """For each label, the winner among its field of candidates. The first of a field holds on in a tie."""
        jobs = list(zip(requests, measured, fields, strict=True))
        return self.service.each(lambda job: self._tournament(*job), jobs, self.context)

    def _unjudged(self, request: CritiqueRequest, measured: Critique, failure: Failure) -> Critique | Failure:
        """First candidates are paid for, so they are chosen by measurement rather than lost."""
        if request.best:
            return failure
        note = {"slice": request.task.index, "step": "CRITIQUE", "failure": failure.reason, "fallback": "measured"}
        self.tally.notes.append(note)
        finding = Finding("unjudged", words=f"Gemini did not check it ({failure.reason})")

        def doubted(each: Assessment) -> Assessment:
            return Assessment(unjudged_quality(each.quality), (*each.findings, finding), is_stated=True)

        return {label: [each and doubted(each) for each in found] for label, found in measured.items()}

    def _tournament(self, request: CritiqueRequest, measured: Critique, field: Mapping[str, Sequence[int]]) -> Winners:
        def differs(label: str, one: int, other: int) -> bool:
            return dice(*(request.pool[n].masks[label] > 0.5 for n in (one, other))) < SAME_ABOVE

        # Models favour a position, so candidates take turns in it: from bout to bout, slice to slice and scan to scan.
        view = request.task.view
        turn = int(view.canvas(view.span[0]).sum()) + request.task.index + request.first_challenger
        winners: Winners = {}
        for legend in legends([label for label in field if field[label]], self.overlapping):
            best = {label: field[label][0] for label in legend}
            for challenger in range(request.first_challenger, len(request.pool)):
                if contested := {
                    k: paint
                    for k, paint in legend.items()
                    if challenger in field[k] and differs(k, best[k], challenger)
                }:
                    sides = [best, dict.fromkeys(contested, challenger)]
                    winners |= self._bout(request, measured, contested, sides, swapped=turn % 2 == 1)
                    best, turn = best | {label: winners[label][0] for label in contested}, turn + 1
            unseen = {k: paint for k, paint in legend.items() if k not in winners and k not in request.best}
            for label in [k for k in unseen if len(field[k]) > 1 and request.pool[best[k]].masks[k].max() <= 0.5]:
                winners[label] = (best[label], Assessment(1.0))  # separate draws all say that it is not here
                del unseen[label]
            if unseen:
                winners |= self._bout(request, measured, unseen, [best], swapped=False)
        return winners

    def _bout(
        self,
        request: CritiqueRequest,
        measured: Critique,
        legend: Legend,
        sides: Sequence[Mapping[str, int]],
        swapped: bool,
    ) -> Winners:
        """One call. `sides` are the best so far and, if there is one, its challenger."""
        shown = sides[::-1] if swapped else sides
        query = request.task.view.picture(request.task.index, PICTURE_SIZE)
        masks = [{label: request.pool[side[label]].masks[label] for label in legend} for side in shown]
        signals = [{label: measured[label][side[label]] for label in legend} for side in shown]
        pictures = [query, *(overlay(query, each, legend) for each in masks)]
        asked = prompt("critique", pictures, scene=self.scene, legend=legend, signals=signals)
        answers = {each.label: each for each in self.service.ask(asked, Comparison).labels}
        winners = {}
        for number, label in enumerate(legend, start=1):
            answer = answers.get(number)
            if answer is None or (len(shown) == 2 and answer.second is None):
                raise Unusable("the critique left out a label")
            place = {"first": 0, "second": len(shown) - 1, "neither": int(swapped)}[answer.better]
            opinion = answer.second if place and answer.second else answer.first
            winners[label] = (shown[place][label], _assessment(opinion, signals[place][label]))
        return winners


def _assessment(opinion: Opinion, measured: Assessment | None) -> Assessment:
    findings = [
        Finding(each.code, as_region(each.box_2d) if each.box_2d else None, words=each.words) for each in opinion.faults
    ]
    measured = measured or Assessment(opinion.quality)
    findings += [each for each in measured.findings if all(each.code != own.code for own in findings)]
    return Assessment(judged_quality(opinion.quality, measured.quality), tuple(findings), is_stated=True)
