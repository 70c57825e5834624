"""A real SegBanana server on loopback, in a process of its own. Other tests may import this as `server.live`."""

import email
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import pytest
import requests

API = "/segbanana/v1"
SERVE = ("-m", "segbanana", "serve")
needs_server = pytest.mark.skipif(
    not find_spec("monailabel") or os.name != "posix", reason="needs the server extra, and process groups"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def until(condition, what):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


class Client(requests.Session):
    """One user of a server, whose `folder` holds studies/ and server.log."""

    def __init__(self, url, folder, process=None):
        super().__init__()
        self.url, self.folder, self.process, self.trust_env = url, folder, process, False
        self.headers["Connection"] = "close"  # or a request may meet a connection just as the server drops it

    def named(self, name):
        other = Client(self.url, self.folder, self.process)
        other.verify = self.verify
        other.headers["X-SegBanana-User"] = quote(name)
        return other

    def request(self, method, path, **options):
        return super().request(method, self.url + path, timeout=600, **options)

    def file(self, path):
        return Path(path).name, (self.folder / path).read_bytes()

    def upload(self, path):
        return ok(self.post(f"{API}/volumes", files={"file": self.file(path)})).json()["volume"]

    def start(self, drawn=None, **request):
        files = {"drawn": self.file(drawn)} if drawn else None
        return self.post(f"{API}/jobs", data={"request": json.dumps(request)}, files=files)

    def poll(self, job):
        return ok(self.get(f"{API}/jobs/{job['job']}")).json()

    def wait(self, job, *states):
        states = (*states, "done", "failed", "cancelled")
        return until(lambda: (state := self.poll(job))["state"] in states and state, "the job")

    def run(self, drawn=None, **request):
        """The finished job's state, its report and the path of its segmentation."""
        job = self.wait(ok(self.start(drawn, **request)).json())
        assert job["state"] == "done", job
        report = ok(self.get(f"{API}/jobs/{job['job']}/report")).json()
        return job, report, self.download(f"{API}/jobs/{job['job']}/segmentation")

    def download(self, route, ending=".seg.nrrd"):
        path = self.folder / f"download-{time.monotonic_ns()}{ending}"
        path.write_bytes(ok(self.get(route)).content)
        return path

    def submit(self, case, path, **request):
        route = f"{API}/cases/{quote(case)}/label"
        return self.put(route, data={"request": json.dumps(request)}, files={"label": self.file(path)})

    def infer(self, options=None, files=None, model="segbanana", **query):
        return self.post(f"/infer/{model}", params=query, data={"params": json.dumps(options or {})}, files=files)

    def unpack(self, reply):
        """The report and the labelmap's path, from the multipart reply of `infer`."""
        header = f"Content-Type: {ok(reply).headers['content-type']}\r\n\r\n".encode()
        report, labelmap = email.message_from_bytes(header + reply.content).get_payload()
        path = self.folder / labelmap.get_filename()
        path.write_bytes(labelmap.get_payload(decode=True))
        return json.loads(report.get_payload(decode=True)), path

    def log(self):
        return (self.folder / "server.log").read_text()

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def ok(reply):
    assert reply.ok, f"{reply.status_code}: {reply.text}"
    return reply


def refused(reply, status):
    """The message of a reply that must have this status."""
    assert reply.status_code == status, f"{reply.status_code}: {reply.text[:500]}"
    return reply.json()["detail"]


@contextmanager
def running(folder, *options, studies="studies", launcher=SERVE, environment=None, authority=None):
    """Serve `folder`/studies, and yield a Client. `authority` is the certificate to trust where it serves HTTPS."""
    assert "SEGBANANA_FAST_TEST" not in os.environ, "It starts a server, so it needs @pytest.mark.slow."
    port = free_port()
    (folder / "tmp").mkdir(exist_ok=True)
    if "://" not in studies:
        (folder / studies).mkdir(exist_ok=True)
    own = {key: value for key, value in os.environ.items() if not key.startswith("MONAI_LABEL_")}
    own |= {
        "MONAI_LABEL_SESSION_PATH": str(folder / "sessions"),
        "TMPDIR": str(folder / "tmp"),
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, *launcher, "--studies", studies, "--host", "127.0.0.1", "--port", port, *options]
    with (folder / "server.log").open("a") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=own | (environment or {}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    server = Client(f"{'https' if authority else 'http'}://127.0.0.1:{port}", folder, process)
    server.verify = str(authority) if authority else True

    def answers():
        assert process.poll() is None, f"the server did not start:\n{server.log()}"
        try:
            return ok(server.get("/auth/"))
        except requests.ConnectionError:
            return None

    try:
        until(answers, "the server")
        yield server
    finally:
        server.kill()
        server.close()
