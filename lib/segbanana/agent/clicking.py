"""Click refinement (IBISAgent): look, give a reason, place one point, see SAM's new mask, and repeat."""

from collections.abc import Sequence
from dataclasses import replace

from segbanana.agent.edits import Draft, Edit, pixel_at
from segbanana.agent.task import Failure, PlacedClick, Stop
from segbanana.agent.tools import Clicker, ClickRequest
from segbanana.context import RunContext

MOST_REPEATS = 3
SAME_WITHIN = 1
"""Pixels. A model that means the same place seldom gives the very same numbers."""


def edit_by_clicks(requests: Sequence[ClickRequest], clicker: Clicker, turns: int, context: RunContext) -> list[Edit]:
    """Slices take their turns together. Every click's mask is a draft, so that the best can be kept, not the last."""
    episodes, ended = list(requests), dict[int, Stop | Failure]()
    for _ in range(turns):
        if not (active := [n for n in range(len(episodes)) if n not in ended]):
            break
        context.check()
        placed: dict[int, PlacedClick] = {}
        for n, reply in zip(active, clicker.policy.click([episodes[n] for n in active]), strict=True):
            if isinstance(reply, Stop | Failure):
                ended[n] = reply
            elif _repeats(reply, episodes[n].clicks, episodes[n].task.view.mask_size) >= MOST_REPEATS:
                ended[n] = Stop("The same click came three times.")
            else:
                placed[n] = reply
        made = clicker.prompter.prompt([(episodes[n], click) for n, click in placed.items()])
        for (n, click), mask in zip(placed.items(), made, strict=True):
            if isinstance(mask, Failure):
                ended[n] = mask
            else:
                draft = Draft(mask, (*episodes[n].clicks, click))
                episodes[n] = replace(episodes[n], drafts=(*episodes[n].drafts, draft))
    ends = [ended.get(n, Stop("The turns are used up.")) for n in range(len(episodes))]
    return [
        Edit(each.correction, each.before, each.drafts, end.reason, failed=isinstance(end, Failure))
        for each, end in zip(episodes, ends, strict=True)
    ]


def _repeats(click: PlacedClick, earlier: Sequence[PlacedClick], size: int) -> int:
    row, column = pixel_at(click, size)
    places = [pixel_at(each, size) for each in earlier if each.positive == click.positive]
    return 1 + sum(max(abs(row - r), abs(column - c)) <= SAME_WITHIN for r, c in places)
