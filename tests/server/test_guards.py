"""What a server refuses by default."""

import shutil

import pytest

from server.live import API, needs_server, ok, refused

pytestmark = [pytest.mark.slow, needs_server]


@pytest.mark.parametrize("origin", ["https://elsewhere.example", "null", "http://127.0.0.1:1"])
def test_other_web_origins_are_refused_before_anything_changes(server, origin):
    reply = server.delete("/datastore/image", params={"id": "a"}, headers={"Origin": origin})
    assert "--allow-origin" in refused(reply, 403)
    assert (server.folder / "studies/a.nii.gz").exists()


def test_its_own_and_the_listed_origin_are_allowed(server):
    ok(server.get("/info/", headers={"Origin": server.url}))
    listed = {"Origin": "https://viewer.example", "Access-Control-Request-Method": "POST"}
    assert ok(server.options(f"{API}/jobs", headers=listed)).headers["Access-Control-Allow-Origin"] == listed["Origin"]
    assert "Other web origins allowed: https://viewer.example." in server.log()


@pytest.mark.parametrize(("method", "route"), [("POST", "/train/x"), ("POST", "/scoring/x"), ("PUT", "/model/x")])
def test_no_second_app_is_started_to_train_or_score(server, method, route):
    assert "segbanana." in refused(server.request(method, route), 404)
    assert ok(server.get(f"{API}/model")).json()["auto_train"] is False


def test_a_private_server_answers_only_to_its_own_names(server):
    assert "Use localhost" in refused(server.get("/info/", headers={"Host": "elsewhere.example"}), 403)
    ok(server.get("/info/", headers={"Host": "localhost:8000"}))


def test_ids_and_tags_cannot_leave_the_datastore(server):
    scan, label = {"file": server.file("scans/a.nii.gz")}, {"label": server.file("truth/a.seg.nrrd")}
    for id in ("../outside", str(server.folder / "outside"), "labels/final/b", ".outside"):
        assert "cannot be a case id" in refused(server.put("/datastore/image", params={"image": id}, files=scan), 400)
    for tag in ("../../outside", "./final", "final/"):
        reply = server.put("/datastore/label", params={"image": "a", "tag": tag}, files=label)
        assert "cannot be a tag" in refused(reply, 400)
    ok(server.delete("/datastore/label", params={"id": "../../../scans/a", "tag": "final"}))
    refused(server.get(f"{API}/cases/..%2Fscans%2Fa/image"), 400)
    assert not list(server.folder.rglob("*outside*")) and not list(server.folder.glob("studies/labels/*/*"))
    assert (server.folder / "scans/a.nii.gz").exists()


def test_an_archive_is_not_unpacked(server):
    archive = shutil.make_archive(server.folder / "packed", "zip", server.folder / "scans")
    reply = server.put("/session/", params={"uncompress": True}, files={"files": server.file(archive)})
    assert "unpacks no archives" in refused(reply, 400)


def test_an_upload_must_state_a_size_within_the_limit(server):
    assert "Compress or crop" in refused(server.post(f"{API}/volumes", headers={}, auth=_claiming(5 << 30)), 413)
    assert "Content-Length" in refused(server.post(f"{API}/volumes", data=iter([b"scan"])), 411)


def _claiming(size):
    def change(request):
        request.headers["Content-Length"] = str(size)
        return request

    return change


def test_a_key_reaches_neither_a_reply_nor_the_log(server):
    key = "dummy-key-of-the-tests"
    ok(server.submit("a", "truth/a.seg.nrrd"))
    job = server.wait(ok(server.start(case="b", target=key)).json())
    assert "[hidden]" in job["error"]
    replies = [
        job["error"],
        *(ok(server.get(route)).text for route in ("/info/", "/logs/?lines=0", f"{API}/capabilities")),
    ]
    assert key not in "".join([*replies, server.log()])
