"""When the server trains, on what, and what it keeps. The network and the scores are stand-ins."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("monailabel")

from phantoms import only, patient, support, supports
from segbanana.context import RunContext
from segbanana.datasets.case import Coverage
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import Cancelled, InputError, ModelError
from segbanana.imaging.identity import scan_id
from segbanana.models.fitted.folder import MANIFEST, FittedModel, read_model, write_model
from segbanana.models.fitted.manifest import LearntLabel, Manifest, SeenCase
from segbanana.models.fitted.plan import Channel, Plan
from segbanana.server.datastore import FINAL, StudyDatastore
from segbanana.server.learning.scoring import dice_by_label
from segbanana.server.learning.split import MOST_HELD_OUT, choose_held_out, divided
from segbanana.server.messages import Order
from segbanana.server.policy import Policy
from segbanana.server.replies import Refusal
from segbanana.server.service import Run, Service
from segbanana.server.study import Study
from segbanana.server.submitting import submit
from segbanana.server.web.model_routes import model, roll_back
from segbanana.session.result import Result
from segbanana.session.session import Session
from segbanana.settings import Settings
from server.studies import write_phantoms

PLAN = Plan(
    plane="axial",
    as_acquired=False,
    spacing=1.5,
    context_mm=0,
    patch=64,
    mirror=(False, False, False),
    degrees=0,
    channels=(Channel(name="MR"),),
    colour=False,
)


class Bench:
    """A service whose idle time passes only when the test says so."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.models = write_phantoms(folder, range(10)), folder / "studies/segbanana/models"
        self.trainings, self.tests, self.sessions = [], [], []
        self.dice, self.during = {None: 0.8}, []
        """By model, 0.9 unless given; and what happens two minutes into each of the next trainings."""
        monkeypatch.setattr("segbanana.server.learning.trainer.train", self._train)
        monkeypatch.setattr("segbanana.server.learning.trainer.dice_by_label", self._score)
        monkeypatch.setattr("segbanana.server.service.calibrate_like", lambda *_, **__: None)
        monkeypatch.setattr("segbanana.server.reviews.Reviews.doubts", lambda *_: [])
        monkeypatch.setattr("segbanana.server.reviews.Reviews.ran", lambda *_: None)
        monkeypatch.setattr(Session, "run", lambda session, _: self._run(session))
        self.restart()

    def restart(self, auto_train=True):
        study = Study(StudyDatastore(self.folder / "studies"), None)
        self.service, self.chores = Service(study, Policy.of(None, auto_train=auto_train)), {}
        self.service.jobs.when_idle = lambda work, name="", **_: self.chores.update({name: work})
        self.trainer = self.service.trainer
        self.trainer.consider()

    def label(self, *seeds):
        for seed in seeds:
            submit(self.service, f"p{seed}", self.folder / f"truth/p{seed}.seg.nrrd", "reader")
        self.trainer.consider()
        return self

    def idle(self):
        while self.chores:
            self.chores.popitem()[1](RunContext())
        return self.told()

    def told(self):
        return model(self.service, "reader")

    def job(self, case="p9"):
        """The name of its model, and its warnings."""
        run = Run(Order(), self.service.study.image(case), case)
        report = self.service.jobs.wait(self.service.start(run, "reader", lambda result: result.report, session="mine"))
        return getattr(self.sessions[-1]._model, "name", None), report["warnings"]

    def _run(self, session):
        self.sessions.append(session)
        return Result(session.volume, None, {"warnings": []}, ())

    def _train(self, lessons, *, output, unlabelled, minutes, context, **_):
        before = read_model(output).manifest if (output / MANIFEST).exists() else None
        seen = {case.scan: case for case in (before.cases if before else ())}
        for name, read in unlabelled:
            try:
                seen.setdefault(scan := scan_id(read().voxels), SeenCase(id=name, scan=scan))
            except InputError:
                continue
        for case in lessons.cases:
            seen[scan] = SeenCase(id=case.id, scan=(scan := scan_id(case.volume.voxels)), digest=case.digest)
        self.trainings.append(SimpleNamespace(minutes=minutes, goes_on=bool(before)))

        def save(minutes, finished):
            manifest = Manifest(
                segbanana="",
                plan=PLAN,
                labels=[LearntLabel(name=label.name, value=label.value) for label in lessons.labels],
                cases=tuple(seen.values()),
                encoder={},
                seconds=(before.seconds if before else 0) + 60 * minutes,
                finished=finished,
            )
            write_model(output, FittedModel.of(output.name, manifest, output.name.encode()))

        if self.during:
            save(2, False)
            self.during.pop(0)(context)
            context.check()
        save(minutes, True)
        return SimpleNamespace(warnings=(f"{self.folder / 'studies/x.nrrd'} was left out.",))

    def _score(self, case, lessons, fitted, *_):
        assert case.id not in [each.id for each in (*lessons.cases, *(fitted.manifest.cases if fitted else ()))]
        self.tests.append((case.id, name := fitted and fitted.name))
        return {"bright": self.dice.get(name, 0.9)}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)


