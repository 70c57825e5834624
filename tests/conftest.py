import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public scans, which is no part of the repository."""
    folder = os.environ.get("SEGBANANA_DATA")
    if not folder:
        pytest.skip("needs public scans: set SEGBANANA_DATA to their folder")
    if not Path(folder).is_dir():
        pytest.fail(f"SEGBANANA_DATA is {folder}, which is not a folder")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """Tests neither read nor fill the user's feature cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGBANANA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def drawn_only(monkeypatch):
    """Runs keep what was drawn and predict nothing, so that no model loads."""
    monkeypatch.setattr("segbanana.volume.guided.GuidedRois._start", lambda *_: None)
