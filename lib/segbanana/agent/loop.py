"""The one loop. It advances a wave of slices together, so that tools can batch or overlap their calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from segbanana.agent.rules import decide_by_rules
from segbanana.agent.state import State
from segbanana.agent.task import Candidate, Decision, Failure, Task
from segbanana.agent.tools import CritiqueRequest, EditRequest, GenerateRequest, RetrievalRequest, SupportSets, Tools
from segbanana.context import RunContext
from segbanana.settings import AgentSettings

Request = TypeVar("Request")
Reply = TypeVar("Reply")


def run_wave(tasks: Sequence[Task], tools: Tools, settings: AgentSettings, context: RunContext) -> list[State]:
    """The final state of each task. No slice's result depends on another's, nor on timing."""
    wave = _Wave([State(task) for task in tasks], tools, settings, context)
    for _ in range(settings.rounds if settings.critic else 1):
        decisions = wave.decide()
        challengers = wave.generate(decisions) | wave.edit(decisions)
        wave.critique(decisions, challengers)
    return [state if state.done else state.stopped("The rounds are used up.") for state in wave.states]


class _Wave:
    """Holds the states. Decisions, requests and replies are keyed by their slice's place in the wave."""

    def __init__(self, states: list[State], tools: Tools, settings: AgentSettings, context: RunContext) -> None:
        self.states, self.tools, self.settings, self.context = states, tools, settings, context

    def decide(self) -> dict[int, Decision]:
        active = {n: state for n, state in enumerate(self.states) if not state.done}
        shown = active if self.settings.state else {n: replace(state, history=()) for n, state in active.items()}
        decisions = {}
        for n, decision in self._ask(self.tools.controller.decide, shown).items():
            if isinstance(decision, Failure) or not _is_possible(decision, active[n]):
                reason = decision.reason if isinstance(decision, Failure) else f"{decision.action} is not possible now."
                self.states[n] = self.states[n].noted("CONTROL", failure=reason, fallback="rules")
                decision = decide_by_rules(shown[n], self.settings)
            if decision.action == "ACCEPT":
                self.states[n] = self.states[n].stopped(decision.reason)
            else:
                decisions[n] = decision
        return decisions

    def generate(self, decisions: Mapping[int, Decision]) -> dict[int, tuple[Candidate, ...]]:
        wanted = {n: decision for n, decision in decisions.items() if decision.action == "GENERATE"}
        supports = self._retrieve([n for n, decision in wanted.items() if decision.use_supports])
        requests = {
            n: GenerateRequest(
                self.states[n].task,
                supports.get(n, ((),) * self.settings.candidates),
                decision.instruction,
                len(self.states[n].history) + 1,
            )
            for n, decision in wanted.items()
        }
        made = self._served("GENERATE", decisions, self._ask(self.tools.generator.generate, requests))
        for n, candidates in made.items():
            sources = [candidate.source for candidate in candidates]
            self.states[n] = self.states[n].noted("GENERATE", reason=wanted[n].reason, candidates=sources)
        return made

    def edit(self, decisions: Mapping[int, Decision]) -> dict[int, tuple[Candidate, ...]]:
        requests = {
            n: EditRequest(self.states[n].task, self.states[n].masks, decision.correction)
            for n, decision in decisions.items()
            if decision.action == "EDIT" and decision.correction
        }
        made = self._served("EDIT", decisions, self._ask(self.tools.editor.edit, requests))
        for n in made:
            change = requests[n].correction
            self.states[n] = self.states[n].noted(
                "EDIT", reason=decisions[n].reason, label=change.label, kind=change.kind
            )
        return {n: (candidate,) for n, candidate in made.items()}

    def critique(self, decisions: Mapping[int, Decision], challengers: Mapping[int, tuple[Candidate, ...]]) -> None:
        requests = {}
        for n in sorted(challengers):
            state, new = self.states[n], challengers[n] if self.settings.critic else challengers[n][:1]
            earlier = (state.task.earlier,) if state.task.earlier and self.settings.critic and not state.pool else ()
            best = {label: kept.candidate for label, kept in state.best.items()}
            requests[n] = CritiqueRequest(state.task, (*state.pool, *earlier, *new), best, len(state.pool))
        for n, critique in self._served("CRITIQUE", decisions, self._ask(self.tools.critic.judge, requests)).items():
            self.states[n] = self.states[n].judged(decisions[n], requests[n].pool, critique)

    def _retrieve(self, slices: Sequence[int]) -> dict[int, SupportSets]:
        requests = {
            n: RetrievalRequest(self.states[n].task, self.settings.candidates, self.states[n].supports_used)
            for n in slices
        }
        found = {}
        for n, sets in self._ask(self.tools.retriever.retrieve, requests).items():
            if isinstance(sets, Failure):  # the generator may manage without supports
                self.states[n] = self.states[n].noted("RETRIEVE", failure=sets.reason)
            else:
                found[n] = sets
                self.states[n] = self.states[n].noted("RETRIEVE", supports=[len(each) for each in sets])
        return found

    def _ask(
        self, tool: Callable[[Sequence[Request]], Sequence[Reply]], requests: Mapping[int, Request]
    ) -> dict[int, Reply]:
        self.context.check()
        return dict(zip(requests, tool(list(requests.values())), strict=True)) if requests else {}

    def _served(
        self, step: str, decisions: Mapping[int, Decision], replies: Mapping[int, Reply | Failure]
    ) -> dict[int, Reply]:
        """The replies that are results. A failure spends its slice's round."""
        for n, reply in replies.items():
            if isinstance(reply, Failure):
                self.states[n] = self.states[n].failed(decisions[n], step, reply)
        return {n: reply for n, reply in replies.items() if not isinstance(reply, Failure)}


def _is_possible(decision: Decision, state: State) -> bool:
    if decision.action == "EDIT":
        return decision.correction is not None and decision.correction.label in state.best
    return decision.action == "GENERATE" or bool(state.best)
