"""Who is working on which case."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from cachetools import TTLCache

ANONYMOUS = "anonymous"
HELD_SECONDS = 30 * 60
_MOST_HELD = 100_000


class Holds:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._holders: TTLCache[str, str] = TTLCache(_MOST_HELD, HELD_SECONDS, clock)
        self._served: dict[str, list[str]] = defaultdict(list)
        self._lock = threading.Lock()

    def take(self, cases: Sequence[str], user: str) -> str | None:
        """The first of `cases` that nobody holds. Those that this user has passed over come last."""
        with self._lock:
            passed = {case: turn for turn, case in enumerate(self._served[user])}
            free = [case for case in cases if case not in self._holders]
            # Every unnamed client is "anonymous", so that name's other cases may well be in use.
            own = [case for case, holder in self._holders.items() if holder == user != ANONYMOUS]
            free = free or [case for case in cases if case in own]
            if not free:
                return None
            taken = min(free, key=lambda case: passed.get(case, -1))
            for case in own:
                self._holders.pop(case, None)
            self._holders[taken] = user
            self._served[user] = [*(case for case in passed if case != taken), taken]
            return taken

    def hold(self, case: str, user: str) -> None:
        """Take or renew, unless someone else holds it."""
        with self._lock:
            if self._holders.get(case, user) == user:
                self._holders[case] = user

    def release(self, case: str, user: str) -> None:
        with self._lock:
            if self._holders.get(case) == user:
                self._holders.pop(case, None)

    def holder(self, case: str) -> str | None:
        with self._lock:
            return self._holders.get(case)
