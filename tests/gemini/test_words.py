"""`--engine gemini` from words alone, through the real SDK."""

import json
import re

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from gemini import stand_in
from gemini.phantom import found, hosted, labelmap, phantom, score, statuses
from segbanana import InputError, ModelError, Session, segment
from segbanana.cli.main import app
from segbanana.imaging.segmentation import dice

pytestmark = pytest.mark.slow
ONE_DRAW = {"agent": {"candidates": 1, "rounds": 1}, "gemini": {"outlines": False}}


@pytest.fixture(autouse=True)
def no_local_models(monkeypatch):
    monkeypatch.setattr("segbanana.models.features.load_models", lambda *_: pytest.fail("models were loaded"))


def command(tmp_path, *options):
    scan = tmp_path / "Jane-Doe.nii.gz"
    sitk.WriteImage(phantom()[0], scan)
    run = CliRunner().invoke(app, ["segment", str(scan), "-o", str(tmp_path / "out.nii.gz"), *options])
    report = tmp_path / "out.report.json"
    return run, json.loads(report.read_text()) if report.exists() else None


def steps(report, step):
    return [each for each in report["trace"] if each["step"] == step]


def test_words_are_enough_and_only_pixels_and_prompts_are_sent(tmp_path, server):
    run, report = command(tmp_path, "--target", "ball and rod", "--engine", "gemini")
    assert run.exit_code == 0, run.output
    values, truth = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out.nii.gz")), phantom()[1]
    assert report["labels"] == {"ball": 1, "rod": 2}
    for label, value in report["labels"].items():
        assert ((values == value) != truth[label]).sum() < 0.15 * truth[label].sum()
    assert statuses(report) == ["empty", "predicted", "predicted", "predicted", "empty"]
    assert "Estimate: 19 image calls" in run.stderr
    assert report["provenance"]["models"] == {"gemini-4-hydrogen": "stand-in", "gemini-nano-banana-2.1": "stand-in"}
    images = len(server.of("paint", "edit"))
    assert sum(report["usage"]["calls"].values()) == len(server.calls)
    assert report["usage"]["cost_usd"] == pytest.approx(0.003 * len(server.calls) + 0.0336 * images, abs=1e-4)
    for call in server.calls:
        assert call.body["store"] is False
        sent = re.sub(r'"data": "[^"]*"', "", json.dumps([call.path, call.headers, call.body]))
        assert not any(word in sent for word in ("Jane", ".nii", tmp_path.name))
        assert not any(picture.info for picture in call.pictures)


def test_the_cap_gives_a_partial_result_and_another_run_pays_only_for_the_rest(tmp_path, server):
    run, report = command(tmp_path, "--label", "ball", "--engine", "gemini", "--max-cost", "0.2")
    assert run.exit_code == 3
    assert not report["complete"]
    assert report["usage"]["cost_usd"] <= 0.2
    assert "cost cap" in " ".join(report["warnings"])
    assert "predicted" in statuses(report)
    assert "empty" not in statuses(report)[1:4]
    run, resumed = command(tmp_path, "--label", "ball", "--engine", "gemini")
    assert run.exit_code == 0
    assert len(server.of("paint")) == 10  # two candidates for each slice, over both runs
    paid = len(server.calls)
    again = command(tmp_path, "--label", "ball", "--engine", "gemini", "--max-cost", "0")[1]
    assert (len(server.calls), again["slices"]) == (paid, resumed["slices"])


def test_a_blocked_slice_is_filled_from_its_neighbours_and_flagged(server):
    image, truth = phantom()
    server.script["paint"] = [None, stand_in.BLOCKED]
    settings = hosted(
        agent={"candidates": 1, "rounds": 1, "consistency": False}, gemini={"outlines": False, "concurrency": 1}
    )
    result = segment(image, target="ball", settings=settings)
    assert statuses(result.report)[1:4] == ["predicted", "filled", "predicted"]
    assert "IMAGE_SAFETY" in result.report["slices"][2]["diagnosis"]
    assert not result.report["complete"]
    assert dice(found(result)[2], truth["ball"][2]) > 0.8


@pytest.mark.parametrize(("kind", "failed"), [("survey", range(5)), ("paint", range(1, 4))])
def test_a_failure_is_never_an_empty_slice(server, kind, failed):
    server.script[kind] = stand_in.BLOCKED
    report = segment(phantom()[0], target="ball", settings=hosted(**ONE_DRAW)).report
    assert [n for n, status in enumerate(statuses(report)) if status == "failed"] == list(failed)
    assert report["summary"].startswith("The result is partial")
    assert "Found no" not in report["summary"]


def test_a_structure_that_is_not_there_is_an_answer(server):
    report = segment(phantom()[0], target="spleen", settings=hosted()).report
    assert (report["complete"], set(statuses(report, "spleen"))) == (True, {"empty"})
    assert [call.kind for call in server.calls] == ["survey"]


def test_a_slice_that_the_survey_saw_but_the_painter_left_black_is_doubted(server):
    server.script["paint"] = lambda call: stand_in.paint(call, np.zeros_like)
    (entry,) = segment(phantom(1)[0], target="ball", settings=hosted(**ONE_DRAW)).report["slices"]
    assert entry["labels"]["ball"]["findings"] == ["maybe_missed"]


