"""The set-up through the panel. Its programs are stand-ins: benchmarks/slicer_setup.py runs the real ones."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from application import qt
from SegBananaLib import Setup


@pytest.fixture
def programs(app, monkeypatch, answer):
    """A command fails while it holds one of the words in `failing`, and never ends with one in `stalling`."""
    own, world = app.panel.logic.installation, SimpleNamespace(commands=[], failing={"show"}, stalling=set(), started=0)

    def process(command, variables, log):
        words = {str(each) for each in command}
        world.commands.append(SimpleNamespace(words=words, variables=variables, stopped=False))
        status = None if words & world.stalling else int(bool(words & world.failing))
        for word, made in {"venv": own.python, "download": own.config, "--target": own.folder / "uv/bin/uv"}.items():
            if word in words and status == 0:
                made.parent.mkdir(parents=True, exist_ok=True)
                made.touch()
        said, record = "3.12" if "-c" in words else "the connection broke", world.commands[-1]
        return SimpleNamespace(status=status, said=lambda _=0: said, stop=lambda: setattr(record, "stopped", True))

    monkeypatch.setattr(Setup, "Process", process)
    monkeypatch.setattr(Setup, "NEEDED_BYTES", 0)
    monkeypatch.setattr(app.panel.server, "startHere", lambda: setattr(world, "started", world.started + 1))
    answer.accept = True
    return world


def test_nothing_is_fetched_until_the_user_has_seen_its_size(app, programs, answer):
    answer.accept = False
    assert (app.panel.next.button.text, app.panel.server.address.visible) == ("Set up on this computer", False)
    app.press(app.panel.next.button)
    assert (" GB" in answer.asked[0], programs.commands, app.panel.logic.installation.state) == (True, [], "absent")


def test_a_cancelled_or_broken_set_up_goes_on_and_then_starts_the_server(app, programs):
    programs.stalling = {"torch"}
    app.panel.server.proxy.setText("http://127.0.0.1:9")
    app.panel.next.button.click()
    app.until(lambda: app.panel.status.stage.text == "Fetching PyTorch…" and "torch" in programs.commands[-1].words, 30)
    app.press(app.panel.status.cancelButton)
    app.until(lambda: programs.commands[-1].stopped, 30)
    programs.stalling, programs.failing = set(), {"download"}
    said = app.press(app.panel.next.button)
    assert said.startswith("Fetching the models failed.") and said.endswith("the connection broke")
    assert app.panel.next.button.text == "Go on setting up"
    programs.failing = set()
    assert (app.press(app.panel.next.button), programs.started, app.panel.next.button.text) == ("", 1, "Start")
    assert sum("venv" in each.words for each in programs.commands) == 1
    assert {each.variables["https_proxy"] for each in programs.commands} == {"http://127.0.0.1:9"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, the usual PyTorch is small")
def test_a_larger_pytorch_is_asked_for_first(app, programs, answer):
    programs.failing = {"torch"}
    app.press(app.panel.next.button)
    assert ("3 GB more" in answer.asked[1], app.panel.logic.installation.state) == (True, "ready")


def test_it_is_updated_carried_offline_and_removed_without_the_users_work(app, programs, monkeypatch, tmp_path):
    own, server = app.panel.logic.installation, app.panel.server
    app.press(server.setUpButton)
    own.receipt.write_text(json.dumps(own.noted() | {"revision": "earlier"}))
    app.panel.refresh()
    assert app.panel.next.button.text == "Update"
    app.press(app.panel.next.button)
    monkeypatch.setattr(qt.QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    assert "missing or incomplete" in app.press(server.offlineButton)
    assert app.press(server.saveButton).startswith("Saved ")
    own.drafts.mkdir()
    app.press(server.removeButton)
    assert [Path(each).name for each in own.folder.parent.iterdir()] == ["drafts"]

    programs.commands.clear()
    assert (app.press(server.offlineButton), own.state, own.config.exists()) == ("", "ready", True)
    assert all("--offline" in each.words for each in programs.commands if each.words & {"install", "venv", "download"})
