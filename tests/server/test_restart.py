"""A server that is killed loses no submitted label."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import requests

from segbanana.datasets.case import Coverage
from segbanana.datasets.folder import read_supports
from server.live import API, needs_server, ok, refused, running, until
from server.studies import LUNG, labels_of, lung, write_cases

pytestmark = needs_server
VERSIONS = [("truth/b.seg.nrrd", "all"), ("drawn/b.seg.nrrd", {"axis": 2, "slices": [1]})]


@pytest.mark.slow
def test_a_server_killed_during_a_job_and_submissions_restarts_with_every_label_whole(tmp_path):
    shutil.copytree(write_cases(tmp_path) / "scans", tmp_path / "studies")
    accepted = []

    def submit_until_killed(client):
        for number in count(1):
            path, coverage = VERSIONS[number % 2]
            try:
                ok(client.submit("b", path, base_version=number - 1, coverage={LUNG: coverage}))
            except requests.RequestException:
                return
            accepted.append(number)

    with running(tmp_path) as server, ThreadPoolExecutor(1) as pool:
        ok(server.submit("a", "truth/a.seg.nrrd"))
        job = ok(server.start(volume=server.upload("scans/c.nii.gz"))).json()
        submitting = pool.submit(submit_until_killed, server.named("reader"))
        until(lambda: len(accepted) > 2 or submitting.done(), "submissions")
        state = server.poll(job)["state"]
        server.kill()
        submitting.result()
    assert state == "running"
    (tmp_path / "sessions/half written").mkdir(parents=True)

    # This time from MONAI Label's own launcher, on a copy of the app, since it writes into that folder.
    (tmp_path / "app").mkdir()
    shutil.copy(Path(__file__).parents[2] / "monailabel_app/main.py", tmp_path / "app")
    launcher = "-m", "monailabel.main", "start_server", "--app", "app", "--conf", "auto_train", "false"
    with running(tmp_path, launcher=launcher) as server:
        assert ok(server.get(f"{API}/model")).json()["auto_train"] is False
        assert "restarted" in refused(server.get(f"{API}/jobs/{job['job']}"), 404)
        last = ok(server.get(f"{API}/cases/b")).json()["version"]
        assert last in (accepted[-1], accepted[-1] + 1)
        for number in range(1, last + 1):
            kept = lung(tmp_path, "b", server.download(f"{API}/cases/b/versions/{number}"))
            assert np.array_equal(kept, lung(tmp_path, "b", VERSIONS[number % 2][0]))
        assert ok(server.get(f"{API}/capabilities")).json()["labels"][0]["supports"] == 2

    a, b = read_supports(tmp_path / "studies").cases
    assert np.array_equal(a.segmentation.masks[LUNG].full(), lung(tmp_path, "a"))
    assert np.array_equal(b.segmentation.masks[LUNG].full(), lung(tmp_path, "b", VERSIONS[last % 2][0]))
    assert (b.coverage[LUNG].axis is None) == (last % 2 == 0)
    assert not list(tmp_path.glob("studies/segbanana/uploads/*"))


@pytest.mark.parametrize("step", ["_put_label", "_update_datastore_file", "_drop_files"])
def test_a_submission_that_stopped_halfway_is_finished_at_the_next_start(tmp_path, monkeypatch, step):
    from segbanana.server.datastore import StudyDatastore

    studies = shutil.copytree(write_cases(tmp_path) / "scans", tmp_path / "studies")
    datastore = StudyDatastore(studies)
    datastore.submit("b", labels_of(tmp_path, "b", "drawn/b.seg.nrrd"), {LUNG: Coverage(2, frozenset({1}))}, "x", None)

    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(datastore, step, stop)
    with pytest.raises(KeyboardInterrupt):
        datastore.submit("b", labels_of(tmp_path, "b", "truth/b.seg.nrrd"), {LUNG: Coverage()}, "y", None)

    assert [version.author for version in StudyDatastore(studies).versions("b")] == ["x", "y"]
    (support,) = read_supports(studies).cases
    assert support.coverage == {LUNG: Coverage()}
    assert np.array_equal(support.segmentation.masks[LUNG].full(), lung(tmp_path, "b"))
