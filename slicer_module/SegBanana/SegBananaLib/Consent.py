"""Ask before a scan first goes to another computer, or to a hosted engine."""

from __future__ import annotations

from .Case import Case
from .Connection import Connection
from .Controls import confirm

HOSTED = "The {engine} engine sends pictures of this scan to Google's Gemini service, outside your network."


class Consent:
    def __init__(self) -> None:
        self.agreed: set[tuple[str, str, str]] = set()

    def mayLeave(self, connection: Connection, case: Case, engine: str) -> bool:
        client, warnings = connection.client, {}
        if not client.isLocal and not connection.caseOf(case.record):
            unencrypted = "" if client.isEncrypted else ", unencrypted"
            warnings[""] = f"This scan will be sent to {client.host}{unencrypted}."
        if engine and connection.isHosted(engine):
            cost = connection.capabilities["max_cost"]
            warnings[engine] = HOSTED.format(engine=engine) + (f" A run costs at most US${cost:.2f}." if cost else "")
        asks = {(case.volume.GetID(), client.url, key): text for key, text in warnings.items()}
        new = [text for key, text in asks.items() if key not in self.agreed]
        if new and not confirm("\n\n".join([*new, f"May {case.volume.GetName()} leave this computer?"]), "Send"):
            return False
        self.agreed.update(asks)
        return True
