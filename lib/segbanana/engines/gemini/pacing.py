"""The rate limit. Quotas belong to a project and a model, so all runs in a process or in a batch share one."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from functools import cache

from segbanana.cache import content_key
from segbanana.engines.gemini.account import Account


class Pacer:
    def __init__(self, calls_per_minute: int) -> None:
        self._starts: deque[float] = deque(maxlen=calls_per_minute)
        self._lock = threading.Lock()

    def book(self) -> float:
        """Take the next free turn, and return the seconds until it."""
        with self._lock:
            now = time.monotonic()
            full = len(self._starts) == self._starts.maxlen
            self._starts.append(max(now, self._starts[0] + 60) if full else now)
            return self._starts[-1] - now


@cache
def pacer_for(endpoint: str, model: str, calls_per_minute: int) -> Pacer:
    return Pacer(calls_per_minute)


def book(endpoint: str, model: str, calls_per_minute: int, account: Account | None) -> float:
    """The seconds until this call's turn. A batch's workers take turns through a file in its account's folder."""
    if account is None:
        return pacer_for(endpoint, model, calls_per_minute).book()
    with account.shared(f"turns-{content_key(endpoint, model)[:16]}.json") as path:
        now, starts = time.time(), list[float]()
        with suppress(OSError, ValueError):
            starts = json.loads(path.read_bytes())
        starts.append(max(now, starts[-calls_per_minute] + 60) if len(starts) >= calls_per_minute else now)
        path.write_text(json.dumps(starts[-calls_per_minute:]), "ascii")
        return starts[-1] - now
