import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from segbanana import InputError, ModelError, Settings
from segbanana.models.device import pick_device
from segbanana.models.dino import Dino
from segbanana.models.features import FeatureStore
from segbanana.models.sam import Sam
from segbanana.models.weights import find_weights

CPU = torch.device("cpu")
CANVAS = np.random.default_rng(0).integers(0, 255, (224, 224), dtype=np.uint8)


@pytest.fixture(scope="module")
def dino():
    return Dino(find_weights(Settings().models.dino), CPU)


def test_a_folder_gives_the_same_features_as_the_hub_id(dino, tmp_path):
    weights = find_weights(str(shutil.copytree(dino.weights.folder, tmp_path / "my dino")))
    assert (weights.name, len(weights.revision)) == ("my dino", 64)
    assert torch.equal(Dino(weights, CPU).encode([CANVAS])["last"], dino.encode([CANVAS])["last"])


def test_only_kept_features_reach_the_disk_and_they_come_back_the_same(dino):
    first, second = FeatureStore(dino, 1), FeatureStore(dino, 1)
    (computed,) = first.get([CANVAS], keep=True)
    first.get([CANVAS.T], keep=False)
    assert torch.equal(second.get([CANVAS], keep=True)[0]["last"], computed["last"])
    assert second.encoded == 0
    second.get([CANVAS.T], keep=False)
    assert second.encoded == 1


def test_the_wrong_kind_of_model_is_refused_rather_than_filled_with_noise(dino):
    with pytest.raises(ModelError, match=r"cannot be loaded as a SAM 2\.1 model"):
        Sam(dino.weights, CPU)


def test_missing_or_truncated_weights_are_named(dino, tmp_path):
    shutil.copy(dino.weights.folder / "config.json", tmp_path)
    with pytest.raises(ModelError, match="holds no"):
        find_weights(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes((dino.weights.folder / "model.safetensors").read_bytes()[:99999])
    with pytest.raises(ModelError, match="cannot be loaded as a DINO model"):
        Dino(find_weights(str(tmp_path)), CPU)


def test_without_a_network_the_error_gives_the_remedy(tmp_path):
    code = "from segbanana.models.weights import find_weights; find_weights('facebook/dinov2-small')"
    with socket.socket() as closed:  # bound but not listening, so connections are refused
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        run = subprocess.run([sys.executable, "-c", code], env=os.environ | hub, capture_output=True, text=True)
    assert "ModelError: The model facebook/dinov2-small is not a folder and could not be downloaded" in run.stderr


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a CUDA device")
def test_a_device_that_is_not_there_is_an_input_error():
    with pytest.raises(InputError, match="no cuda device"):
        pick_device("cuda")
