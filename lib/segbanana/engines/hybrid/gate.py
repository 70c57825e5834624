"""Hybrid's critic. Gemini is weak on CT and ultrasound, so its mask must win on the measured signals too."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from segbanana.agent.state import Critique
from segbanana.agent.task import Assessment, Candidate, Failure, Task
from segbanana.agent.tools import CritiqueRequest, GenerateRequest, RetrievalRequest, Tools
from segbanana.engines.gemini.critic import ComparingCritic, Winners, as_critique, rivals


@dataclass(frozen=True)
class GatedCritic:
    local: Tools
    comparing: ComparingCritic
    _evidence: dict[Task, tuple[Candidate, ...]] = field(default_factory=dict)

    def judge(self, requests: Sequence[CritiqueRequest]) -> list[Critique | Failure]:
        measured = [self._measured(request) for request in requests]
        fields = [
            {label: _qualified(rivals(request, label), found) for label, found in signals.items()}
            for request, signals in zip(requests, measured, strict=True)
        ]
        contested = [{label: field for label, field in each.items() if len(field) > 1} for each in fields]
        judged = self.comparing.winners(requests, measured, contested)
        return [
            found if isinstance(found, Failure) else as_critique(request, _settled(each, found, signals))
            for request, each, found, signals in zip(requests, fields, judged, measured, strict=True)
        ]

    def _measured(self, request: CritiqueRequest) -> Critique:
        task = request.task
        if task not in self._evidence:
            self._evidence[task] = self._local_votes(task)
        # Gemini's candidates share one vote, so that they cannot outvote the local methods.
        pool = [replace(each, votes={"gemini": each.masks} if each.votes else {}) for each in request.pool]
        (critique,) = self.local.critic.judge([replace(request, pool=(*pool, *self._evidence[task]))])
        return {} if isinstance(critique, Failure) else {label: found[: len(pool)] for label, found in critique.items()}

    def _local_votes(self, task: Task) -> tuple[Candidate, ...]:
        """An ROI keeps its masks but not the votes behind them, so they are cast again."""
        (supports,) = self.local.retriever.retrieve([RetrievalRequest(task, 1)])
        if isinstance(supports, Failure):
            return ()
        (made,) = self.local.generator.generate([GenerateRequest(task, supports)])
        adjacent = [each for each in task.neighbours if abs(each.index - task.index) == 1]
        neighbours = Candidate("neighbours", {}, votes={f"slice {each.index}": each.masks for each in adjacent})
        return () if isinstance(made, Failure) else (*made, neighbours)


def _qualified(field: Sequence[int], measured: Sequence[Assessment | None]) -> list[int]:
    """The incumbent, and the challengers that measure better."""
    quality = [each.quality if each else 0.0 for each in measured]
    return [n for n in field if n == field[0] or quality[n] > quality[field[0]]]


def _settled(fields: dict[str, list[int]], judged: Winners, measured: Critique) -> Winners:
    """Quality stays the measured one, so that it ranks with the scan's other slices."""
    winners = {label: judged[label][0] if label in judged else field[0] for label, field in fields.items() if field}
    return {label: (n, measured[label][n] or Assessment(0.0)) for label, n in winners.items()}
