"""The fitted network's probabilities, where the run has a model."""

from typing import ClassVar

import torch

from segbanana.engines.local.generators.protocol import Ballot, Evidence, Proposal
from segbanana.engines.local.network import mean_of


class Fitted:
    name: ClassVar[str] = "network"
    weight: ClassVar[float] = 8.0

    def __init__(self, evidence: Evidence) -> None:
        self._opinion = evidence.network

    def propose(self, ballot: Ballot) -> Proposal | None:
        if not self._opinion or not (mean := mean_of(self._opinion.votes(ballot.task))):
            return None
        return lambda _: {label: torch.from_numpy(probability) for label, probability in mean.items()}
