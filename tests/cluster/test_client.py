import asyncio
import base64
import contextlib
import json
import logging
import sys

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from deadreckon.cluster.client import credentials, https
from deadreckon.cluster.client.api import PODS, ConnectionLost
from deadreckon.cluster.client.https import connect, retry_after
from deadreckon.cluster.client.proxies import proxy_from_environment
from deadreckon.schemas.base import BadInput
from deadreckon.streams import watchdog
from tests.cluster.support import running, until
from tests.support.programs import free_port

SECRET = "s3cr3t-token"
PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./no-such-plugin"}


def kubeconfig(tmp_path, server="https://127.0.0.1:1", user=None, cluster=None, **changes):
    config = {
        "current-context": "c",
        "clusters": [{"name": "k", "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": "u", "user": user or {"token": SECRET}}],
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        **changes,
    }
    (tmp_path / "config").write_text(json.dumps(config))
    return tmp_path / "config"


async def problem_with(path, context=None):
    with pytest.raises(BadInput) as refusal:
        async with connect(path, context):
            pass
    message = str(refusal.value)
    assert str(path) in message
    assert "\n" not in message
    assert SECRET not in message
    return message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"current-context": "other"}, "has no context named 'other'"),
        ({"clusters": []}, "has no cluster named 'k'"),
        ({"users": [{"name": "u", "token": SECRET}]}, "`user` is missing"),
        ({"server": "nowhere"}, "`server` should be an address"),
        ({"cluster": {"certificate-authority": "absent.crt"}}, "absent.crt"),
        ({"cluster": {"certificate-authority-data": "bm90IGEgY2VydA=="}}, "certificate or key cannot be read"),
        ({"user": {"token": f"{SECRET}\nmore"}}, "line break"),
        (
            {"user": {"exec": {**PLUGIN, "installHint": "brew\ninstall it"}}},
            "No such file or directory; brew install it",
        ),
        ({"user": {"exec": {**PLUGIN, "apiVersion": "v1"}}}, "`exec.apiVersion` should be"),
        ({"user": {"exec": {**PLUGIN, "interactiveMode": "Always"}}}, "standard input is not a terminal"),
        ({"user": {"exec": {**PLUGIN, "command": "false"}}}, "false exited with 1"),
        ({"user": {"exec": {**PLUGIN, "command": "echo", "args": [SECRET]}}}, "no usable credential"),
        ({"user": {"auth-provider": {"name": "azure"}}}, "`auth-provider` 'azure' is not supported"),
        ({"user": {"auth-provider": {"name": "oidc", "config": {"id-token": SECRET}}}}, "no `refresh-token`"),
        ({"user": {"token": [SECRET]}}, "`token` is not valid"),
        ({"user": {"as": "a\r\nb"}}, "Impersonate-User has a line break"),
        ({"cluster": {"proxy-url": f"socks4://u:{SECRET}@127.0.0.1:1"}}, "`proxy-url` should be"),
        ({"users": []}, "has no user named 'u'"),
        ({"current-context": ""}, "`current-context` is missing"),
    ],
)
async def test_a_bad_kubeconfig_is_named_in_one_line_without_its_token(tmp_path, changes, expected):
    assert expected in await problem_with(kubeconfig(tmp_path, **changes))


@pytest.mark.parametrize(
    ("text", "expected"),
    [(None, "no such file"), ("", "is not a kubeconfig"), (f"a: b\ntoken: {SECRET}: [", "line 2 is not valid YAML")],
)
async def test_a_file_that_is_no_kubeconfig_is_refused(tmp_path, text, expected):
    if text is not None:
        (tmp_path / "config").write_text(text)
    assert expected in await problem_with(tmp_path / "config")


async def test_an_unreachable_server_is_named_once(tmp_path, caplog):
    server = f"https://127.0.0.1:{free_port()}"
    async with connect(kubeconfig(tmp_path, server)) as api:
        for _ in range(3):
            with pytest.raises(ConnectionLost):
                await api.request("GET", "/version")
    [line] = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert server in line
    assert SECRET not in caplog.text


async def test_a_server_that_stays_unreachable_is_a_stall_though_each_request_fails_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(https, "_CHECK_SECONDS", 0.05)
    server = f"https://127.0.0.1:{free_port()}"
    async with connect(kubeconfig(tmp_path, server)) as api, running(api.keep_checking()):
        with watchdog.running(0.5):
            await until(lambda: f"the API server at {server} does not answer" in watchdog.stalls(), "the stall")


