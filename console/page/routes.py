"""The page's files, and its questions. Everything here only reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.resources import files

from aiohttp import web

from deadreckon.console.http.endpoint import Endpoint, bind
from deadreckon.console.page.questions import QUESTIONS, REPLAY_FAILURES, Ask
from deadreckon.schemas.base import Schema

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


@dataclass(frozen=True)
class WebPage:
    ask: Ask

    async def file(self, _: web.Request, *, content: bytes, content_type: str) -> web.Response:
        return web.Response(body=content, content_type=content_type, charset="utf-8", headers=_HEADERS)

    async def question(self, _: web.Request, query: Schema, *, name: str) -> web.Response:
        status, body = await self.ask(name, query.to_json())
        return web.Response(body=body, status=status, content_type="application/json", headers=_HEADERS)


def _endpoints() -> Iterator[Endpoint]:
    for file in files(__package__).joinpath("static").iterdir():
        if content_type := _TYPES.get(file.name.rpartition(".")[2]):
            path, summary = ("/", "The web page.") if file.name == "index.html" else (f"/static/{file.name}", None)
            handler = partial(WebPage.file, content=file.read_bytes(), content_type=content_type)
            yield Endpoint("GET", path, WebPage, handler, summary, success="HTML.")
    for name, query in QUESTIONS.items():
        handler = partial(WebPage.question, name=name)
        yield Endpoint("GET", f"/page/{name}", WebPage, handler, query.__doc__, query, failures=REPLAY_FAILURES)


ENDPOINTS = list(_endpoints())


def routes_to(ask: Ask) -> list[web.RouteDef]:
    """For a server that has the page alone."""
    return bind(ENDPOINTS, WebPage(ask))