def test_the_first_model_needs_three_cases_and_is_compared_with_the_supports_alone(bench):
    told = bench.label(0, 1).idle()
    assert (told["model"], told["training"], bench.trainings) == (None, None, [])
    assert told["warnings"] == ["Training needs 3 labelled scans, and the study has 2. Submit more."]
    told = bench.label(2).idle()
    kept, (held_out,) = told["model"], told["model"]["held_out"]
    assert bench.tests == [(held_out, "model-1"), (held_out, None)]
    assert (kept["dice"]["mean"], kept["replaced"], kept["replaced_dice"]["mean"]) == (0.9, None, 0.8)
    assert sorted([held_out, *kept["labelled"]]) == ["p0", "p1", "p2"]
    assert 0 < len(kept["unlabelled"]) < 7
    assert not told["warnings"] and told["training"]["details"][0] == "x.nrrd was left out."


def test_the_test_keeps_its_cases_and_grows_by_scans_that_were_spared(bench):
    first = bench.label(0, 1, 2).idle()["model"]
    second = bench.label(*range(3, 10)).idle()["model"]
    assert (second["name"], second["replaced"], bench.trainings[-1].goes_on) == ("model-2", "model-1", True)
    assert len(second["held_out"]) == 2 and set(first["held_out"]) < set(second["held_out"])
    assert not set(second["held_out"]) & {*first["labelled"], *first["unlabelled"]}


@pytest.mark.parametrize("dice", [0.9, 0.7])
def test_unchanged_labels_are_trained_on_once_whatever_came_of_it(bench, dice):
    bench.dice["model-1"] = dice
    told = bench.label(0, 1, 2).idle()
    assert bool(told["model"]) == (dice > 0.8) == (bench.models / "model-1").exists()
    bench.label(1).idle()
    bench.restart()
    assert (bench.idle(), len(bench.trainings)) == (told, 1)


def test_a_worse_model_is_dropped_and_an_equal_one_kept(bench):
    bench.dice["model-2"] = 0.89
    bench.label(0, 1, 2).idle()
    told = bench.label(3).idle()
    assert told["model"]["name"] == "model-1"
    assert "not kept" in told["training"]["details"][-1] and "0.890, against 0.900" in told["training"]["details"][-1]
    assert bench.label(4).idle()["model"]["name"] == "model-3"
    assert bench.label(5).idle()["previous"] == "model-3"
    assert sorted(path.name for path in bench.models.iterdir()) == ["model-3", "model-4", "state.json"]


