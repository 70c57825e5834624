"""SAM 2.1 takes the retrieved slices for earlier frames of a video, and tracks each label into the query."""

from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice
from segbanana.engines.local.generators.protocol import Ballot, Evidence, Proposal
from segbanana.engines.local.prompting import as_probabilities

MOST_REMEMBERED = 4


class Memory:
    name: ClassVar[str] = "memory"
    weight: ClassVar[float] = 1.0

    def __init__(self, evidence: Evidence) -> None:
        self._head, self._is_on = evidence.head, evidence.settings.memory and not evidence.tiled
        self._memory = lru_cache(maxsize=1024)(self._memory_of)

    def propose(self, ballot: Ballot) -> Proposal | None:
        if not self._is_on:
            return None
        task, size = ballot.task, ballot.task.view.mask_size
        image = self._head.features(task.view, task.index)
        vote = {label: torch.zeros(size, size) for label in task.labels}
        for label in ballot.possible:
            if memories := [self._memory(example, label) for example in ballot.retrieved if label in example.masks]:
                logits, _ = self._head.models.sam.recall(image, torch.stack(memories[:MOST_REMEMBERED])[None])
                vote[label] = as_probabilities(logits[0], size)
        return lambda _: vote

    def _memory_of(self, example: SupportSlice, label: str) -> Tensor:
        image = self._head.features(example.view, example.index, keep=example.case is not None)
        return self._head.models.sam.remember(image, torch.from_numpy(example.masks[label])[None])[0]
