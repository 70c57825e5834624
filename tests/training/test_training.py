"""Real training, for a few steps, on the phantoms."""

import itertools
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from fitted import STEPS, write_supports
from imaging.scans import nibabel_image
from phantoms import only, patient, scores, support, supports
from segbanana import Cancelled, InputError, RunContext, Session, segment, train
from segbanana.cli.main import app
from segbanana.datasets.support_set import SupportSet
from segbanana.models.fitted.folder import read_model
from segbanana.training import budget, pseudo_labels, run
from segbanana.training.training import LOCK

pytestmark = pytest.mark.slow
SCAN, TRUTH = patient(0)


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


def test_a_model_is_safetensors_json_and_a_card(model):
    manifest = read_model(model).manifest
    files = {path.name for path in model.iterdir() if not path.name.startswith(".")}
    assert files == {"model.json", "README.md", manifest.weights_name}
    assert (manifest.version, manifest.steps, manifest.finished, len(manifest.held_out)) == (1, STEPS, True, 1)
    card = (model / "README.md").read_text()
    assert f"| bright | 3 | {manifest.labels[0].expected_dice:.2f} |" in card
    assert "patient 1, patient 2, patient 3" in card


def test_steps_and_a_seed_repeat(tmp_path):
    def weights(name, seed):
        return read_model(train(supports(1), output=tmp_path / name, steps=2, seed=seed).folder).weights

    assert weights("a", 0) == weights("b", 0) != weights("c", 1)


def test_minutes_end_the_run_and_progress_only_rises(tmp_path, monkeypatch):
    ticks, seen = itertools.count(), []
    monkeypatch.setattr(budget.Budget, "seconds", property(lambda _: next(ticks)))
    trained = train(supports(1), output=tmp_path, minutes=0.25, context=RunContext(lambda p: seen.append(p.fraction)))
    assert 1 < trained.steps < 15
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_an_earlier_runs_dice_stays_only_while_it_says_something(copy, monkeypatch):
    before = read_model(copy).manifest
    assert 0 < before.measured_at < STEPS
    kept = train(supports(1, 2, 3), output=copy, steps=1).expected_dice
    assert kept == {label.name: label.expected_dice for label in before.labels}
    assert f"at step {before.measured_at} of {STEPS + 1}" in (copy / "README.md").read_text()
    relabelled = shutil.copytree(copy, copy.with_name("relabelled"))
    scan, truth = patient(1)
    cases = SupportSet.of([support(scan, only(truth, range(3), list(kept)))])
    assert set(train(cases, output=relabelled, steps=1).expected_dice.values()) == {None}
    monkeypatch.setattr(run, "OUTDATED_BELOW", 0.9)
    assert set(train(supports(1, 2, 3), output=copy, steps=1).expected_dice.values()) == {None}


def test_unlabelled_scans_that_never_had_their_turn_are_counted(tmp_path):
    trained = train(supports(1), output=tmp_path, unlabelled=[("late", lambda: SCAN)], steps=2)
    assert trained.warnings == ("Training ended before 1 of the unlabelled scans had their turn. Train for longer.",)


def test_training_goes_on_from_a_model_by_label_name_and_keeps_the_earlier_one(copy):
    earlier, (scan, truth) = read_model(copy), patient(4)
    trained = train(SupportSet.of([support(scan, only(truth, range(6), ["dark"]))]), output=copy, steps=2)
    assert (trained.steps, list(trained.expected_dice)) == (STEPS + 2, ["dark"])
    assert trained.warnings == ("No support shows bright, so the new model leaves it out.",)
    assert scores(segment(SCAN, model=copy), TRUTH)["dark"] > 0.8
    assert [case.id for case in read_model(copy).manifest.cases] == [f"patient {n}" for n in (1, 2, 3, 4)]
    assert read_model(copy / "previous").weights == earlier.weights


def test_a_cancelled_run_leaves_its_checkpoint(tmp_path):
    context = RunContext(lambda progress: progress.stage == "Training, step 2" and context.cancel())
    with pytest.raises(Cancelled):
        train(supports(1), output=tmp_path, steps=50, context=context)
    manifest = read_model(tmp_path).manifest
    assert (manifest.steps, manifest.finished) == (3, False)
    assert "stopped before its end" in (tmp_path / "README.md").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
def test_a_killed_run_leaves_its_last_checkpoint_and_the_same_command_goes_on(tmp_path):
    folder, output = write_supports(tmp_path / "supports", 1), tmp_path / "model"
    script = (
        "import os, sys, segbanana, segbanana.training.run as run; run.CHECKPOINT_SECONDS = 0;"
        "kill = lambda progress: progress.stage == 'Training, step 2' and os.kill(os.getpid(), 9);"
        "segbanana.train(sys.argv[1], output=sys.argv[2], steps=50, context=segbanana.RunContext(kill))"
    )
    assert subprocess.run([sys.executable, "-c", script, folder, output]).returncode == -signal.SIGKILL
    done = CliRunner().invoke(app, ["train", "--supports", str(folder), "-o", str(output), "--steps", "1"])
    assert (done.exit_code, read_model(output).manifest.steps) == (0, 3)
    assert "Going on from the model" in done.stderr
    assert "not measured" in done.stdout


