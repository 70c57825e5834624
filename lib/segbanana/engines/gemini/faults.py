"""Sort what can go wrong with a call: try again, give up on this request, or stop the run."""

import os
import re
from typing import Any

from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors

from segbanana.errors import ModelError

KEY_REMEDY = (
    "Set GEMINI_API_KEY, or see docs/how-to/use-gemini.md for Vertex AI. `segbanana doctor --engine gemini` checks it."
)
LONGEST_WAIT_S = 120.0
_HTTP_LIBRARIES = ("httpx", "httpx2", "requests")


class BadKey(ModelError):
    """No request can succeed, whichever model it is for."""


class Unusable(Exception):
    """One request gave nothing that can be used. The message is the reason, as a clause."""


class NotSent(Unusable):
    """Nor will any other call of this run be: the cost cap was reached, or the service is down."""


class Transient(Unusable):
    def __init__(self, reason: str, *, wait_s: float = 0.0, maybe_billed: bool = False) -> None:
        super().__init__(reason)
        self.wait_s, self.maybe_billed = wait_s, maybe_billed


def classify(error: Exception, model: str) -> Exception:
    """The SDK's error as `Transient`, `Unusable` or `ModelError`. Any other is returned as it is."""
    if isinstance(error, errors.APIError):
        return _from_status(error, model)
    # The SDK sends through httpx, httpx2 or requests, by what is installed and how it logs in. Their names agree.
    kinds = {kind.__name__ for kind in type(error).__mro__ if kind.__module__.partition(".")[0] in _HTTP_LIBRARIES}
    is_unreached = isinstance(error, TransportError) or kinds & {
        "ConnectError",
        "ConnectTimeout",
        "SSLError",
        "ProxyError",
    }
    if "CERTIFICATE_VERIFY_FAILED" in str(error) and is_unreached:
        return BadKey(
            "Gemini's certificate is not trusted, as happens behind a proxy that inspects traffic.\n"
            "Set SSL_CERT_FILE to the proxy's certificate: see docs/how-to/work-in-a-hospital.md."
        )
    if is_unreached or (kinds and "NewConnectionError" in str(error)):
        return Transient("the service could not be reached")
    if kinds & {"TimeoutException", "Timeout"}:
        return Transient("the call timed out", maybe_billed=True)
    if kinds & {"HTTPError", "RequestException"}:
        return Transient("the connection was dropped", maybe_billed=True)
    if isinstance(error, GoogleAuthError):
        return BadKey("Vertex AI found no usable credentials.\nRun: gcloud auth application-default login")
    if isinstance(error, ValueError):  # a body that is not JSON, or not a reply
        return Transient("the reply was garbled", maybe_billed=True)
    return error


def _from_status(error: errors.APIError, model: str) -> Exception:
    code, details = error.code, _details(error.details)
    message = _without_key(" ".join(str(error.message or error.status).split()))[:200]
    if code == 401 or any(each.get("reason") == "API_KEY_INVALID" for each in details):
        return BadKey(f"Gemini refused the key.\n{KEY_REMEDY}")
    if code in (402, 403):
        return ModelError(f"Gemini refused access to {model}: {message}\nCheck the key's project, billing and rights.")
    if code == 404:
        return ModelError(
            f"Gemini has no model {model}; it may be retired.\n"
            "Name a current one as gemini.painter or gemini.vision in a --config file."
        )
    if code == 429:
        quotas = [str(found.get("quotaId")) for each in details for found in each.get("violations", ())]
        if re.search(r"limit: 0\b", str(error.message)):
            return ModelError(f"This key has no quota for {model}.\nTurn on billing for its project.")
        if any("PerDay" in quota for quota in quotas):
            return ModelError(
                f"The daily quota for {model} is used up.\n"
                "Run the same command after midnight Pacific time: replies so far are cached."
            )
        delays = [
            float(found[0]) for each in details if (found := re.match(r"\d+(\.\d+)?", str(each.get("retryDelay"))))
        ]
        return Transient("the rate limit was reached", wait_s=min(max(delays, default=0.0), LONGEST_WAIT_S))
    if code in (408, 499) or code >= 500:
        return Transient(f"the service answered {code}")
    # Every request has the same form, so the next would be refused too.
    return ModelError(
        f"Gemini refused a request to {model} ({code}): {message}\n"
        "Check the [gemini] settings with `segbanana doctor --engine gemini`."
    )


def _without_key(message: str) -> str:
    """Some of the service's messages quote the key, and a gateway's keys have no known form."""
    keys = (os.environ.get(name, "").strip() for name in ("GOOGLE_API_KEY", "GEMINI_API_KEY"))
    return re.sub("|".join([r"api_key:[\w.-]+|AIza[\w-]+", *map(re.escape, filter(None, keys))]), "[hidden]", message)


def _details(body: Any) -> list[dict[str, Any]]:
    error = body.get("error") if isinstance(body, dict) else None
    details = error.get("details") if isinstance(error, dict) else None
    return [each for each in details if isinstance(each, dict)] if isinstance(details, list) else []
