"""Checks that every request passes, on MONAI Label's routes as on ours."""

import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from segbanana.server.launch import is_loopback
from segbanana.server.sources import LARGEST_UPLOAD

# Some stock routes join the rest of the path to a folder or a URL.
_LEAVES_FOLDER = re.compile(r"/\.\.(/|$)|\\")


class Guard:
    def __init__(self, app: Any, origins: Collection[str], has_login: bool) -> None:
        self._app, self._origins, self._has_login = app, origins, has_login
        self._hosts = {urlsplit(origin).hostname for origin in origins}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Any) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        # CORS only hides the reply: a page can still send a form.
        if origin is not None and origin not in self._origins and origin.partition("://")[2] != host:
            return 403, "Pages from this origin may not use the server. List it with --allow-origin."
        # A page can point its own name at 127.0.0.1, and so become the server's own origin.
        name = re.sub(r":\d+$", "", host).strip("[]").lower()
        is_private = is_loopback((scope.get("server") or [""])[0]) and not self._has_login
        if is_private and not is_loopback(name) and name not in self._hosts:
            return 403, "Use localhost as the server's name, or list this one with --allow-origin."
        if _LEAVES_FOLDER.search(scope["path"]):
            return 400, "The path has .. or a backslash in it. Check the server's URL and the id."
        if "transfer-encoding" in headers:
            return 411, "The request does not state its size. Send it with Content-Length."
        if int(headers.get("content-length") or 0) > LARGEST_UPLOAD:
            return 413, f"The upload is over {LARGEST_UPLOAD >> 30} GiB. Compress or crop the scan."
        return None
