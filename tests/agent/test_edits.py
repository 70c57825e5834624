"""Edit, verify, refine, and clicks, on real masks. The critic here knows the truth, and the editors are scripted."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from imaging.test_crop import disc
from scripted import Script
from segbanana import RunContext, Settings
from segbanana.agent.checks import measured_checks
from segbanana.agent.edits import Check, Draft, Edit, confined
from segbanana.agent.loop import run_wave
from segbanana.agent.refining import rewritten
from segbanana.agent.task import Assessment, Candidate, Correction, Failure, Finding, PlacedClick, Stop, Task
from segbanana.agent.tools import Clicker, VerifyRequest
from segbanana.agent.trajectory import Trajectory
from segbanana.imaging.crop import Crop
from segbanana.imaging.segmentation import dice
from segbanana.imaging.view import View
from segbanana.imaging.windowing import FULL_RANGE


def blob(down=56, right=56, radius=25):
    return disc((112, 112), (down, right), radius).astype(np.float32)


def up_to(column):
    return TRUE * (np.arange(112) < column)


TRUE, RIGHT = blob(), (0.2, 0.5, 0.8, 0.8)
RING = TRUE - blob(radius=18)
TASK = Task(View(40 + 190 * TRUE[None], Crop.whole((112, 112), (1, 1)), 1, range(1), FULL_RANGE), 0, ("a",))
ADD = Correction("a", "add", RIGHT)


def faults(before, after, correction=ADD, redrawn=None, **others):
    draft = Draft(Candidate("", {"a": after, **others}, redrawn=redrawn))
    checks = measured_checks(VerifyRequest(TASK, {"a": before, **others}, correction, draft))
    assert [(check.name, bool(check.reason)) for check in checks] == [
        (name, True) for name in ("changed", "plausible", "preserved")
    ]
    return {check.name: check.reason for check in checks if not check.passed}


def test_a_good_edit_passes_every_check():
    assert faults(up_to(60), TRUE) == {}
    assert faults(TRUE + blob(12, 12, 6), TRUE, Correction("a", "remove", (0, 0, 0.2, 0.2))) == {}
    assert faults(RING * (1 - blob(56, 78, 10)), RING, Correction("a", "close_ring")) == {}
    assert faults(TRUE, TRUE + blob(12, 12, 6), Correction("a", "add", (0, 0, 0.2, 0.2))) == {}


@pytest.mark.parametrize(
    ("before", "after", "kind", "check", "words"),
    [
        (TRUE, TRUE, "add", "changed", "hardly changed"),
        (TRUE, up_to(70), "add", "changed", "was to grow"),
        (RING * up_to(60), RING * up_to(70), "close_ring", "changed", "still open"),
        (TRUE, TRUE + blob(12, 12, 6), "boundary", "plausible", "2 pieces"),
        (TRUE, TRUE - blob(radius=5), "remove", "plausible", "new hole"),
        (RING, TRUE, "add", "plausible", "was a ring"),
        (blob(radius=10), TRUE, "add", "plausible", "times what it was"),
        (TRUE, TRUE * (1 - blob(56, 78, 10)), "remove", "plausible", "more ragged"),
        (TRUE, blob(radius=30), "add", "plausible", "weaker"),
        (TRUE, 0 * TRUE, "boundary", "plausible", "vanished"),
    ],
)
def test_a_bad_edit_is_rejected_with_its_reason(before, after, kind, check, words):
    assert words in faults(before, after, Correction("a", kind))[check]


def test_what_was_to_stay_is_counted_in_pixels():
    kept = replace(ADD, keep=((0, 0.625, 1, 1),))
    assert f"{int((TRUE - up_to(70)).sum())} pixels" in faults(up_to(60), TRUE, kept)["preserved"]
    assert "from b" in faults(up_to(60), TRUE, b=0.8 * blob(56, 72, 6))["preserved"]


def test_an_editor_that_redrew_the_rest_is_not_trusted_though_it_is_put_back():
    shifted = np.maximum(TRUE, blob(56, 30))
    candidate = confined({"a": up_to(60)}, ADD, shifted)
    assert np.array_equal(candidate.masks["a"], TRUE)
    assert list(faults(up_to(60), TRUE, redrawn=candidate.redrawn)) == ["preserved"]


def failed(correction, *checks):
    return Edit(correction, {}, (Draft(Candidate("", {}), checks=checks),))


def test_a_correction_is_rewritten_from_all_failures_not_only_the_last():
    first, second = (0, 0, 0.1, 0.1), (0.9, 0.9, 1, 1)
    failures = [
        failed(Correction("a", "remove"), Check("plausible", False, "", first)),
        failed(ADD, Check("preserved", False, "", second)),
    ]
    change = rewritten(ADD, failures, may_click=True)
    assert (change.keep, change.by_clicks) == ((first, second), True)
    assert change.region == pytest.approx((0.32, 0.56, 0.68, 0.74))
    unmade = rewritten(ADD, [failed(ADD, Check("changed", False, ""))], may_click=False)
    assert (unmade.region, unmade.by_clicks) == (pytest.approx((0.05, 0.425, 0.95, 0.875)), False)


@dataclass
class Bench(Script):
    """`clicks` are the policy's replies, and `answers` the masks that they give."""

    clicks: list = field(default_factory=list)
    answers: list = field(default_factory=list)

    def _assess(self, each, label):
        quality = dice(each.masks[label] > 0.5, TRUE > 0.5)
        return Assessment(quality, (Finding(self.findings["code"], RIGHT),) * (quality < 0.95))

    def click(self, requests):
        return [self.clicks.pop(0) for _ in requests]

    def prompt(self, requests):
        return [Candidate("click", {"a": self.answers.pop(0)}) for _ in requests]

    def run(self, **agent):
        settings = Settings(agent=agent).agent
        return run_wave([TASK], self.tools(settings, clicker=Clicker(self, self)), settings, RunContext())[0]


