"""Today's server, on the study folder that each release's server left."""

import json

import pytest
import SimpleITK as sitk

from released import surface
from released.releases import each_release, read, restored
from server.live import API, needs_server, ok, refused, running

pytestmark = [pytest.mark.slow, needs_server, each_release]
EVERY_KEY_OF_A_JOB = {
    "labels": ["liver"],
    "target": "liver",
    "slices": [0, 5],
    "plane": "axial",
    "engine": "local",
    "max_cost": None,
    "absent": {"liver": [0]},
    "clicks": [{"label": "liver", "ijk": [10, 14, 3], "positive": True}],
    "boxes": [{"label": "liver", "first": [4, 6, 1], "last": [17, 21, 4]}],
    "trajectories": True,
    "session": "expired",
}


@pytest.fixture(scope="module")
def server(release, tmp_path_factory):
    with running(restored(release, tmp_path_factory.mktemp("study")), "--config", "placeholders.toml") as started:
        yield started


@pytest.fixture
def known(release):
    return read(release / "known.json")["study"]


def runs(path):
    return surface.runs(sitk.GetArrayFromImage(sitk.ReadImage(str(path))))


def part_of(new, old):
    """Without the keys that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: part_of(new[key], old[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [part_of(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_cases_keep_their_labels_history_and_predictions_and_take_the_next_version(server, known):
    cases = {case: ok(server.get(f"{API}/cases/{case}")).json() for case in known["cases"]}
    assert part_of(cases, known["cases"]) == known["cases"]
    assert [each["author"] for each in cases["a"]["versions"]] == ["reader-a", "reader-b"]
    assert {name: runs(server.download(f"{API}/cases/{name}")) for name in known["files"]} == known["files"]
    capabilities = {key: value for key, value in known["capabilities"].items() if key != "version"}
    assert part_of(ok(server.get(f"{API}/capabilities")).json(), capabilities) == capabilities

    assert "reader-b" in refused(server.submit("a", "drawn.nii.gz", base_version=1), 409)
    coverage = {"liver": {"axis": 2, "slices": [2]}, "spleen": "all"}
    reply = ok(server.submit("a", "drawn.nii.gz", base_version=2, coverage=coverage, force=False)).json()
    assert (reply["case"], reply["version"], reply["warnings"]) == ("a", 3, [])
    assert runs(server.download(f"{API}/cases/a/versions/2")) == known["files"]["a/label"]
    assert sorted(path.name for path in server.folder.glob("studies/segbanana/removed/*/*")) == ["1.json", "1.nrrd"]


def test_the_predicted_case_is_next_and_is_held(server):
    first, second = server.named("reader-a"), server.named("reader-b")
    taken = ok(first.post(f"{API}/next")).json()
    assert (taken["case"], taken["held_by"], bool(taken["prediction"])) == ("c", "reader-a", True)
    refused(second.post(f"{API}/next"), 404)
    assert ok(first.post(f"{API}/cases/c/release")).json()["held_by"] is None


def test_the_routes_keep_their_fields(server, release, known):
    routes = surface.routes(ok(server.get("/openapi.json")).json())
    assert surface.broken(read(release / "surface.json")["routes"], routes) == []
    job = server.wait(ok(server.start(volume=server.upload("scans/a.nii.gz"), **EVERY_KEY_OF_A_JOB)).json())
    assert set(known["job"]) <= set(surface.keys(job))


def test_the_stock_clients_routes_answer(server, known):
    assert ok(server.get("/auth/")).json()["enabled"] is False
    assert {"segbanana", "segbanana_clicks"} <= set(ok(server.get("/info/")).json()["models"])
    objects = ok(server.get("/datastore/?output=all")).json()["objects"]
    assert {case: list(each["labels"]) for case, each in objects.items()} == {
        "a": ["final"],
        "b": ["final"],
        "c": ["original"],
    }
    assert runs(server.download("/datastore/label?label=b&tag=final", ".nrrd")) == known["files"]["b/label"]
    sample = ok(server.post("/activelearning/most_doubtful", json={"client_id": "reader-a"})).json()
    ok(server.named("reader-a").post(f"{API}/cases/c/release"))
    assert sample["id"] == "c"
    # The study's own skill gives a label. Only the placeholder models stop the run.
    reply = server.post("/infer/segbanana?image=c", data={"params": json.dumps({"target": "zindle"})})
    assert "cannot be loaded" in reply.json()["detail"]
