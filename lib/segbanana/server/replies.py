"""Failures as a status and a text with the cause and the remedy, free of server paths and secrets."""

import logging
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from segbanana.errors import Cancelled, InputError, SegBananaError
from segbanana.language.task import UnclearTarget

logger = logging.getLogger(__name__)

_SECRET_NAME = re.compile(r"(KEY|PASSWORD|SECRET|TOKEN)$")
_SHORTEST_SECRET = 6


class Refusal(SegBananaError):
    """A request that the server declines, with the HTTP status that says why."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
        self.candidates: tuple[str, ...] = ()
        """The labels that an unclear target may have meant."""


def as_refusal(error: Exception, folders: Iterable[Path]) -> Refusal:
    """What the client is told. Paths under `folders`, or under the home folder, are given relative to them."""
    if isinstance(error, Refusal):
        return Refusal(error.status, without_paths(str(error), folders), error.headers)
    if isinstance(error, SegBananaError):
        status = 400 if isinstance(error, InputError) else 409 if isinstance(error, Cancelled) else 500
        logger.info("%s", error)
        refusal = Refusal(status, without_paths(error.without_flags, folders))
        refusal.candidates = error.candidates if isinstance(error, UnclearTarget) else ()
        return refusal
    logger.error("A request failed", exc_info=error)
    if isinstance(error, MemoryError):
        return Refusal(500, "The server ran out of memory. Segment fewer slices or labels at once.")
    if isinstance(error, OSError) and error.strerror:
        return Refusal(500, f"The server cannot use its disk ({error.strerror}). Tell its operator, and try again.")
    return Refusal(500, f"SegBanana failed with {type(error).__name__}. The server's log says where.")


def without_paths(text: str, folders: Iterable[Path]) -> str:
    hidden = [str(x) for x in (*folders, Path(tempfile.gettempdir()), Path.home()) if x != x.parent]
    for folder in sorted(hidden, key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(folder)}(?:[/\\](?:upload-\w+[/\\])?|(?=:))", "", text)
    return without_secrets(text.removeprefix(": "))


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "[hidden]")
    return text


class SecretFilter(logging.Filter):
    """Other people's exceptions may quote a key, and `/logs` serves the log."""

    def filter(self, record: logging.LogRecord) -> bool:
        if (safe := without_secrets(record.getMessage())) != record.getMessage():
            record.msg, record.args = safe, None
        if record.exc_info:
            record.exc_text = without_secrets(logging.Formatter().formatException(record.exc_info))
        return True
