"""The controller that needs no model. Every other controller falls back to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from segbanana.agent.state import State
from segbanana.agent.task import Correction, CorrectionKind, Decision, Finding
from segbanana.settings import AgentSettings

# The findings that an edit can mend. Any other doubt needs a new generation.
_MENDS: dict[str, CorrectionKind] = {
    "open_ring": "close_ring",
    "island": "remove",
    "hole": "fill_hole",
    "missing_region": "add",
    "excess_region": "remove",
    "unclear_edge": "boundary",
}
_CLICKED = ("excess_region",)
"""The findings that are first tried by clicks."""
MOST_TRIES = 2
HOPELESS_BELOW = 0.4
"""Under this quality the identity itself is in doubt, so mending a region is no use."""


def decide_by_rules(state: State, settings: AgentSettings) -> Decision:
    if missing := [label for label in state.task.labels if label not in state.best]:
        return Decision("GENERATE", f"No mask yet for {', '.join(missing)}.")
    worst_first = sorted(state.best.items(), key=lambda item: item[1].assessment.quality)
    generations = [
        attempt for attempt in state.history if attempt.decision.action == "GENERATE" and not attempt.failure
    ]
    may_generate = len(generations) < 2
    for label, kept in worst_first:
        quality = kept.assessment.quality
        if settings.editing and quality >= HOPELESS_BELOW:
            for finding in kept.assessment.findings:
                correction = _correction(label, finding, settings)
                if correction and _is_worth_trying(correction, state, settings):
                    return Decision("EDIT", f"{label}: {finding.code.replace('_', ' ')}.", correction=correction)
        if quality < settings.accept_above and may_generate:
            return Decision("GENERATE", f"{label}: quality is {quality:.2f}, so other supports are tried.")
    good = worst_first[0][1].assessment.quality >= settings.accept_above
    return Decision("ACCEPT", "Every label is good enough." if good else "Nothing is left to try.")


def _correction(label: str, finding: Finding, settings: AgentSettings) -> Correction | None:
    kind, by_clicks = _MENDS.get(finding.code), settings.clicking and finding.code in _CLICKED
    return Correction(label, kind, finding.region, words=finding.words, by_clicks=by_clicks) if kind else None


def _is_worth_trying(correction: Correction, state: State, settings: AgentSettings) -> bool:
    """Once; and once more if the critic never saw it, since the refiner can then do it another way."""
    alike = [
        attempt
        for attempt in state.history
        if (each := attempt.decision.correction) and (each.label, each.kind) == (correction.label, correction.kind)
    ]
    return not alike or (settings.refining and len(alike) < MOST_TRIES and not any(each.challengers for each in alike))


@dataclass(frozen=True)
class RuleController:
    settings: AgentSettings

    def decide(self, states: Sequence[State]) -> list[Decision]:
        return [decide_by_rules(state, self.settings) for state in states]
