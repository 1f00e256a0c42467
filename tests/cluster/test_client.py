import json
import logging
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes_asyncio.config import incluster_config
from yarl import URL

from deadreckon.cluster.client.api import PODS, ConnectionLost
from deadreckon.cluster.client.https import connect, proxy_from_environment
from deadreckon.schemas.base import BadInput
from tests.cluster.support import until
from tests.support.programs import free_port

SECRET = "s3cr3t-token"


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
        ({"user": {"exec": {"apiVersion": "v1", "command": "./no-such-plugin"}}}, "No such file"),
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


@pytest.mark.parametrize("name", ["..", "a/../../nodes/b", "a?watch=1", "a#b"])
def test_a_name_stays_one_segment_of_the_path(name):
    segment = PODS.path("default", name).removeprefix("/api/v1/namespaces/default/pods/")
    assert segment != ".."
    assert not set(segment) & set("/?#")


@pytest.mark.parametrize(
    ("host", "proxied"),
    [("api.example.invalid", True), ("192.0.2.1", True), ("10.1.2.3", False), ("a.internal", False), ("[::1]", False)],
)
def test_the_environments_proxy_is_chosen_as_kubectl_would(monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".internal, 10.0.0.0/8")
    assert proxy_from_environment(URL(f"https://{host}:6443")) == ("http://proxy.invalid:3128" if proxied else None)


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
        await until(lambda: kube.token in api._headers["Authorization"], "the new token is in use")
        assert (await api.request("GET", PODS.path())).ok


@pytest.mark.integration
async def test_in_a_pod_the_service_account_is_used_and_its_rotated_token_read(kube, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("outdated")
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(kube.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(kube.certificate))
    async with connect() as api:
        token.write_text(f"{kube.token}\n")
        assert (await api.request("GET", PODS.path())).status == 401
        await until(lambda: kube.token in api._headers["Authorization"], "the new token is in use")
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
