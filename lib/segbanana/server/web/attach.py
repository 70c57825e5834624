"""Fit our routes, login and guards into MONAI Label's web app, which is already starting."""

import logging
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.middleware import Middleware
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from monailabel.app import app
from monailabel.config import settings
from monailabel.endpoints.user.auth import get_current_user

from segbanana.errors import SegBananaError
from segbanana.server.messages import malformed
from segbanana.server.service import Service
from segbanana.server.web import case_routes, job_routes, login, model_routes, stock_routes, train_routes
from segbanana.server.web.guard import Guard

API = "/segbanana/v1"


def attach(service: Service, origins: list[str]) -> None:
    app.state.service = service
    app.dependency_overrides[get_current_user] = login.current_user

    # The first route that matches answers, so ours go before MONAI Label's.
    stock, prefix = len(app.router.routes), settings.MONAI_LABEL_API_STR
    for router in (job_routes.router, case_routes.router, model_routes.router):
        app.include_router(router, prefix=prefix + API)
    for router in (login.router, stock_routes.router, train_routes.router):
        app.include_router(router, prefix=prefix, include_in_schema=False)
    app.router.routes[:] = app.router.routes[stock:] + app.router.routes[:stock]

    def explain(_: Request, error: Any) -> JSONResponse:
        if isinstance(error, RequestValidationError):
            return JSONResponse({"detail": malformed(error.errors())}, 400)
        refusal = service.explain(error)
        return JSONResponse({"detail": str(refusal)}, refusal.status, refusal.headers)

    for kind in (RequestValidationError, SegBananaError, Exception):
        app.add_exception_handler(kind, explain)

    # MONAI Label allows every origin, and its launcher crashes where MONAI_LABEL_CORS_ORIGINS lists some.
    everything = ["*"]
    app.user_middleware = [
        Middleware(Guard, origins, settings.MONAI_LABEL_AUTH_ENABLE),
        Middleware(CORSMiddleware, origins, everything, everything, allow_credentials=True),
    ]
    app.middleware_stack = app.build_middleware_stack()
    logging.getLogger(__name__).info(
        "Other web origins allowed: %s. MONAI Label's 'Allow Origins' line does not apply.",
        ", ".join(origins) or "none",
    )
