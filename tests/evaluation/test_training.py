"""`evaluate --train`."""

import shutil
import tempfile
from pathlib import Path

import pytest

from evaluation.test_command import EVALUATE, evaluate, folder, record, stand_in, write_cases  # noqa: F401 (fixtures)
from phantoms import patient, supports
from segbanana.evaluation import trained
from segbanana.evaluation.folds import plan_folds
from segbanana.evaluation.trained import MOST_FOLDS, plan_trials
from segbanana.models.fitted.known import known_models
from segbanana.training.training import Trained

BY_PATIENT = "--patient-pattern '^[^_]+'"


def unlabelled(**seeds):
    return [(name, lambda seed=seed: patient(seed)[0]) for name, seed in seeds.items()]


def ids(cases):
    return {case.id for case in cases}


def test_patients_are_dealt_into_five_folds_and_none_meets_its_own_scans():
    cases = supports(*range(1, 9))
    patients = {case.id: case.id for case in cases.cases} | {"patient 2": "patient 1"}
    patients |= {"later": "patient 3", "copy": "misnamed", "with the copy": "misnamed", "stranger": "nobody"}
    scans = unlabelled(later=20, copy=4, stranger=21, **{"with the copy": 22, "patient 5": 23})
    plan = plan_folds(cases, patients=patients, most_groups=MOST_FOLDS)
    trials = plan_trials(plan, cases, scans, patients)
    tested = [ids(fold.query for fold in trial.folds) for trial in trials]
    assert [sorted(name[-1] for name in each) for each in tested] == [["1", "2", "7"], ["3", "8"], ["4"], ["5"], ["6"]]
    for trial, own in zip(trials, tested, strict=True):
        assert [ids(fold.supports.cases) for fold in trial.folds] == [ids(cases.cases) - own] * len(own)
        assert dict(trial.unlabelled).keys() == dict(scans).keys() - set(trial.withheld)
    assert [trial.withheld for trial in trials] == [(), ("later",), ("copy", "with the copy"), ("patient 5",), ()]
    assert not plan.leave_one_out


def test_queries_share_a_model_unless_their_patient_is_among_the_supports():
    cases = supports(1, 2)
    plan = plan_folds(cases, supports(2, *range(3, 9)), most_groups=MOST_FOLDS)
    trials = plan_trials(plan, cases, unlabelled(copy=5), {})
    found = [(len(each.folds), ids(each.folds[0].supports.cases), each.withheld) for each in trials]
    assert found == [(1, {"patient 1"}, ()), (6, {"patient 1", "patient 2"}, ("copy",))]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--steps 0", "--steps is for training"),
        ("--unlabelled cases", "--unlabelled is for training"),
        ("--model-alone", "--model-alone is for training"),
        ("--train --steps 2 --minutes 1", "Give one"),
        ("--train --unlabelled nowhere", "no such folder"),
        ("--train --unlabelled more --patients patients.csv", "no patient for p3_a"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(arguments, cause):
    write_cases("more", {"p3_a": 5})
    Path("patients.csv").write_text("case,patient\np1_a,1\np1_b,1\np2_a,2\n")
    done = evaluate(f"{EVALUATE} {arguments}")
    assert (done.exit_code, cause in done.stderr, Path("out").exists()) == (2, True, False)


@pytest.mark.slow
def test_each_model_is_scored_with_its_own_supports_and_only_when_asked(stand_in, model, monkeypatch):  # noqa: F811
    calls = []

    def train(cases, *, output, unlabelled, minutes, seed, **_):
        calls.append((ids(cases.cases), list(dict(unlabelled)), minutes, seed))
        return Trained(shutil.copytree(model, output, dirs_exist_ok=True), 1, {}, ("A scan was left out.",))

    monkeypatch.setattr(trained, "train", train)
    assert (evaluate(EVALUATE).exit_code, calls, "training" in record()) == (0, [], False)
    stand_in.calls.clear()
    write_cases("more", {"p1_c": 5, "p3_a": 6})
    done = evaluate(f"{EVALUATE} {BY_PATIENT} --overwrite --train --unlabelled more --minutes 4 --seed 7")
    assert done.exit_code == 0, done.stderr
    assert "2 models are to be trained. That takes about 8 min" in done.stderr
    assert calls == [({"p2_a"}, ["p3_a"], 4, 7), ({"p1_a", "p1_b"}, ["p1_c", "p3_a"], 4, 7)]
    runs = [(given["model"].name, ids(given["supports"].cases)) for _, given in stand_in.calls]
    assert runs == [("fold 1", {"p2_a"}), ("fold 1", {"p2_a"}), ("fold 2", {"p1_a", "p1_b"})]
    assert [each["tested_on"] for each in record()["training"]["models"]] == [["p1_a", "p1_b"], ["p2_a"]]
    assert record()["warnings"] == ["p1_a, p1_b, p2_a: A scan was left out."]
    assert "2 models were trained, for 4 min each." in Path("out/evaluation.html").read_text("utf-8")


@pytest.mark.slow
def test_a_real_model_is_trained_scored_alone_and_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGBANANA_CACHE", str(tmp_path / "cache"))
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_cases("queries", {"p2_b": 4})
    done = evaluate(f"{EVALUATE} {BY_PATIENT} --queries queries --train --unlabelled queries --steps 2 --model-alone")
    assert done.exit_code == 0, done.stderr
    (model,) = record()["training"]["models"]
    assert (model["steps"], model["labelled"], model["withheld"]) == (2, ["p1_a", "p1_b"], ["p2_b"])
    assert record()["provenance"]["models"] == {}
    assert (list(scratch.rglob("*.safetensors")), known_models()) == ([], ([], 0))
