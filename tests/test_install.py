"""The installer's choices. Its commands are recorded and never run."""

import os
import runpy
import subprocess
import sys

import pytest


@pytest.fixture
def installer(request, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) or name == "SSL_CERT_FILE":
            monkeypatch.delenv(name)
    return runpy.run_path(str(request.config.rootpath / ".ci/install.py"))


def test_uv_gets_pips_settings_unless_it_has_its_own(installer, tmp_path, monkeypatch):
    (config := tmp_path / "pip.ini").write_text(
        "[global]\nindex-url = http://127.0.0.1/a\ncert = my root.pem\ntrusted-host = theirs\nfind-links = unused\n"
        "[install]\nindex-url = http://127.0.0.1/b?c=d\nextra-index-url =\n  file:///one\n  file:///two\n"
    )
    for name, value in {"PIP_CONFIG_FILE": config, "PIP_FIND_LINKS": "usb disk", "UV_INSECURE_HOST": "mine"}.items():
        monkeypatch.setenv(name, str(value))
    expected = {
        "UV_INDEX_URL": "http://127.0.0.1/b?c=d",
        "UV_EXTRA_INDEX_URL": "file:///one file:///two",
        "UV_FIND_LINKS": "usb,disk",
        "UV_INSECURE_HOST": "mine",
        "SSL_CERT_FILE": "my root.pem",
    }
    found = installer["uv_environment"](installer["pip_settings"]())
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("failing", "steps", "warned"),
    [
        ((), ["--torch-backend=auto", "."], False),
        (("--torch-backend=auto",), ["--torch-backend=auto", "--no-deps", "."], False),
        (("--torch-backend=auto", "--no-deps"), ["--torch-backend=auto", "--no-deps", "."], True),
    ],
)
def test_torch_comes_from_the_first_place_that_has_it(installer, monkeypatch, capsys, failing, steps, warned):
    commands = []
    monkeypatch.setattr(sys, "argv", ["install.py"])
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "")
    monkeypatch.setattr(subprocess, "call", lambda line, **_: commands.append(line) or len({*line} & {*failing}))
    assert installer["main"]() == 0
    assert all(step in command for step, command in zip(steps, commands[1:], strict=True))
    assert ("several GB" in capsys.readouterr().out) == warned
