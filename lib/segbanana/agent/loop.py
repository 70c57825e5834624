"""The one loop. It advances a wave of slices together, so that tools can batch or overlap their calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from segbanana.agent.clicking import edit_by_clicks
from segbanana.agent.edits import Draft, Edit
from segbanana.agent.refining import rewritten
from segbanana.agent.rules import decide_by_rules
from segbanana.agent.state import State
from segbanana.agent.task import Candidate, Correction, Decision, Failure, Task
from segbanana.agent.tools import (
    ClickRequest,
    CritiqueRequest,
    EditRequest,
    GenerateRequest,
    RefineRequest,
    RetrievalRequest,
    SupportSets,
    Tools,
)
from segbanana.agent.verifying import verified
from segbanana.context import RunContext
from segbanana.settings import AgentSettings

Request = TypeVar("Request")
Reply = TypeVar("Reply")


def run_wave(tasks: Sequence[Task], tools: Tools, settings: AgentSettings, context: RunContext) -> list[State]:
    """The final state of each task. No slice's result depends on another's, nor on timing."""
    wave = _Wave([State(task) for task in tasks], tools, settings, context)
    for _ in range(settings.rounds if settings.critic else 1):
        decisions = wave.refine(wave.decide())
        wave.critique(decisions, wave.generate(decisions), wave.verify(wave.edit(decisions)))
    return [state if state.done else state.stopped("The rounds are used up.") for state in wave.states]


class _Wave:
    """Holds the states. Decisions, requests and replies are keyed by their slice's place in the wave."""

    def __init__(self, states: list[State], tools: Tools, settings: AgentSettings, context: RunContext) -> None:
        self.states, self.tools, self.settings, self.context = states, tools, settings, context
        self._may_click = settings.clicking and tools.clicker is not None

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
            elif decision.correction and not self._may_click:
                decisions[n] = replace(decision, correction=replace(decision.correction, by_clicks=False))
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
        made = self._served("GENERATE", decisions, self._ask(self.tools.generator.generate, requests), {})
        for n, candidates in made.items():
            sources = [candidate.source for candidate in candidates]
            self.states[n] = self.states[n].noted("GENERATE", reason=wanted[n].reason, candidates=sources)
        return made

    def refine(self, decisions: Mapping[int, Decision]) -> dict[int, Decision]:
        """An edit that follows failed ones is rewritten from them all."""
        requests = {}
        for n, change in _corrections(decisions).items() if self.settings.refining and self.settings.state else ():
            state = self.states[n]
            if failures := state.failed_edits(change.label):
                typed = rewritten(change, failures, may_click=self._may_click)
                requests[n] = RefineRequest(state.task, state.masks, typed, failures)
        worded = self._ask(self.tools.refiner.refine, requests) if self.tools.refiner else {}
        refined = dict(decisions)
        for n, request in requests.items():
            reply = worded.get(n, request.correction)
            if isinstance(reply, Failure):
                self.states[n] = self.states[n].noted("REFINE", failure=reply.reason, fallback="rules")
            change = request.correction if isinstance(reply, Failure) else reply
            reasons = [reason for edit in request.failures for reason in edit.reasons]
            self.states[n] = self.states[n].noted("REFINE", label=change.label, after=reasons, words=change.words)
            refined[n] = replace(decisions[n], correction=change)
        return refined

    def edit(self, decisions: Mapping[int, Decision]) -> dict[int, Edit]:
        direct, clicked = dict[int, EditRequest](), dict[int, ClickRequest]()
        for n, change in _corrections(decisions).items():
            state = self.states[n]
            if change.by_clicks:
                clicked[n] = ClickRequest(state.task, state.masks, change, state.pool)
            else:
                direct[n] = EditRequest(state.task, state.masks, change)
        edits = {n: Edit(request.correction, request.masks) for n, request in direct.items()}
        made = self._served("EDIT", decisions, self._ask(self.tools.editor.edit, direct), edits)
        edits = {n: replace(edits[n], drafts=(Draft(candidate),)) for n, candidate in made.items()}
        if clicker := self.tools.clicker:
            turns = self.settings.click_turns
            edits |= self._ask(lambda requests: edit_by_clicks(requests, clicker, turns, self.context), clicked)
        for n, edit in edits.items():
            change = edit.correction
            details = {"by": "clicks", "ended": edit.ended} if change.by_clicks else {}
            self.states[n] = self.states[n].noted(
                "EDIT", reason=decisions[n].reason, label=change.label, kind=change.kind, **details
            )
        return edits

    def verify(self, edits: Mapping[int, Edit]) -> dict[int, Edit]:
        if not self.settings.verification:
            return dict(edits)
        self.context.check()
        done = verified([(self.states[n].task, edit) for n, edit in edits.items()], self.tools.verifier)
        for n, edit in zip(edits, done, strict=True):
            for draft in edit.drafts:
                checks = [{"check": each.name, "passed": each.passed, "reason": each.reason} for each in draft.checks]
                self.states[n] = self.states[n].noted(
                    "VERIFY", candidate=draft.candidate.source, passed=not draft.faults, checks=checks
                )
        return dict(zip(edits, done, strict=True))

    def critique(
        self,
        decisions: Mapping[int, Decision],
        generated: Mapping[int, tuple[Candidate, ...]],
        edits: Mapping[int, Edit],
    ) -> None:
        challengers, requests = dict(generated), {}
        for n, edit in edits.items():
            if passed := tuple(draft.candidate for draft in edit.drafts if not draft.faults):
                challengers[n] = passed
            else:
                self.states[n] = self.states[n].rejected(decisions[n], edit)
        for n in sorted(challengers):
            state, new = self.states[n], challengers[n] if self.settings.critic else challengers[n][:1]
            earlier = (state.task.earlier,) if state.task.earlier and self.settings.critic and not state.pool else ()
            best = {label: kept.candidate for label, kept in state.best.items()}
            requests[n] = CritiqueRequest(state.task, (*state.pool, *earlier, *new), best, len(state.pool))
        replies = self._ask(self.tools.critic.judge, requests)
        for n, critique in self._served("CRITIQUE", decisions, replies, edits).items():
            self.states[n] = self.states[n].judged(decisions[n], requests[n].pool, critique, edits.get(n))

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
        self,
        step: str,
        decisions: Mapping[int, Decision],
        replies: Mapping[int, Reply | Failure],
        edits: Mapping[int, Edit],
    ) -> dict[int, Reply]:
        """The replies that are results. A failure spends its slice's round."""
        for n, reply in replies.items():
            if isinstance(reply, Failure):
                self.states[n] = self.states[n].failed(decisions[n], step, reply, edits.get(n))
        return {n: reply for n, reply in replies.items() if not isinstance(reply, Failure)}


def _corrections(decisions: Mapping[int, Decision]) -> dict[int, Correction]:
    return {n: each.correction for n, each in decisions.items() if each.action == "EDIT" and each.correction}


def _is_possible(decision: Decision, state: State) -> bool:
    if decision.action == "EDIT":
        return decision.correction is not None and decision.correction.label in state.best
    return decision.action == "GENERATE" or bool(state.best)
