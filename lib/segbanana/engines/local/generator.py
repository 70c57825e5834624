"""GENERATE: each candidate is a weighted vote of the proposers, and their fusion is a candidate too."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

import torch

from segbanana.agent.task import MASK_SIZE, Candidate, Failure, Masks, SupportSlice
from segbanana.agent.tools import GenerateRequest
from segbanana.context import RunContext
from segbanana.engines.local.proposers import Proposers, Vote, interpolated
from segbanana.models.threads import parallel_map

WEIGHTS = {"regression": 2.0, "memory": 1.0, "registration": 2.0, "interpolation": 1.0}
UNSEEN_BELOW = 0.2
VETO = 0.2


class LocalGenerator:
    def __init__(self, proposers: Proposers, context: RunContext, *, memory: bool = True) -> None:
        self._proposers, self._context, self._memory = proposers, context, memory

    def _fused(self, votes: Mapping[str, Vote]) -> Vote:
        fused = _mean(votes)
        if self._proposers.from_supports:
            return fused
        # Tracking and registration carry a mask onto anything. A regression fitted to this very scan knows better.
        return {
            label: torch.minimum(probability, votes["regression"][label] + VETO) for label, probability in fused.items()
        }

    def generate(self, requests: Sequence[GenerateRequest]) -> list[tuple[Candidate, ...] | Failure]:
        return parallel_map(self._candidates, requests, self._proposers.device)

    def _candidates(self, request: GenerateRequest) -> tuple[Candidate, ...] | Failure:
        self._context.check()
        task = request.task
        examples = [each for each in dict.fromkeys(chain(*zip_longest(*request.supports))) if each]
        if not examples:
            return Failure("The local engine needs supports, drawn slices or clicks.", final=True)
        regression = self._proposers.regression(task)
        # SAM is the costly vote, and it is skipped where nothing suggests that the label is here.
        possible = [label for label in task.labels if regression[label].max() > UNSEEN_BELOW or _shown(label, examples)]
        nothing = {label: torch.zeros(MASK_SIZE, MASK_SIZE) for label in task.labels}
        shared = {"regression": regression, "interpolation": interpolated(task)}
        if self._memory:
            shared["memory"] = nothing | self._proposers.memory(task, examples, possible)
        if not possible:
            return (
                Candidate("fused", _arrays(self._fused(shared)), tuple(examples), {"regression": _arrays(regression)}),
            )
        warped, weights = self._proposers.warped(task, examples, self._fused(shared))

        def candidate(source: str, chosen: Sequence[SupportSlice]) -> Candidate:
            rows = [examples.index(each) for each in chosen]
            probabilities = (warped[rows] * weights[rows]).sum(0) / weights[rows].sum(0).clamp(min=1e-30)
            votes = shared | {"registration": dict(zip(task.labels, probabilities, strict=True))}
            return Candidate(
                source, _arrays(self._fused(votes)), tuple(chosen), {n: _arrays(v) for n, v in votes.items()}
            )

        sets = [each for each in dict.fromkeys(request.supports) if each]
        made = [candidate(f"supports {n}", chosen) for n, chosen in enumerate(sets, start=1)]
        return (*made, candidate("fused", examples)) if len(made) > 1 else tuple(made)


def _shown(label: str, examples: Sequence[SupportSlice]) -> bool:
    return any(label in each.masks and each.masks[label].max() > 0.5 for each in examples)


def _mean(votes: Mapping[str, Vote]) -> Vote:
    fused = {}
    for label in votes["regression"]:
        cast = [name for name, vote in votes.items() if label in vote]
        total = sum(WEIGHTS[name] for name in cast)
        fused[label] = torch.stack([votes[name][label] * WEIGHTS[name] / total for name in cast]).sum(0)
    return fused


def _arrays(vote: Vote) -> Masks:
    return {label: probability.numpy() for label, probability in vote.items()}
