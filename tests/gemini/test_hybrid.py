"""Runs that need the local models too: hybrid, Gemini with guidance, and the doctor."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from gemini import stand_in
from gemini.phantom import found, hosted, labelmap, phantom, score, statuses
from segbanana import Session, Settings, segment
from segbanana.cli.main import app
from segbanana.engines.local.ensemble import Ensemble

pytestmark = pytest.mark.slow
LEAN = {"agent": {"candidates": 1, "rounds": 1, "supports_each": 2}, "gemini": {"outlines": False}}


def middle(seed=0):
    """Three slices, all through the ball: the local models are slow."""
    image, truth = phantom(seed=seed)
    return image[:, :, 1:4], {label: mask[1:4] for label, mask in truth.items()}


@pytest.fixture(scope="module")
def supports(tmp_path_factory):
    folder, (image, truth) = tmp_path_factory.mktemp("supports"), middle(seed=1)
    for name, content in {"images": image, "labels": labelmap(truth["ball"], image)}.items():
        (folder / name).mkdir()
        sitk.WriteImage(content, folder / name / "secret-case.nii.gz")
    (folder / "dataset.json").write_text(json.dumps({"labels": {0: "background", 1: "ball"}}))
    return folder


@pytest.fixture
def weak_on_slice_1(monkeypatch):
    """The local methods disagree there: one of them, and the mask, have only a part of the ball."""
    usual = Ensemble.generate

    def spoilt(candidate):
        part = {"ball": candidate.masks["ball"] * (np.arange(112) < 48).astype(np.float32)}
        return replace(candidate, masks=part, votes={**candidate.votes, "regression": part})

    def generate(self, requests):
        made = zip(requests, usual(self, requests), strict=True)
        return [tuple(map(spoilt, each)) if request.task.index == 1 else each for request, each in made]

    monkeypatch.setattr(Ensemble, "generate", generate)


def hybrid(supports):
    image, truth = middle()
    settings = hosted("hybrid", agent=LEAN["agent"] | {"consistency": False}, gemini=LEAN["gemini"])
    result = segment(image, supports=supports, settings=settings)
    return result, found(result)[1].sum() / truth["ball"][1].sum()


def test_from_words_gemini_segments_key_slices_and_the_local_engine_the_rest(server):
    image, truth = phantom(7)
    result = segment(image, target="ball", settings=hosted("hybrid", **LEAN))
    report, spent = result.report, result.report["usage"]["hybrid"]
    assert score(result, truth) > 0.85
    assert statuses(report) == ["empty", *["predicted"] * 5, "empty"]
    assert spent["key_slices"] == [1, 3, 5]
    assert len(server.of("paint", "edit")) == spent["image_calls"] <= spent["image_budget"]
    assert "key_slice" in report["slices"][3]["labels"]["ball"]["findings"]
    assert report["slices"][3]["quality"] < 1


def test_without_a_key_slice_the_structure_is_failed_not_empty(server):
    server.script["paint"] = stand_in.BLOCKED
    report = segment(phantom()[0], target="ball", settings=hosted("hybrid", **LEAN)).report
    assert (statuses(report), report["complete"]) == (["empty", "failed", "failed", "failed", "empty"], False)


@pytest.mark.usefixtures("weak_on_slice_1")
def test_gemini_is_asked_only_where_the_critic_doubts_and_a_better_mask_wins(server, supports):
    result, covered = hybrid(supports)
    assert result.report["usage"]["hybrid"]["second_opinions"] == [1]
    assert covered == pytest.approx(1, abs=0.1)
    assert "second_opinion" in result.report["slices"][1]["labels"]["ball"]["findings"]
    (painted,) = server.of("paint")
    assert len(painted.pictures) >= 3
    assert not any("secret" in call.text for call in server.calls)


@pytest.mark.usefixtures("weak_on_slice_1")
def test_a_mask_that_measures_worse_loses_without_being_shown_to_geminis_critic(server, supports):
    server.script["paint"] = lambda call: stand_in.paint(call, np.logical_not)
    result, covered = hybrid(supports)
    assert (len(server.of("paint")), server.of("comparison")) == (1, [])
    assert covered < 0.5
    assert result.report["complete"]


@pytest.mark.usefixtures("weak_on_slice_1")
def test_a_short_budget_goes_to_the_most_doubtful_slices(server, supports, monkeypatch):
    monkeypatch.setattr("segbanana.engines.hybrid.second_opinions.DOUBT_BELOW", 1.1)  # every slice is in doubt
    monkeypatch.setattr("segbanana.engines.hybrid.engine.LEAST_SLICES", 2)
    spent = hybrid(supports)[0].report["usage"]["hybrid"]
    assert len(server.of("paint", "edit")) == len(spent["second_opinions"]) == spent["image_budget"] == 2
    assert spent["second_opinions"][0] == 1


@pytest.mark.usefixtures("weak_on_slice_1")
def test_a_bad_key_does_not_lose_the_local_result(server, supports):
    server.script["choice"] = stand_in.BAD_KEY
    result, _ = hybrid(supports)
    assert (len(server.calls), result.report["complete"]) == (1, False)
    assert "GEMINI_API_KEY" in " ".join(result.report["warnings"])
    assert statuses(result.report) == ["predicted"] * 3


def test_gemini_takes_different_supports_for_each_candidate_and_a_name_that_no_support_has(server, supports):
    image, truth = middle()
    settings = hosted(agent={"rounds": 1, "supports_each": 1}, gemini={"outlines": False})
    result = segment(image, supports=supports, target="Ball, rod", slices=(1, 1), settings=settings)
    assert result.report["labels"] == {"ball": 1, "rod": 2}
    assert all((found(result, k)[1] != mask[1]).sum() < 0.15 * mask[1].sum() for k, mask in truth.items())
    first, second = (call.pictures[1].tobytes() for call in server.of("paint") if "ball" in call.colours)
    assert first != second


def test_slices_beyond_a_failed_sweep_from_a_drawing_are_failed_not_empty(server):
    image, truth = phantom(7)
    drawn = labelmap(truth["ball"] & (np.arange(7) == 1)[:, None, None], image)
    report = segment(image, drawn=drawn, labels=["ball"], settings=hosted(max_cost=0, **LEAN)).report
    assert statuses(report) == ["failed", "drawn", *["failed"] * 5]
    assert server.calls == []


def test_hybrids_estimate_is_a_tenth_of_the_papers_way():
    image = phantom(100)[0]
    calls = [Session(image, target="ball", settings=hosted(k)).estimate().image_calls for k in ("gemini", "hybrid")]
    assert calls == [375, 37]
    assert Session(image, drawn=labelmap(phantom(100)[1]["ball"], image), settings=Settings()).estimate() is None


def test_the_doctor_sends_nothing_unless_asked(server):
    run = CliRunner().invoke(app, ["doctor"])
    assert (run.exit_code, server.calls) == (0, [])
    assert [line.split()[1] for line in run.stdout.splitlines()] == ["device", "weights", "server", "gemini"]


def test_the_doctor_tries_every_type_of_request_and_names_the_one_that_fails(server):
    server.script["edit"] = stand_in.error(404)
    run = CliRunner().invoke(app, ["doctor", "--engine", "gemini"])
    assert {call.kind for call in server.calls} == set(stand_in.USUAL)
    assert [line.split()[1] for line in run.stdout.splitlines() if line.startswith("FAILED")] == ["edit"]
    assert run.exit_code == 1


def test_the_doctor_stops_at_a_bad_key(server):
    server.script["paint"] = stand_in.BAD_KEY
    run = CliRunner().invoke(app, ["doctor", "--engine", "gemini"])
    assert (run.exit_code, len(server.calls), run.stdout.count("refused the key")) == (1, 1, 1)
