"""A machine without a network, and one behind a proxy with its own certificate. Every address is on loopback."""

import json
import os
import select
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub.hf_api
import pytest

from cohort.exports import run
from gemini.stand_in import StandIn
from segbanana import ModelError, Settings
from segbanana.engines.gemini.connection import connect
from segbanana.engines.gemini.faults import classify
from segbanana.models.weights import find_weights
from segbanana.settings import load_settings
from server.identity import write_certificate
from tiny_chest import voxels, write_chest

OFFLINE_RUN = """
import sys
from pathlib import Path
from segbanana.cli.main import main
from segbanana.models.text import load_text_model
from segbanana.settings import load_settings
assert load_text_model(load_settings(Path(sys.argv[-1])).models.text).embed(["lung"]).shape == (1, 384)
main()
"""


@pytest.mark.slow
def test_downloaded_weights_work_elsewhere_without_the_hub(tmp_path):
    assert (result := run("download", tmp_path / "weights")).exit_code == 0, result.output
    settings = tmp_path / "weights/settings.toml"
    settings.write_text(edited := "cache_gb = 0\n" + settings.read_text())
    assert run("download", tmp_path / "weights").exit_code == 0
    assert settings.read_text() == edited
    moved = (tmp_path / "weights").rename(tmp_path / "USB 模型")
    assert find_weights(load_settings(moved / "settings.toml").models.encoder).folder.is_relative_to(moved)
    assert not [path for path in moved.rglob("*") if path.is_symlink()]

    work, hub = write_chest(tmp_path / "work"), tmp_path / "hub"
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(hub), "HF_HUB_CACHE": str(hub)}
    arguments = ["segment", "studies/chest.nii.gz", "--drawn", "drawn.nii.gz", "--slices", "0-1", "-o", "out.nii.gz"]
    command = [sys.executable, "-c", OFFLINE_RUN, *arguments, "--config", str(moved / "settings.toml")]
    result = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    found, truth = (voxels(work / name)[0] > 0 for name in ("out.nii.gz", "truth.nii.gz"))
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.8
    report = (work / "out.report.json").read_text("utf-8")
    assert json.loads(report)["provenance"]["models"].keys() == {"dinov2-small", "sam2.1-hiera-tiny"}
    assert tmp_path.name not in report
    shutil.rmtree(moved)


def test_a_models_folder_is_looked_for_here_and_then_beside_the_settings(tmp_path, monkeypatch):
    for name in ("usb/dino", "usb/sam", "usb/org/text", "here/sam"):
        (tmp_path / name).mkdir(parents=True)
    (config := tmp_path / "usb/s.toml").write_text('[models]\ndino = "./dino"\nsam = "./sam"\ntext = "org/text"')
    monkeypatch.chdir(tmp_path / "here")
    expected = {"dino": str(tmp_path / "usb/dino"), "sam": "./sam", "text": "org/text"}
    assert load_settings(config).models.model_dump(exclude={"encoder"}) == expected


class Handler(BaseHTTPRequestHandler):
    """A proxy that tunnels to the one service whatever it is asked for, and that service."""

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        with socket.create_connection(self.server.service) as service, suppress(OSError):
            self.send_response(200), self.end_headers()
            while ready := select.select([self.connection, service], [], [], 10)[0]:
                if not (data := ready[0].recv(65536)):
                    break
                (service if ready[0] is self.connection else self.connection).sendall(data)

    def do_GET(self):
        self.server.seen.append(self.path)
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def network(tmp_path, monkeypatch):
    """The proxy, the service behind it, and its certificate."""
    certificate, key = write_certificate(tmp_path)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    proxy, service = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
    service.socket, proxy.service = context.wrap_socket(service.socket, server_side=True), service.server_address
    url = f"https://127.0.0.1:{service.server_port}"
    with StandIn() as gemini:
        addresses = {"GOOGLE_GEMINI_BASE_URL": url, "GOOGLE_VERTEX_BASE_URL": url}
        for name, value in (gemini.environment | addresses).items():
            monkeypatch.setenv(name, value)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE", "ALLOW_HOSTED")) or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_port}")
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", url)
    huggingface_hub.close_session()
    for server in (proxy, service):
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield proxy, service, certificate
    huggingface_hub.close_session()
    for server in (proxy, service):
        server.shutdown(), server.server_close()


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "trusted"), [("SSL_CERT_FILE", True), ("REQUESTS_CA_BUNDLE", False)])
def test_the_hub_and_gemini_go_through_the_proxy_and_trust_its_certificate(network, monkeypatch, variable, trusted):
    proxy, service, certificate = network
    monkeypatch.setenv(variable, str(certificate))
    with pytest.raises(ModelError) as error:
        find_weights("nobody/nothing")
    assert ("SSL_CERT_FILE" in str(error.value)) != trusted
    assert (bool(proxy.seen), any("nobody/nothing" in path for path in service.seen)) == (True, trusted)
    proxy.seen.clear()
    connection = connect(Settings())
    with pytest.raises(Exception, match="404" if trusted else "CERTIFICATE_VERIFY_FAILED") as refusal:
        connection.client.models.get(model="nothing")
    assert ("SSL_CERT_FILE" in str(classify(refusal.value, "nothing"))) != trusted
    assert proxy.seen == [f"127.0.0.1:{service.server_port}"]
