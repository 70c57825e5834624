"""Gemini places clicks for the real SAM, verifies edits and rewrites their instructions, through the real SDK."""

import numpy as np
import pytest

from gemini import stand_in
from gemini.phantom import hosted, phantom, score
from gemini.test_words import half, steps
from segbanana import ModelError, segment

pytestmark = pytest.mark.slow
BY_CLICKS = {"reason": "", "action": "EDIT", "use_supports": False, "label": 1, "kind": "add", "by_clicks": True}


def run(server, engine="gemini", **agent):
    server.script["paint"] = lambda call: stand_in.paint(call, half)
    image, truth = phantom(1)
    result = segment(image, target="ball", settings=hosted(engine, agent=agent, gemini={"outlines": False}))
    return result, score(result, truth)


def test_gemini_mends_a_mask_by_clicks_and_the_report_shows_them(server, tmp_path):
    server.script["choice"] = [stand_in.answer(BY_CLICKS)]
    result, found = run(server, "hybrid", candidates=1)
    assert found > 0.9
    click = steps(result.report, "CLICK")[0]
    assert (click["positive"], click["kept"], click["reason"]) == (True, True, "A part is missed.")
    i, j, k = click["ijk"]
    assert phantom(1)[1]["ball"][k, j, i] and i > 36
    assert server.of("edit") == []
    assert "Click 1, marked + in Picture 2" in server.of("nextclick")[1].text
    assert f"at {i},{j}: A part is missed." in result.save(tmp_path / "out.nii.gz").html.read_text()


@pytest.mark.parametrize("bad", [{"action": "positive"}, {"action": "positive", "point": [2000, 0]}, {"action": "up"}])
def test_an_unreadable_click_ends_the_edit_and_the_mask_stays(server, bad):
    server.script |= {"choice": [stand_in.answer(BY_CLICKS)], "nextclick": stand_in.answer({"reason": "", **bad})}
    result, found = run(server, rounds=2)
    assert (len(server.of("nextclick")), steps(result.report, "CLICK")) == (1, [])
    assert found == pytest.approx(2 / 3, abs=0.06)


def test_without_sams_weights_the_painter_takes_over(server, monkeypatch):
    def missing(*_):
        raise ModelError("The weights cannot be fetched.")

    monkeypatch.setattr("segbanana.models.features.load_models", missing)
    server.script["choice"] = [stand_in.answer(BY_CLICKS)] * 2
    result, found = run(server)
    assert steps(result.report, "EDIT")[0]["ended"] == "The weights cannot be fetched."
    assert found > 0.9


def test_the_instruction_is_rewritten_from_every_earlier_failure(server):
    verdict = {
        "changed": {"passed": True, "reason": "It grew."},
        "plausible": {"passed": False, "reason": "Odd {{x}}."},
    }
    server.script |= {"edit": [lambda call: stand_in.paint(call, half)], "verification": [stand_in.answer(verdict)]}
    server.script["rewrite"] = [stand_in.answer({"instruction": words}) for words in ("Second.", "Third.")]
    result, found = run(server, rounds=4, clicking=False)
    assert [each["passed"] for each in steps(result.report, "VERIFY")] == [False, False, True]
    last = server.of("rewrite")[1].text
    assert all(words in last for words in ("Follow the edge.", "hardly changed", "Second.", "Odd {{x}}."))
    assert "Third." in server.of("edit")[2].text
    assert [len(call.pictures) for call in server.of("verification")] == [3, 3]  # the first failed in pixels
    assert found > 0.9


def test_an_unusable_verifier_leaves_the_measured_verdict(server):
    server.script["verification"] = stand_in.BLOCKED
    result, found = run(server)
    assert "Measured only" in steps(result.report, "VERIFY")[0]["checks"][0]["reason"]
    assert found > 0.9


def test_a_painter_that_moved_what_was_to_stay_is_rejected(server):
    server.script["instruction"] = stand_in.answer({"instruction": "Add it.", "box_2d": [0, 500, 1000, 1000]})
    server.script["edit"] = lambda call: stand_in.paint(call, lambda mask: np.logical_xor(mask, half(mask)))
    result, _ = run(server, rounds=2)
    assert "redrew" in steps(result.report, "VERIFY")[0]["checks"][2]["reason"]
    assert server.of("verification") == []
