import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

from segbanana import ModelError, Settings
from segbanana.models.device import device_warnings, pick_device
from segbanana.models.dino import Dino
from segbanana.models.features import FeatureStore
from segbanana.models.sam import Sam
from segbanana.models.weights import find_weights

CPU = torch.device("cpu")
CANVAS = np.random.default_rng(0).integers(0, 255, (224, 224), dtype=np.uint8)


@pytest.fixture(scope="module")
def dino():
    return Dino(find_weights(Settings().models.dino), CPU)


@pytest.mark.slow
def test_a_folder_gives_the_same_features_as_the_hub_id(dino, tmp_path):
    weights = find_weights(str(shutil.copytree(dino.weights.folder, tmp_path / "my dino")))
    assert (weights.name, len(weights.revision)) == ("my dino", 64)
    assert torch.equal(Dino(weights, CPU).encode([CANVAS])["last"], dino.encode([CANVAS])["last"])


@pytest.mark.slow
def test_only_kept_features_reach_the_disk_and_they_come_back_the_same(dino):
    first, second = FeatureStore(dino, 1), FeatureStore(dino, 1)
    (computed,) = first.get([CANVAS], keep=True)
    first.get([CANVAS.T], keep=False)
    assert torch.equal(second.get([CANVAS], keep=True)[0]["last"], computed["last"])
    assert second.encoded == 0
    second.get([CANVAS.T], keep=False)
    assert second.encoded == 1


@pytest.mark.slow
def test_the_wrong_kind_of_model_is_refused_rather_than_filled_with_noise(dino):
    with pytest.raises(ModelError, match=r"cannot be loaded as a SAM 2\.1 model"):
        Sam(dino.weights, CPU)


@pytest.mark.slow
def test_missing_or_truncated_weights_are_named(dino, tmp_path):
    shutil.copy(dino.weights.folder / "config.json", tmp_path)
    with pytest.raises(ModelError, match="holds no"):
        find_weights(str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes((dino.weights.folder / "model.safetensors").read_bytes()[:99999])
    with pytest.raises(ModelError, match="cannot be loaded as a DINO model"):
        Dino(find_weights(str(tmp_path)), CPU)


def test_a_pickle_is_never_loaded_in_place_of_misnamed_weights(tmp_path):
    for name in ("config.json", "model (1).safetensors", "pytorch_model.bin"):
        (tmp_path / name).touch()
    with pytest.raises(ModelError, match=r"holds no config\.json with model\.safetensors"):
        find_weights(str(tmp_path))


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(ModelError, match=r"dino is not a folder\. Name the folder"):
        find_weights(str(tmp_path / "dino"))


@pytest.mark.slow
@pytest.mark.parametrize("network", ["refuses", "never answers"])
def test_without_a_network_half_a_download_says_what_to_copy_where(tmp_path, network):
    model, commit = tmp_path / "models--facebook--dinov2-small", "0" * 40
    for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}", "blobs/0.incomplete": "0"}.items():
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)
    code = "from segbanana.models.weights import find_weights; find_weights('facebook/dinov2-small')"
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))
        if network == "never answers":
            hub.listen()
        url = f"http://127.0.0.1:{hub.getsockname()[1]}"
        env = os.environ | {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
        env["HF_HUB_ETAG_TIMEOUT"] = "1"
        run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120)
    assert "ModelError: The model facebook/dinov2-small is not a folder and could not be downloaded" in run.stderr
    assert "copy config.json and model.safetensors from https://huggingface.co/facebook/dinov2-small" in run.stderr


def test_the_cpu_stands_in_for_a_device_that_is_not_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("cuda") == CPU
    assert device_warnings("cuda") == ["PyTorch finds no cuda device, so the models run on the CPU, which is slower."]
    assert device_warnings("auto") == device_warnings("cpu") == []
