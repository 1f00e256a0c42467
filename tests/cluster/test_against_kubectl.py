"""The same kubeconfig, given to kubectl and to us: both must reach the same server as the same user, or refuse."""

import asyncio
import base64
import json
import os
import subprocess
import sys

import pytest
import uvloop

from deadreckon.cluster.client.api import ConnectionLost, wall_clock
from deadreckon.cluster.client.credentials import Credentials
from deadreckon.cluster.client.https import connect
from deadreckon.schemas.base import SECOND, BadInput, format_time
from tests.support.kube_servers import KubeServers
from tests.support.programs import free_port, program
from tests.support.proxies import proxy_to

pytestmark = pytest.mark.integration

V1 = "client.authentication.k8s.io/v1"
PLUGIN = {"apiVersion": V1, "command": "./bin/plugin", "interactiveMode": "Never"}


def openssl(folder, line):
    subprocess.run([program("openssl", "install openssl"), *line.split()], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(folder, f"{new} -subj /CN=ca -keyout ca.key -out ca.crt")
    for name, signer in (("ann", "-CA ca.crt -CAkey ca.key"), ("bob", "-CA ca.crt -CAkey ca.key"), ("unsigned", "")):
        openssl(folder, f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {signer}")
    return folder


@pytest.fixture(scope="module")
def plane(certificates):
    with KubeServers((), [f"--client-ca-file={certificates}/ca.crt"]) as started:
        yield started


@pytest.fixture
def folder(plane, certificates, tmp_path, monkeypatch):
    """Holds what kubeconfigs refer to, and is not the working directory."""
    for file in (*certificates.iterdir(), plane.certificate):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    (tmp_path / "token").write_text(f"{plane.token}\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "plugin").write_text(
        f"#!{sys.executable}\nimport os\n"
        f"print(os.environ['KUBERNETES_EXEC_INFO'].strip(), file=open('{tmp_path}/asked', 'a'))\n"
        f"print(open('{tmp_path}/' + os.environ.get('ANSWER', 'answer')).read())\n"
    )
    (tmp_path / "bin" / "plugin").chmod(0o755)
    issue(tmp_path, token=plane.token)
    issue(tmp_path, "bobs", **pair(tmp_path, "bob"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def issue(folder, file="answer", **status):
    (folder / file).write_text(json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status}, indent="\t"))


def pair(folder, name):
    certificate, key = ((folder / f"{name}.{ending}").read_text() for ending in ("crt", "key"))
    return {"clientCertificateData": certificate, "clientKeyData": key}


def document(name, cluster, user, current=True):
    return {
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


def write(plane, folder, user, cluster=None):
    text = json.dumps(
        document("c", {"server": plane.url, "certificate-authority": "apiserver.crt", **(cluster or {})}, user)
    )
    for name in ("ann.crt", "ann.key"):
        text = text.replace(f"<{name}>", base64.b64encode((folder / name).read_bytes()).decode())
    (folder / "config").write_text(text.replace("<token>", plane.token))


def kubectl(folder, *args):
    command = [program("kubectl"), f"--cache-dir={folder}/cache", *args, "-o", "json"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    return json.loads(done.stdout) if done.returncode == 0 else None


async def review(api):
    reply = await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return reply.body["status"]["userInfo"] if reply.ok else None


def whoami(folder):
    """What both say, which is None if both refuse."""

    async def ask():
        try:
            async with connect() as api:
                return await review(api)
        except (BadInput, ConnectionLost):
            return None

    theirs = kubectl(folder, "auth", "whoami")
    # On the event loop that the commands use, which has its own TLS and subprocesses.
    ours = uvloop.run(ask())
    assert ours == (theirs and theirs["status"]["userInfo"])
    return ours and ours["username"]


TOKEN = {"token": "<token>"}
ANN = {"client-certificate": "ann.crt", "client-key": "bin/../ann.key"}
EXTRA = {"acme.com/project": ["a", "b"], "100%": ["c"]}


@pytest.mark.parametrize(
    ("user", "cluster", "expected"),
    [
        ({"tokenFile": "token"}, {}, "admin"),
        ({"tokenFile": "token", "token": "outdated"}, {}, "admin"),
        ({"tokenFile": "absent", **TOKEN}, {}, "admin"),
        ({"tokenFile": "absent"}, {}, None),
        (ANN, {}, "ann"),
        ({"client-certificate-data": "<ann.crt>", "client-key-data": "<ann.key>"}, {}, "ann"),
        ({**ANN, "client-certificate-data": "<ann.crt>"}, {}, None),
        ({"client-certificate": "ann.crt"}, {}, None),
        ({**TOKEN, "username": "u", "password": "p"}, {}, None),
        ({**TOKEN, "as": "eve"}, {}, "eve"),
        ({**TOKEN, "as": "eve", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": EXTRA}, {}, "eve"),
        ({**TOKEN, "as-groups": ["a"]}, {}, None),
        ({**ANN, "as": "eve"}, {}, None),
        ({**TOKEN, "as-user-extra": None, "unheard-of": 1}, {"disable-compression": True}, "admin"),
        ({"exec": {**PLUGIN, "env": None, "args": None}}, {}, "admin"),
        ({"exec": {**PLUGIN, "env": [{"name": "ANSWER", "value": "bobs"}]}}, {}, "bob"),
        ({"exec": PLUGIN, "as": "eve"}, {}, "eve"),
        ({"exec": PLUGIN, **ANN}, {}, "ann"),
        ({"exec": {**PLUGIN, "command": "false"}, **TOKEN}, {}, "admin"),
        ({"exec": {**PLUGIN, "apiVersion": f"{V1}beta1"}}, {}, None),
        ({"exec": {**PLUGIN, "interactiveMode": "Always"}}, {}, None),
        (TOKEN, {"tls-server-name": "kubernetes.default"}, "admin"),
        (TOKEN, {"tls-server-name": "other.invalid"}, None),
        (TOKEN, {"certificate-authority": "ca.crt"}, None),
        (TOKEN, {"insecure-skip-tls-verify": True}, None),
        (TOKEN, {"insecure-skip-tls-verify": True, "certificate-authority": None}, "admin"),
    ],
)
def test_we_are_who_kubectl_is(plane, folder, user, cluster, expected):
    write(plane, folder, user, cluster)
    assert whoami(folder) == expected


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it(plane, folder, provide):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    cluster = {"extensions": extensions, "tls-server-name": "kubernetes", "disable-compression": True}
    write(plane, folder, {"exec": {**PLUGIN, "provideClusterInfo": provide}}, cluster)
    assert whoami(folder) == "admin"
    theirs, ours = map(json.loads, (folder / "asked").read_text().splitlines())
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == provide


@pytest.mark.parametrize("scheme", ["socks5://", "socks5://u:p%40ss@", "http://"])
@pytest.mark.parametrize("where", ["proxy-url", "HTTPS_PROXY"])
def test_a_proxy_is_asked_what_kubectl_asks_it(plane, folder, monkeypatch, scheme, where):
    # Go never takes a proxy from the environment for `localhost`, but does for a name under it.
    cluster = {"server": f"https://api.localhost:{plane.port}", "tls-server-name": "kubernetes"}
    with proxy_to(plane.port) as (address, asked):
        if where == "proxy-url":
            cluster[where] = scheme + address
            monkeypatch.setenv("NO_PROXY", "*")
        else:
            monkeypatch.setenv(where, scheme + address)
        write(plane, folder, ANN, cluster)
        assert whoami(folder) == "ann"
    assert len(asked) >= 2
    assert set(asked) == {f"{'u:p@ss@' if '@' in scheme else ''}api.localhost:{plane.port}"}


def test_a_proxy_that_is_away_is_not_gone_around(plane, folder):
    write(plane, folder, ANN, {"proxy-url": f"socks5://127.0.0.1:{free_port()}"})
    assert whoami(folder) is None


@pytest.mark.parametrize(
    ("files", "context", "port"),
    [
        ("staging:production", None, 1),
        ("production:staging", None, 2),
        ("staging:production", "production", 2),
        ("empty:comment::absent:production:staging", None, 2),
        ("no-current:staging", None, 3),
        ("staging:no-current:staging", None, 1),
        ("only-current:staging:production", None, 2),
        ("staging:broken", None, None),
        ("twice", None, None),
        ("no-current", None, None),
        ("staging", "production", None),
    ],
)
async def test_files_are_merged_as_kubectl_merges_them(tmp_path, monkeypatch, files, context, port):
    def named(name, port, **options):
        return document(name, {"server": f"https://127.0.0.1:{port}"}, {"token": f"token-{port}"}, **options)

    staging = named("staging", 1)
    texts = {
        "staging": json.dumps(staging),
        "production": json.dumps(named("production", 2)),
        "no-current": json.dumps(named("staging", 3, current=False)),
        "twice": json.dumps(staging | {"clusters": staging["clusters"] * 2}),
        "only-current": "current-context: production\nclusters: null\n",
        "empty": "",
        "comment": "# nothing\n",
        "broken": "a: [",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", files.replace(":", os.pathsep))
    theirs = kubectl(tmp_path, "config", "view", "--minify", "--raw", *([f"--context={context}"] if context else []))
    if port is None:
        assert theirs is None
        with pytest.raises(BadInput):
            await Credentials(None, context).load()
        return
    ours = await Credentials(None, context).load()
    assert str(ours.server) == theirs["clusters"][0]["cluster"]["server"] == f"https://127.0.0.1:{port}"
    assert ("Authorization", f"Bearer {theirs['users'][0]['user']['token']}") in ours.headers


def test_a_path_is_relative_to_the_file_that_has_it(plane, folder, monkeypatch):
    write(plane, folder, TOKEN)
    (folder / "bin" / "user").write_text(
        "users: [{name: c, user: {client-certificate: ../ann.crt, client-key: ../ann.key}}]"
    )
    monkeypatch.setenv("KUBECONFIG", f"{folder}/bin/user{os.pathsep}{folder}/config")
    assert whoami(folder) == "ann"


async def until_we_are(api, name):
    async with asyncio.timeout(50):
        while (await review(api) or {}).get("username") != name:
            await asyncio.sleep(0.1)


async def test_a_certificate_that_is_renewed_in_place_is_used(plane, folder):
    write(plane, folder, {"client-certificate": "unsigned.crt", "client-key": "unsigned.key"})
    async with connect() as api:
        for ending in ("crt", "key"):
            (folder / f"bob.{ending}").replace(folder / f"unsigned.{ending}")
        assert await review(api) is None
        await until_we_are(api, "bob")


async def test_a_plugins_certificate_is_replaced_before_it_expires_and_kept_until_then(plane, folder):
    write(plane, folder, {"exec": PLUGIN})
    issue(folder, **pair(folder, "ann"), expirationTimestamp=format_time(wall_clock() + 5 * SECOND))
    async with connect() as api:
        await until_we_are(api, "ann")
        issue(folder, **pair(folder, "bob"))
        await until_we_are(api, "bob")
        runs = (folder / "asked").read_text()
        await api._renew()
        assert (folder / "asked").read_text() == runs
