"""A dead, slow or failing server gives a message, and the scene stays as it was."""

import datetime
import ipaddress
import sys
import threading

import pytest
from application import slicer
from fake_server import FakeServer
from SegBanana import SegBananaError
from SegBananaLib import Client, SelfTest, Task


def stall(handler):
    handler.server.closing.wait()


def failed_job(handler):
    handler.reply(200, {"job": "j", "session": "s", "state": "failed", "error": "No weights. Copy them to the cache."})


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "fault", "words"),
    [
        ("volumes", stall, "did not answer in time"),
        ("volumes", lambda h: h.reply(307, b"", Location=h.server.url + "/elsewhere"), "redirects to"),
        ("jobs", lambda h: h.reply(429, {"detail": "The queue is full."}), "The queue is full."),
        ("jobs", lambda h: h.reply(502, b"<html>"), "answered 502 Bad Gateway"),
        ("jobs", failed_job, "No weights. Copy them to the cache."),
        ("report", lambda h: h.reply(200, b"<html>"), "did not answer as SegBanana does"),
        ("segmentation", lambda h: h.reply(200, b"NRRD", length=900), "it broke off"),
        ("segmentation", lambda h: h.reply(200, b"junk"), "this module cannot read"),
    ],
)
def test_a_fault_is_explained_and_the_next_run_works(app, fake, volume, monkeypatch, route, fault, words):
    fake.faults[route] = fault
    with monkeypatch.context() as patch:
        if fault is stall:
            patch.setattr(Client, "TRANSFER_S", 0.2)
        assert words in app.press(app.panel.inputs.runButton)
    assert (segmentations(), "elsewhere" in fake.calls) == ([], False)
    fake.faults.clear()
    assert app.press(app.panel.inputs.runButton) == ""
    assert len(segmentations()) == 1


def test_a_server_that_dies_during_a_job_ends_it(app, fake, volume):
    fake.running = True
    app.panel.inputs.runButton.click()
    app.until(lambda: "j" in fake.calls)
    fake.stop()
    app.until(lambda: not app.panel.logic.isBusy)
    assert "Check that the server is running" in app.panel.message.text


def test_cancel_ends_the_task_at_once_and_reaches_the_server(app, fake, volume):
    fake.running, fake.faults["cancel"] = True, stall
    app.panel.inputs.runButton.click()
    app.until(lambda: "j" in fake.calls)
    with pytest.raises(SegBananaError, match="still working"):
        app.panel.logic.run(volume, labels=["liver"])
    app.panel.status.cancelButton.click()
    assert (app.panel.logic.isBusy, app.panel.message.text) == (False, "Cancelled. Nothing was changed.")
    app.until(lambda: "cancel" in fake.calls)
    assert Task.pump().timer.active, "the thread that tells the server would starve in Slicer"
    assert segmentations() == []


def test_closing_the_scene_or_removing_the_volume_drops_the_result(app, fake, volume):
    fake.running = True
    task = app.panel.logic.run(volume, labels=["liver"])
    app.scene.RemoveNode(volume)
    fake.running = False
    with pytest.raises(SegBananaError, match="was removed"):
        task.wait()
    app.scene.AddNode(volume)
    app.panel.inputs.target.setText("liver")
    app.panel.inputs.runButton.click()
    app.scene.Clear(0)
    assert (app.panel.logic.isBusy, segmentations()) == (False, [])


def test_the_scan_is_sent_again_only_after_a_restart_or_a_change(app, fake, volume):
    app.press(app.panel.inputs.runButton)
    fake.volume = None
    assert app.press(app.panel.refineButton) == ""
    app.press(app.panel.refineButton)
    assert (fake.calls.count("volumes"), "session" in fake.jobs[1]) == (2, False)
    slicer.util.arrayFromVolume(volume)[0, 0, 0] = 77
    slicer.util.arrayFromVolumeModified(volume)
    app.press(app.panel.refineButton)
    assert fake.volume.voxels[0, 0, 0] == 77


def test_each_tick_releases_the_gil_and_only_yielded_work_leaves_the_main_thread(app, monkeypatch):
    def steps(task):
        return (yield threading.current_thread), threading.current_thread()

    pauses = []
    monkeypatch.setattr(Task.time, "sleep", pauses.append)
    task = Task.Task("Testing", steps)
    Task.pump().tick()
    assert pauses == [0.005]
    worker, body = task.wait()
    assert body is threading.main_thread() is not worker


def test_https_needs_a_trusted_certificate_and_a_login_is_renewed(app, volume, tmp_path):
    certificate, fields = self_signed(tmp_path / "server.pem"), app.panel.server
    server = FakeServer(tmp_path, certificate)
    server.password = "pässword"
    try:
        fields.address.setText(server.url)
        assert "No trusted HTTPS connection" in app.press(fields.connectButton)
        fields.certificate.setText(str(certificate))
        assert "needs a login" in app.press(fields.connectButton)
        fields.user.setText("reader")
        fields.password.setText("wrong")
        assert "refused the login" in app.press(fields.connectButton)
        fields.password.setText(server.password)
        assert app.press(fields.connectButton) == ""
        server.token = "t2"
        assert app.press(app.panel.inputs.runButton) == ""
        assert server.password not in [app.settings.value(key) for key in app.settings.allKeys()]
        assert app.settings.value("SegBanana/address") == server.url
    finally:
        server.stop()


def test_a_password_never_crosses_a_network_unencrypted(fake):
    fake.password = "secret"
    client = Client.Client(fake.url, "reader", "secret")
    client.isLocal = False
    with pytest.raises(SegBananaError, match="unencrypted"):
        client.connect()
    assert "token" not in fake.calls


@pytest.mark.parametrize("address", ["", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_bad_address_is_explained(app, address):
    app.panel.server.address.setText(address)
    assert "not a server's address" in app.press(app.panel.server.connectButton)


def test_a_local_server_that_cannot_start_says_why(app, tmp_path):
    fields = app.panel.server
    assert "holds no Python" in app.press(fields.localButton)
    fields.environment.setText(sys.prefix)
    assert "is not a folder" in app.press(fields.localButton)
    fields.studies.setText(str(tmp_path))
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    (tmp_path / "python").chmod(0o755)
    fields.environment.setText(str(tmp_path))
    assert "not installed in that Python environment" in app.press(fields.localButton)
    assert fields.localButton.text == "Start server"


def self_signed(path):
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


def test_the_self_test_leaves_a_scene_with_work_in_it_alone(app, volume):
    with pytest.raises(SegBananaError, match="Save your work"):
        SelfTest.SegBananaTest().runTest()
    assert volume.GetScene() is app.scene
