"""What a run spends, and the cap on it."""

import threading
from collections import Counter
from typing import Any, NoReturn

from google.genai.types import GenerateContentResponseUsageMetadata, MediaModality

from segbanana.engines.gemini.account import Account
from segbanana.engines.gemini.faults import NotSent
from segbanana.settings import Price

TOKENS_A_PICTURE = 1120


def cost(price: Price, tokens_in: float, tokens_out: float, images: float = 0) -> float:
    return (tokens_in * price.input + tokens_out * price.output) / 1e6 + images * price.image


class Ledger:
    """Each call first reserves the most that it can cost, so calls in flight cannot pass the cap together."""

    def __init__(self, cap_usd: float) -> None:
        self.account = Account.current()
        """In a batch, whose cap stands in for the run's."""
        self.cap_usd, self.capped = self.account.cap_usd if self.account else cap_usd, False
        self._spent = self._unconfirmed = 0.0
        self._reserved: list[float] = []
        self._calls: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._changed = threading.Condition()

    def reserve(self, usd: float) -> None:
        with self._changed:
            # Calls in flight mostly cost less than they reserved, so wait for them before refusing.
            self._changed.wait_for(lambda: self._fits(usd) or not self._reserved)
            if self.capped or not self._fits(usd):
                self._refuse()
            self._reserved.append(usd)
        granted = False
        try:  # without the lock, since the account may wait for this run's other calls
            granted = self.account is None or self.account.reserve(usd)
        finally:
            if not granted:
                self._free(usd)
        if not granted:
            self._refuse()

    def release(self, reserved: float, *, maybe_billed: bool) -> None:
        """For a call without a reply. One that the service may have served counts in full against the cap."""
        with self._changed:
            self._unconfirmed += reserved * maybe_billed
            self._close(reserved, reserved * maybe_billed)

    def settle(
        self, reserved: float, kind: str, price: Price, usage: GenerateContentResponseUsageMetadata | None, images: int
    ) -> None:
        with self._changed:
            self._calls[kind] += 1
            if usage:
                details = usage.candidates_tokens_details or ()
                pictured = sum(each.token_count or 0 for each in details if each.modality == MediaModality.IMAGE)
                tokens_in = usage.prompt_token_count or 0
                tokens_out = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
                usd = cost(price, tokens_in, max(tokens_out - pictured, 0), images)
                self._spent += usd
                self._counts.update(input_tokens=tokens_in, output_tokens=tokens_out, images=images)
                self._close(reserved, usd)
            else:
                self.release(reserved, maybe_billed=True)

    def count(self, what: str) -> None:
        with self._changed:
            self._counts[what] += 1

    def usage(self) -> dict[str, Any]:
        with self._changed:
            return {
                "cost_usd": round(self._spent, 4),
                "unconfirmed_usd": round(self._unconfirmed, 4),
                "cap_usd": self.cap_usd,
                "capped": self.capped,
                "calls": dict(sorted(self._calls.items())),
                **{key: self._counts[key] for key in ("cached", "retries", "images", "input_tokens", "output_tokens")},
            }

    def _close(self, reserved: float, usd: float) -> None:
        self._free(reserved)
        if self.account:
            self.account.settle(reserved, usd)

    def _free(self, reserved: float) -> None:
        with self._changed:
            self._reserved.remove(reserved)
            self._changed.notify_all()

    def _refuse(self) -> NoReturn:
        self.capped = True  # what is left must not go on instructions that nothing can paint
        raise NotSent(f"the cost cap of ${self.cap_usd:.2f} was reached")

    def _fits(self, usd: float) -> bool:
        return self._spent + self._unconfirmed + sum(self._reserved) + usd <= self.cap_usd