def test_unlabelled_scans_are_learnt_from_and_a_bad_one_is_named(copy, monkeypatch):
    def broken():
        raise InputError("It is damaged.")

    learnt, learn_from = [], run.Fitting.learn_from
    monkeypatch.setattr(run.Fitting, "learn_from", lambda *given: (learnt.append(given[2]), learn_from(*given)))
    monkeypatch.setattr(run, "STEPS_A_RELABELLED_SCAN", 0.01)
    monkeypatch.setattr("segbanana.training.fitting.LEARNING_RATE", 0)  # so that the labels are the sound model's
    trained = train(supports(1), output=copy, unlabelled=[("bad", broken), ("new", lambda: SCAN)], steps=4)
    assert trained.warnings == ("The unlabelled scan bad was left out. It is damaged.",)
    assert [case.id for case in read_model(copy).manifest.cases if not case.digest] == ["new"]
    (case,) = learnt[-1]
    assert case.trust[2:4].mean() > 0.5
    assert case.targets[0].box[0] == slice(1, 5)


def test_a_fresh_run_starts_from_the_agents_labels_without_the_held_out_case(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(pseudo_labels.PseudoLabels, "_label", lambda *given: asked.append(given[-1]))
    monkeypatch.setattr(run, "STEPS_AN_AGENT_SCAN", 0.01)
    train(supports(1, 2, 3), output=tmp_path, unlabelled=[("new", lambda: SCAN)], steps=4)
    given = {case.id for case in asked[0]["supports"].cases}
    assert {f"patient {n}" for n in (1, 2, 3)} - given == set(read_model(tmp_path).manifest.held_out) != set()


def test_a_slow_agent_cannot_use_up_the_time(tmp_path, monkeypatch):
    def endless(_, name, volume, context, guidance):
        while "supports" in guidance:
            context.report("Encoding", 0)

    ticks = itertools.count()
    monkeypatch.setattr(budget.Budget, "seconds", property(lambda _: next(ticks)))
    monkeypatch.setattr(pseudo_labels.PseudoLabels, "_label", endless)
    assert train(supports(1), output=tmp_path, unlabelled=[("new", lambda: SCAN)], minutes=0.5).steps > 3


def test_every_channel_is_an_input_and_a_scan_without_one_is_refused(tmp_path):
    scan, truth = patient(1)
    train(SupportSet.of([support(replace(scan, others=(-scan.voxels,)), truth)]), output=tmp_path, steps=1)
    assert read_model(tmp_path).manifest.plan.inputs == 6
    assert segment(replace(SCAN, others=(-SCAN.voxels,)), model=tmp_path).report["complete"]
    with pytest.raises(InputError, match=r"is for 2 channels .* but patient 0 has 1 channel"):
        segment(SCAN, model=tmp_path)


def test_a_model_remembers_the_channel_that_was_picked_for_it(tmp_path):
    folder = write_supports(tmp_path / "supports", 1)
    first, second = (folder / f"images/case1_000{n}.nii.gz" for n in (0, 1))
    (folder / "images/case1.nii.gz").rename(second)
    nib.save(nibabel_image(-SCAN.voxels, SCAN.grid), first)
    model = train(folder, output=tmp_path / "model", steps=1, channel=1).folder
    assert np.array_equal(Session(first, model=model).volume.voxels, patient(1)[0].voxels)
    with pytest.raises(InputError, match="trained on channel 1"):
        train(folder, output=model, steps=1, channel=0)


def test_other_peoples_files_and_another_run_are_left_alone(tmp_path, copy):
    with pytest.raises(InputError, match="holds other files"):
        train(supports(1), output=tmp_path, steps=1)
    with FileLock(copy / LOCK), pytest.raises(InputError, match="another run"):
        train(supports(1), output=copy, steps=1)


def edit(folder, change):
    stored = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(stored | change(stored)))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "model.json").unlink(), "holds no model.json"),
        (lambda folder: (folder / "model.json").write_text("{"), "model.json is damaged"),
        (lambda folder: next(folder.glob("weights-*")).unlink(), "safetensors cannot be read"),
        (lambda folder: next(folder.glob("weights-*")).write_bytes(b"cut"), "weights are damaged"),
        (lambda folder: edit(folder, lambda _: {"version": 2}), "later version"),
        (lambda folder: edit(folder, lambda _: {"sha256": "../elsewhere"}), "damaged at sha256"),
        (lambda folder: edit(folder, lambda x: {"labels": x["labels"][:1]}), "not for the labels"),
    ],
)
def test_a_damaged_model_is_refused(copy, damage, cause):
    damage(copy)
    with pytest.raises(InputError, match=cause):
        segment(SCAN, model=copy)


def test_a_scan_of_absurd_voxel_size_or_in_colour_is_refused(model):
    grid = replace(SCAN.grid, ijk_to_lps=SCAN.grid.ijk_to_lps * [1000, 1000, 1000, 1])
    with pytest.raises(InputError, match="Check the voxel size"):
        segment(replace(SCAN, grid=grid), model=model)
    with pytest.raises(InputError, match="is in colour"):
        segment(replace(SCAN, voxels=np.stack([SCAN.voxels.astype(np.uint8)] * 3, axis=3)), model=model)
