"""What keeps `make test-fast` fast. No test here may be marked as slow."""

import pytest

from segbanana import Settings
from segbanana.models.weights import find_weights
from server.live import running


def test_an_unmarked_test_gets_no_weights():
    with pytest.raises(pytest.fail.Exception, match=r"mark\.slow"):
        find_weights(Settings().models.dino)


def test_an_unmarked_test_gets_no_server(tmp_path):
    with pytest.raises(AssertionError, match=r"mark\.slow"), running(tmp_path):
        pass
