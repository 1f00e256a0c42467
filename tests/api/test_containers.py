"""The containers, without a Docker engine: a stand-in on loopback records what an engine would be asked to run.

Kafka's settings are then given to the image's own set-up class, in the jars of the image's version.
"""

import io
import json
import os
import re
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from testcontainers.core.config import ConnectionMode, testcontainers_config

from deadreckon import api
from deadreckon.api import servers
from deadreckon.api.containers import ApacheKafkaContainer, DeadreckonContainer
from deadreckon.streams.kafka_jars import KAFKA_VERSION, kafka_jars
from deadreckon.streams.local_broker import STARTED, LocalBroker
from tests.deploy.command_line import check_accepted
from tests.support.kafka import require_java
from tests.support.programs import ROOT, free_port
from tests.support.story import node


class EngineRequest(BaseHTTPRequestHandler):
    def answer(self):
        engine, body = self.server, self.rfile.read(int(self.headers.get("Content-Length") or 0))
        match self.command, urlsplit(self.path).path.removeprefix("/v1.44").split("/")[1:]:
            case "GET", ["version"]:
                return {"ApiVersion": "1.44"}
            case "POST", ["containers" | "networks", "create"]:
                engine.created.append(json.loads(body))
                return {"Id": str(len(engine.created) - 1)}
            case "PUT", ["containers", _, "archive"]:
                with tarfile.open(fileobj=io.BytesIO(body)) as archive:
                    engine.files |= {each.name.lstrip("/"): archive.extractfile(each).read() for each in archive}
            case "GET", ["containers", number, "json"]:
                ports = {
                    f"{port}/tcp": [{"HostIp": "127.0.0.1", "HostPort": str(engine.port)}] for port in (9092, 8080)
                }
                state = {"State": {"Status": engine.status}, "Config": {"Tty": True}}
                return {"Id": number, "NetworkSettings": {"Ports": ports}, **state}
            case "GET", ["containers", _, "logs"]:
                return f"{STARTED}, serving HTTP at" if engine.files and engine.status == "running" else ""
            case "GET", ["networks", number]:
                return {"Id": number}
            case "DELETE", [_, number]:
                engine.removed.append(int(number))
        return {}

    def do_GET(self):
        reply = json.dumps(self.answer()).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def engine(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), EngineRequest) as server:
        server.created, server.removed, server.files, server.status, server.port = [], [], {}, "running", free_port()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        monkeypatch.setattr(testcontainers_config, "tc_properties", {})
        monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
        monkeypatch.setattr(testcontainers_config, "connection_mode_override", ConnectionMode.docker_host)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def environment_of(created):
    return dict(each.split("=", 1) for each in created["Env"])


@pytest.mark.integration
def test_kafka_accepts_the_containers_settings_and_serves_at_the_mapped_port(engine, tmp_path):
    with ApacheKafkaContainer() as container:
        address = container.broker
    [created], [(copied, content)] = engine.created, engine.files.items()
    assert created["Image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert f"image: {created['Image']}\n" in (ROOT / "deploy" / "compose.yaml").read_text()

    # The container's own command, with its paths moved here. The image's script would call this class next.
    (tmp_path / "copied").write_bytes(content)
    folders = {name: tmp_path / name for name in ("default", "mounted", "final")}
    for folder in folders.values():
        folder.mkdir()
    set_up = f"{require_java()} -XX:TieredStopAtLevel=1 -cp '{kafka_jars()}/*' kafka.docker.KafkaDockerWrapper setup "
    set_up += " ".join(f"--{name}-configs-dir {folder}" for name, folder in folders.items())
    *shell, script = created["Cmd"]
    script = script.replace(f"/{copied}", str(tmp_path / "copied")).replace("/etc/kafka/docker/run", set_up)
    moved = {
        "KAFKA_LOG_DIRS": str(tmp_path / "logs"),
        "CLUSTER_ID": "5L6g3nShT-eMCtK--X86sw",
        "PATH": os.environ["PATH"],
    }
    done = subprocess.run([*shell, script], env=environment_of(created) | moved, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "logs" / "meta.properties").exists()

    # To run it here, each port moves to a free one on loopback, as an engine would map it.
    ports = {"9092": engine.port, "19092": free_port(), "9093": free_port(), "9094": free_port()}
    written = (folders["final"] / "server.properties").read_text().replace("://:", "://127.0.0.1:")
    written = re.sub(r":(1?909[234])\b", lambda port: f":{ports[port[1]]}", written)
    settings = dict(line.split("=", 1) for line in written.split())
    with LocalBroker(tmp_path, settings=settings) as broker, api.Producer(address, prefix="t.") as producer:
        producer.send(node("n1"))
        assert dict(line.split("=", 1) for line in (tmp_path / "server.properties").read_text().split()) == settings
        assert list(api.load(broker=address, prefix="t.", topics="nodes").state()["nodes"]) == ["n1"], broker.log_file


def test_the_worker_finds_its_kafka_on_their_network_and_all_is_removed(engine):
    with DeadreckonContainer("deadreckon:test") as container:
        plane = container.control_plane()
        assert (plane.broker, plane.url) == (f"127.0.0.1:{engine.port}", f"http://127.0.0.1:{engine.port}")
    network, kafka, worker = engine.created
    assert kafka["HostConfig"]["NetworkMode"] == worker["HostConfig"]["NetworkMode"] == network["Name"]
    broker = check_accepted(worker["Cmd"], environment_of(worker))["broker"]
    assert kafka["NetworkingConfig"]["EndpointsConfig"][network["Name"]]["Aliases"] == [broker.partition(":")[0]]
    assert f"NETWORK://{broker}".encode() in next(iter(engine.files.values()))
    assert environment_of(worker)["DEADRECKON_TOKEN"] == container.token
    assert engine.removed == [2, 1, 0]


def test_a_container_that_fails_gives_way_to_the_local_broker_with_a_warning(engine, monkeypatch, tmp_path):
    engine.status = "exited"
    # Other tests start it.
    monkeypatch.setattr(LocalBroker, "start", lambda broker: setattr(broker, "port", 1234))
    with (
        pytest.warns(UserWarning, match="local broker runs instead"),
        servers.kafka_for_tests(tmp_path, "container") as kafka,
    ):
        assert kafka.address == "127.0.0.1:1234"
    assert engine.removed == [0]
