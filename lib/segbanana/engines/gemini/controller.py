"""The controller: one call chooses the action, and another writes its instruction from only what that needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from segbanana.agent.state import State
from segbanana.agent.task import Correction, Decision, Failure
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Choice, Instruction, as_region
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.pictures import PICTURE_SIZE, Picture, legends, overlay
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.settings import AgentSettings


@dataclass(frozen=True)
class ModelController:
    service: Service
    scene: str
    settings: AgentSettings
    has_supports: bool
    context: RunContext

    def decide(self, states: Sequence[State]) -> list[Decision | Failure]:
        return self.service.each(self._decision, states, self.context)

    def _decision(self, state: State) -> Decision:
        if state.best and all(
            kept.assessment.quality == 1 and not kept.assessment.findings for kept in state.best.values()
        ):
            return Decision("ACCEPT", "The critic found no fault.")
        query = state.task.view.picture(state.task.index, PICTURE_SIZE)
        choice = self._choice(state, query)
        if choice.action == "ACCEPT":
            return Decision("ACCEPT", choice.reason)
        if choice.action == "EDIT":
            return Decision("EDIT", choice.reason, correction=self._correction(state, choice, query))
        asked = prompt("instruct_generate", [query], scene=self.scene, labels=state.task.labels, error=choice.error)
        instruction = self.service.ask(asked, Instruction, len(state.history)).instruction
        # A slice with neighbours was sent here in order to use them.
        return Decision("GENERATE", choice.reason, choice.use_supports or bool(state.task.neighbours), instruction)

    def _choice(self, state: State, query: Picture) -> Choice:
        if not state.best and not self.has_supports:  # nothing to choose
            return Choice(reason="No mask yet.", action="GENERATE", use_supports=False)
        shown = legends(list(state.best))
        asked = prompt(
            "control",
            [query, *(overlay(query, state.masks, legend) for legend in shown)],
            scene=self.scene,
            labels=state.task.labels,
            shown=shown,
            best=state.best,
            history=state.history,
            has_supports=self.has_supports,
            may_edit=self.settings.editing and bool(state.best),
            may_retry=self.settings.verification and self.settings.refining,
            may_click=self.settings.clicking,
        )
        return self.service.ask(asked, Choice)

    def _correction(self, state: State, choice: Choice, query: Picture) -> Correction:
        label = dict(enumerate(state.task.labels, start=1)).get(choice.label or 0)
        if not self.settings.editing or label is None or label not in state.best or choice.kind is None:
            raise Unusable("the controller chose an edit that is not possible")
        (legend,) = legends([label])
        pictures = [query, overlay(query, state.masks, legend)]
        asked = prompt("instruct_edit", pictures, scene=self.scene, label=label, kind=choice.kind, error=choice.error)
        written = self.service.ask(asked, Instruction, len(state.history))
        region = as_region(written.box_2d) if written.box_2d else None
        keep = tuple(map(as_region, written.keep))
        return Correction(label, choice.kind, region, keep, written.instruction, choice.by_clicks)
