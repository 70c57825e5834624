"""Both halves of consistency, around a generator whose mistakes are planned."""

import numpy as np
import pytest

from imaging.test_crop import disc
from planned_runs import finished, segmented, stack
from scripted import Script
from segbanana import RunContext, Settings
from segbanana.agent.task import Candidate, Failure
from segbanana.datasets.priors import Prior
from segbanana.imaging.crop import Crop
from segbanana.imaging.view import View
from segbanana.quality.critic import MeasuringCritic
from segbanana.volume.consistency import send_back
from segbanana.volume.regularise import regularise
from segbanana.volume.roi import Roi
from segbanana.volume.sweep import sweep_all


def blob(down=40, right=40, radius=15):
    return disc((112, 112), (down, right), radius).astype(np.float32)


NOTHING, OTHER = blob(radius=0), blob(85, 85)


class Planned:
    """Right everywhere but on the planned slices, and right there too once it is given neighbours."""

    def __init__(self, mistakes):
        self.mistakes = mistakes

    def generate(self, requests):
        return [self._reply(request.task) for request in requests]

    def _reply(self, task):
        mistake = {} if task.neighbours else self.mistakes.get(task.index, {})
        if isinstance(mistake, Failure):
            return mistake
        masks = {label: mask for label, mask in ({"a": blob(), "b": OTHER} | mistake).items() if label in task.labels}
        return (Candidate("planned", masks, task.neighbours, {"only": masks}),)


def swept(mistakes, gap=10, send=True):
    view = View(np.zeros((7, 112, 112)), Crop.whole((112, 112), (1, 1)), gap, range(7))
    roi = Roi(view, ("a", "b"), (), range(7), True, Settings().agent)
    tools = Script({}).tools(generator=Planned(mistakes), critic=MeasuringCritic(()))
    sweep_all(roi, tools, RunContext())
    if send:
        send_back(roi, tools, RunContext())
    return roi


def regularised(roi, priors=None):
    return regularise(roi, priors or {}, fusion=lambda *_: {})


def reported(roi, index):
    query = stack({"a": np.array([blob() > 0] * 7)}, gap=roi.view.gap)
    return finished(segmented(roi, query)).report["slices"][index]


@pytest.mark.parametrize(
    ("code", "mistake"),
    [
        ("gap", {"a": NOTHING}),
        ("area_jump", {"a": blob(radius=9)}),
        ("position_jump", {"a": blob(20, 90)}),
        ("swapped", {"a": OTHER, "b": blob()}),
        ("stray_island", {"a": blob() + blob(90, 20, 5)}),
    ],
)
def test_a_slice_that_disagrees_is_redone_from_its_neighbours(code, mistake):
    roi = swept({3: mistake})
    assert np.array_equal(roi.mask("a", 3), blob())
    assert {n: each.sent_back.code for (k, n), each in roi.outcomes.items() if k == "a" and each.sent_back} == {3: code}
    assert roi.outcomes["a", 3].supports == ((None, 2), (None, 4))
    assert "redone from its neighbours" in reported(roi, 3)["diagnosis"]


def test_a_disagreement_that_stays_is_in_the_diagnosis_with_its_size():
    roi = swept({3: {"a": blob(radius=11)}}, send=False)
    assert reported(roi, 3)["diagnosis"].startswith("A: area is 46% below both neighbours.")
    assert reported(roi, 3)["labels"]["a"]["quality"] < reported(roi, 5)["labels"]["a"]["quality"] - 0.05


def test_smoothing_goes_by_millimetres_and_not_by_slices():
    def middle(gap):
        return regularised(swept({3: {"a": NOTHING}}, gap, send=False), {}).probabilities[3]["a"][40, 40]

    assert middle(gap=1) > 0.7
    assert middle(gap=10) < 0.01


@pytest.mark.parametrize(("parts", "kept"), [(1, False), (2, True), (None, True)])
def test_a_second_part_is_pruned_only_where_every_support_has_one(parts, kept):
    roi = swept({n: {"a": blob() + blob(90, 20, 6)} for n in (2, 3, 4)})
    assert (regularised(roi, {"a": Prior(parts)}).probabilities[3]["a"][90, 20] > 0.5) == kept


def test_a_failed_slice_is_filled_from_both_sides_or_else_failed_and_never_empty():
    roi = swept({0: Failure("Blocked."), 3: Failure("Blocked.")}, send=False)
    assert [reported(roi, n)["labels"]["a"]["status"] for n in (0, 1, 3)] == ["failed", "predicted", "filled"]
    assert "could not be segmented (Blocked)" in reported(roi, 3)["diagnosis"]


def test_a_slice_that_was_never_tried_is_doubtful_beside_a_mask():
    roi = swept({}, send=False)
    del roi.outcomes["a", 6]
    assert reported(roi, 6)["labels"]["a"] == {"status": "empty", "quality": 0.6, "findings": ["not_followed"]}
    assert reported(roi, 6)["check"]


@pytest.mark.parametrize(("core", "grows"), [(15, False), (4, True)])
def test_a_disputed_rim_is_kept_only_where_the_whole_label_is_unsure(core, grows):
    unsure = np.maximum(blob(radius=core), 0.36 * blob(radius=16))
    roi = swept({n: {"a": unsure} for n in range(7)}, send=False)
    assert (regularised(roi, {}).probabilities[3]["a"][40, 55] > 0.45) == grows
