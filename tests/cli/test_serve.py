import socket
from pathlib import Path

import pytest
from typer.testing import CliRunner

from segbanana.cli.main import app
from segbanana.server.launch import Launch, is_loopback
from server.live import needs_server


def serve(*arguments):
    return CliRunner().invoke(app, ["serve", *map(str, arguments)])


@pytest.mark.parametrize("option", ["--studies", "--supports", "--config"])
def test_a_missing_path_stops_the_server_before_it_starts(tmp_path, option):
    done = serve("--studies", tmp_path, option, tmp_path / "missing")
    assert done.exit_code == 2
    assert "missing" in done.stderr
    assert not any(tmp_path.iterdir())


@needs_server
def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = serve("--studies", tmp_path, "--port", taken.getsockname()[1])
    assert done.exit_code == 2
    assert "Choose another --port" in done.stderr


def test_only_loopback_addresses_count_as_private():
    assert all(map(is_loopback, ["127.0.0.1", "::1", "localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "workstation"]))


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--allow-engine", "other", "The setting engine is 'other'"),
        ("--max-cost", "-1", "The setting max_cost"),
        ("--train-minutes", "0", "--train-minutes is 0"),
        ("--train-minutes", "nan", "Give a number above 0"),
        ("--allow-origin", "*", "expected a scheme and a host"),
        ("--tls-cert", "missing.pem", "Give a PEM certificate"),
        ("--studies", "http://name:dummy@127.0.0.1/dicom-web", "MONAI_LABEL_DATASTORE_PASSWORD"),
    ],
)
def test_a_bad_option_is_explained(tmp_path, option, value, words):
    done = serve("--studies", tmp_path, option, value)
    assert done.exit_code == 2
    assert words in done.stderr and "dummy" not in done.stderr


@needs_server
def test_opening_up_without_a_login_or_https_is_warned_of(monkeypatch):
    from monailabel.config import settings

    assert Launch("studies", "127.0.0.1", 8000).warning() is None
    assert "no login" in Launch("studies", "0.0.0.0", 8000).warning()
    monkeypatch.setattr(settings, "MONAI_LABEL_AUTH_ENABLE", True)
    assert "unencrypted" in Launch("studies", "0.0.0.0", 8000).warning()
    assert Launch("studies", "0.0.0.0", 8000, certificate=Path("cert.pem")).warning() is None
