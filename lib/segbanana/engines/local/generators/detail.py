"""A second regression, on enlarged tiles, where a label is thin."""

from functools import lru_cache
from typing import ClassVar

from segbanana.engines.local.generators.protocol import Ballot, Evidence, Proposal

SLICES_KEPT = 16


class Detail:
    name: ClassVar[str] = "detail"
    weight: ClassVar[float] = 6.0

    def __init__(self, evidence: Evidence) -> None:
        self._labels = evidence.labels
        self._predicted = lru_cache(SLICES_KEPT)(evidence.tiled.predict) if evidence.tiled else None

    def propose(self, ballot: Ballot) -> Proposal | None:
        if not self._predicted:
            return None
        probabilities = self._predicted(ballot.task.view, ballot.task.index)
        return lambda _: {label: probabilities[self._labels.index(label)] for label in ballot.task.labels}
