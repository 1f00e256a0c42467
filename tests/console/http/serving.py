"""The HTTP API in the test's own event loop."""

import asyncio
import contextlib

import aiohttp

from deadreckon.console.http.server import serve


@contextlib.asynccontextmanager
async def client_of(serving):
    """`serving` takes `on_listening` and serves until it is cancelled."""
    listening = asyncio.get_running_loop().create_future()
    server = asyncio.create_task(serving(listening.set_result))
    await asyncio.wait([server, listening], return_when=asyncio.FIRST_COMPLETED)
    try:
        if server.done():
            server.result()
        async with aiohttp.ClientSession(listening.result(), connector=aiohttp.TCPConnector(limit=0)) as session:

            async def call(method, path, json=None, **options):
                async with session.request(method, path, json=json, **options) as response:
                    is_json = response.content_type == "application/json"
                    return response.status, await (response.json() if is_json else response.text())

            call.url = listening.result()
            yield call
    finally:
        server.cancel()
        await asyncio.wait([server])


def api(connection, **options):
    return client_of(lambda announce: serve("127.0.0.1:0", connection, "east", on_listening=announce, **options))
