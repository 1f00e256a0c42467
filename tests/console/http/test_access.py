import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from deadreckon.cluster.room_credential import room_address
from deadreckon.console.http import maestro, scopes
from deadreckon.console.http.access import Access
from deadreckon.console.http.bodies import HttpError
from deadreckon.console.http.listening import parse_listen, serve_routes
from deadreckon.schemas.base import BadInput
from tests.console.http.serving import client_of


async def done(_):
    return web.Response(text="done")


def guarded(**options):
    routes = [web.post("/write", done), web.get("/read", done), web.put(scopes.ROOM_SCOPE + maestro.PING, done)]
    return client_of(lambda announce: serve_routes("127.0.0.1:0", routes, on_listening=announce, **options))


async def test_on_loopback_a_program_may_write_but_a_page_of_another_origin_may_not():
    async with guarded() as call:
        assert await call("POST", "/write") == (200, "done")
        assert await call("POST", "/write", headers={"Origin": call.url}) == (200, "done")
        for headers in ({"Origin": "https://example.com"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            status, body = await call("POST", "/write", headers=headers)
            assert (status, body["success"]) == (403, False)


async def test_a_domain_that_was_pointed_at_loopback_can_neither_read_nor_write(monkeypatch):
    monkeypatch.setenv("DEADRECKON_ALLOWED_HOSTS", "proxy.example, Other.example")
    async with guarded() as call:
        rebound = {"Host": "rebound.example:8080", "Origin": "http://rebound.example:8080"}
        assert (await call("POST", "/write", headers=rebound))[0] == 403
        assert (await call("GET", "/read", headers=rebound))[0] == 403
        for host in ("localhost:8080", "[::1]:8080", "other.example"):
            assert (await call("GET", "/read", headers={"Host": host}))[0] == 200


async def test_once_a_token_is_set_writes_need_it_and_reads_do_not(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("open-sesame\n")
    monkeypatch.setenv("DEADRECKON_TOKEN_FILE", str(tmp_path / "token"))
    async with guarded() as call:
        for wrong in ({}, {"Authorization": "Bearer open"}, {"Authorization": "Basic open-sesame"}):
            assert (await call("POST", "/write", headers=wrong))[0] == 401
        assert (await call("POST", "/write", headers={"Authorization": "Bearer open-sesame"}))[0] == 200
        assert (await call("GET", "/read"))[0] == 200


async def test_once_a_read_token_is_set_reads_need_a_token_and_probes_and_rooms_do_not(monkeypatch):
    monkeypatch.setenv("DEADRECKON_READ_TOKEN", "only-to-read")
    monkeypatch.setenv("DEADRECKON_ROOM_SECRET", "for-the-rooms")
    reader, writer = ({"Authorization": f"Bearer {token}"} for token in ("only-to-read", "open-sesame"))
    async with guarded() as call:
        assert (await call("POST", "/write"))[0] == 403

    monkeypatch.setenv("DEADRECKON_TOKEN", "open-sesame")
    async with guarded() as call:
        for path in ("/read", "/metrics"):
            tries = ({}, {"Authorization": "Bearer only"}, reader, writer)
            assert [(await call("GET", path, headers=each))[0] for each in tries] == [401, 401, 200, 200]
        assert [(await call("HEAD", path))[0] for path in ("/read", "/static/none")] == [401, 401]
        assert [(await call("GET", path))[0] for path in ("/healthz", "/readyz")] == [200, 200]
        assert [(await call("POST", "/write", headers=each))[0] for each in (reader, writer)] == [401, 200]
        room = room_address("", "for-the-rooms", "east", "default", "arena", "arena-1")
        assert (await call("PUT", f"{room}/scheduler/arena/rooms/arena-1/ping"))[0] == 200


async def test_an_empty_file_does_not_leave_reads_open(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("\n")
    monkeypatch.setenv("DEADRECKON_READ_TOKEN_FILE", str(tmp_path / "token"))
    with pytest.raises(BadInput, match=r"DEADRECKON_READ_TOKEN: .* not empty"):
        await serve_routes("127.0.0.1:0", [])


def test_beyond_loopback_with_no_token_nobody_may_write():
    access = Access(loopback=False)
    access.check(make_mocked_request("GET", "/read", {"Host": "deadreckon.svc"}))
    with pytest.raises(HttpError, match="DEADRECKON_TOKEN"):
        access.check(make_mocked_request("POST", "/write", {"Host": "localhost"}))


async def test_a_rooms_credential_is_good_for_that_room_alone(monkeypatch):
    monkeypatch.setenv("DEADRECKON_TOKEN", "open-sesame")
    address = room_address("", "open-sesame", "eu/west 1", "games", "arena", "arena-1")
    ping = f"{address}/scheduler/arena/rooms/arena-1/ping"
    async with guarded() as call:
        assert (await call("PUT", ping))[0] == 200
        for own, other in (("arena-1", "arena-2"), ("/arena/", "/lobby/"), ("games", "default"), ("west", "east")):
            assert (await call("PUT", ping.replace(own, other)))[0] == 401


async def test_a_malformed_request_does_not_put_its_address_in_the_logs(caplog):
    caplog.set_level("DEBUG")
    async with guarded() as call:
        reader, writer = await asyncio.open_connection(*call.url.removeprefix("http://").split(":"))
        writer.write(b"PUT /as/my-credential/ping with space HTTP/1.1\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert "my-credential" not in caplog.text


async def test_the_probes_and_metrics_answer():
    answers = iter([False, True])
    async with guarded(ready=lambda: next(answers)) as call:
        assert [(await call("GET", path))[0] for path in ("/healthz", "/readyz", "/readyz")] == [200, 503, 200]
        assert "python_info" in (await call("GET", "/metrics"))[1]
        assert await call("GET", "/nothing") == (404, {"success": False, "message": "Not Found"})


async def test_an_address_that_is_taken_or_malformed_is_named():
    async with guarded() as call:
        with pytest.raises(BadInput, match=r"--listen: cannot listen on 127.0.0.1:\d+: Address already in use"):
            await serve_routes(call.url.removeprefix("http://"), [])
    with pytest.raises(BadInput, match="is not HOST:PORT"):
        parse_listen("http://localhost:80")
    assert parse_listen(":80") == parse_listen("80") == parse_listen("localhost:80") == ("127.0.0.1", 80)
