"""A client for the Developer API or Vertex AI, from the environment variables that Google's SDK documents."""

import os
from dataclasses import dataclass

from google import genai
from google.genai.types import HttpOptions

from segbanana.engines.gemini.faults import KEY_REMEDY
from segbanana.errors import Flag, InputError
from segbanana.settings import Settings


@dataclass(frozen=True)
class Connection:
    client: genai.Client
    vertex: bool
    endpoint: str
    """Tells services apart, so that one's cached replies are never taken for another's."""


def connect(settings: Settings) -> Connection:
    """Sends nothing. Raises InputError under a ban, or without credentials."""
    settings.require_hosted()
    env = os.environ
    # The SDK reads this switch too, but then takes the Developer API's address in place of GOOGLE_VERTEX_BASE_URL.
    vertex = env.get("GOOGLE_GENAI_USE_ENTERPRISE", env.get("GOOGLE_GENAI_USE_VERTEXAI", "")).lower() in ("true", "1")
    address = env.get("GOOGLE_VERTEX_BASE_URL" if vertex else "GOOGLE_GEMINI_BASE_URL") or None
    key = (env.get("GOOGLE_API_KEY") or env.get("GEMINI_API_KEY") or "").strip()
    project = env.get("GOOGLE_CLOUD_PROJECT") if vertex else None
    if not key and not project:
        missing = "GOOGLE_CLOUD_PROJECT or a key for Vertex AI" if vertex else "a key"
        raise InputError(Flag("--engine"), f" {settings.engine} needs {missing}.\n{KEY_REMEDY}")
    if not project and not (key.isascii() and key.isprintable()):
        raise InputError("The Gemini key holds characters that no key has. Copy it again.")
    client = genai.Client(
        enterprise=vertex,
        api_key=None if project else key,
        project=project,
        location=env.get("GOOGLE_CLOUD_LOCATION", "global") if project else None,
        http_options=HttpOptions(
            base_url=address,
            api_version="v1beta1" if vertex else "v1beta",  # the default, v1, lacks the image fields
            timeout=max(round(settings.gemini.timeout_s * 1000), 1),
        ),
    )
    return Connection(client, vertex, address or ("vertex" if vertex else "developer"))
