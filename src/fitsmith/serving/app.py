"""The routes of the ASGI application."""

import os
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from fitsmith.estimators.loading import load
from fitsmith.serving.bodies import JSON
from fitsmith.serving.description import metadata, openapi
from fitsmith.serving.fields import Json
from fitsmith.serving.service import Service, to_json


def create_app(path: str | os.PathLike[str], max_body_mb: float = 10) -> Starlette:
    """Make an ASGI application that serves a saved model.

    Parameters
    ----------
    path : path-like
        A file that `save` or `fitsmith fit` wrote.
    max_body_mb : float, default=10
        The size of the largest request, in megabytes.

    Returns
    -------
    starlette.applications.Starlette
        It answers at /predict, /health, /metadata and /openapi.json.
    """
    if not 0 < max_body_mb < float("inf"):
        raise ValueError(f"max_body_mb must be a number above 0; got {max_body_mb!r}.")
    service = Service(load(path), round(max_body_mb * 1e6))

    async def predict(request: Request) -> Response:
        try:
            return Response(await service.answer(request), media_type=JSON)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        except RecursionError:
            raise HTTPException(422, "The values are nested too deeply.") from None
        except ClientDisconnect:
            raise HTTPException(400, "The body was cut short.") from None

    routes = [
        Route("/predict", predict, methods=["POST"]),
        _page("/health", {"status": "ok"}),
        _page("/metadata", metadata(service)),
        _page("/openapi.json", openapi(service)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


def _page(path: str, content: Json) -> Route:
    text = to_json(content)

    async def show(_: Request) -> Response:
        return Response(text, media_type=JSON)

    return Route(path, show)


async def _refusal(_: Request, error: Any) -> Response:
    return Response(to_json({"detail": error.detail}), error.status_code, error.headers, JSON)