@pytest.mark.parametrize("name", ["..", "a/../../nodes/b", "a?watch=1", "a#b"])
def test_a_name_stays_one_segment_of_the_path(name):
    segment = PODS.path("default", name).removeprefix("/api/v1/namespaces/default/pods/")
    assert segment != ".."
    assert not set(segment) & set("/?#")


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.example.invalid", ".internal, 10.0.0.0/8", True),
        ("192.0.2.1", ".internal, 10.0.0.0/8", True),
        ("10.1.2.3", ".internal, 10.0.0.0/8", False),
        ("a.internal", ".internal, 10.0.0.0/8", False),
        ("[::1]", "", False),
        ("a.invalid", "x, *", False),
        ("a.invalid", "A.invalid", False),
        ("a.invalid", ".a.invalid", True),
        ("b.a.invalid", "*.a.invalid", False),
        ("ba.invalid", "a.invalid", True),
        ("a.invalid", "a.invalid:6443", False),
        ("a.invalid", "a.invalid:443", True),
        ("192.0.2.1", "192.0.2.1:6443", False),
        ("192.0.2.1", "2.1", True),
        ("[2001:db8::1]", "[2001:db8::1]:6443", False),
    ],
)
def test_the_environments_proxy_is_chosen_as_kubectl_would(monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("https_proxy", "http://loses.invalid")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_from_environment(URL(f"https://{host}:6443")) == ("http://proxy.invalid:3128" if proxied else None)


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "3", 3),
        (503, "1", 1),
        (429, "9" * 5000, 20),
        (429, "-1", 0),
        (429, "soon", 0),
        (429, "", 0),
        (200, "3", 0),
    ],
    ids=lambda value: str(value)[:9],
)
def test_retry_after_is_bounded(status, header, seconds):
    assert retry_after(status, header) == seconds


async def test_nobody_hears_of_a_refusal_before_its_retry_after_has_passed(tmp_path, monkeypatch):
    async def answer(_):
        return web.json_response({"reason": "TooManyRequests"}, status=429, headers={"Retry-After": "7"})

    async def sleep(seconds):
        slept.append(seconds)

    app, slept = web.Application(), []
    app.router.add_route("*", PODS.path(), answer)
    async with TestServer(app) as server, connect(kubeconfig(tmp_path, str(server.make_url("")))) as api:
        with monkeypatch.context() as patched:
            patched.setattr(asyncio, "sleep", sleep)
            assert (await api.request("POST", PODS.path(), {})).status == 429
            assert slept == [7]
            async with contextlib.aclosing(api.watch(PODS.path(), {})) as events:
                assert (await anext(events))["object"]["code"] == 429
                assert slept == [7, 7]


async def test_the_context_and_server_are_logged_with_what_has_no_effect(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    path = kubeconfig(tmp_path, "http://127.0.0.1:1", {"token": SECRET, "as": "ann"}, {"proxy": "x"})
    async with connect(path) as api:
        assert "Authorization" not in dict(api._headers)
    assert caplog.messages == [
        f"using the API server at http://127.0.0.1:1, with context 'c' of kubeconfig {path}, as 'ann'",
        f"kubeconfig {path}: 'proxy' is no field of a kubeconfig; kubectl ignores it too",
        f"kubeconfig {path}: the server has no TLS, so `token` is not used; kubectl ignores it too",
    ]


async def test_renewing_follows_neither_another_context_nor_another_server(tmp_path):
    loader = credentials.Credentials(kubeconfig(tmp_path), None)
    first = await loader.load()
    kubeconfig(tmp_path, **{"current-context": "other"})
    assert await loader.load(refused=True) == first
    kubeconfig(tmp_path, "https://127.0.0.1:2")
    with pytest.raises(BadInput, match="now has another `server`"):
        await loader.load()


async def test_an_oidc_token_is_refreshed_and_saved_for_kubectl(tmp_path):
    fresh = f"a.{base64.urlsafe_b64encode(json.dumps({'exp': 2**33}).encode()).decode().rstrip('=')}.c"

    async def discovery(request):
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def token(request):
        form = await request.post()
        if (form.get("client_secret"), form["refresh_token"]) != ("b", "first"):
            raise web.HTTPUnauthorized
        return web.json_response({"id_token": fresh, "refresh_token": "second"})

    app = web.Application()
    app.add_routes([web.get("/.well-known/openid-configuration", discovery), web.post("/token", token)])
    async with TestServer(app) as issuer:
        settings = {"client-id": "a", "client-secret": "b", "refresh-token": "first"}
        settings["idp-issuer-url"] = str(issuer.make_url(""))
        path = kubeconfig(tmp_path, user={"auth-provider": {"name": "oidc", "config": settings}})
        access = await credentials.Credentials(path, None).load()
    assert ("Authorization", f"Bearer {fresh}") in access.headers
    assert await credentials.Credentials(path, None).load() == access
    saved = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert saved == settings | {"id-token": fresh, "refresh-token": "second"}


@pytest.mark.integration
async def test_an_exec_plugin_is_run_again_when_its_credential_is_refused(kube, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answer = tmp_path / "answer"

    def issue(token):
        status = {"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}
        answer.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status}))

    issue("revoked")
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-c", f"print(open({str(answer)!r}).read())"]}
    path = kubeconfig(tmp_path, kube.url, {"exec": plugin}, {"certificate-authority": str(kube.certificate)})
    async with connect(path) as api:
        issue(kube.token)
        assert (await api.request("GET", PODS.path())).status == 401
        await until(lambda: kube.token in dict(api._headers)["Authorization"], "the new token is in use")
        assert (await api.request("GET", PODS.path())).ok