def bench(start, *edited, code="missing_region", **more):
    made = (Candidate("poor", {"a": blob(radius=8)}), Candidate("start", {"a": start}))
    return Bench({0: [made]}, {0: [Candidate("edit", {"a": each}) for each in edited]}, {"code": code}, **more)


def click(column, positive=True):
    return PlacedClick((0.5, (column + 0.5) / 112), positive, f"At {column}.")


HOLED = TRUE - blob(56, 54, 3)


@pytest.mark.parametrize(("verification", "kept"), [(True, up_to(60)), (False, HOLED)])
def test_an_edit_that_the_critic_would_keep_must_be_verified_first(verification, kept):
    state = bench(up_to(60), HOLED).run(verification=verification, rounds=2)
    assert np.array_equal(state.masks["a"], kept)
    assert [step["passed"] for step in state.trace if step["step"] == "VERIFY"] == [False] * verification


def test_a_rejected_edit_is_tried_again_as_rewritten_unless_that_is_switched_off():
    script = bench(up_to(60), up_to(60), TRUE)
    assert np.array_equal(script.run(clicking=False).masks["a"], TRUE)
    first, second = (batch[0].correction for batch in script.requests[1:])
    assert second.region[0] < first.region[0]
    for off in ({"refining": False}, {"rounds": 2}):
        assert np.array_equal(bench(up_to(60), up_to(60), TRUE).run(**off).masks["a"], up_to(60))


def spill(radius):
    return np.maximum(TRUE, blob(56, 74, radius))


def test_the_best_clicked_mask_is_kept_and_not_the_last():
    clicks = [click(88, False), click(76, False), Stop("Done.")]
    state = bench(spill(20), code="excess_region", clicks=clicks, answers=[TRUE, up_to(74)]).run(verification=False)
    assert np.array_equal(state.masks["a"], TRUE)
    (edit,) = Trajectory.of(state).edits
    assert (edit.kept, edit.ended, [step.click.reason for step in edit.steps]) == (0, "Done.", ["At 88.", "At 76."])


@pytest.mark.parametrize(
    ("clicks", "count", "ended"),
    [
        ([Stop("It is right.")], 0, "It is right."),
        ([click(88, False), Failure("not JSON")], 1, "not JSON"),
        ([click(88, False), click(60), click(88, False), click(89, False)], 3, "The same click came three times."),
        ([click(40 + 5 * n) for n in range(9)], 5, "The turns are used up."),
    ],
)
def test_clicking_stops(clicks, count, ended):
    script = bench(spill(20), code="excess_region", clicks=list(clicks), answers=[TRUE] * 9)
    edit = script.run(rounds=2, click_turns=5).history[1].edit
    assert (len(edit.drafts), edit.ended) == (count, ended)


def test_the_trajectory_holds_what_lost_beside_what_won():
    state = bench(up_to(60), HOLED, clicks=[click(68), Stop("Done.")], answers=[up_to(60)]).run()
    path = Trajectory.of(state)
    assert [(each.source, each.kept) for each in path.candidates] == [("poor", False), ("start", True)]
    assert path.candidates[0].quality == dice(blob(radius=8) > 0, TRUE > 0)
    direct, clicked = path.edits
    assert (direct.kept, clicked.kept, clicked.correction.by_clicks) == (None, None, True)
    assert np.array_equal(direct.before.unpacked(), up_to(60) > 0)
    assert np.array_equal(direct.steps[0].mask.unpacked(), HOLED > 0)
    assert direct.quality_before == path.candidates[1].quality
    assert [check.passed for check in direct.steps[0].checks][:2] == [True, False]
    assert len(direct.before.bits) < 300
