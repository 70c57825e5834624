"""`segbanana doctor`."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from segbanana.cli.failures import FAILED
from segbanana.cli.options import Config
from segbanana.errors import ModelError, SegBananaError

if TYPE_CHECKING:
    from segbanana.settings import Settings

MOST_USD = 0.3
Check = tuple[str, bool | None, str]
"""A name, whether it passed (None for a part that is optional and left out), and what was found."""


def doctor(
    engine: Annotated[
        Literal["local", "gemini", "hybrid"] | None,
        typer.Option(help="gemini or hybrid also sends one request of each type, on a drawn picture: about $0.10."),
    ] = None,
    config: Config = None,
) -> None:
    """Check the device, the weights, the server extra and, if asked, the Gemini service."""
    from segbanana.cli.display import say
    from segbanana.settings import load_settings

    settings, failed = load_settings(config, engine=engine), False
    for checks in (_installation(settings), _service(settings)):
        for name, passed, found in checks:
            word, style = {True: ("ok", "green"), False: ("FAILED", "red"), None: ("skipped", "yellow")}[passed]
            say(f"{word:8}{name:10}{' '.join(found.splitlines())}", style)
            failed |= passed is False
    if failed:
        raise typer.Exit(FAILED)


def _tried(name: str, check: Callable[[], str]) -> Check:
    try:
        return name, True, check()
    except SegBananaError as error:
        return name, False, str(error)


def _installation(settings: "Settings") -> Iterator[Check]:
    from segbanana.models.device import device_warnings, pick_device
    from segbanana.models.features import models_of
    from segbanana.models.fitted.network import Network
    from segbanana.models.text import load_text_model
    from segbanana.training.run import start_encoder

    def weights() -> str:
        models = models_of(settings)
        revisions, lacking = dict(models.revisions), ""
        try:
            text = load_text_model(settings.models.text).weights
            revisions[text.name] = text.revision
        except ModelError as error:  # only unusual words in a --target need it
            lacking = f". No text model: {str(error).rstrip('.')}"
        try:
            revisions |= start_encoder(Network(1, 1), settings.models.encoder)
        except ModelError as error:  # only training a new model needs it
            lacking += f". No encoder for training: {error}"
        return ", ".join(f"{name} ({revision[:12]})" for name, revision in revisions.items()) + lacking

    missing = device_warnings(settings.device)
    yield "device", not missing, missing[0] if missing else pick_device(settings.device).type
    yield _tried("weights", weights)
    if find_spec("monailabel"):
        yield "server", True, "MONAI Label is installed"
    else:
        yield "server", None, '`segbanana serve` needs the extra: pip install ".[server]"'


def _service(settings: "Settings") -> Iterator[Check]:
    if not settings.is_hosted:
        yield (
            "gemini",
            None,
            "add --engine gemini to check it" if settings.allow_hosted else "hosted engines are banned",
        )
        return
    from segbanana.engines.gemini.checkup import check_requests
    from segbanana.engines.gemini.toolkit import GeminiToolkit

    try:
        # A cached reply would say nothing of the service.
        gemini = GeminiToolkit(settings.changed(cache_gb=0, max_cost=min(settings.max_cost, MOST_USD)))
    except SegBananaError as error:
        yield "gemini", False, str(error)
        return
    yield from check_requests(gemini)
    answered = "".join(f"; {model} answered as {version}" for model, version in gemini.revisions.items())
    yield "cost", True, f"${gemini.usage()['cost_usd']:.2f} on {gemini.service.name}{answered}"
