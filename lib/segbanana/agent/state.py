"""One slice's progress. Every change is a pure function from a state to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from segbanana.agent.edits import Edit
from segbanana.agent.task import Assessment, Candidate, Decision, Failure, Masks, SupportSlice, Task

Critique = Mapping[str, Sequence[Assessment | None]]
"""For each label, an assessment of every candidate in the pool; None for one that lacks the label."""


@dataclass(frozen=True)
class Kept:
    """The best candidate so far for one label."""

    candidate: int
    assessment: Assessment


@dataclass(frozen=True)
class Attempt:
    decision: Decision
    improved: tuple[str, ...] = ()
    """The labels whose best mask it replaced."""
    failure: str | None = None
    edit: Edit | None = None
    challengers: range = range(0)
    """The candidates that it added to the pool."""
    critique: Critique = field(default_factory=dict)
    best: Mapping[str, Kept] = field(default_factory=dict)
    """As it stood afterwards."""

    def quality(self, label: str, candidate: int) -> float | None:
        assessment = self.critique[label][candidate] if label in self.critique else None
        return assessment.quality if assessment else None


@dataclass(frozen=True, eq=False)
class State:
    task: Task
    pool: tuple[Candidate, ...] = ()
    best: Mapping[str, Kept] = field(default_factory=dict)
    history: tuple[Attempt, ...] = ()
    trace: tuple[Mapping[str, Any], ...] = ()
    done: bool = False

    @property
    def masks(self) -> Masks:
        """The retained masks. A label is missing where no attempt has succeeded."""
        return {label: self.pool[kept.candidate].masks[label] for label, kept in self.best.items()}

    @property
    def supports_used(self) -> tuple[SupportSlice, ...]:
        return tuple(dict.fromkeys(example for candidate in self.pool for example in candidate.supports))

    def failed_edits(self, label: str) -> tuple[Edit, ...]:
        edits = (attempt.edit for attempt in self.history if attempt.edit)
        return tuple(edit for edit in edits if edit.correction.label == label and edit.kept is None)

    def noted(self, step: str, **details: Any) -> "State":
        return replace(self, trace=(*self.trace, {"round": len(self.history) + 1, "step": step, **details}))

    def stopped(self, reason: str) -> "State":
        return replace(
            self, trace=(*self.trace, {"round": len(self.history), "step": "ACCEPT", "reason": reason}), done=True
        )

    def failed(self, decision: Decision, step: str, failure: Failure, edit: Edit | None = None) -> "State":
        """The round is spent, and the best so far stays."""
        edit = edit and replace(edit, ended=failure.reason, failed=edit.failed or step == "EDIT")
        attempt = Attempt(decision, failure=failure.reason, edit=edit, best=self.best)
        return replace(self.noted(step, failure=failure.reason), history=(*self.history, attempt), done=failure.final)

    def rejected(self, decision: Decision, edit: Edit) -> "State":
        """The edit left nothing for the critic to see."""
        return replace(self, history=(*self.history, Attempt(decision, edit=edit, best=self.best)))

    def judged(
        self, decision: Decision, pool: tuple[Candidate, ...], critique: Critique, edit: Edit | None = None
    ) -> "State":
        """Keep, label by label, whichever is better in this one critique: a challenger or the best so far."""
        best, challengers = dict(self.best), range(len(self.pool), len(pool))
        for label, assessments in critique.items():
            rivals = [best[label].candidate] if label in best else []
            # An edit was verified for its own label, and the others' masks in it are only copies.
            rivals += challengers if edit is None or label == edit.correction.label else ()
            scored = [Kept(index, found) for index in rivals if (found := assessments[index])]
            # An incumbent that the critic did not assess cannot be shown to be worse.
            if scored and (label not in best or scored[0].candidate == best[label].candidate):
                best[label] = max(scored, key=lambda kept: kept.assessment.quality)  # a tie goes to the first
        improved = tuple(label for label, kept in best.items() if kept.candidate >= len(self.pool))
        state = self.noted(
            "CRITIQUE",
            quality={label: [each and round(each.quality, 3) for each in found] for label, found in critique.items()},
            kept={label: kept.candidate for label, kept in best.items()},
            findings={label: [finding.code for finding in kept.assessment.findings] for label, kept in best.items()},
        )
        attempt = Attempt(decision, improved, challengers=challengers, critique=critique, best=best)
        attempt = replace(attempt, edit=edit and _rated(edit, attempt, pool))
        return replace(state, pool=pool, best=best, history=(*self.history, attempt))


def _rated(edit: Edit, attempt: Attempt, pool: Sequence[Candidate]) -> Edit:
    label = edit.correction.label
    qualities = {pool[n]: attempt.quality(label, n) for n in attempt.challengers}
    winner = pool[attempt.best[label].candidate]
    return replace(
        edit,
        drafts=tuple(replace(draft, quality=qualities.get(draft.candidate)) for draft in edit.drafts),
        kept=next((n for n, draft in enumerate(edit.drafts) if draft.candidate is winner), None),
    )
