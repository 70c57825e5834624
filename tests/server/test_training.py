"""A real server trains a real network. The requests are those of MONAI Label's Slicer plugin, sent by its client."""

import re
import shutil

import pytest

from server.live import API, needs_server, ok, refused, running, until
from server.studies import write_phantoms

pytestmark = [pytest.mark.slow, needs_server]
SOON_IDLE = (
    "-c",
    "import runpy, segbanana.server.jobs as jobs; jobs._IDLE_SECONDS = 0.5\n"
    "runpy.run_module('segbanana', None, '__main__')",
    "serve",
)
AUTOMATIC = {"SEGBANANA_NO_AUTO_TRAIN": ""}


def plugin_of(server):
    from monailabel.client import MONAILabelClient

    return MONAILabelClient(server.url, client_id="user-xyz")


def press_train(plugin, **edited):
    ((name, trainer),) = plugin.info()["trainers"].items()
    return plugin.train_start(name, trainer["config"] | {k: type(trainer["config"][k])(v) for k, v in edited.items()})


def progress_bar(plugin):
    """Its percentage, and the accuracy beside it."""
    (stats,) = plugin.info()["train_stats"].values()
    assert "total_time" not in stats
    return 100 * stats["epoch"] / stats["total_epochs"], stats["best_metric"]


def stage(server):
    return (ok(server.get(f"{API}/model")).json()["training"] or {"details": [""]})["details"][-1]


def test_training_yields_to_a_job_and_obeys_the_stock_buttons(tmp_path, model):
    from segbanana.models.fitted.folder import read_model
    from segbanana.server.learning.store import Kept, ModelStore

    write_phantoms(tmp_path, range(1, 6))
    store = ModelStore(tmp_path / "studies/segbanana/models")
    shutil.copytree(model, store.folder / "model-0")  # it has seen p1, p2 and p3
    store.change(kept=(Kept(name="model-0", time="", checksum=store.checksum("model-0"), replaced=None, scores=()),))

    options = "--train-minutes", "600", "--config", "fast"
    with running(tmp_path, *options, launcher=SOON_IDLE, environment=AUTOMATIC) as server:
        plugin = plugin_of(server)
        assert not plugin.train_status(True)
        assert "needs 3 labelled" in refused(server.post("/train/segbanana"), 409)
        assert "minutes" in refused(server.post("/train/segbanana", json={"minutes": -1}), 400)
        one_slice = {name: {"axis": 2, "slices": [2]} for name in ("bright", "dark")}  # little to encode
        for case in ("p1", "p2", "p4"):
            ok(server.submit(case, f"truth/{case}.seg.nrrd", coverage=one_slice))
        until(lambda: re.match("Training, step [1-9]", stage(server)), "a step")
        # Ten hours of training are ahead of this job, and it names a label that the model does not know.
        clicks = [{"label": "spot", "ijk": [47, 35, 2]}]
        job, report, _ = server.run(case="p5", labels=["bright", "spot"], slices=[2, 2], clicks=clicks)
        assert report["provenance"]["model"]["name"] == "model-0" and len(report["provenance"]["supports"]) == 3
        assert min(report["volumes_ml"].values()) > 0
        assert read_model(store.folder / "model-1").manifest.steps > read_model(model).manifest.steps

        started = press_train(plugin)
        assert (started["id"], started["status"], plugin.train_status(True)) == ("model-1", "RUNNING", True)
        assert plugin.train_status(False)["status"] == "RUNNING" and progress_bar(plugin)[0] < 100
        assert "is running" in refused(server.post("/train/"), 429)
        # With Auto-Update Model, the plugin stops and starts again without a pause.
        stopped = plugin.train_stop()
        assert (stopped["status"], plugin.train_status(True)) == ("STOPPED", False)
        assert stopped["end_ts"] and stopped["details"][-1].startswith("Stopped")
        press_train(plugin, minutes="0.001")
        until(lambda: not plugin.train_status(True), "the training")

        reply = ok(server.get(f"{API}/model"))
        assert plugin.train_status(False)["status"] == "DONE", reply.text
        assert str(tmp_path) not in reply.text
        kept, is_kept = reply.json()["model"], "Jobs now use model-1" in stage(server)
        assert kept["name"] == ("model-1" if is_kept else "model-0")
        assert "p4" not in kept["labelled"] + kept["unlabelled"]
        assert progress_bar(plugin) == (100, kept["dice"]["mean"])

        back = ok(server.post(f"{API}/model/rollback")).json()["model"]
        assert (back and back["name"]) == ("model-0" if is_kept else None)
        _, report, _ = server.run(case="p5", labels=["bright"], slices=[2, 2], session=job["session"])
        assert report["provenance"].get("model", {}).get("name") == (back and back["name"])

    (score,) = ModelStore(store.folder).state.training.scores.values()  # as the killed server left it
    assert score.case == "p4" and min(*score.new.values(), *score.old.values()) > 0.5
