"""Turns every way a command can fail into a short message and an exit status."""

import functools
import os
from collections.abc import Callable
from typing import NoReturn, ParamSpec

import typer

from segbanana.errors import SegBananaError

FAILED, PARTIAL, INTERRUPTED = 1, 3, 130
_P = ParamSpec("_P")


def explained(command: Callable[_P, None]) -> Callable[_P, None]:
    @functools.wraps(command)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            _stop("Interrupted.", INTERRUPTED)
        except Exception as error:
            if os.environ.get("SEGBANANA_DEBUG", "") not in ("", "0"):
                raise
            _stop(f"Error: {_explain(error)}", error.exit_status if isinstance(error, SegBananaError) else FAILED)

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, SegBananaError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Close other programs, or segment less at once with --slices or --label."
    first_line = str(error).strip().partition("\n")[0]
    return f"unexpected {type(error).__name__}: {first_line}\nSet SEGBANANA_DEBUG=1 and run again to see where."


def _stop(message: str, status: int) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(status)