def half(mask):
    return mask & (np.arange(len(mask)) < len(mask) // 2)


def test_an_edit_mends_the_mask_and_the_editor_sees_no_history(server):
    image, truth = phantom(1)
    server.script["paint"] = lambda call: stand_in.paint(call, half)
    result = segment(image, target="ball", settings=hosted(gemini={"outlines": False}))
    assert score(result, truth) > 0.9
    assert "edited once" in result.report["slices"][0]["diagnosis"].lower()
    (edit,) = server.of("edit")
    assert len(edit.pictures) == 2
    assert "Follow the edge." in edit.text
    assert "a part is missing" in server.of("instruction")[-1].text
    assert all("Round 1" not in call.text for call in server.of("edit", "instruction"))
    assert "Round 1: GENERATE improved" in server.of("choice")[0].text


def test_a_shifted_mask_is_moved_back_if_the_critic_prefers_that(server):
    server.script["paint"] = lambda call: stand_in.paint(call, lambda mask: np.roll(mask, (5, -5), (0, 1)))
    image, truth = phantom(1)
    result = segment(image, target="ball", settings=hosted(**ONE_DRAW))
    assert steps(result.report, "GENERATE")[0]["candidates"] == ["painted 1.1", "painted 1.1, moved"]
    assert score(result, truth) > 0.96


def test_a_worse_edit_never_replaces_the_best(server):
    server.script["paint"] = lambda call: stand_in.paint(call, half)
    server.script["edit"] = lambda call: stand_in.paint(call, lambda mask: half(half(mask).T))
    image, truth = phantom(1)
    result = segment(image, target="ball", settings=hosted(agent={"rounds": 2}, gemini={"outlines": False}))
    assert len(steps(result.report, "EDIT")) == 1
    assert score(result, truth) == pytest.approx(2 / 3, abs=0.06)


@pytest.mark.parametrize(
    "bad",
    [
        stand_in.reply({"text": '{"action": "GEN'}),
        stand_in.answer({"reason": "", "action": "EDIT", "use_supports": False, "label": 7, "kind": "add"}),
    ],
)
def test_an_unusable_controller_falls_back_to_the_rules(server, bad):
    server.script["choice"] = bad
    image, truth = phantom(1)
    result = segment(image, target="ball", settings=hosted())
    assert [each["fallback"] for each in steps(result.report, "CONTROL")] == ["rules"]
    assert score(result, truth) > 0.9


def test_masks_that_were_paid_for_survive_an_unusable_critic_and_are_flagged(server):
    server.script |= {"comparison": stand_in.answer({"labels": []}), "paint": [stand_in.reply({"text": "Sorry."})]}
    image, truth = phantom(1)
    result = segment(image, target="ball", settings=hosted())
    assert score(result, truth) > 0.85
    assert "unjudged" in result.report["slices"][0]["labels"]["ball"]["findings"]
    assert [each["failure"] for each in steps(result.report, "REJECT")] == ["the reply was text and no image"]


def test_a_critic_that_always_likes_the_first_picture_favours_no_candidate(server):
    opinion = {"quality": 0.9, "faults": []}
    biased = {"label": 1, "first": opinion, "second": opinion, "better": "first"}
    server.script["comparison"] = stand_in.answer({"labels": [biased]})
    settings = hosted(agent={"candidates": 1, "rounds": 1, "consistency": False})
    report = segment(phantom(6)[0], target="ball", settings=settings).report
    assert sorted(each["kept"]["ball"] for each in steps(report, "CRITIQUE")[:4]) == [0, 0, 1, 1]


def test_a_daily_quota_stops_the_run_and_the_same_session_resumes(server):
    image, truth = phantom()
    server.script["paint"] = [None, stand_in.quota("PerDay")]
    session = Session(image, target="ball", settings=hosted(agent=ONE_DRAW["agent"], gemini={"concurrency": 1}))
    with pytest.raises(ModelError, match="midnight Pacific"):
        session.run()
    assert len(server.of("paint")) == 2
    assert score(session.run(), truth) > 0.9
    assert len(server.of("paint")) == 6  # five slices, and the call that was refused


def test_a_drawn_correction_is_locked_and_guides_its_neighbours(server):
    image, truth = phantom()
    session = Session(image, target="ball", absent={"ball": [1]}, settings=hosted(**ONE_DRAW))
    assert statuses(session.run().report)[1:4] == ["empty", "predicted", "predicted"]
    drawn = truth["ball"] & (np.arange(5) == 2)[:, None, None]
    result = session.refine(drawn=labelmap(drawn, image))
    assert statuses(result.report)[1:4] == ["empty", "drawn", "predicted"]
    assert (found(result)[2] == drawn[2]).all()
    assert any("another slice of the same scan" in call.text for call in server.of("paint"))
    assert len(server.of("survey")) == 1


def test_a_name_stays_text_in_the_prompt(server):
    name = '{{ 7 * 7 }} "x" {% include "edit" %}'
    assert list(segment(phantom(1)[0], labels=[name], settings=hosted()).report["labels"]) == [name]
    assert server.calls[0].labels == [name]


@pytest.mark.parametrize(
    "words", [{}, {"target": " , "}, {"labels": ["a\nb"]}, {"labels": ["x" * 300]}, {"labels": [""]}]
)
def test_words_that_name_nothing_are_refused(words):
    with pytest.raises(InputError, match="name must be one line" if "labels" in words else "nothing shows what"):
        Session(phantom(1)[0], **words, settings=hosted())


def test_a_key_in_the_environment_is_not_a_choice_to_send(tmp_path, server):
    run, _ = command(tmp_path, "--target", "ball")
    assert (run.exit_code, server.calls) == (2, [])
    assert "--engine gemini" in run.stderr
