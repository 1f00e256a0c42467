"""What needs a broker of its own: TLS and SASL, a crash and restart, and the broker's own life cycle."""

import asyncio
import subprocess
from dataclasses import replace

import psutil
import pytest

from deadreckon.console.http import gateway
from deadreckon.schemas.base import BadInput
from deadreckon.streams import sink
from deadreckon.streams.connection import Connection
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.sink import KafkaSink
from tests.console.http.serving import api
from tests.streams.test_feed import bind, publish, take, until
from tests.streams.test_sink import stopped, uids
from tests.support.kafka import records_of, require_java, running_worker, soon
from tests.support.programs import DEADRECKON, deadreckon, eventually, free_port, is_alive, output, program

pytestmark = pytest.mark.integration

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Self-signed, so it is the broker's, the client's and the authority's."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl", "install it"), *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    return folder


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    require_java()
    ports = {"SASL": free_port(), "MUTUAL": free_port()}
    module = "org.apache.kafka.common.security"
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(certificates / "both.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(certificates / "cert.pem"),
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": f'{module}.plain.PlainLoginModule required user_me="{PASSWORD}";',
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{module}.scram.ScramLoginModule required;",
    }
    with LocalBroker(
        tmp_path_factory.mktemp("a broker, with odd né name"),
        settings=settings,
        listeners={"SASL": (ports["SASL"], "SASL_SSL"), "MUTUAL": (ports["MUTUAL"], "SSL")},
        format_options=["--add-scram", f"SCRAM-SHA-512=[name=me,password={PASSWORD}]"],
    ) as started:
        started.secure = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        yield started


@pytest.fixture
def login(broker, certificates):
    return {
        "DEADRECKON_BROKER": broker.secure["SASL"],
        "DEADRECKON_PARTITIONS": "1",
        "DEADRECKON_KAFKA_CA_FILE": str(certificates / "cert.pem"),
        "DEADRECKON_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
        "DEADRECKON_KAFKA_USERNAME": "me",
        "DEADRECKON_KAFKA_PASSWORD": PASSWORD,
        "DEADRECKON_LOG_LEVEL": "debug",
    }


def test_it_listens_on_loopback_only(broker):
    listening = [each for each in psutil.Process(broker.pid).net_connections() if each.status == psutil.CONN_LISTEN]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_a_worker_runs_over_tls_and_scram_and_never_logs_the_password(login, tmp_path):
    with running_worker(tmp_path, login) as log:
        assert output("pause", "--wait", 120, env=login).startswith("Paused")
    assert log.read_text()
    assert PASSWORD not in log.read_text()


async def test_plain_sasl_and_client_certificates_work(broker, certificates):
    cert = certificates / "cert.pem"
    plain = Connection(
        broker.secure["SASL"], "tls.", 1, ca_file=cert, sasl_mechanism="PLAIN", username="me", password=PASSWORD
    )
    mutual = Connection(
        broker.secure["MUTUAL"], "tls.", ca_file=cert, cert_file=cert, key_file=certificates / "key.pem"
    )
    async with KafkaSink(plain, "east") as events:
        await events.send([stopped("secure")])
    assert uids(await records_of(mutual, "vms")) == ["secure"]
    assert PASSWORD not in repr(plain)

    with pytest.raises(BadInput, match="check the TLS and SASL settings"):
        await records_of(replace(mutual, cert_file=None, patience=0), "vms")
    with pytest.raises(BadInput, match="check the TLS and SASL settings"):
        await records_of(Connection(broker.secure["SASL"], patience=0), "vms")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"DEADRECKON_KAFKA_PASSWORD": PASSWORD + "-staple"}, "refused the SCRAM-SHA-512 login of 'me'"),
        ({"DEADRECKON_KAFKA_CA_FILE": "", "DEADRECKON_KAFKA_TLS": "true"}, "is not trusted: self"),
    ],
)
def test_a_wrong_password_or_authority_is_named_and_not_retried(login, change, cause):
    done = deadreckon("pause", env={**login, **change})
    assert done.returncode == 2
    assert cause in done.stderr.splitlines()[-1]
    assert "retrying" not in done.stderr
    assert PASSWORD not in done.stderr


async def test_every_client_rides_out_a_crash_of_the_broker_and_nothing_is_lost(broker, monkeypatch, caplog):
    connection = Connection(broker.address, "crash.", 1, session_seconds=3)
    verdict = {"workload": "web", "version": "1", "check": "smoke", "status": "failed"}
    monkeypatch.setattr(sink, "ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(sink, "MAX_QUEUED_BYTES", 1000)
    monkeypatch.setattr(gateway, "WRITE_SECONDS", 60)
    await publish(connection, bind(0))
    async with (
        KafkaSink(connection, "east") as events,
        KafkaFeed(connection, "east", "g") as feed,
        api(connection) as call,
    ):
        async with KafkaSink(connection, "east") as closed_meanwhile:
            await events.send([stopped("before")])
            feed.done((await take(feed, 1))[0])
            assert (await call("POST", "/checks", verdict))[0] == 200

            await asyncio.to_thread(broker.kill)
            abandoned = asyncio.create_task(closed_meanwhile.send([{"type": "clock.ticked"}]))
            sends = [asyncio.create_task(events.send([stopped(number)])) for number in range(50)]
            await soon(until(lambda: events.stalled))
            assert events.queued_bytes < 1500
            assert not any(send.done() for send in sends)
            with monkeypatch.context() as briefly:
                briefly.setattr(gateway, "WRITE_SECONDS", 0.2)
                assert (await call("POST", "/checks", verdict))[0] == 503
            restart = asyncio.create_task(asyncio.to_thread(broker.start))
        with pytest.raises(ConnectionAbortedError):
            await abandoned

        await soon(asyncio.gather(publish(connection, bind(0), bind(1)), restart, *sends), 200)
        assert await take(feed, 1) == [bind(1)]
        while (await call("POST", "/checks", verdict))[0] != 200:
            await asyncio.sleep(0.1)

    assert uids(await records_of(connection, "vms")) == ["before", *map(str, range(50))]
    seen = "at the last look partition 0 was led by broker 1, with 1 of 1 replicas in sync"
    assert caplog.text.count(f"cannot reach Kafka at {broker.address} (no acknowledgement from crash.vms: {seen})") == 1


def test_the_command_refuses_a_port_in_use_and_leaves_no_broker_when_it_is_killed(broker, tmp_path):
    done = deadreckon("broker", "--port", broker.port, "--data-dir", tmp_path)
    assert done.returncode == 2
    assert f"cannot listen on {broker.address}" in done.stderr

    broker.stop()
    command = [DEADRECKON, "broker", "--port", str(broker.port), "--data-dir", broker.data_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == f"{broker.address}\n"
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    assert len(children) == 2
    eventually(lambda: not any(map(is_alive, children)), "the broker's end")
