"""Money, privacy and faults, through the real SDK."""

import json
import threading
from pathlib import Path

import httpx
import httpx2
import numpy as np
import pytest
import requests

from gemini import stand_in
from gemini.phantom import hosted, phantom
from segbanana import Cancelled, InputError, ModelError, RunContext, Settings, segment
from segbanana.agent.task import Failure
from segbanana.engines.gemini.account import Account
from segbanana.engines.gemini.answers import Instruction
from segbanana.engines.gemini.decoder import decode, open_picture
from segbanana.engines.gemini.estimate import estimate
from segbanana.engines.gemini.faults import Transient, Unusable, classify
from segbanana.engines.gemini.pacing import Pacer, book
from segbanana.engines.gemini.pictures import legends
from segbanana.engines.gemini.prompts import Prompt
from segbanana.engines.gemini.service import Service
from segbanana.settings import load_settings
from segbanana.volume.engine import Workload

IMAGE = stand_in.reply(stand_in.image_part(b"final"))


def paint(service, samples=(0,), context=None):
    return service.each(lambda n: service.paint(Prompt("paint", "Paint.", ()), n), samples, context or RunContext())


def ask(service):
    return service.each(lambda asked: service.ask(asked, Instruction), [Prompt("ask", "Say.", ())], RunContext())[0]


def test_the_developer_api_is_asked_for_a_square_image_and_to_store_nothing(server):
    server.script["paint"] = IMAGE
    assert paint(Service(hosted())) == [b"final"]
    (call,) = server.calls
    assert call.path.endswith("/v1beta/models/gemini-nano-banana-2.1:generateContent")
    assert call.body["store"] is False
    assert call.body["generationConfig"]["imageConfig"] == {"aspectRatio": "1:1", "imageSize": "1K"}
    assert not {"temperature", "seed", "candidateCount"} & set(call.body["generationConfig"])


def test_vertex_is_asked_in_its_own_form(server, monkeypatch):
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", "true")
    server.script["paint"] = IMAGE
    service = Service(hosted())
    assert (paint(service), ask(service).instruction) == ([b"final"], "Follow the edge.")
    assert server.calls[0].path.endswith("/v1beta1/publishers/google/models/gemini-nano-banana-2.1:generateContent")
    assert "store" not in server.calls[0].body


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "maybe_billed"),
    [
        (stand_in.quota("PerMinute"), False),
        (stand_in.error(500), False),
        (stand_in.error(503), False),
        ((502, b"<html>Bad gateway</html>"), False),
        ((200, b'{"candid'), True),
        (stand_in.DROP, True),
    ],
)
def test_a_passing_fault_is_retried(server, fault, maybe_billed):
    server.script["paint"] = [fault, fault, IMAGE]
    service = Service(hosted())
    assert paint(service) == [b"final"]
    usage = service.ledger.usage()
    assert (usage["retries"], usage["unconfirmed_usd"] > 0) == (2, maybe_billed)


def test_a_call_that_keeps_timing_out_fails_its_own_request(server):
    server.script["paint"] = stand_in.HANG
    service = Service(hosted(gemini={"timeout_s": 0.2, "attempts": 2}))
    assert paint(service) == [Failure("the call timed out")]
    assert service.ledger.usage()["retries"] == 1


def test_an_outage_is_not_waited_out_on_every_request(server):
    server.script["paint"] = stand_in.error(503)
    failures = paint(Service(hosted(gemini={"attempts": 1, "concurrency": 1})), range(40))
    assert (len(server.calls), failures[-1]) == (16, Failure("the service has stopped answering", final=True))


