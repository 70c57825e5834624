"""What `cache` says of the models that saw a scan."""

import json
import shutil
from pathlib import Path

import pytest

from cohort.test_purge import cache, folder, purge  # noqa: F401 (a fixture)
from phantoms import patient, supports
from segbanana import Session, Settings, train
from segbanana.models.fitted.folder import read_model
from segbanana.models.fitted.known import known_models, list_folder

pytestmark = pytest.mark.slow


@pytest.fixture
def used(model, tmp_path):
    net = shutil.copytree(model, tmp_path.resolve() / "net")
    Session(patient(4)[0], model=net)
    return net


def listed(output):
    return [Path(line.strip()) for line in output.splitlines() if line.startswith("  ") and "net" in line]


def test_a_purge_names_a_trained_model_and_leaves_it(tmp_path):
    train(supports(1), output="net", steps=1)
    assert listed(output := purge(patient(1)[0])) == [tmp_path.resolve() / "net"]
    assert "Warning" not in output
    assert "none learnt from that scan" in purge(patient(2)[0])
    assert read_model("net").manifest.steps == 1


def test_the_previous_model_counts_too(used):
    shutil.copytree(used, "copy")
    Path("copy").rename(used / "previous")
    assert listed(purge(patient(1)[0])) == [used, used / "previous"]
    manifest = json.loads((used / "model.json").read_bytes())
    (used / "model.json").write_text(json.dumps(manifest | {"cases": []}))
    assert listed(purge(patient(1)[0])) == [used / "previous"]


def test_clearing_forgets_only_a_model_that_is_gone_and_says_so(used):
    assert listed(cache("--clear")) == listed(purge(patient(1)[0])) == [used]
    used.rename("elsewhere")
    assert "not checked" in (output := purge(patient(1)[0]))
    assert listed(output) == listed(cache("--clear")) == [used]
    assert known_models() == ([], 0)


def test_what_cannot_be_read_is_told(used):
    (used / "model.json").write_text("{")
    (list_folder() / "later.json").write_text('{"version": 2, "folder": "x"}')
    assert listed(output := purge(patient(1)[0])) == [used]
    assert ("not checked" in output, "cannot be read" in output, "none learnt" in output) == (True, True, False)


def test_no_list_is_kept_without_a_cache_or_where_it_cannot_be_written(model):
    Session(patient(4)[0], model=model, settings=Settings(cache_gb=0))
    assert not Path("cache").exists()
    Path("cache").touch()
    Session(patient(4)[0], model=model)
    assert known_models() == ([], 0)
