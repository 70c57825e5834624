import shutil

import pytest

from gemini.stand_in import StandIn
from server.live import API, ok, running
from server.studies import write_cases


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = write_cases(tmp_path_factory.mktemp("a server"))
    with StandIn() as gemini:
        environment = gemini.environment | {"GEMINI_API_KEY": "dummy-key-of-the-tests"}
        with running(folder, "--allow-origin", "https://viewer.example/", environment=environment) as server:
            yield server
        assert not gemini.calls, "a key alone must send nothing"


@pytest.fixture
def server(shared_server):
    """One server for all, whose study is put back to the unlabelled cases a, b and c."""
    server, studies = shared_server, shared_server.folder / "studies"
    (studies / "dataset.json").unlink(missing_ok=True)
    for case in ok(server.get("/datastore/?output=all")).json()["objects"]:
        if holder := server.get(f"{API}/cases/{case}").json().get("held_by"):
            ok(server.named(holder).post(f"{API}/cases/{case}/release"))
        ok(server.delete("/datastore/image", params={"id": case}))
    shutil.copytree(server.folder / "scans", studies, dirs_exist_ok=True)
    return server
