"""What a slice costs of hybrid's budget."""

from collections.abc import Sequence
from dataclasses import replace

from segbanana.engines.gemini.pictures import legends
from segbanana.volume.roi import Roi
from segbanana.volume.workspace import Workspace

MOST_ROUNDS = 2
"""More slices are worth more than a third round on each."""


def calls_a_round(work: Workspace, labels: Sequence[str]) -> int:
    return work.settings.candidates * len(legends(labels, work.overlapping))


def with_rounds(roi: Roi, rounds: int) -> Roi:
    """It shares the ROI's outcomes, trace and trajectories."""
    rounds = max(min(rounds, MOST_ROUNDS, roi.settings.rounds), 1)
    return replace(roi, settings=roi.settings.model_copy(update={"rounds": rounds}))
