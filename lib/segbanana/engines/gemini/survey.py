"""Find labels from their names alone: the vision model looks at whole slices, spread through the scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from segbanana.agent.task import Failure, Region
from segbanana.context import RunContext
from segbanana.engines.gemini.answers import Survey, as_region
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.view import View

SLICES_SEEN, SLICES_A_CALL, SIZE, TRIES = 32, 8, 512, 2


@dataclass
class Sightings:
    """What was seen of one label, by stack index."""

    boxes: dict[int, list[Region]] = field(default_factory=dict)
    absent: set[int] = field(default_factory=set)
    failed: dict[int, str] = field(default_factory=dict)

    def around(self, index: int, wanted: range) -> range:
        """The slices between the nearest ones to either side on which the label was not seen."""
        before = max((n for n in self.absent if n < index), default=wanted.start - 1)
        return range(before + 1, min((n for n in self.absent if n > index), default=wanted.stop))


def survey(
    service: Service, scene: str, view: View, labels: Sequence[str], wanted: range, context: RunContext
) -> dict[str, Sightings]:
    step = math.ceil(len(wanted) / SLICES_SEEN)
    start, found = (len(wanted) - 1) % step // 2, {label: Sightings() for label in labels}
    _look(service, scene, view, found, wanted[start::step], context)
    # A small structure may lie between the slices that were shown.
    if step > 1 and (missed := {label: seen for label, seen in found.items() if not seen.boxes}):
        _look(service, scene, view, missed, wanted[(start + step // 2) % step :: step], context)
    return found


def _look(
    service: Service, scene: str, view: View, found: dict[str, Sightings], indices: range, context: RunContext
) -> None:
    labels = list(found)

    def look(sheet: range, attempt: int = 1) -> Survey:
        asked = prompt("survey", [view.picture(n, SIZE) for n in sheet], scene=scene, labels=labels, count=len(sheet))
        try:
            answer = service.ask(asked, Survey, attempt)
            if not all(1 <= each.picture <= len(sheet) and 1 <= each.label <= len(labels) for each in answer.found):
                raise Unusable("the reply named a picture or a label that was not sent")
        except Unusable as error:
            # No later round makes up for this call. The subclasses are faults that were retried already, or the cap.
            if type(error) is Unusable and attempt < TRIES:
                return look(sheet, attempt + 1)
            raise
        return answer

    sheets = [indices[start : start + SLICES_A_CALL] for start in range(0, len(indices), SLICES_A_CALL)]
    for sheet, answer in zip(sheets, service.each(look, sheets, context), strict=True):
        for number, seen in enumerate(found.values(), start=1):
            if isinstance(answer, Failure):
                seen.failed |= dict.fromkeys(sheet, answer.reason)
                continue
            for each in answer.found:
                if each.label == number:
                    seen.boxes.setdefault(sheet[each.picture - 1], []).append(as_region(each.box_2d))
            seen.absent |= set(sheet) - set(seen.boxes)
