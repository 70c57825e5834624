"""Read the JSON files that people write by hand."""

import json
from pathlib import Path
from typing import Any

from segbanana.errors import InputError


def read_json_object(path: Path) -> dict[str, Any]:
    """The object in a file, in UTF-8, 16 or 32. Raises InputError for anything else, or a key with two values."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key.strip(), value) not in (value,):
                raise InputError(f'{path}: the key "{key}" is given twice. Keep one.')
        return found

    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=unique)
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check the file and who owns it.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: it is not in UTF-8. Save it again with that encoding.") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}). "
            "Use straight double quotes, and no comments or trailing commas."
        ) from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected a JSON object. Put the content between {{ and }}.")
    return content
