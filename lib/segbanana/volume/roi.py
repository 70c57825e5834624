"""A region of interest (ROI): its labels' results slice by slice, and the waves that produce them."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segbanana.agent.loop import run_wave
from segbanana.agent.state import State
from segbanana.agent.task import Assessment, Candidate, Finding, ProbabilityMap, SupportSlice, Task, pooled_votes
from segbanana.agent.tools import Tools
from segbanana.agent.trajectory import Trajectory
from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.shapes import argmax_labels
from segbanana.imaging.view import View
from segbanana.settings import AgentSettings

WAVE = 16
"""Slices that are advanced together. It bounds memory, and changes no result."""
MOST_TRAJECTORIES = 4096
"""Of a few kilobytes each. A session that is refined again and again forgets its oldest."""
LEAST_REACH, REACHES_A_SPAN = 2, 6
Work = Mapping[int, tuple[Sequence[str], Collection[int]]]
"""For each slice to run: its labels, and the slices whose present results it may take as supports."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """One label on one slice."""

    probability: ProbabilityMap | None
    """None where every attempt failed."""
    assessment: Assessment
    supports: tuple[tuple[str | None, int], ...] = ()
    edits: int = 0
    sent_back: Finding | None = None
    failure: str | None = None
    votes: Mapping[str, NDArray[np.uint8]] = field(default_factory=dict)
    """Each generator's opinion, from 0 to 255."""

    def noting(self, finding: Finding) -> "Outcome":
        return replace(self, assessment=replace(self.assessment, findings=(*self.assessment.findings, finding)))