def test_waits_double_and_the_servers_own_delay_is_obeyed(server, monkeypatch):
    server.script["paint"] = [stand_in.error(503)] * 3 + [stand_in.quota("PerMinute", "37s"), IMAGE]
    service, waits = Service(hosted(gemini={"backoff_s": 1.0})), []
    monkeypatch.setattr(service, "_sleep", waits.append)
    assert paint(service) == [b"final"]
    assert [int(wait) for wait in waits if wait] == [1, 2, 4, 37]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (stand_in.BAD_KEY, "GEMINI_API_KEY"),
        (stand_in.error(401), "GEMINI_API_KEY"),
        (stand_in.error(403, "Consumer 'api_key:dummy' has been suspended."), "billing"),
        (stand_in.error(403, "The key dummy may not use this gateway."), "billing"),
        (stand_in.error(404), "gemini.painter"),
        (stand_in.error(400, "Unknown field."), "doctor"),
        (stand_in.quota("PerDay", "1s"), "midnight Pacific"),
        (stand_in.quota("PerMinute", message="Quota exceeded, limit: 0"), "billing"),
        (stand_in.reply(finish="PUP_LIMITED_DISABLED"), "restricted"),
    ],
)
def test_a_lasting_fault_stops_at_once_with_its_remedy(server, fault, remedy):
    server.script["paint"] = fault
    with pytest.raises(ModelError, match=remedy) as raised:
        paint(Service(hosted(gemini={"concurrency": 1})), range(5))
    assert len(server.calls) == 1
    assert "dummy" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (stand_in.BLOCKED, "blocked: IMAGE_SAFETY"),
        (stand_in.reply(finish="IMAGE_RECITATION"), "blocked: IMAGE_RECITATION"),
        (stand_in.reply(finish="CONTINUATION"), "cut short"),
        (stand_in.reply({"text": "I cannot help with that."}), "text and no image"),
        (stand_in.reply(stand_in.image_part(b"draft", thought=True)), "no image"),
    ],
)
def test_a_reply_without_an_image_gives_its_reason_and_is_not_cached(server, given, reason):
    server.script["paint"] = [given, IMAGE]
    service = Service(hosted())
    assert reason in paint(service)[0].reason
    assert paint(service) == [b"final"]


def test_drafts_are_passed_over_and_not_billed(server):
    draft = stand_in.image_part(b"draft", thought=True)
    server.script["paint"] = stand_in.reply(draft, stand_in.image_part(b"final"), draft)
    service = Service(hosted())
    assert paint(service) == [b"final"]
    assert service.ledger.usage()["images"] == 1


def test_draws_of_one_request_differ_and_each_is_paid_for_once(server):
    server.script["paint"] = [stand_in.reply(stand_in.image_part(content)) for content in (b"one", b"two")]
    first, later = paint(Service(hosted()), (0, 1)), Service(hosted())
    assert sorted(first) == [b"one", b"two"]
    assert paint(later, (0, 1)) == first
    assert (len(server.calls), later.ledger.usage()["cost_usd"]) == (2, 0)
    assert later.versions == {("gemini-nano-banana-2.1", "stand-in")}


@pytest.mark.parametrize("images", [1, 3])
def test_calls_in_flight_cannot_pass_the_cap_together(server, images):
    server.script["paint"], server.latency_s = stand_in.reply(*[stand_in.image_part(b"final")] * images), 0.05
    service = Service(hosted(max_cost=0.3))
    failures = [each for each in paint(service, range(20)) if isinstance(each, Failure)]
    assert 0.3 - 0.11 < service.ledger.usage()["cost_usd"] <= 0.3
    assert len(failures) == 20 - len(server.calls)
    assert all(each.final for each in failures)


def test_eight_calls_are_in_flight_at_once(server):
    together = threading.Barrier(8, timeout=30)
    server.script["paint"] = lambda call: (together.wait(), IMAGE)[1]
    assert paint(Service(hosted(gemini={"attempts": 1})), range(16)) == [b"final"] * 16


def test_the_rate_limit_moves_calls_to_the_next_minute(monkeypatch):
    pacer = Pacer(2)
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: 100.0)
        assert [pacer.book() for _ in range(5)] == [0, 0, 60, 60, 120]


def test_cancelling_does_not_wait_for_a_slow_call(server):
    context = RunContext()
    server.script["paint"] = lambda call: (context.cancel(), stand_in.HANG)[1]
    with pytest.raises(Cancelled):
        paint(Service(hosted(gemini={"concurrency": 1})), range(3), context)
    assert len(server.calls) == 1


