"""A team's server: HTTPS, login, roles and a folder of further supports."""

import json
import re
import shutil

import pytest
import SimpleITK as sitk

pytest.importorskip("monailabel", reason="needs the server extra")

from gemini.phantom import phantom
from gemini.stand_in import StandIn
from server import identity
from server.live import API, needs_server, ok, refused, running
from server.studies import LUNG, write_cases

pytestmark = [pytest.mark.slow, needs_server]


@pytest.fixture(scope="module")
def gemini():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def team(tmp_path_factory, gemini):
    folder = write_cases(tmp_path_factory.mktemp("team"))
    shutil.copytree(folder / "scans", folder / "studies")
    for source, target in {"scans/c.nii.gz": "supports/images", "truth/c.seg.nrrd": "supports/labels"}.items():
        (folder / target).mkdir(parents=True)
        shutil.copy(folder / source, folder / target)
    certificate, key = identity.write_certificate(folder)
    options = ["--supports", "supports", "--tls-cert", certificate, "--tls-key", key]
    options += ["--allow-engine", "gemini", "--max-cost", "2"]
    with (
        identity.realm() as login,
        running(folder, *options, environment=login | gemini.environment, authority=certificate) as server,
    ):
        yield server


def with_token(server, token):
    client = server.named("a name that must not count")
    client.headers["Authorization"] = f"Bearer {token}"
    return client


def log_in(server, name):
    reply = ok(server.post("/auth/token", data={"username": name, "password": identity.PASSWORD})).json()
    assert reply["expires_in"] == 3600
    return with_token(server, reply["access_token"])


def test_every_route_needs_a_login(team):
    assert team.get("/auth/").json()["enabled"]
    paths = team.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path in paths for method in paths[path]]
    routes = [(method, path) for method, path in routes if path not in ("/auth/", "/auth/token")]
    assert sum(path.startswith(API) for _, path in routes) == 30
    for method, path in [*routes, ("post", "/reload"), ("put", "/datastore/")]:
        assert team.request(method, path).status_code == 401, path


def test_a_wrong_password_and_an_expired_or_foreign_token_are_refused(team):
    reply = team.post("/auth/token", data={"username": "reader", "password": "not the password"})
    assert "password is wrong" in refused(reply, 401)
    for token in (identity.token("reader", -60), identity.token("reader", key=identity.new_key()), "junk"):
        assert "Log in again" in refused(with_token(team, token).get(f"{API}/capabilities"), 401)
    assert "not the password" not in team.log()


def test_roles_decide_and_the_token_names_the_author(team):
    viewer, reader, operator = (log_in(team, name) for name in identity.ROLES)
    ok(viewer.get("/info/"))
    assert "monailabel-annotator" in refused(viewer.submit("a", "truth/a.seg.nrrd"), 403)
    refused(viewer.put("/datastore/label", params={"image": "a"}, files={"label": team.file("truth/a.seg.nrrd")}), 403)
    refused(viewer.post(f"{API}/cases", json={"volume": "", "case": "d"}), 403)
    for route in ("/proxy/dicom/stow/studies", "/proxy/dicom/studies"):
        assert "monailabel-annotator" in refused(viewer.post(route), 403)
    refused(with_token(team, identity.token("without roles")).get(f"{API}/capabilities"), 403)
    for route in ("/reload", "/batch/infer/segbanana", "/train/", "/train/segbanana", f"{API}/model/rollback"):
        assert "monailabel-admin" in refused(reader.post(route), 403)
    assert "monailabel-admin" in refused(reader.delete("/train/"), 403)
    assert ok(viewer.get(f"{API}/model")).json()["model"] is None
    assert "needs 3 labelled" in refused(operator.post("/train/segbanana"), 409)
    ok(operator.post("/reload"))

    ok(reader.submit("a", "truth/a.seg.nrrd"))
    assert viewer.get(f"{API}/cases/a").json()["versions"][0]["author"] == "reader"
    assert [(x["name"], x["supports"]) for x in viewer.get(f"{API}/capabilities").json()["labels"]] == [(LUNG, 2)]
    job = ok(reader.start(case="b", labels=["no such label"])).json()
    refused(viewer.get(f"{API}/jobs/{job['job']}"), 404)
    assert LUNG in reader.wait(job)["error"]
    assert identity.PASSWORD not in team.log() and reader.headers["Authorization"][7:] not in team.log()


def test_the_operator_bounds_the_engines_and_the_budget(team):
    reader = log_in(team, "reader")
    offered = ok(reader.get(f"{API}/capabilities")).json()
    assert offered["engines"] == [{"name": "local", "hosted": False}, {"name": "gemini", "hosted": True}]
    assert (offered["default_engine"], offered["max_cost"]) == ("local", 2)
    assert "at most $2.00" in refused(reader.start(case="b", max_cost=2.01), 403)
    assert "local or gemini" in refused(reader.start(case="b", engine="hybrid"), 403)


def test_a_hosted_job_runs_from_words_within_the_budget_that_it_asked_for(team, gemini):
    sitk.WriteImage(phantom(slices=3)[0], team.folder / "phantom.nrrd")
    reader = log_in(team, "reader")
    request = {"volume": reader.upload("phantom.nrrd"), "target": "ball", "slices": [1, 1], "engine": "gemini"}
    assert not gemini.calls
    _, report, _ = reader.run(**request, max_cost=1)
    assert report["slices"][1]["labels"]["ball"]["status"] == "predicted"
    assert gemini.calls and 0 < report["usage"]["cost_usd"] <= report["settings"]["max_cost"] == 1
    assert gemini.environment["GEMINI_API_KEY"] not in json.dumps(report) + team.log()