def test_after_a_job_and_a_restart_training_goes_on_for_the_time_that_is_left(bench):
    bench.label(0, 1, 2).idle()
    bench.during = [RunContext.cancel] * 2
    for _ in range(2):
        with pytest.raises(Cancelled):
            bench.label(3).idle()
        bench.restart()
        assert (bench.told()["training"]["status"], bench.job()[0]) == ("RUNNING", "model-1")
    assert bench.idle()["model"]["name"] == "model-2"
    assert [each.minutes for each in bench.trainings] == [10, 10, 8, 6]


def test_an_interrupted_comparison_repeats_neither_the_training_nor_a_finished_case(bench, monkeypatch):
    def score(*arguments):
        if len(bench.tests) == 2:
            bench.tests.append("a job")
            raise Cancelled
        return bench._score(*arguments)

    monkeypatch.setattr("segbanana.server.learning.trainer.dice_by_label", score)
    with pytest.raises(Cancelled):
        bench.label(*range(6)).idle()
    bench.restart()
    assert len(bench.idle()["model"]["held_out"]) == 2
    assert (len(bench.trainings), len(bench.tests)) == (1, 5)


def test_a_label_that_comes_during_training_is_trained_on_afterwards(bench):
    bench.during = [lambda _: bench.label(3)]
    assert "p3" in bench.label(0, 1, 2).idle()["model"]["labelled"]


def test_a_stopped_training_rests_until_it_is_asked_for(bench):
    bench.during = [lambda _: bench.trainer.stop()]
    with pytest.raises(Cancelled):
        bench.label(0, 1, 2).idle()
    bench.restart()
    assert bench.idle()["training"]["status"] == "STOPPED"
    bench.trainer.start(5)
    assert (bench.idle()["model"]["name"], [each.minutes for each in bench.trainings]) == ("model-1", [10, 3])


def test_without_auto_train_only_what_was_asked_for_runs(bench):
    bench.during = [RunContext.cancel]
    with pytest.raises(Cancelled):
        bench.label(0, 1, 2).idle()
    bench.restart(auto_train=False)
    assert bench.label(3).idle()["training"]["status"] == "STOPPED"
    bench.trainer.start(None)
    bench.restart(auto_train=False)
    assert (bench.idle()["model"]["name"], len(bench.trainings)) == ("model-1", 2)


def test_a_failure_is_told_without_paths_and_is_not_repeated(bench):
    def fail(_):
        raise ModelError(f"{bench.models}: it cannot be written.")

    bench.during = [fail]
    training = bench.label(0, 1, 2).idle()["training"]
    assert (training["status"], training["details"]) == ("ERROR", ["segbanana/models: it cannot be written."])
    bench.restart()
    assert (bench.idle()["training"], len(bench.trainings)) == (training, 1)


def test_no_model_is_made_that_could_not_be_tested(bench):
    (held_out,) = bench.label(0, 1, 2).idle()["model"]["held_out"]
    bench.service.study.datastore.remove_label(held_out, FINAL)
    told = bench.label(int(bench.told()["model"]["unlabelled"][0][1:])).idle()
    assert "No labelled case can test" in told["warnings"][0] and len(bench.trainings) == 1


def test_an_unlabelled_copy_of_a_held_out_scan_is_not_learnt_from(bench):
    for seed in range(3):
        for copy in "abc":
            shutil.copy(bench.folder / f"studies/p{seed}.nrrd", bench.folder / f"studies/p{seed}{copy}.nrrd")
    kept = bench.label(0, 1, 2).idle()["model"]
    assert not [case for case in kept["unlabelled"] if case.startswith(kept["held_out"][0])]


