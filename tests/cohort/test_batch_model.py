"""`batch --model`, with the phantoms' network."""

import html
import json
import shutil
from pathlib import Path

import pytest

from cohort.batch_helpers import batch, column, in_this_process, ran, table, thresholded
from evaluation.test_command import write_cases
from imaging.scans import save
from phantoms import patient
from segbanana import Session
from segbanana.cohort.batch import preparing
from segbanana.cohort.batch.methods import methods
from segbanana.cohort.batch.model import _read
from segbanana.cohort.batch.state import OWN_TRAINING, Method, Record, Saved
from segbanana.cohort.batch.table import Standing
from segbanana.models.fitted.folder import read_model
from segbanana.quality.volumes import VolumeErrors

pytestmark = pytest.mark.slow
ALONE = "scans --model net -o out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATCH_TEST_FOLDER", str(tmp_path))
    monkeypatch.setattr("gc.collect", lambda: 0)
    in_this_process(monkeypatch)
    shutil.copytree(model, "net")
    for name, seed in (("learnt", 1), ("new", 4)):
        write_scan(name, seed)


@pytest.fixture
def thresholding(monkeypatch):
    monkeypatch.setattr(Session, "run", thresholded)


def write_scan(name, seed):
    volume, _ = patient(seed)
    save(Path(f"scans/{name}.nii.gz"), volume.voxels, volume.grid)


def edit_model(change):
    manifest = json.loads(Path("net/model.json").read_bytes())
    change(manifest)
    Path("net/model.json").write_text(json.dumps(manifest))


def change_model():
    edit_model(lambda manifest: manifest["labels"][0].update(value=9))


def test_a_model_alone_needs_no_frozen_model_and_is_named_everywhere():
    Path("net").rename(name := "<i>net")
    Path("none.toml").write_text('[models]\ndino = "./none"\nsam = "./none"\nencoder = "./none"')
    done = batch(f"scans --model '{name}' -o out --config none.toml")
    assert done.exit_code == 0, done.output
    volumes = {row["label"]: int(row["voxels"]) for row in table() if row["case"] == "new"}
    assert volumes == pytest.approx({name: mask.count for name, mask in patient(4)[1].masks.items()}, rel=0.4)
    assert column("note") == {"learnt": OWN_TRAINING, "new": ""}
    index, report = (Path("out", page).read_text("utf-8") for page in ("index.html", "cases/new.report.html"))
    named = f"model {html.escape(name)} ({read_model(name).manifest.sha256[:12]})"
    assert (named in index, named in report, name in index + report) == (True, True, False)
    assert "on 3 labelled cases, with an encoder that started from timm/resnet18" in index
    assert "labels of 1 of the segmented scans" in index
    assert [claim for claim in ("no network was trained", "SAM 2", "frozen", "Each slice had") if claim in index] == []


def test_the_methods_tell_of_supports_and_of_model_labelled_scans_beside_a_model():
    def record(name):
        model = read_model("net").provenance | {"name": name, "unlabelled_cases": 7}
        agent = {"rounds": 3, "candidates": 2}
        method = Method(version="1", engine="local", models={}, supports={"a": ""}, agent=agent, model=model)
        lists = dict.fromkeys(("inputs", "frames", "warnings", "guidance"), ())
        saved = Saved(recipe="", labelmap="", files={}, labels={"x": 1}, complete=True, method=method, **lists)
        return Standing(None, Record(status="done", saved=saved))

    (text, *_), _ = methods([record("net"), record("renamed")], VolumeErrors(), 0, has_intervals=False)
    assert "guided by 1 labelled case and a trained network. The network, net (" in text
    assert "on 3 labelled cases and 7 model-labelled scans" in text
    assert "Masks came from its local engine" in text


def test_a_changed_model_redoes_the_cases_and_a_moved_one_or_another_encoder_does_not(thresholding):
    assert (batch(ALONE).exit_code, ran()) == (0, ["learnt", "new"])
    shutil.copytree("net", "scans/moved")
    Path("other.toml").write_text('[models]\nencoder = "some/other"')
    assert (batch("scans --model scans/moved -o out --config other.toml").exit_code, ran()) == (0, [])
    shutil.rmtree("scans/moved")
    change_model()
    assert (batch(ALONE).exit_code, ran()) == (0, ["learnt", "new"])
    write_cases("supports", {"a": 2})
    assert (batch(f"{ALONE} --supports supports").exit_code, ran()) == (0, ["learnt", "new"])


def test_a_click_on_one_case_fetches_the_frozen_models_and_redoes_that_case_alone(thresholding, monkeypatch):
    fetched, find = [], preparing.find_weights
    monkeypatch.setattr(preparing, "find_weights", lambda name: fetched.append(name) or find(name))
    rows = "case,image,click\nlearnt,scans/learnt.nii.gz,\nnew,scans/new.nii.gz,"
    Path("cases.csv").write_text(rows)
    assert (batch("cases.csv --model net -o out").exit_code, ran(), fetched) == (0, ["learnt", "new"], [])
    Path("cases.csv").write_text(rows + '"bright:+26,32,2"')
    assert (batch("cases.csv --model net -o out").exit_code, ran(), len(fetched)) == (0, ["new"], 2)


@pytest.mark.parametrize("new_worker", [False, True])
def test_a_model_that_changes_during_the_batch_is_never_mixed_in(monkeypatch, new_worker):
    values = []

    def run(self, context=None):
        values.append(self._model.manifest.labels[0].value)
        change_model()
        if new_worker:
            monkeypatch.setattr("segbanana.cohort.batch.work.free_memory", lambda _: _read.cache_clear())
        return thresholded(self)

    monkeypatch.setattr(Session, "run", run)
    assert (batch(ALONE).exit_code, values) == ((3, [3]) if new_worker else (0, [3, 3]))
    assert ("The model changed while the batch ran" in column("note")["new"]) == new_worker


@pytest.mark.parametrize(
    "damage",
    [
        lambda: next(Path("net").glob("*.safetensors")).write_bytes(b"half"),
        lambda: edit_model(lambda manifest: manifest["labels"].pop()),
    ],
)
def test_a_damaged_model_is_refused_before_any_case(thresholding, damage):
    damage()
    done = batch(ALONE)
    assert (done.exit_code, "damaged" in done.stderr, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize(("picked", "channels"), [(None, 2), (1, 1)])
def test_the_models_channels_group_the_files(monkeypatch, picked, channels):
    edit_model(lambda m: m.update(channel=picked, plan=m["plan"] | {"channels": m["plan"]["channels"] * channels}))
    monkeypatch.setattr(preparing, "_check_loads", lambda _: None)
    volumes = []
    monkeypatch.setattr(Session, "run", lambda self, context=None: volumes.append(self.volume) or thresholded(self))
    for number, name in enumerate(("learnt", "new")):
        Path(f"scans/{name}.nii.gz").rename(f"scans/case_{number:04}.nii.gz")
    assert (batch(ALONE).exit_code, column("status")) == (0, {"case": "done"})
    assert len(volumes[0].channels) == channels
    assert volumes[0].channels[-1] == pytest.approx(patient(4)[0].voxels)
