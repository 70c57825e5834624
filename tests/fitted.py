"""One real network, fitted to the phantoms once for each run of the tests."""

import os

from filelock import FileLock

from phantoms import supports
from segbanana import train

STEPS = 60


def fitted_model(tmp_path_factory):
    """Its folder. Parallel workers share it, so a test that changes it must take a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "phantom-model"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            train(supports(1, 2, 3), output=folder, steps=STEPS)
    return folder
