"""One request of each type on a drawn picture, so that a key holder can try the service without a scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from segbanana.agent.edits import Draft, Edit, pixel_at
from segbanana.agent.state import Kept, State
from segbanana.agent.task import (
    Assessment,
    Candidate,
    Correction,
    Failure,
    Finding,
    Masks,
    PlacedClick,
    SupportSlice,
    Task,
)
from segbanana.agent.tools import (
    ClickRequest,
    CritiqueRequest,
    EditRequest,
    GenerateRequest,
    RefineRequest,
    VerifyRequest,
)
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Instruction
from segbanana.engines.gemini.critic import ComparingCritic
from segbanana.engines.gemini.editing import EditAdviser
from segbanana.engines.gemini.faults import BadKey, Unusable
from segbanana.engines.gemini.painter import Painter
from segbanana.engines.gemini.pictures import PICTURE_SIZE
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.reading import read_request
from segbanana.engines.gemini.survey import survey
from segbanana.engines.gemini.toolkit import GeminiToolkit
from segbanana.errors import ModelError
from segbanana.imaging.crop import Crop
from segbanana.imaging.segmentation import dice
from segbanana.imaging.view import View
from segbanana.imaging.windowing import FULL_RANGE
from segbanana.quality.critic import MeasuringCritic

SIZE, LEAST_DICE = 112, 0.7
LABEL = "white disc"
Reply = TypeVar("Reply")


def check_requests(engine: GeminiToolkit) -> Iterator[tuple[str, bool, str]]:
    """For each type of request: its name, whether the reply could be used, and what came back."""
    checks = _Checks(engine)
    # Image calls reserve the most, so they go first, while all of the small cap is left.
    steps: tuple[Callable[[], str], ...] = (
        checks.paint, checks.edit, checks.survey, checks.control, checks.instruct, checks.outline, checks.critique,
        checks.click, checks.verify, checks.refine, checks.read,
    )  # fmt: skip
    for step in steps:
        try:
            yield step.__name__, True, step()
        except (Unusable, ModelError) as error:
            yield step.__name__, False, str(error)
            if isinstance(error, BadKey):  # every other request would say the same
                return


class _Checks:
    def __init__(self, engine: GeminiToolkit) -> None:
        self._engine, self._context = engine, RunContext()
        rows, columns = np.indices((SIZE, SIZE))
        discs = np.stack([np.hypot(rows - down, columns - right) < 24 for down, right in ((48, 64), (62, 46))])
        crop = Crop.whole((SIZE, SIZE), (1, 1))
        view = View(np.where(discs, 230, 40), crop, 1, range(2), FULL_RANGE, SIZE)
        self._task, self._disc = Task(view, 0, (LABEL,)), discs[0]
        self._support = SupportSlice("drawn", view, 1, {LABEL: discs[1].astype(np.float32)})
        self._half = Candidate("half", {LABEL: (discs[0] & (columns < 64)).astype(np.float32)})
        self._painter = Painter(engine.service, "", (), False, engine.tally, self._context)
        self._adviser = EditAdviser(engine.service, "", self._context)
        self._whole = Candidate("whole", {LABEL: self._disc.astype(np.float32)})
        self._correction = Correction(LABEL, "add", words="Add the right half of the disc.")

    def survey(self) -> str:
        seen = survey(self._engine.service, "", self._task.view, [LABEL], range(2), self._context)[LABEL]
        if seen.failed:
            raise Unusable(seen.failed[0])
        return f"found the disc on {len(seen.boxes)} of 2 pictures"

    def control(self) -> str:
        kept = Kept(0, Assessment(0.66, (Finding("missing_region", words="the right half is missing"),)))
        state = State(self._task, (self._half,), {LABEL: kept})
        return f"chose {_only(self._engine.tools((), self._context).controller.decide([state])).action}"

    def instruct(self) -> str:
        asked = prompt(
            "instruct_generate", [self._task.view.picture(0, PICTURE_SIZE)], scene="", labels=[LABEL], error=""
        )
        ask = partial(self._engine.service.ask, schema=Instruction)
        return f"wrote {len(_only(self._engine.service.each(ask, [asked], self._context)).instruction.split())} words"

    def outline(self) -> str:
        made = replace(self._painter, outlines=True).generate([GenerateRequest(self._task, ())])
        return self._scored(_only(made)[0].masks)

    def critique(self) -> str:
        pool = (self._half, self._whole)
        requests = [CritiqueRequest(self._task, pool, {LABEL: 0}, 1)]
        critic = ComparingCritic(self._engine.service, "", (), self._engine.tally, self._context)
        winners = _only(critic.winners(requests, MeasuringCritic(()).judge(requests), [{LABEL: [0, 1]}]))
        return f"preferred the {pool[winners[LABEL][0]].source} disc"

    def paint(self) -> str:
        return self._scored(_only(self._painter.generate([GenerateRequest(self._task, ((self._support,),))]))[0].masks)

    def edit(self) -> str:
        request = EditRequest(self._task, self._half.masks, self._correction)
        return self._scored(_only(self._painter.edit([request])).masks)

    def click(self) -> str:
        click = _only(self._adviser.click([ClickRequest(self._task, self._half.masks, self._correction)]))
        missed = self._disc & (self._half.masks[LABEL] == 0)
        if not (isinstance(click, PlacedClick) and click.positive and missed[pixel_at(click, SIZE)]):
            raise Unusable("no positive click fell in the disc's missing half")
        return "clicked in the missing half"

    def verify(self) -> str:
        request = VerifyRequest(self._task, self._half.masks, self._correction, Draft(self._whole))
        passed = all(check.passed for check in _only(self._adviser.verify([request])))
        return f"{'passed' if passed else 'rejected'} the mended disc"

    def refine(self) -> str:
        failure = Edit(self._correction, self._half.masks, ended="The mask did not change.")
        request = RefineRequest(self._task, self._half.masks, self._correction, (failure,))
        return f"wrote {len(_only(self._adviser.refine([request])).words.split())} words"

    def read(self) -> str:
        values = {"scene": "", "evidence": (), "request": "the bright spot", "offered": [LABEL]}
        reading = read_request(self._engine.service, self._task.view, [0], ["bright spot"], self._context, **values)
        return f"read the bright spot as {', '.join(_only([reading]).phrases[0].names) or 'nothing'}"

    def _scored(self, masks: Masks) -> str:
        score = dice(masks[LABEL] > 0.5, self._disc)
        if score < LEAST_DICE:
            raise Unusable(f"the mask missed the disc (Dice {score:.2f})")
        return f"Dice {score:.2f} on the disc"


def _only(replies: Sequence[Reply | Failure]) -> Reply:
    if isinstance(reply := replies[0], Failure):
        raise Unusable(reply.reason)
    return reply
