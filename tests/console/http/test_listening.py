"""TLS and the idle clock, on uvloop as the commands run them."""

import asyncio
import contextlib
import shutil
import ssl
import subprocess

import pytest
import uvloop
from aiohttp import web

from deadreckon.console.http.bodies import read_body
from deadreckon.console.http.listening import serve_routes
from deadreckon.console.http.maestro import Ping
from deadreckon.schemas.base import BadInput
from tests.console.http.serving import client_of
from tests.streams.test_feed import until
from tests.support.kafka import soon
from tests.support.programs import program

# Encrypting the large answer can block the loop for a second on a busy machine.
IDLE_SECONDS = 4


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("https")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    for name in ("old", "new"):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        command = [program("openssl", "install it"), *request.split(), *files]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def trusting(certificate):
    return ssl.create_default_context(cafile=certificate)


def serving(*routes):
    return client_of(lambda announce: serve_routes("127.0.0.1:0", routes, on_listening=announce))


def test_a_renewed_certificate_is_served_without_a_restart_once_it_is_whole(
    certificates, tmp_path, monkeypatch, caplog
):
    def install(name, part):
        shutil.copy(certificates / f"{name}.{part}", tmp_path / "next")
        (tmp_path / "next").rename(tmp_path / part)

    async def story():
        async with serving() as call:

            async def is_served(name):
                return await call("GET", "/healthz", ssl=trusting(certificates / f"{name}.crt")) == (200, "ok\n")

            assert call.url.startswith("https://")
            assert await is_served("old")
            install("new", "crt")
            assert await is_served("old")
            assert "the previous certificate stays in use" in caplog.text
            install("new", "key")
            assert await is_served("new")

    monkeypatch.setenv("DEADRECKON_HTTP_KEY_FILE", str(tmp_path / "key"))
    with pytest.raises(BadInput, match="needs DEADRECKON_HTTP_CERT_FILE"):
        uvloop.run(story())
    monkeypatch.setenv("DEADRECKON_HTTP_CERT_FILE", str(tmp_path / "crt"))
    with pytest.raises(BadInput, match="for HTTPS: No such file"):
        uvloop.run(story())
    install("old", "crt")
    install("old", "key")
    uvloop.run(story())


@pytest.mark.parametrize("with_tls", [False, True])
def test_an_idle_or_slow_client_is_hung_up_on_and_a_slow_handler_is_not(with_tls, certificates, monkeypatch):
    monkeypatch.setenv("DEADRECKON_HTTP_IDLE_SECONDS", str(IDLE_SECONDS))
    monkeypatch.setattr("deadreckon.console.http.bodies._BODY_SECONDS", IDLE_SECONDS)
    if with_tls:
        monkeypatch.setenv("DEADRECKON_HTTP_CERT_FILE", str(certificates / "old.crt"))
        monkeypatch.setenv("DEADRECKON_HTTP_KEY_FILE", str(certificates / "old.key"))
    tls = trusting(certificates / "old.crt") if with_tls else None
    unread = []

    async def large(request):
        unread.append(request.protocol)
        return web.Response(body=bytes(32 * 2**20))

    async def slow(_):
        await asyncio.sleep(1.2 * IDLE_SECONDS)
        return web.Response(text="done")

    async def with_body(request):
        await read_body(request, Ping)

    async def until_hung_up(port, start, trickle=b"", tls=tls):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
        received = b""
        with contextlib.closing(writer), contextlib.suppress(OSError):
            writer.write(start)
            while not reader.at_eof():
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_SECONDS / 5):
                        received += await reader.read(1000)
                if not writer.is_closing():
                    writer.write(trickle)
        return received[9:12]

    async def asking_for_longer_than_the_limit(port):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
        with contextlib.closing(writer):
            for _ in range(8):
                writer.write(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
                head = await reader.readuntil(b"\r\n\r\n")
                await asyncio.sleep(IDLE_SECONDS / 6)
            with contextlib.suppress(OSError):
                await reader.read()
        return head[9:12]

    async def never_reading(port):
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
        writer.write(b"GET /large HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await until(lambda: unread and not unread[0].connected)
        writer.transport.abort()

    async def story():
        async with serving(web.get("/large", large), web.get("/slow", slow), web.put("/body", with_body)) as call:
            port = int(call.url.rpartition(":")[2])
            return await asyncio.gather(
                until_hung_up(port, b"", tls=None),
                until_hung_up(port, b""),
                until_hung_up(port, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nSlow: ", b"x"),
                until_hung_up(port, b"PUT /body HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n", b" "),
                until_hung_up(port, b"GET /slow HTTP/1.1\r\nHost: localhost\r\n\r\n"),
                never_reading(port),
                asking_for_longer_than_the_limit(port),
            )

    assert uvloop.run(soon(story())) == [b"", b"", b"", b"408", b"200", None, b"200"]
