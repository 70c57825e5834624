"""What a generator is given, and how the generators' votes on one slice are fused."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice, Task
from segbanana.engines.local.linear_head import LinearHead
from segbanana.engines.local.network import NetworkOpinion
from segbanana.engines.local.tiling import TiledHead
from segbanana.settings import AgentSettings

Vote = dict[str, Tensor]
"""Probabilities by label, at the view's mask size. It may leave out labels of which it has no opinion."""
Proposal = Callable[[Sequence[SupportSlice]], Vote]
"""A generator's vote, for the candidate that has these of the retrieved slices."""
LEAD = "regression"
"""The generator that votes first, and on every label."""
UNSEEN_BELOW = 0.2
VETO = 0.2
"""Without supports, the most by which the fused probability may exceed the lead's."""


class Evidence:
    """What is known of one ROI. `drawn` are the scan's own locked slices."""

    def __init__(
        self,
        head: LinearHead,
        labels: Sequence[str],
        drawn: Sequence[SupportSlice],
        from_supports: bool,
        settings: AgentSettings,
        network: NetworkOpinion | None = None,
        tiled: TiledHead | None = None,
    ) -> None:
        self.head, self.labels, self.drawn, self.settings = head, labels, drawn, settings
        self.network, self.from_supports = network, from_supports
        """Whether the head was fitted to supports, or else to locked slices."""
        self.tiled = tiled
        """Only where a label is thin. Another patient's mask, warped or tracked, then never lands on it."""
        self.columns = lru_cache(maxsize=16)(head.columns)


class Generator(Protocol):
    name: ClassVar[str]
    weight: ClassVar[float]

    def __init__(self, evidence: Evidence) -> None: ...

    def propose(self, ballot: "Ballot") -> Proposal | None:
        """None abstains. It is called from several threads, one slice each."""


class Ballot:
    """One slice, the support slices that were retrieved for it, and the votes so far."""

    def __init__(self, task: Task, retrieved: Sequence[SupportSlice], from_supports: bool) -> None:
        self.task, self.retrieved, self._from_supports = task, retrieved, from_supports
        self._proposals: dict[str, Proposal] = {}
        self._weights: dict[str, float] = {}

    @cached_property
    def possible(self) -> list[str]:
        """The labels that a vote so far or a retrieved slice suggests. A costly generator should skip the others."""
        votes = self.votes(self.retrieved).values()

        def is_shown(label: str) -> bool:
            return any(label in each.masks and each.masks[label].max() > 0.5 for each in self.retrieved)

        seen = {label for vote in votes for label, probability in vote.items() if probability.max() > UNSEEN_BELOW}
        return [label for label in self.task.labels if label in seen or is_shown(label)]

    def cast(self, generator: Generator) -> None:
        if proposal := generator.propose(self):
            self._proposals[generator.name], self._weights[generator.name] = proposal, generator.weight

    def votes(self, chosen: Sequence[SupportSlice]) -> dict[str, Vote]:
        return {name: proposal(chosen) for name, proposal in self._proposals.items()}

    def fused(self, votes: Mapping[str, Vote]) -> Vote:
        fused = {}
        for label, lead in votes[LEAD].items():
            cast = {name: self._weights[name] for name, vote in votes.items() if label in vote}
            total = sum(cast.values())
            mean = torch.stack([votes[name][label] * weight / total for name, weight in cast.items()]).sum(0)
            # Tracking and registration carry a mask onto anything. A regression fitted to this very scan knows better.
            fused[label] = mean if self._from_supports else torch.minimum(mean, lead + VETO)
        return fused