def test_a_missing_key_is_explained(server, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    with pytest.raises(InputError, match="GEMINI_API_KEY"):
        segment(phantom(1)[0], target="ball", settings=hosted())


def test_a_model_without_a_price_is_refused():
    with pytest.raises(InputError, match=r"gemini\.prices"):
        Service(hosted(gemini={"painter": "gemini-next"}))


@pytest.mark.parametrize("site", ["allow_hosted = false", "allow_hosted = fals", 'allow_hosted = "no"', None])
def test_a_users_settings_cannot_undo_the_sites_ban(tmp_path, monkeypatch, server, site):
    made_earlier = hosted()
    if site:
        (tmp_path / "site.toml").write_text(site)
        monkeypatch.setattr("segbanana.settings.SITE_FILE", tmp_path / "site.toml")
        monkeypatch.setenv("SEGBANANA_ALLOW_HOSTED", "1")
    else:
        monkeypatch.setenv("SEGBANANA_ALLOW_HOSTED", "0")
    config = tmp_path / "mine.toml"
    config.write_text('allow_hosted = true\nengine = "hybrid"')
    with pytest.raises(InputError, match="banned"):
        load_settings(config)
    with pytest.raises(InputError, match="banned"):
        segment(phantom(1)[0], target="ball", settings=made_earlier)
    assert not load_settings(config, engine="local").allow_hosted
    assert server.calls == []


def test_the_setting_alone_bans_too():
    with pytest.raises(InputError, match="allow_hosted"):
        Settings(engine="gemini", allow_hosted=False)


def test_the_papers_preset():
    settings = load_settings(Path("paper"), engine="gemini")
    assert (settings.gemini.painter, settings.agent.candidates, settings.agent.rounds) == (
        "gemini-3.1-flash-image",
        2,
        3,
    )


def recorded(data, name):
    exchange = json.loads((data / "gemini/http" / f"{name}.json").read_text())
    return exchange["status"], exchange["response"]


@pytest.mark.parametrize(("name", "usd"), [("image_with_text", 0.0361), ("vertex_image_jpeg", 0.0336)])
def test_a_recorded_image_is_read_priced_and_refused_as_a_mask(server, data, name, usd):
    server.script["paint"] = recorded(data, name)
    service = Service(hosted())
    (content,) = paint(service)
    assert min(open_picture(content).size) >= 768
    assert service.ledger.usage()["cost_usd"] == usd
    with pytest.raises(Unusable, match="anatomy"):
        decode(content, legends(["ball"])[0], np.indices((96, 96)).sum(axis=0).astype(np.uint8), 112)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("max_tokens_no_parts", "MAX_TOKENS"), ("safety_empty_content", "SAFETY"), ("structured_json", "not the JSON")],
)
def test_a_recorded_reply_that_cannot_be_used_gives_its_reason(server, data, name, reason):
    server.script["instruction"] = recorded(data, name)
    assert reason in ask(Service(hosted())).reason


@pytest.mark.parametrize(
    ("error", "maybe_billed"),
    [
        (httpx.ConnectError("refused"), False),
        (httpx2.ConnectError("refused"), False),
        (requests.ConnectTimeout(), False),
        (httpx.ReadTimeout("late"), True),
        (requests.ConnectionError("reset"), True),
    ],
)
def test_network_faults_are_known_from_every_library_that_the_sdk_can_use(error, maybe_billed):
    fault = classify(error, "a model")
    assert (type(fault), fault.maybe_billed) == (Transient, maybe_billed)


def test_a_schema_has_no_default(server):
    ask(Service(hosted()))
    schema = json.dumps(server.calls[0].body["generationConfig"]["responseJsonSchema"])
    assert ("keep" in schema, "default" in schema) == (True, False)


@pytest.mark.slow
def test_an_empty_reply_is_asked_again_and_costs_nothing(server):
    replies = iter([(200, {}), IMAGE])
    server.script["paint"] = lambda _: next(replies)
    assert paint(service := Service(hosted())) == [b"final"]
    assert [service.ledger.usage()[key] for key in ("retries", "unconfirmed_usd")] == [1, 0]


def test_a_batchs_workers_share_one_rate_limit(tmp_path):
    waits = [book("here", "a model", 2, Account(tmp_path, 1)) for _ in range(3)]
    assert (waits[:2], waits[2] > 30) == ([0, 0], True)


@pytest.mark.parametrize("part", ["clicking", "verification"])
def test_the_estimate_counts_the_calls_of_edits(part):
    whole, without = (estimate(Settings(agent={part: on}), Workload(20, [True], False)) for on in (True, False))
    assert (whole.vision_calls > without.vision_calls, whole.cost_usd > without.cost_usd) == (True, True)
