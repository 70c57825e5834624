"""Who is asking, and with which roles.

MONAI Label 0.8.5 rejects every valid token under a current PyJWT, and answers a wrong password with status 500.
"""

import threading
from typing import Annotated, Any
from urllib.parse import unquote

import jwt
import requests
from cachetools import TTLCache, cached
from fastapi import APIRouter, Depends, Header
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm
from monailabel.config import settings
from monailabel.endpoints.user.auth import DEFAULT_USER, RBAC, User

from segbanana.server.holds import ANONYMOUS
from segbanana.server.replies import Refusal

router = APIRouter(prefix="/auth", tags=["Auth"])
_bearer = OAuth2PasswordBearer(tokenUrl="/auth/token", auto_error=False)
_KEY_SECONDS = 300
_LONGEST_NAME = 100
_STOCK_NAME = "user-xyz"
"""What the stock plugin calls everyone who has not set a name."""


def current_user(
    token: Annotated[str | None, Depends(_bearer)], x_segbanana_user: Annotated[str, Header()] = ""
) -> User:
    if not settings.MONAI_LABEL_AUTH_ENABLE:
        return User(username=_tidy(unquote(x_segbanana_user)), roles=DEFAULT_USER.roles)
    if not token:
        raise _unknown("This server needs a login. Log in first.")
    try:
        claims = jwt.decode(token, _public_key(), ["RS256"], options={"verify_aud": False, "require": ["exp"]})
    except jwt.InvalidTokenError:
        raise _unknown("Your login has expired, or is not valid here. Log in again.") from None
    if not isinstance(name := claims.get(settings.MONAI_LABEL_AUTH_TOKEN_USERNAME), str):
        raise _unknown("Your login carries no user name. Ask the operator to check MONAI_LABEL_AUTH_TOKEN_USERNAME.")
    roles: Any = claims
    for key in settings.MONAI_LABEL_AUTH_TOKEN_ROLES.split("#"):
        roles = roles.get(key) if isinstance(roles, dict) else None
    return User(username=name, roles=roles if isinstance(roles, list) else [])


def _with_role(role: str) -> Any:
    def name(user: Annotated[User, Depends(RBAC(role))]) -> str:
        return str(user.username)

    return Depends(name)


AnyUser = Annotated[str, _with_role(settings.MONAI_LABEL_AUTH_ROLE_USER)]
Annotator = Annotated[str, _with_role(settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR)]
Admin = Annotated[str, _with_role(settings.MONAI_LABEL_AUTH_ROLE_ADMIN)]


def stock_name(user: str, params: dict[str, Any]) -> str:
    """Without login, stock clients give their name as `client_id`."""
    given = params.get("client_id")
    is_named = not settings.MONAI_LABEL_AUTH_ENABLE and isinstance(given, str) and given != _STOCK_NAME
    return _tidy(str(given)) if is_named and user == ANONYMOUS else user


@router.get("/", summary="Whether this server needs a login")
def enabled() -> dict[str, Any]:
    if not settings.MONAI_LABEL_AUTH_ENABLE:
        return {"enabled": False}
    realm, client = settings.MONAI_LABEL_AUTH_REALM_URI, settings.MONAI_LABEL_AUTH_CLIENT_ID
    return {"enabled": True, "client_id": client, "realm": realm}


@router.post("/token", summary="Log in")
def token(form: Annotated[OAuth2PasswordRequestForm, Depends()]) -> dict[str, Any]:
    if not settings.MONAI_LABEL_AUTH_ENABLE:
        raise Refusal(404, "This server has no login. Connect without one.")
    endpoint = _ask("GET", f"{settings.MONAI_LABEL_AUTH_REALM_URI}/.well-known/openid-configuration")["token_endpoint"]
    grant = {"grant_type": "password", "client_id": settings.MONAI_LABEL_AUTH_CLIENT_ID}
    reply = _ask("POST", endpoint, grant | {"username": form.username, "password": form.password})
    return {"access_token": reply["access_token"], "token_type": "Bearer", "expires_in": reply.get("expires_in")}


@cached(TTLCache(1, _KEY_SECONDS), lock=threading.Lock())
def _public_key() -> str:
    key = _ask("GET", settings.MONAI_LABEL_AUTH_REALM_URI)["public_key"]
    return f"-----BEGIN PUBLIC KEY-----\n{key}\n-----END PUBLIC KEY-----"


def _ask(method: str, url: str, form: dict[str, str] | None = None) -> Any:
    try:
        reply = requests.request(method, url, data=form, timeout=settings.MONAI_LABEL_AUTH_TIMEOUT)
        if form and reply.status_code in (400, 401):
            raise _unknown("The user name or the password is wrong. Try again.")
        reply.raise_for_status()
        return reply.json()
    except requests.RequestException:
        raise Refusal(502, "The identity server does not answer. Ask the operator to check it.") from None


def _unknown(message: str) -> Refusal:
    return Refusal(401, message, {"WWW-Authenticate": "Bearer"})


def _tidy(name: str) -> str:
    return " ".join("".join(letter for letter in name if letter.isprintable()).split())[:_LONGEST_NAME] or ANONYMOUS
