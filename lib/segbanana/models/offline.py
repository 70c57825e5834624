"""A folder of weights that works wherever it is copied to."""

import filecmp
import json
import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path

from segbanana.atomic import atomic_path
from segbanana.errors import InputError, SegBananaError
from segbanana.models.weights import FILES, TOKENIZER, Weights, find_weights
from segbanana.settings import ModelSettings, load_settings

SETTINGS_NAME = "settings.toml"


def copy_models(models: ModelSettings, folder: Path) -> Iterator[tuple[Weights, int]]:
    """Yields each model and its bytes. The settings file comes last, and one that is there only gains lines."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lines, places, settings = {}, {}, folder / SETTINGS_NAME
        for role, source in models.model_dump().items():
            also = TOKENIZER if role == "text" else ()
            weights = find_weights(source, also)
            # Reports call a model by its folder's name.
            place = places[role] = Path(role, weights.name.rpartition("/")[2])
            files = [file for pattern in (*FILES, *also) for file in weights.folder.glob(pattern)]
            for file in files:
                _copy(file, folder / place / file.name)
            path = json.dumps(f"./{place.as_posix()}", ensure_ascii=False)
            checksum = weights.checksum()  # what reports will give
            lines[role] = f"{role} = {path}  # {weights.name}, revision {weights.revision}, checksum {checksum}"
            yield weights, sum(file.stat().st_size for file in files)
        if not settings.exists():
            head = ["# Give this file as --config. Other settings go above [models].", "version = 1", "", "[models]"]
            with atomic_path(settings) as temporary:
                temporary.write_text("\n".join([*head, *lines.values(), ""]), encoding="utf-8")
        elif _misnamed(settings, places) == ["encoder"]:
            _add_encoder(settings, lines["encoder"])
    except OSError as error:
        raise SegBananaError(f"{folder}: cannot write it ({error.strerror}). Check it and its free space.") from error
    if _misnamed(settings, places):
        raise InputError(f"{settings} names other models, and was kept. Move it away, and run this again.")


def _misnamed(settings: Path, places: dict[str, Path]) -> list[str]:
    named = load_settings(settings).models.model_dump()
    return [role for role, at in places.items() if Path(named[role]).resolve() != (settings.parent / at).resolve()]


def _add_encoder(settings: Path, line: str) -> None:
    """Version 0.1 wrote none. The user may have edited the file since, in any encoding."""
    content = settings.read_bytes()
    text = content.decode(encoding := json.detect_encoding(content))
    header = re.search(r"^[ \t]*\[models\].*?(\r?\n)", text, re.MULTILINE)
    if header and "encoder" not in tomllib.loads(text)["models"]:
        with atomic_path(settings) as temporary:
            temporary.write_bytes((text[: header.end()] + line + header[1] + text[header.end() :]).encode(encoding))


def _copy(source: Path, target: Path) -> None:
    """The content, since the hub's cache holds links."""
    if not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(target) as temporary:
            shutil.copyfile(source, temporary)
