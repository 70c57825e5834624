"""The server's routes. Every call blocks, within a time limit, so none is made on the main thread."""

from __future__ import annotations

import contextlib
import getpass
import ipaddress
import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import requests

from .Errors import Cancelled, SegBananaError, ServerError

API = 1
PREFIX = f"/segbanana/v{API}"
CONNECT_S = 10.0
REPLY_S = 30.0
TRANSFER_S = 180.0
"""For routes on which the server reads or writes a whole scan before it answers."""
TABLE_S = 3600.0
"""The server reads every scan for the table."""
POLL_S = (0.04, 0.3)
"""At first, when a mark may be answered at any moment, and at most."""
POLL_ATTEMPTS = 3


class Client:
    def __init__(self, url: str, user: str = "", password: str = "", certificate: str = "") -> None:
        url = url.strip().rstrip("/")
        self.url = url if "://" in url else f"http://{url}"
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            valid = False
        if not valid:
            raise SegBananaError("That is not a server's address. Write it as http://127.0.0.1:8000 or https://HOST.")
        if certificate and not Path(certificate).is_file():
            raise SegBananaError(f"The certificate {certificate} is not a file. Choose a PEM file, or leave it blank.")
        self.host = str(parts.hostname)
        self.isLocal = _isLoopback(self.host)
        self.isEncrypted = parts.scheme == "https"
        self._user, self._password, self._certificate = user.strip(), password, certificate
        self._token = ""

    def connect(self) -> dict[str, Any]:
        """Log in where the server asks for it, and return its capabilities."""
        try:
            if self._json(self._send("GET", "/auth/")).get("enabled"):
                self._logIn()
            capabilities = self.call("GET", "/capabilities")
        except ServerError as error:
            if error.status == 404:
                raise SegBananaError(f"{self.url} does not serve SegBanana. Check the address and port.") from None
            raise
        if capabilities.get("api") != API:
            raise SegBananaError(f"{self.url} speaks another version of SegBanana's API. Update the module or server.")
        return capabilities

    def call(self, method: str, route: str, **options: Any) -> dict[str, Any]:
        return self._json(self._authorised(method, route, **options))

    def download(self, route: str, seconds: float | None = None) -> bytes:
        return self._authorised("GET", route, seconds=seconds or TRANSFER_S).content

    def upload(self, nrrd: bytes) -> str:
        return self.call("POST", "/volumes", files={"file": ("volume.nrrd", nrrd)}, seconds=TRANSFER_S)["volume"]

    def submit(self, case: str, segNrrd: bytes, request: Mapping[str, Any]) -> dict[str, Any]:
        form, files = {"request": json.dumps(request)}, {"label": ("label.seg.nrrd", segNrrd)}
        return self.call("PUT", caseRoute(case) + "/label", data=form, files=files, seconds=TRANSFER_S)

    def startJob(self, request: Mapping[str, Any], labelmaps: Mapping[str, bytes]) -> dict[str, Any]:
        form, files = {"request": json.dumps(request)}, {k: (f"{k}.seg.nrrd", x) for k, x in labelmaps.items()}
        return self.call("POST", "/jobs", data=form, files=files, seconds=TRANSFER_S)

    def follow(self, job: dict[str, Any], report: Callable[..., None], cancelled: threading.Event) -> None:
        """Poll until the job is done. Raises if it ends in any other way."""
        route, failures, pause = f"/jobs/{job['job']}", 0, POLL_S[0]
        while job["state"] in ("queued", "running"):
            if job["state"] == "queued" and job["ahead"]:
                report(f"Waiting behind {job['ahead']} other job{'s' * (job['ahead'] > 1)}")
            else:
                report(job["stage"] or "Starting", job["fraction"], job["seconds_left"])
            if cancelled.wait(pause := min(1.05 * pause, POLL_S[1])):
                self.call("POST", route + "/cancel")
                raise Cancelled
            try:
                job, failures = self.call("GET", route), 0
            except SegBananaError as error:
                # One lost poll should not cost a long job.
                failures += 1
                if failures == POLL_ATTEMPTS or (isinstance(error, ServerError) and error.status < 500):
                    raise
        if job["state"] == "cancelled":
            raise Cancelled
        if job["state"] != "done":
            raise SegBananaError(job["error"])

    def _logIn(self) -> None:
        if not (self._user and self._password):
            raise SegBananaError(f"{self.host} needs a login. Enter your user name and password.")
        if not (self.isEncrypted or self.isLocal):
            raise SegBananaError(f"Your password would reach {self.host} unencrypted. Use an https:// address.")
        try:
            reply = self._send("POST", "/auth/token", data={"username": self._user, "password": self._password})
        except ServerError as error:
            if error.status == 401:
                raise SegBananaError(f"{self.host} refused the login. Check your user name and password.") from None
            raise
        self._token = self._json(reply)["access_token"]

    def _authorised(self, method: str, route: str, prefix: str = PREFIX, **options: Any) -> requests.Response:
        try:
            return self._send(method, prefix + route, **options)
        except ServerError as error:
            if error.status != 401:
                raise
        self._logIn()  # tokens last minutes
        return self._send(method, prefix + route, **options)

    def _send(self, method: str, path: str, seconds: float | None = None, **options: Any) -> requests.Response:
        seconds = seconds or REPLY_S
        headers = {"X-SegBanana-User": quote(self._user or _accountName(), safe="")}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        try:
            with requests.Session() as session:
                session.trust_env = not self.isLocal  # a proxy would carry the scan off this computer
                reply = session.request(
                    method,
                    self.url + path,
                    headers=headers,
                    auth=lambda request: request,  # otherwise an entry in .netrc replaces the token
                    # The first limit also bounds sending the whole body.
                    timeout=(seconds if options.get("files") else CONNECT_S, seconds),
                    verify=self._certificate or True,
                    allow_redirects=False,  # scans go only where the user said
                    **options,
                )
        except requests.exceptions.SSLError:
            raise SegBananaError(
                f"No trusted HTTPS connection to {self.host}. Check the address, or choose the server's certificate."
            ) from None
        except requests.Timeout:
            raise SegBananaError(f"{self.url} did not answer in time. Check the server, then try again.") from None
        except requests.RequestException:
            raise SegBananaError(
                f"No connection to {self.url}, or it broke off. Check that the server is running, then try again."
            ) from None
        if reply.status_code >= 300:
            raise ServerError(reply.status_code, self._detail(reply))
        return reply

    def _json(self, reply: requests.Response) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(body := reply.json(), dict):
                return body
        raise SegBananaError(f"{self.url} did not answer as SegBanana does. Check the address and port.")

    def _detail(self, reply: requests.Response) -> str:
        with contextlib.suppress(SegBananaError, KeyError):
            return str(self._json(reply)["detail"])
        if reply.is_redirect:
            return f"{self.url} redirects to {reply.headers['location']}. If you trust that server, connect to it."
        return f"{self.url} answered {reply.status_code} {reply.reason}. Try again, or ask whoever runs it."


def caseRoute(case: str) -> str:
    return "/cases/" + quote(case, safe="")


def _isLoopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _accountName() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):
        return "anonymous"