@dataclass(eq=False)
class Roi:
    view: View
    labels: tuple[str, ...]
    overlapping: Collection[str]
    wanted: range
    """The slices that the user asked for."""
    has_supports: bool
    """Whether a slice can be segmented without its neighbours: from supports, by a model, or from words."""
    settings: AgentSettings
    cases: Sequence[tuple[LabelledStack, View]] = ()
    """The supports that show this ROI, each cropped as it is."""
    by_network: bool = False
    """Whether a fitted network is its only generator."""
    tiles: int = 1
    """As `Cropping.tiles`."""
    drawn: dict[int, SupportSlice] = field(default_factory=dict)
    outcomes: dict[tuple[str, int], Outcome] = field(default_factory=dict)
    trace: list[dict[str, Any]] = field(default_factory=list)
    trajectories: deque[Trajectory] = field(default_factory=lambda: deque(maxlen=MOST_TRAJECTORIES))
    """One for each time that a slice went through the loop, in order."""

    @property
    def reach(self) -> int:
        """How many slices away a slice is still a better guide than another patient is."""
        return max(LEAST_REACH, len(self.view.span) // REACHES_A_SPAN)

    def is_drawn(self, label: str, index: int) -> bool:
        return index in self.drawn and label in self.drawn[index].masks

    def drawn_showing(self, label: str) -> list[int]:
        return [index for index in self.drawn if self.is_drawn(label, index) and self.mask(label, index).any()]

    def take_locked(self, query: LabelledStack) -> None:
        self.drawn = {each.index: each for each in query.examples(self.view, self.labels)}

    def probabilities(self, index: int) -> dict[str, ProbabilityMap]:
        found = {
            label: self.outcomes[label, index].probability for label in self.labels if (label, index) in self.outcomes
        }
        probabilities = {label: probability for label, probability in found.items() if probability is not None}
        return probabilities | dict(self.drawn[index].masks if index in self.drawn else {})

    def mask(self, label: str, index: int) -> NDArray[np.bool_]:
        masks = argmax_labels(self.probabilities(index), self.overlapping)
        return masks[label] if label in masks else np.zeros((self.view.mask_size,) * 2, dtype=bool)

    def quality(self, label: str, index: int) -> float:
        outcome = self.outcomes.get((label, index))
        return 1.0 if self.is_drawn(label, index) or not outcome else outcome.assessment.quality

    def run(
        self, work: Work, tools: Tools, context: RunContext, why: Mapping[tuple[str, int], Finding] | None = None
    ) -> None:
        """Every slice sees its neighbours as they were before this call. `why` marks slices that are sent back."""
        tasks = [
            self._task(index, labels, guides, again=why is not None) for index, (labels, guides) in sorted(work.items())
        ]
        for start in range(0, len(tasks), WAVE):
            for state in run_wave(tasks[start : start + WAVE], tools, self.settings, context):
                self._record(state, why or {})

    def _task(self, index: int, labels: Sequence[str], guides: Collection[int], *, again: bool) -> Task:
        drawn = dict.fromkeys(self.drawn[n] for label in labels for n in self._nearest_drawn(label, index))
        trusted = []
        for n in sorted(guides):
            masks = argmax_labels(self.probabilities(n), self.overlapping)
            if own := {k: masks[k].astype(np.float32) for k in labels if k in masks and not self.is_drawn(k, n)}:
                trusted.append(SupportSlice(None, self.view, n, own, given=False))
        neighbours = sorted((*drawn, *trusted), key=lambda example: abs(example.index - index))
        present = {label: probability for label, probability in self.probabilities(index).items() if label in labels}
        earlier = Candidate("earlier", present) if again and present else None
        return Task(self.view, index, tuple(labels), tuple(neighbours), earlier, self.overlapping)

    def _nearest_drawn(self, label: str, index: int) -> Iterable[int]:
        """The nearest on either side. Without supports, one that shows the label is always among them."""
        known = sorted((n for n in self.drawn if self.is_drawn(label, n)), key=lambda n: (abs(n - index), n))
        nearest = [n for side in (-1, 1) for n in [n for n in known if (n - index) * side > 0][:1]]
        shown = [n for n in known if self.drawn[n].masks[label].any()]
        if self.has_supports:
            return [n for n in nearest if abs(n - index) <= (self.reach if n in shown else 1)]
        return [n for n in nearest if n in shown or abs(n - index) <= self.reach] + shown[:1]

    def _record(self, state: State, why: Mapping[tuple[str, int], Finding]) -> None:
        index = state.task.index
        steps = [each for step in state.trace for each in (step, *self._clicks_after(step, state))]
        self.trace += [{"slice": index, "labels": list(state.task.labels), **step} for step in steps]
        self.trajectories.append(Trajectory.of(state))
        failures = [attempt.failure for attempt in state.history if attempt.failure]
        votes = pooled_votes(state.pool)
        for label in state.task.labels:
            if label not in state.best:
                failed = Outcome(None, Assessment(0.0), failure=failures[-1] if failures else "No mask was made.")
                self.outcomes.setdefault((label, index), failed)
                continue
            kept = state.best[label]
            supports = state.pool[kept.candidate].supports or state.supports_used
            self.outcomes[label, index] = Outcome(
                state.masks[label],
                kept.assessment,
                tuple((each.case, each.index) for each in supports if label in each.masks),
                sum(each.decision.action == "EDIT" and label in each.improved for each in state.history),
                why.get((label, index)),
                votes={name: _as_bytes(vote[label]) for name, vote in votes.items() if label in vote},
            )

    def _clicks_after(self, step: Mapping[str, Any], state: State) -> Iterator[dict[str, Any]]:
        """For an EDIT by clicks, a step for each. A click is `kept` if the slice's final mask came of it."""
        edit = state.history[step["round"] - 1].edit if step.get("by") == "clicks" else None
        if edit is None or not edit.drafts:
            return
        label, crop = edit.correction.label, self.view.crop
        later = state.history[step["round"] :]
        replaced = any(each.decision.action == "GENERATE" and label in each.improved for each in later)
        for n, click in enumerate(edit.drafts[-1].clicks):
            # The crop may reach past the slice.
            pixel = np.clip((crop.canvas_to_slice(1) @ [*click.point, 1])[:2], 0, np.array(crop.shape) - 1)
            yield {
                "round": step["round"],
                "step": "CLICK",
                "label": label,
                "positive": click.positive,
                "reason": click.reason,
                "pixel": [int(each) for each in pixel],
                "kept": edit.kept is not None and n <= edit.kept and not replaced,
            }


def _as_bytes(probability: ProbabilityMap) -> NDArray[np.uint8]:
    """Most votes are empty, and then take no memory."""
    vote = np.rint(255 * probability.clip(0, 1)).astype(np.uint8)
    return vote if vote.any() else np.broadcast_to(np.uint8(0), vote.shape)
