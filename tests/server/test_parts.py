"""Rules that depend on time, under a clock of the test's own."""

import threading

import pytest

from segbanana.datasets.datastore import names_by_value
from segbanana.errors import InputError
from segbanana.language.names import exact_label
from segbanana.server import holds, jobs
from segbanana.server.policy import Policy
from segbanana.server.replies import Refusal, as_refusal
from server.live import until


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def queue(clock):
    return jobs.Jobs(lambda error: as_refusal(error, ()), clock=clock)


def test_a_result_expires():
    waiting = queue(clock := Clock())
    job = waiting.submit(jobs.Job("owner", lambda _: "masks"))
    job.ended.wait()
    assert waiting.find(job.id, "owner").result == "masks"
    clock.now += jobs.KEPT_SECONDS
    with pytest.raises(Refusal, match="expired"):
        waiting.find(job.id, "owner")


def test_idle_work_gives_way_to_any_job_and_then_starts_again(monkeypatch):
    monkeypatch.setattr(jobs, "_IDLE_SECONDS", 0.01)
    waiting, starts = queue(Clock()), []

    def chore(context):
        starts.append(context)
        while len(starts) == 1:
            context.check()

    waiting.when_idle(chore)
    until(lambda: starts, "the idle work")
    assert waiting.wait(waiting.submit(jobs.Job("owner", lambda _: "masks", yields=True))) == "masks"
    until(lambda: len(starts) == 2 and waiting._chore is None, "its second start and its end")


def test_idle_work_that_was_asked_for_goes_first_and_displaces_no_other(monkeypatch):
    monkeypatch.setattr(jobs, "_IDLE_SECONDS", 3600)
    waiting, done = queue(Clock()), []
    waiting.when_idle(lambda _: done.append("calibrating"))
    waiting.when_idle(lambda _: done.append("training"), "training", at_once=True)
    assert until(lambda: done, "the work that was asked for") == ["training"]
    monkeypatch.setattr(jobs, "_IDLE_SECONDS", 0.01)
    waiting.wait(waiting.submit(jobs.Job("owner", id)))
    until(lambda: done == ["training", "calibrating"], "the other")


def test_time_left_leaves_out_the_loading_of_the_models():
    waiting, seen = queue(clock := Clock()), threading.Event()

    def work(context):
        for clock.now, fraction in [(0, 0), (100, 0.1), (120, 0.3)]:
            context.report("Segmenting", fraction)
        seen.wait()

    job = waiting.submit(jobs.Job("owner", work))
    assert until(lambda: waiting.describe(job)["seconds_left"], "an estimate") == 70
    seen.set()


def test_a_crash_fails_one_job_without_its_details_and_the_next_runs():
    waiting = queue(Clock())
    with pytest.raises(Refusal, match=r"^SegBanana failed with KeyError\. The server's log says where\.$"):
        waiting.wait(waiting.submit(jobs.Job("owner", lambda _: {}["private"])))
    assert waiting.wait(waiting.submit(jobs.Job("owner", lambda _: 1))) == 1


def test_a_hold_lapses_unless_it_is_renewed():
    held = holds.Holds(clock := Clock())
    assert [held.take("ab", user) for user in "xyz"] == ["a", "b", None]
    clock.now += holds.HELD_SECONDS - 1
    held.hold("a", "x")
    held.hold("b", "z")
    clock.now += 1
    assert held.take("ab", "z") == "b"


def test_skipping_goes_through_every_case_and_frees_the_last():
    held = holds.Holds()
    assert [held.take("abc", "x") for _ in range(4)] == list("abca")
    assert held.take("abc", "y") == "b"


def test_people_without_a_name_never_share_a_case():
    held = holds.Holds()
    assert [held.take("ab", holds.ANONYMOUS) for _ in range(3)] == ["a", "b", None]


def test_a_request_may_lower_the_budget_and_choose_among_the_allowed_engines():
    policy = Policy.of(None, ["hybrid"], 2.0)
    assert (policy.chosen(None, None).engine, policy.chosen("hybrid", None).max_cost) == ("local", 2)
    assert policy.chosen("hybrid", 0.5).max_cost == 0.5
    for engine, cost in [("gemini", None), ("hybrid", 2.5)]:
        with pytest.raises(Refusal):
            policy.chosen(engine, cost)


def test_a_sites_ban_stops_an_operator_too(monkeypatch):
    monkeypatch.setenv("SEGBANANA_ALLOW_HOSTED", "0")
    with pytest.raises(InputError, match="banned"):
        Policy.of(None, ["gemini"])


def test_idx_names_the_values_only_where_list_order_cannot():
    info = {"label_info": [{"name": "liver", "idx": 2}, {"name": "spleen", "idx": 3}]}
    assert names_by_value(info, [1, 2]) == {1: "liver", 2: "spleen"}
    assert names_by_value(info, [2, 3]) == {2: "liver", 3: "spleen"}


def test_a_client_reads_fields_for_flags_but_its_own_words_as_they_were():
    with pytest.raises(InputError, match=r"^--label: no support") as caught:
        exact_label("a --box", ["liver"], "--label")
    assert str(as_refusal(caught.value, ())).startswith(
        'label: no support, model or drawn slice has a label "a --box".'
    )