def test_going_back_ends_with_no_model_and_a_session_follows_each_change(bench):
    bench.label(0, 1, 2, 3).idle()
    bench.trainer.start(None)
    assert [bench.job()[0], bench.idle()["previous"], bench.job()[0], bench.job()[0]] == [
        *["model-1"] * 2,
        *["model-2"] * 2,
    ]
    assert bench.sessions[0] is not bench.sessions[1] is bench.sessions[2]
    bench.during = [lambda _: roll_back(bench.service, "operator")]
    bench.trainer.start(None)
    with pytest.raises(Cancelled):
        bench.idle()
    assert sorted(path.name for path in bench.models.iterdir()) == ["model-1", "state.json"]
    bench.restart()
    assert (bench.idle()["model"]["name"], bench.job()[0]) == ("model-1", "model-1")
    assert (roll_back(bench.service, "operator")["model"], bench.job()[0]) == (None, None)
    with pytest.raises(Refusal, match="no model to go back from"):
        roll_back(bench.service, "operator")


@pytest.mark.parametrize("pattern", ["weights-*", MANIFEST])
def test_a_damaged_model_gives_way_to_the_one_before_or_to_the_supports(bench, pattern):
    bench.label(0, 1, 2).idle()
    bench.label(3).idle()
    for damaged, used in [("model-2", "model-1"), ("model-1", None)]:
        (path,) = (bench.models / damaged).glob(pattern)
        path.write_bytes(path.read_bytes().replace(b"model-", b"").replace(b"bright", b"light"))
        bench.restart()
        name, warnings = bench.job()
        assert name == used and f"{damaged} is damaged" in warnings[-1]
    bench.trainer.start(None)
    assert (bench.idle()["warnings"], bench.job()) == ([], ("model-3", []))


@pytest.mark.parametrize("content", ["{", json.dumps({"format": 2})])
def test_a_record_that_cannot_be_read_stops_no_job_and_is_left_as_it_is(bench, content):
    bench.label(0, 1, 2).idle()
    (bench.models / "state.json").write_text(content)
    bench.restart()
    name, (warning,) = bench.job()
    assert name is None and bench.label(3).idle()["warnings"] == [warning]
    with pytest.raises(Refusal, match="damaged or from a newer"):
        bench.trainer.start(None)
    assert (bench.models / "state.json").read_text() == content and read_model(bench.models / "model-1")


def test_a_model_is_left_out_of_a_job_that_it_does_not_suit(bench):
    bench.label(0, 1, 2).idle()
    scan = bench.folder / "studies/p9.nrrd"
    scan.write_bytes(scan.read_bytes().replace(b"1.5,", b"0.01,"))
    name, (warning,) = bench.job()
    assert name is None and "model-1 was not used" in warning
    for path in bench.folder.glob("studies/labels/final/*"):
        path.write_bytes(path.read_bytes().replace(b"dark", b"dusk"))
    name, warnings = bench.job("p8")
    assert name is None and "no longer has dark" in warnings[-1]


@pytest.mark.parametrize(("count", "expected"), [(3, 1), (5, 1), (6, 2), (40, MOST_HELD_OUT)])
def test_one_case_in_five_is_held_out(count, expected):
    assert len(choose_held_out(supports(*range(count)), None, ())) == expected


def test_a_labels_only_case_is_never_held_out_and_copies_go_together():
    rare = support(*patient(0))
    cases = [support(*patient(seed, organs=["bright"])) for seed in (1, 2)]
    cases = SupportSet.of([rare, *cases, *(replace(case, id=f"copy of {case.id}") for case in cases)])
    lessons, tests = divided(cases, choose_held_out(cases, None, [scan_id(rare.volume.voxels)]))
    assert rare.id in [case.id for case in lessons.cases]
    assert [case.id for case in tests] == [f"copy of {tests[1].id}", tests[1].id]


def test_a_partly_labelled_case_is_scored_only_where_it_is_labelled(monkeypatch):
    volume, truth = patient(0)
    case = support(volume, only(truth, [2], ["bright"]), {"bright": Coverage(2, frozenset({2}))})
    assert not np.array_equal(case.segmentation.masks["bright"].full(), truth.masks["bright"].full())
    monkeypatch.setattr(Session, "run", lambda *_: SimpleNamespace(segmentation=truth))
    assert dice_by_label(case, supports(1), None, Settings(), RunContext()) == {"bright": 1}
