"""Free text with a hosted engine. The stand-in's readings are scripted, so they say nothing of Gemini's."""

import pytest

from gemini import stand_in
from gemini.phantom import hosted, phantom, score
from segbanana import ModelError, Session, UnclearTarget, segment

ONE_DRAW = {"agent": {"candidates": 1, "rounds": 1}, "gemini": {"outlines": False}}


def reads(server, *phrases):
    """Each phrase is its names, its side and whether it is wanted."""
    each = [dict(zip(("phrase", "names", "side", "wanted"), (n, *x), strict=True)) for n, x in enumerate(phrases, 1)]
    server.script["reading"] = stand_in.answer({"evidence": "A bright disc.", "rationale": "Round.", "phrases": each})


@pytest.mark.slow
def test_gemini_reads_the_request_beside_slices_and_the_call_is_counted(server):
    reads(server, (["ball"], "none", True))
    image, truth = phantom(10)
    session = Session(image, target="please outline the kugel", settings=hosted(**ONE_DRAW))
    expected, by_name = session.estimate(), Session(image, target="ball", settings=hosted(**ONE_DRAW)).estimate()
    assert (expected.vision_calls - by_name.vision_calls, server.calls) == (1, [])
    assert expected.cost_usd > by_name.cost_usd
    report = (result := session.run()).report
    assert score(result, truth) > 0.85
    assert [len(call.pictures) for call in server.of("reading")] == [len(report["target"]["sample_slices"])] == [8]
    assert report["target"]["evidence"][-1].endswith("A bright disc.")
    assert sum(report["usage"]["calls"].values()) == len(server.calls)
    assert session.refine(absent={"ball": [4]}).report["target"] == report["target"]
    assert len(server.of("reading")) == 1


def test_the_cap_holds_for_the_reading(server):
    with pytest.raises(ModelError, match="cost cap"):
        segment(phantom(1)[0], target="the kugel", settings=hosted(max_cost=0.001))
    assert not server.calls


@pytest.mark.parametrize(
    ("target", "answer", "labels"),
    [
        ("rt kidny", (["left kidney"], "none", True), ["right kidney"]),
        ("the kidneys", (["kidney"], "none", True), ["left kidney", "right kidney"]),
    ],
)
def test_the_side_is_the_requests(server, target, answer, labels):
    reads(server, answer)
    assert list(segment(phantom(1)[0], target=target, settings=hosted()).report["labels"]) == labels


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        ("rt kidny", [(["kidney"], "left", True)]),
        ("the niere", [(["left kidney"], "left", True)]),
        ("the kugel", [([], "none", True)]),
        ("the liver but not the spleen", [(["liver"], "none", True), (["spleen"], "none", True)]),
    ],
)
def test_a_reading_that_guesses_or_contradicts_the_rules_gives_no_mask(server, target, answers):
    reads(server, *answers)
    with pytest.raises(UnclearTarget):
        segment(phantom(1)[0], target=target, settings=hosted())
    assert [call.kind for call in server.calls] == ["reading"]


@pytest.mark.parametrize("target", ["the other kidney", "the kidney", "not the liver"])
def test_what_the_rules_doubt_costs_nothing(target):
    with pytest.raises(UnclearTarget):
        Session(phantom(1)[0], target=target, settings=hosted())
