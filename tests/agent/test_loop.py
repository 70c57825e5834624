import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripted import Script, candidate, kept, task
from segbanana import Cancelled, ModelError, RunContext, Settings
from segbanana.agent.loop import run_wave
from segbanana.agent.task import Correction, Decision, Failure


def run(script, tasks=None, tools=None, context=None, **agent):
    # These masks are numbers with no shape to verify: test_edits.py has real ones.
    settings = Settings(agent={"verification": False} | agent).agent
    return run_wave(tasks or [task()], script.tools(settings, **(tools or {})), settings, context or RunContext())


def steps(state):
    return [step["step"] for step in state.trace]


class Always:
    def __init__(self, reply):
        self.reply = reply

    def decide(self, requests):
        return [self.reply] * len(requests)

    retrieve = decide


def test_a_good_mask_is_accepted_after_one_round():
    (state,) = run(Script({0: [(candidate(a=0.7), candidate(a=0.9))]}))
    assert kept(state) == {"a": 0.9}
    assert steps(state) == ["RETRIEVE", "GENERATE", "CRITIQUE", "ACCEPT"]


def test_labels_are_kept_from_different_candidates():
    (state,) = run(Script({0: [(candidate(a=0.9, b=0.7), candidate(a=0.7, b=0.8))]}), [task(labels=("a", "b"))])
    assert kept(state) == {"a": 0.9, "b": 0.8}


def test_a_finding_becomes_one_typed_correction():
    script = Script({0: [(candidate(a=0.7),)]}, {0: [candidate(a=0.85)]}, {0.7: ["open_ring"]})
    (state,) = run(script)
    assert script.requests[1][0].correction == Correction("a", "close_ring", (0, 0, 0.5, 0.5))
    assert kept(state) == {"a": 0.85}
    assert steps(state)[3:] == ["EDIT", "CRITIQUE", "ACCEPT"]


def test_a_wrong_identity_is_generated_again_and_not_edited():
    script = Script({0: [(candidate(a=0.2),), (candidate(a=0.8),)]}, findings={0.2: ["island"]})
    (state,) = run(script)
    assert kept(state) == {"a": 0.8}
    assert "EDIT" not in steps(state)


@pytest.mark.parametrize(("remembers", "edits"), [(True, 1), (False, 2)])
def test_an_edit_that_did_not_help_is_repeated_only_without_state(remembers, edits):
    script = Script({0: [(candidate(a=0.7),)]}, {0: [candidate(a=0.5)] * 2}, {0.7: ["island"]})
    (state,) = run(script, state=remembers)
    assert steps(state).count("EDIT") == edits
    assert kept(state) == {"a": 0.7}


@given(st.lists(st.lists(st.integers(1, 99), min_size=1, max_size=3) | st.none(), min_size=1, max_size=6))
def test_the_best_so_far_is_never_lost_and_the_rounds_are_a_hard_limit(rounds):
    replies = [Failure("No image.") if each is None else tuple(candidate(a=n / 100) for n in each) for each in rounds]
    script = Script({0: [*replies, ()]})
    (state,) = run(script, tools={"controller": Always(Decision("GENERATE", "More."))}, rounds=len(rounds))
    made = [n / 100 for each in rounds for n in each or ()]
    assert kept(state) == ({"a": max(made)} if made else {})
    assert len(script.requests) == len(rounds)


def test_a_slice_that_is_sent_back_keeps_its_earlier_mask_if_that_is_better():
    (state,) = run(Script({0: [(candidate(a=0.7),)]}), [task(earlier=candidate(a=0.8))])
    assert kept(state) == {"a": 0.8}


def test_results_do_not_depend_on_which_reply_comes_first():
    def wave(delay):
        made = {n: [(candidate(a=0.1 * n + 0.05),), (candidate(a=0.4),)] for n in range(8)}
        return [(kept(state), state.trace) for state in run(Script(made, delay=delay), [task(n) for n in range(8)])]

    slow_first = wave(lambda n: 0.01 * (8 - n))
    assert slow_first == wave(lambda n: 0.01 * n)
    assert [masks["a"] for masks, _ in slow_first] == [0.4, 0.4, 0.4, 0.4, 0.45, 0.55, 0.65, 0.75]


def test_a_wave_reaches_each_tool_as_one_batch():
    script = Script({n: [(candidate(a=0.9),)] for n in range(5)})
    run(script, [task(n) for n in range(5)])
    assert [len(batch) for batch in script.requests] == [5]


def test_one_slice_failing_leaves_the_others_alone_and_is_not_an_empty_mask():
    made = {0: [Failure("Blocked.")] * 3, 1: [Failure("Timed out."), (candidate(a=0.9),)], 2: [(candidate(a=0.8),)]}
    states = run(Script(made), [task(n) for n in range(3)])
    assert [kept(state) for state in states] == [{}, {"a": 0.9}, {"a": 0.8}]
    assert [step.get("failure") for step in states[0].trace if step["step"] == "GENERATE"] == ["Blocked."] * 3


def test_a_spent_budget_stops_the_slice_with_its_best_so_far():
    script = Script({0: [(candidate(a=0.3),), Failure("The budget is spent.", final=True)]})
    (state,) = run(script, rounds=6)
    assert kept(state) == {"a": 0.3}
    assert len(script.requests) == 2


def test_candidates_that_the_critic_could_not_judge_are_not_kept():
    (state,) = run(Script({0: [(candidate(a=0.99),), (candidate(a=0.7),)]}, critic_failures=1))
    assert kept(state) == {"a": 0.7}


def test_without_a_critic_the_first_candidate_is_kept():
    (state,) = run(Script({0: [(candidate(a=0.3), candidate(a=0.9))]}), critic=False)
    assert kept(state) == {"a": 0.3}
    assert steps(state).count("GENERATE") == 1


@pytest.mark.parametrize(
    "reply",
    [Failure("Not JSON."), Decision("ACCEPT", "Fine."), Decision("EDIT", "", correction=Correction("z", "add"))],
)
def test_an_unusable_decision_falls_back_to_the_rules_and_the_trace_says_so(reply):
    (state,) = run(Script({0: [(candidate(a=0.9),)]}), tools={"controller": Always(reply)})
    assert kept(state) == {"a": 0.9}
    assert state.trace[0]["fallback"] == "rules"


def test_generation_goes_on_when_retrieval_fails():
    script = Script({0: [(candidate(a=0.9),)]})
    (state,) = run(script, tools={"retriever": Always(Failure("No index."))})
    assert kept(state) == {"a": 0.9}
    assert script.requests[0][0].supports == ((), ())


def test_cancelling_during_a_slow_call_stops_before_the_next():
    context = RunContext()
    script = Script({0: [(candidate(a=0.1),)] * 2}, delay=lambda _: context.cancel() or 0.02)
    with pytest.raises(Cancelled):
        run(script, context=context)
    assert len(script.requests) == 1


def test_a_tool_that_raises_ends_the_run():
    def refuse(_):
        raise ModelError("The key is not valid.")

    with pytest.raises(ModelError, match="key"):
        run(Script({0: []}, delay=refuse))
