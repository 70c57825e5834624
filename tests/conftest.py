import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import huggingface_hub.constants  # noqa: F401 (it reads the environment once, which must be before a test alters it)
import pytest
from hypothesis import HealthCheck, settings

from segbanana.cache import VERSION
from segbanana.models.weights import Weights

SLOW_CALLS = {
    "segbanana.models.weights": "_from_hub",
    "segbanana.models.features": "FeatureStore.get",
    "segbanana.models.text": "TextModel.embed",
}
"""The first finds weights. The others use those that an earlier test has loaded."""
UNMARKED = "It uses weights, so it needs @pytest.mark.slow."
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Workers that each took every core would only wait for each other."""
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))


@pytest.hookimpl(wrapper=True, specname="pytest_runtest_protocol")
def pytest_fast_unless_marked(item):
    """Keeps `make test-fast` fast. As a fixture, it would miss the fixtures of a wider scope."""
    if item.get_closest_marker("slow"):
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        for module in SLOW_CALLS.keys() & sys.modules.keys():  # importing the others would cost seconds
            patch.setattr(f"{module}.{SLOW_CALLS[module]}", lambda *_, **__: pytest.fail(UNMARKED))
        # Child processes find no weights, and `server.live` starts no server.
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HUB_CACHE", "no weights without pytest.mark.slow")
        patch.setenv("SEGBANANA_FAST_TEST", "1")
        return (yield)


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
    """Tests neither read nor fill the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    if "PYTEST_XDIST_WORKER" in os.environ:
        # Features depend on the pixels alone. A shared calibration would change another worker's results.
        (shared := tmp_path_factory.getbasetemp().parent / "features").mkdir(exist_ok=True)
        (own := folder / f"v{VERSION}").mkdir()
        with suppress(OSError):  # Windows may allow no links
            (own / "features").symlink_to(shared, target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGBANANA_CACHE", str(folder))
        yield


@pytest.fixture(scope="session", autouse=True)
def weights_hashed_once():
    """Every batch hashes them. Equal `Weights` have the same revision, and so the same files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Weights, "checksum", cache(Weights.checksum))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_training_in_the_background():
    """Also for the servers that the Slicer module starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGBANANA_NO_AUTO_TRAIN", "1")
        yield


@pytest.fixture
def drawn_only(monkeypatch):
    """Runs keep what was drawn and predict nothing, so that no model loads."""
    monkeypatch.setattr("segbanana.volume.guided.GuidedRois._start", lambda *_: None)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a network that was fitted to the phantoms. A test that changes it must take a copy."""
    from fitted import fitted_model

    return fitted_model(tmp_path_factory)
