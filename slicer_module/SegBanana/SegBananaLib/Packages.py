"""What uv must be told to fetch packages as pip would. The repository's own installer reads this file too."""

from __future__ import annotations

import ast
from collections.abc import Mapping

UV = "uv>=0.13"
UV_VARIABLES = {
    "cert": "SSL_CERT_FILE",
    "constraint": "UV_CONSTRAINT",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "index-url": "UV_INDEX_URL",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
}
"""uv reads none of pip's settings, and a hospital's mirror, proxy and certificate are usually there."""
AS_PIP_DOES = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "1"}


def pipSettings(listing: str) -> dict[str, str]:
    """From the output of `pip config list`."""
    found = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # the later one wins
        for key, value in found.items()
        if key.startswith(section)
    }


def uvEnvironment(pip: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """The user's `own` variables are left as they are."""
    variables = {variable: pip[name].strip() for name, variable in UV_VARIABLES.items() if pip.get(name)}
    for variable in variables.keys() & {"UV_CONSTRAINT", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST"}:
        variables[variable] = ("," if variable == "UV_FIND_LINKS" else " ").join(variables[variable].split())
    return {**AS_PIP_DOES, **variables, **own}
