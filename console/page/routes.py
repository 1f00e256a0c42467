"""The page's files, and its questions. Everything here only reads."""

from functools import partial
from importlib.resources import files

from aiohttp import web

from deadreckon.console.page.questions import QUESTIONS, Ask
from deadreckon.schemas.base import validate

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types required and none allowed, the browser refuses to turn any text into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def routes_to(ask: Ask) -> list[web.AbstractRouteDef]:
    routes: list[web.AbstractRouteDef] = []
    for file in files(__package__).joinpath("static").iterdir():
        if content_type := _TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/static/{file.name}"
            routes.append(web.get(path, partial(_file, file.read_bytes(), content_type)))
    return routes + [web.get(f"/page/{name}", partial(_question, ask, name)) for name in QUESTIONS]


async def _file(content: bytes, content_type: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=content_type, charset="utf-8", headers=_HEADERS)


async def _question(ask: Ask, name: str, request: web.Request) -> web.Response:
    status, body = await ask(name, validate(QUESTIONS[name], dict(request.query)).to_json())
    return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS)
