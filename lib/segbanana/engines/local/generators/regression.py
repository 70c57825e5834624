"""The head's own prediction, corrected by a second regression on the scan's locked slices."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

import torch
from torch import Tensor

from segbanana.agent.task import SupportSlice
from segbanana.engines.local.filters import resize
from segbanana.engines.local.generators.protocol import LEAD, Ballot, Evidence, Proposal
from segbanana.engines.local.linear_head import ROWS_A_SLICE
from segbanana.engines.local.ridge import Ridge, sample_pixels, targets_of
from segbanana.imaging.view import View

MOST_ROWS, MOST_CENTRES, ROWS_A_CENTRE = 12_000, 800, 5


class Regression:
    name: ClassVar[str] = LEAD
    weight: ClassVar[float] = 2.0

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._labels = evidence, evidence.labels
        self._predicted = lru_cache(maxsize=16)(self._predict_slice)
        self._ridges = [evidence.head.ridge] if evidence.from_supports else []
        if evidence.drawn:
            self._ridges.append(self._fit_residual(evidence.drawn))

    def propose(self, ballot: Ballot) -> Proposal:
        probabilities = self._predicted(ballot.task.view, ballot.task.index)
        return lambda _: {label: probabilities[self._labels.index(label)] for label in ballot.task.labels}

    def _predict_slice(self, view: View, index: int) -> Tensor:
        return resize(self._predict(self._evidence.columns(view, index)), view.mask_size).clamp(0, 1)

    def _predict(self, columns: Tensor) -> Tensor:
        nothing = torch.zeros(len(self._labels), *columns.shape[1:])
        return sum((ridge.predict(columns) for ridge in self._ridges), nothing)

    def _fit_residual(self, drawn: Sequence[SupportSlice]) -> Ridge:
        targets = [targets_of(example, self._labels, self._evidence.head.config.size) for example in drawn]
        # Absent slices alone would unlearn a label's looks everywhere, where they may only mark its end.
        shown = torch.stack(targets).nan_to_num().amax((0, 2, 3)) > 0

        def read(n: int) -> tuple[Tensor, Tensor]:
            columns = self._evidence.columns(drawn[n].view, drawn[n].index)
            return columns, (targets[n] - self._predict(columns)) * shown[:, None, None]

        rows, values = sample_pixels(targets, read, min(ROWS_A_SLICE * len(drawn), MOST_ROWS))
        return Ridge.fit(rows, values, min(len(rows) // ROWS_A_CENTRE, MOST_CENTRES))
