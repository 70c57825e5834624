"""Requests as the source of OHIF's MONAI Label plugin builds them, and replies read as it reads them."""

import json
import re

import numpy as np
import pytest
import requests

from server.live import API, needs_server, ok, refused, until
from server.studies import LUNG, lung, write_labels

pytestmark = [pytest.mark.slow, needs_server]
ALWAYS = {"result_extension": ".nrrd", "result_dtype": "uint8", "result_compress": False, "restore_label_idx": False}


def infer(server, model, params):
    form = {"params": (None, json.dumps(params | ALWAYS))}
    reply = ok(server.post(f"/infer/{model}", params={"image": "b", "output": "image"}, files=form))
    header, voxels = reply.content.split(b"\n\n", 1)
    assert b"encoding: raw" in header
    return np.frombuffer(voxels, np.uint8).reshape(lung(server.folder, "b").shape, order="F")


@pytest.fixture
def labelled(server):
    corner = np.zeros_like(lung(server.folder, "a"))
    corner[:9, :9] = True
    ok(
        server.submit(
            "a", write_labels(server.folder, "a", "two.seg.nrrd", {"air": corner, LUNG: lung(server.folder, "a")})
        )
    )
    assert ok(server.get("/info/")).json()["models"]["segbanana"]["labels"] == {"air": 1, LUNG: 2}
    return server


def test_one_target_keeps_the_number_that_info_gives_it(labelled):
    assert np.unique(infer(labelled, "segbanana", {"target": LUNG})).tolist() == [0, 2]


@pytest.mark.parametrize(("key", "value"), [("foreground", 1), (LUNG, 2)])
def test_clicks_need_no_label(labelled, key, value):
    voxels = np.argwhere(lung(labelled.folder, "b"))
    inside = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()].tolist()
    found = infer(labelled, "segbanana_clicks", {key: [inside], "background": [[1, 1, 1]]})
    assert (found[tuple(inside)], found[1, 1, 1]) == (value, 0)


def test_next_sample_asks_for_a_random_one(server):
    assert ok(server.post("/activelearning/random", json={})).json()["id"] == "a"


def test_a_run_whose_client_has_gone_is_stopped(labelled):
    with pytest.raises(requests.Timeout):
        requests.Session.request(labelled, "POST", labelled.url + "/infer/segbanana?image=c", timeout=(60, 0.2))
    until(lambda: "Its client has gone" in labelled.log(), "the cancel")


def test_no_stock_route_fails_without_a_reason(server):
    names = dict.fromkeys(("image", "label", "tag", "id", "session_id"), "nothing")
    routes = [(method, path) for path, own in ok(server.get("/openapi.json")).json()["paths"].items() for method in own]
    failed = []
    for method, path in routes:
        if not path.startswith((API, "/proxy", "/auth", "/train", "/batch")):
            reply = server.request(method, re.sub(r"{\w+}", "nothing", path), params=names)
            failed += [(method, path, reply.text)] * (reply.status_code >= 500)
    assert (len(routes) > 40, failed) == (True, [])
    assert "JSON object" in refused(server.put("/datastore/image/info?image=a", data={"info": "{"}), 400)
