"""Failures as HTTP replies that carry the cause and the remedy, and no server path."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import HTTPException

from segbanana.errors import InputError, SegBananaError

logger = logging.getLogger(__name__)


@contextmanager
def explained(hide: Iterable[Path | None]) -> Iterator[None]:
    """Paths under the folders in `hide`, or under the home folder, are given relative to them."""
    try:
        yield
    except SegBananaError as error:
        logger.warning("%s", error)
        message = str(error)
        folders = [str(folder) for folder in (*hide, Path.home()) if folder and folder != folder.parent]
        for folder in sorted(folders, key=len, reverse=True):
            message = message.replace(folder + os.sep, "")
        raise HTTPException(400 if isinstance(error, InputError) else 500, message) from error
    except Exception as error:
        logger.exception("Segmentation failed")
        raise HTTPException(
            500, f"SegBanana failed with {type(error).__name__}. The server's log says where."
        ) from error
