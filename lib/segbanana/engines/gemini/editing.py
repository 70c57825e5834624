"""The vision model's parts in an EDIT: it places clicks, verifies what was made, and rewrites what failed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from segbanana.agent.edits import Check
from segbanana.agent.task import Correction, Failure, Masks, PlacedClick, Stop, Task
from segbanana.agent.tools import Clicker, ClickRequest, RefineRequest, Tools, VerifyRequest
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import NextClick, Rewrite, Verification, as_region
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.pictures import PALETTE, PICTURE_SIZE, Picture, overlay, with_clicks
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.engines.local.clicker import SamPrompter
from segbanana.models.features import Models

_PAINT = PALETTE[0]


@dataclass(frozen=True)
class EditAdviser:
    service: Service
    scene: str
    context: RunContext

    def added_to(self, tools: Tools, models: Callable[[], Models]) -> Tools:
        return replace(tools, clicker=Clicker(self, SamPrompter(models)), verifier=self, refiner=self)

    def click(self, requests: Sequence[ClickRequest]) -> list[PlacedClick | Stop | Failure]:
        return self.service.each(self._click, requests, self.context)

    def verify(self, requests: Sequence[VerifyRequest]) -> list[tuple[Check, ...] | Failure]:
        return self.service.each(self._checks, requests, self.context)

    def refine(self, requests: Sequence[RefineRequest]) -> list[Correction | Failure]:
        return self.service.each(self._rewritten, requests, self.context)

    def _click(self, request: ClickRequest) -> PlacedClick | Stop:
        scan, shown = _pictures(request.task, request.correction, request.masks)
        pictures = [scan, with_clicks(shown, request.clicks)]
        asked = prompt("click", pictures, **self._about(request.correction), clicks=request.clicks)
        answer = self.service.ask(asked, NextClick)
        if answer.action == "stop":
            return Stop(answer.reason)
        if answer.point is None:
            raise Unusable("the click had no point")
        return PlacedClick((answer.point[0] / 1000, answer.point[1] / 1000), answer.action == "positive", answer.reason)

    def _checks(self, request: VerifyRequest) -> tuple[Check, ...]:
        pictures = _pictures(request.task, request.correction, request.before, request.draft.candidate.masks)
        answer = self.service.ask(prompt("verify", pictures, **self._about(request.correction)), Verification)
        return (
            Check("changed", answer.changed.passed, answer.changed.reason),
            Check("plausible", answer.plausible.passed, answer.plausible.reason),
        )

    def _rewritten(self, request: RefineRequest) -> Correction:
        correction = request.correction
        pictures = _pictures(request.task, correction, request.masks)
        asked = prompt("refine", pictures, **self._about(correction), failures=request.failures)
        answer = self.service.ask(asked, Rewrite)
        if not answer.instruction:
            raise Unusable("the rewritten instruction was empty")
        return replace(
            correction,
            region=as_region(answer.box_2d) if answer.box_2d else correction.region,
            keep=tuple(dict.fromkeys((*correction.keep, *map(as_region, answer.keep)))),
            words=answer.instruction,
        )

    def _about(self, correction: Correction) -> dict[str, object]:
        return {"scene": self.scene, "label": correction.label, "paint": _PAINT, "correction": correction}


def _pictures(task: Task, correction: Correction, *versions: Masks) -> list[Picture]:
    """The scan, then the label's mask on it in each version."""
    scan = task.view.picture(task.index, PICTURE_SIZE)
    return [scan, *(overlay(scan, masks, {correction.label: _PAINT}) for masks in versions)]
