"""A loopback server that keeps the contract of docs/reference/routes.md without any model, and can misbehave."""

import email
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import numpy as np

from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.server.finished import Finished, doubts_in

QUALITIES = [None, 0.9, 0.4, 0.8, 0.6, None]
"""By slice, along K."""


class FakeServer(ThreadingHTTPServer):
    """Each label is a square on slices 1 to 4, which moves one voxel along I with each job. Guidance is only noted.

    It is the released server, unless `revision` is set to 2.
    """

    daemon_threads = True

    def __init__(self, folder, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        self.folder, self.volume, self.calls, self.jobs, self.drawn, self.submissions = folder, None, [], [], [], []
        self.revision, self.results, self.initial = 1, [], []
        self.faults = {}
        """A route's last word → a function of the handler, which answers in its place."""
        self.running, self.closing, self.password, self.token, self.version = False, threading.Event(), None, "t1", 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not self.closing.is_set():
            super().handle_error(request, address)

    def square(self, number, job):
        """[i, j, k] of the job's nth label."""
        voxels = np.zeros(self.volume.grid.shape, bool)
        voxels[2 + job : 8 + job, 2 + 4 * number : 8 + 4 * number, 1:5] = True
        return voxels

    def masks(self, names):
        return {name: Mask.crop(self.square(number, len(self.jobs))) for number, name in enumerate(names)}

    def answer(self, word, fields):
        geometry = self.volume and {"shape": self.volume.grid.shape, "ijk_to_lps": self.volume.grid.ijk_to_lps.tolist()}
        if word == "capabilities":
            engines = [{"name": "gemini", "hosted": True}, {"name": "local", "hosted": False}]
            labels = [{"name": "liver", "value": 6, "colour": [200, 100, 50], "supports": 1}]
            return 200, {"api": 1, "engines": engines, "labels": labels, "cases": 2, "labelled": 1} | {
                "max_cost": 0.5,
                "doubt_below": 0.7,
            } | ({"api_revision": 2} if self.revision == 2 else {})
        if word == "changes":
            self.results.append(Finished(self._result(), b"", None, False, b""))
            earlier = self.results[-2] if self.since and len(self.results) > 1 else None
            return 200, {"since": earlier and "j", "labels": self.results[-1].changes(earlier)}
        if word == "doubts":
            return 200, doubts_in(100 * self.square(3, len(self.jobs)), 2)
        if word == "volumes":
            self.volume = read_volume(self._stored("volume.nrrd", fields["file"]))
            return 201, {"volume": "v"}
        if word == "jobs" and self.volume is None:
            return 410, {"detail": "The volume has expired."}
        if word == "jobs":
            self.jobs.append(json.loads(fields["request"]))
            self.drawn.append(self._masks(fields["drawn"]) if "drawn" in fields else {})
            self.initial.append(self._masks(fields["initial"]) if "initial" in fields else {})
        if word in ("jobs", "j", "cancel"):
            state = {"job": "j", "session": "s", "state": "running" if self.running else "done", "ahead": 0}
            return 200, state | {"stage": "Segmenting <b>liver</b>", "fraction": 0.4, "seconds_left": 31, "error": None}
        if word in ("report", "segmentation"):
            return 200, self._report() if word == "report" else self._segmentation()
        if word == "label":
            request = json.loads(fields["request"])
            if request["base_version"] != self.version and not request["force"]:
                return 409, {"detail": "Another user submitted version 1."}
            self.submissions.append((request, self._masks(fields["label"])))
            self.version += 1
        return 200, {"case": "c", "geometry": geometry, "version": self.version, "warnings": []}

    def _labels(self):
        return {name: 6 + 3 * number for number, name in enumerate(self.jobs[-1].get("labels", ["liver"]))}

    def _report(self):
        first, last = self.jobs[-1].get("slices", (0, len(QUALITIES)))
        slices = []
        for index, quality in enumerate(QUALITIES):
            labels = {}
            for name in self._labels():
                drawn = self.drawn[-1].get(name)
                status = (
                    "drawn" if drawn is not None and drawn[..., index].any() else "predicted" if quality else "empty"
                )
                asked = first <= index <= last
                labels[name] = {"status": status if asked else "skipped", "quality": quality if asked else None}
            text = f'Job {len(self.jobs)}: <b>"slice"</b>\t{index}.\nRückfrage 肝'
            slices.append({"index": index, "quality": quality if asked else None, "diagnosis": text, "labels": labels})
        report = {"summary": f"Job {len(self.jobs)}.", "warnings": [], "calibrated": False, "slice_axis": 2}
        report["provenance"] = {"checked": self.jobs[-1].get("initial_is") == "checked"}
        return report | {"labels": self._labels(), "volumes_ml": {}, "slices": slices}

    def _result(self):
        labels = tuple(Label(name, value, (200, 100, 50)) for name, value in self._labels().items())
        return Segmentation(self.volume.grid, labels, self.masks(list(self._labels())))

    def _segmentation(self):
        path = self.folder / f"result{len(self.calls)}.seg.nrrd"
        write_segmentation(self._result(), path, self.volume)
        return path.read_bytes()

    def _masks(self, content):
        read = read_segmentation(self._stored("labels.seg.nrrd", content), self.volume)
        return {name: mask.full() for name, mask in read.masks.items()}

    def _stored(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        server, word, fields = self.server, path.rstrip("/").rpartition("/")[2], self._fields()
        if word == "changes":
            server.since = "since" in parse_qs(query)
        server.calls.append(word)
        if word in server.faults:
            server.faults[word](self)
        elif word == "auth":
            self.reply(200, {"enabled": server.password is not None})
        elif word == "token":
            self.reply(200 if fields["password"] == server.password else 401, {"access_token": server.token})
        elif server.password and self.headers["Authorization"] != f"Bearer {server.token}":
            self.reply(401, {"detail": "Log in."})
        else:
            self.reply(*server.answer(word, fields))

    do_POST = do_PUT = do_GET

    def reply(self, status, body, length=None, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": length or len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass

    def _fields(self):
        body, kind = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.headers["Content-Type"] or ""
        if kind.startswith("multipart"):
            parts = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
            return {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True) for part in parts
            }
        return {name: values[0] for name, values in parse_qs(body.decode()).items()}
