import uuid

import pytest

from gemini.stand_in import StandIn


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every test here is pointed at its own stand-in, with a dummy key. Replies are cached by address."""
    with StandIn() as stand_in:
        for name, value in stand_in.environment.items():
            monkeypatch.setenv(name, value)
        # Ports are reused, and the features in the cache are worth keeping between tests.
        for name in ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"):
            monkeypatch.setenv(name, f"{stand_in.environment[name]}/{uuid.uuid4().hex}")
        monkeypatch.delenv("SEGBANANA_ALLOW_HOSTED", raising=False)
        yield stand_in
