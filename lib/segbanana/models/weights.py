"""Find a model's files, by hub id or in a folder, and name their revision."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from segbanana.errors import ModelError

FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]
TOKENIZER = ("tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Weights:
    name: str
    """The hub id, or the folder's own name: never a path."""
    folder: Path
    revision: str
    """The hub's commit, or SHA-256 of a folder's files."""

    def checksum(self) -> str:
        """The same for the hub's files and for a copy of them."""
        return _digest(self.folder)


def find_weights(source: str, also: Sequence[str] = ()) -> Weights:
    """Downloads a hub model once; after that the network is never asked. It needs the files of `also` too."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        if not _is_complete(folder):
            raise ModelError(f"{source} holds no config.json with model.safetensors. Copy both there, by these names.")
        if missing := [name for name in also if not (folder / name).is_file()]:
            raise ModelError(f"{source} holds no {missing[0]}. Copy it there, beside the weights.")
        return Weights(folder.resolve().name, folder, _digest(folder))
    if folder.is_absolute() or source.startswith(".") or folder.exists():
        raise ModelError(f"{source} is not a folder. Name the folder that holds config.json and model.safetensors.")
    folder = _from_hub(source, also)
    return Weights(source, folder, folder.name)


def _is_complete(folder: Path) -> bool:
    # Under any other name, transformers would pass the weights over and unpickle a pytorch_model.bin beside them.
    has_weights = any((folder / name).is_file() for name in ("model.safetensors", "model.safetensors.index.json"))
    return has_weights and (folder / "config.json").is_file()


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _from_hub(name: str, also: Sequence[str]) -> Path:
    from huggingface_hub import constants, model_info, snapshot_download

    failure: Exception | None = None
    for offline in (True, False):
        try:
            with _quiet("huggingface_hub"):
                if not offline:
                    # The download's first request has no time limit, and a hospital's firewall may never answer.
                    model_info(name, timeout=constants.HF_HUB_ETAG_TIMEOUT)
                folder = Path(snapshot_download(name, allow_patterns=[*FILES, *also], local_files_only=offline))
        except Exception as error:  # the hub client raises its own errors, and those of its HTTP library
            failure = error
        else:
            if _is_complete(folder) and all((folder / each).is_file() for each in also):
                return folder
    cause = getattr(failure, "strerror", None) or (type(failure).__name__ if failure else "it has no model.safetensors")
    if "certificate" in str(failure).lower():  # OpenSSL, Windows and macOS each have their own words
        raise ModelError(
            f"The model {name} could not be downloaded: the server's certificate is not trusted.\n"
            "Behind a proxy, set SSL_CERT_FILE to a PEM file with its root certificate."
        ) from failure
    files = ", ".join(("config.json", *also))
    raise ModelError(
        f"The model {name} is not a folder and could not be downloaded ({cause}).\n"
        f"Check the name and the network. Or copy {files} and model.safetensors from https://huggingface.co/{name} "
        "into a folder, and name that folder under [models] in a --config file. `segbanana download DIR` does both."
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
