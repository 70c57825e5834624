"""The rate limit. Quotas belong to a project and a model, so every run in this process shares one."""

import threading
import time
from collections import deque
from functools import cache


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