@pytest.mark.integration
async def test_in_a_pod_the_service_account_is_used_and_its_rotated_token_read(kube, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("outdated")
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kube.port))
    (tmp_path / "ca.crt").write_bytes(kube.certificate.read_bytes())
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    async with connect() as api:
        token.write_text(f"{kube.token}\n")
        assert (await api.request("GET", PODS.path())).status == 401
        await until(lambda: kube.token in dict(api._headers)["Authorization"], "the new token is in use")
        assert (await api.request("GET", PODS.path())).ok


@pytest.mark.integration
async def test_a_server_with_an_untrusted_certificate_is_named_with_that_cause(kube, tmp_path):
    async with connect(kubeconfig(tmp_path, kube.url)) as api:
        with pytest.raises(ConnectionLost, match="certificate"):
            await api.request("GET", "/version")


async def test_a_410_status_reads_like_a_410_event_and_a_proxys_page_is_no_success(tmp_path):
    async def answer(request):
        return web.Response(status=410 if "watch" in request.query else 200, text="<html>a proxy</html>")

    app = web.Application()
    app.router.add_route("*", PODS.path(), answer)
    async with TestServer(app) as proxy, connect(kubeconfig(tmp_path, str(proxy.make_url("")))) as api:
        [event] = [each async for each in api.watch(PODS.path(), {})]
        assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
        assert not (await api.request("POST", PODS.path(), {})).ok


async def test_a_post_has_the_headers_of_any_request_and_shares_its_connection(tmp_path):
    async def answer(request):
        seen.append((request.path, dict(request.headers), request.transport, await request.json()))
        return web.json_response({"padding": "x" * 2**20})

    app, seen = web.Application(), []
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app) as server, connect(kubeconfig(tmp_path, str(server.make_url("/k8s/east/")))) as api:
        replies = [await api.request(method, PODS.path(), {"note": "é"}) for method in ("PUT", "POST", "POST")]
    assert [len(reply.body["padding"]) for reply in replies] == [2**20] * 3
    assert seen[0] == seen[1] == seen[2]
    assert seen[0][0] == "/k8s/east/api/v1/pods"


@pytest.mark.parametrize("fault", ["late", "cut short", "no HTTP", "closed"])
async def test_a_post_that_fails_is_sent_once_and_its_reply_never_answers_the_next(tmp_path, monkeypatch, fault):
    async def serve(reader, writer):
        with contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            bodies.append(body := await reader.readuntil(b"}"))
            reply = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created\r\nContent-Length: 7\r\n\r\n" + body
            if len(bodies) == 1:
                await (given_up.wait() if fault == "late" else asyncio.sleep(0))
                reply = {"late": reply, "cut short": reply[:-2], "no HTTP": b"SSH-2.0\r\n", "closed": b""}[fault]
            writer.write(reply)

    bodies, given_up = [], asyncio.Event()
    monkeypatch.setattr(https, "_TIMEOUT", https._timeout(sock_read=2))
    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with connect(kubeconfig(tmp_path, address)) as api:
            with pytest.raises(ConnectionLost):
                await api.request("POST", PODS.path(), {"n": 1})
            given_up.set()
            assert (await api.request("POST", PODS.path(), {"n": 2})).body == {"n": 2}
    assert bodies == [b'{"n":1}', b'{"n":2}']


async def test_a_proxy_s_refusal_is_named_without_its_password(tmp_path, caplog):
    async def refuse(reader, writer):
        with contextlib.closing(writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")

    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        through = {"proxy-url": f"http://u:{SECRET}@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        async with connect(kubeconfig(tmp_path, cluster=through)) as api:
            with pytest.raises(ConnectionLost, match="the proxy answers 407 Proxy Authentication Required"):
                await api.request("POST", PODS.path(), {})
    assert "407" in caplog.text
    assert SECRET not in caplog.text
