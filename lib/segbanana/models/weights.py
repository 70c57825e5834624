"""Find a model's files, by hub id or in a folder, and name their revision."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from segbanana.errors import ModelError

FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]


@dataclass(frozen=True)
class Weights:
    name: str
    """The hub id, or the folder's own name: never a path."""
    folder: Path
    revision: str
    """The hub's commit, or SHA-256 of a folder's files."""


def find_weights(source: str) -> Weights:
    """Downloads a hub model once; after that the network is never asked."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not _is_complete(folder):
            raise ModelError(f"{source} holds no config.json with .safetensors weights. Name the model's own folder.")
        return Weights(folder.resolve().name, folder, _digest(folder))
    folder = _from_hub(source)
    return Weights(source, folder, folder.name)


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _from_hub(name: str) -> Path:
    from huggingface_hub import snapshot_download

    failure: Exception | None = None
    for offline in (True, False):
        try:
            with _quiet("huggingface_hub"):
                folder = Path(snapshot_download(name, allow_patterns=FILES, local_files_only=offline))
        except Exception as error:  # the hub client raises its own errors, and those of its HTTP library
            failure = error
        else:
            if _is_complete(folder):
                return folder
    raise ModelError(
        f"The model {name} is not a folder and could not be downloaded ({type(failure).__name__}).\n"
        "Check the name and the network, or put the weights in a folder and name it in the settings."
    ) from failure


@contextmanager
def _quiet(library: str) -> Iterator[None]:
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def loading(weights: Weights, kind: str) -> Iterator[None]:
    """Load quietly, and explain a failure."""
    from transformers.utils import logging as transformers_logging

    bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with _quiet("transformers"):
            yield
    except Exception as error:
        cause = (str(error).replace(str(weights.folder), weights.name).splitlines() or [type(error).__name__])[0]
        raise ModelError(f"{weights.name} cannot be loaded as {kind}: {cause[:200]}\nDownload it again.") from error
    finally:
        if bars:
            transformers_logging.enable_progress_bar()


def require_all(info: dict) -> None:
    """transformers fills missing weights with noise, which would give wrong masks without a word."""
    if missing := sorted(info["missing_keys"]):
        raise ValueError(f"{len(missing)} weights are missing, such as {missing[0]}.")
