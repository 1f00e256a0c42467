import asyncio
import base64
import json
import shlex
import sys
import time
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from deadreckon.console.cli.options import connect
from deadreckon.schemas.base import BadInput
from deadreckon.streams import oauth
from deadreckon.streams.feed import KafkaFeed
from deadreckon.streams.oauth import NoToken, OAuth, TokenProvider
from deadreckon.streams.sink import KafkaSink
from deadreckon.streams.topics import partition_counts
from tests.agents.events import NO_LISTS, node, pod
from tests.streams.test_feed import take, until
from tests.support.kafka import running_worker, soon
from tests.support.programs import free_port

SECRET = "s3cret:with+odd/signs"


def jwt(seconds=3600, scope="kafka"):
    """Unsigned, as the test broker takes them."""
    claims = {"sub": "admin", "scope": scope, "iat": time.time() - 60, "exp": time.time() + seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join(parts).decode() + "."


@pytest.fixture
async def issuer():
    async def token(request):
        server.requests += 1
        if server.failure:
            return await server.failure()
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
        form = await request.post()
        if login != b"me:s3cret%3Awith%2Bodd%2Fsigns" or form["grant_type"] != "client_credentials":
            return web.json_response({"error": "invalid_client", "error_description": login.decode()}, status=401)
        server.issued.append(jwt(server.seconds, form.get("scope", "")))
        return web.json_response({"access_token": server.issued[-1], "expires_in": server.seconds})

    app = web.Application()
    app.router.add_post("/token", token)
    server = TestServer(app, host="127.0.0.1")
    server.issued, server.requests, server.seconds, server.failure = [], 0, 3600, None
    async with server:
        server.oauth = OAuth(str(server.make_url("/token")), "me", SECRET, scope="kafka")
        yield server


def logging_in(kafka, settings, **others):
    return replace(kafka.connection(**others), broker=kafka.oauth_address, sasl_mechanism="OAUTHBEARER", oauth=settings)


@pytest.mark.integration
async def test_a_worker_and_a_role_go_on_while_their_tokens_expire_and_log_no_secret(guarded_kafka, issuer, tmp_path):
    issuer.seconds = 3
    connection = logging_in(guarded_kafka, issuer.oauth, session_seconds=6)
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    env = guarded_kafka.environment(connection) | {
        "DEADRECKON_KAFKA_OAUTH_TOKEN_URL": issuer.oauth.token_url,
        "DEADRECKON_KAFKA_OAUTH_CLIENT_ID": "me",
        "DEADRECKON_KAFKA_OAUTH_CLIENT_SECRET_FILE": str(tmp_path / "secret"),
        "DEADRECKON_KAFKA_OAUTH_SCOPE": "kafka",
        "DEADRECKON_KAFKA_OAUTH_EXTENSIONS": "logicalCluster=lkc-1, identityPoolId=pool-1",
        "DEADRECKON_COMPRESSION": "gzip",
        "DEADRECKON_LOG_LEVEL": "debug",
    }
    listen = f"127.0.0.1:{free_port()}"
    with running_worker(tmp_path, env, listen) as log:
        async with KafkaSink(connection, "default") as sink, KafkaFeed(connection, "default", "actuator") as feed:
            await sink.send([NO_LISTS, node("n")])
            for name in ("first", "second"):
                await soon(sink.send([pod(name)]))
                while not any(each.type == "pod.bind" and each.data["name"] == name for each in await take(feed, 1)):
                    pass
                if name == "first":
                    # Every token in use expires, and the broker closes the connections that were opened with them.
                    await asyncio.sleep(issuer.seconds)
        # The page's replay is a process of its own.
        async with aiohttp.request("GET", f"http://{listen}/page/clusters") as response:
            assert "default" in await response.text()

    assert "Authenticated via OAUTHBEARER" in log.read_text()
    assert not any(secret in log.read_text() for secret in (SECRET, *issuer.issued))
    assert SECRET not in repr(connection)


@pytest.mark.integration
async def test_a_file_or_a_command_gives_the_token_and_a_refusal_is_named(guarded_kafka, issuer, tmp_path):
    (file := tmp_path / "a token").write_text(jwt(scope="other") + "\n")
    from_file = logging_in(guarded_kafka, OAuth(token_file=file))
    with pytest.raises(BadInput, match=r"refused the OAUTHBEARER login .* audience and scope"):
        await soon(partition_counts(from_file))
    file.write_text(jwt())
    from_command = logging_in(guarded_kafka, OAuth(token_command=shlex.join(["cat", str(file)])))
    assert await partition_counts(from_file) == await partition_counts(from_command)

    with pytest.raises(BadInput, match=r"the token endpoint answered 401 invalid_client to client 'me'$"):
        await soon(partition_counts(logging_in(guarded_kafka, replace(issuer.oauth, client_secret="wrong"))))
    with pytest.raises(BadInput, match=r"gave up on Kafka .*no OAuth token: cannot read"):
        await partition_counts(logging_in(guarded_kafka, OAuth(token_file=tmp_path / "none"), patience=0))


async def test_callers_share_a_token_which_is_replaced_early_and_kept_while_the_issuer_fails(issuer, monkeypatch):
    provider, real = TokenProvider(issuer.oauth), time.time

    def pass_time(seconds):
        monkeypatch.setattr(time, "time", lambda: real() + seconds)

    async def unavailable():
        return web.Response(status=503)

    elsewhere = asyncio.to_thread(asyncio.run, provider.token())
    assert {*await asyncio.gather(provider.token(), provider.token(), elsewhere)} == {*issuer.issued}
    assert issuer.requests == 1

    pass_time(3000)
    await provider.token()
    await soon(until(lambda: len(issuer.issued) == 2))
    assert await provider.token() == issuer.issued[1]

    issuer.failure = unavailable
    pass_time(6000)
    assert await provider.token() == issuer.issued[1]
    pass_time(7000)
    with pytest.raises(NoToken, match="answered 503") as failure:
        await provider.token()
    assert not failure.value.is_final


async def test_an_issuer_or_a_command_that_does_not_answer_is_given_up(issuer, monkeypatch):
    monkeypatch.setattr(oauth, "_FETCH_SECONDS", 0.2)
    released = asyncio.Event()

    async def silence():
        await released.wait()
        return web.Response()

    issuer.failure = silence
    for settings in (
        issuer.oauth,
        OAuth(token_command=shlex.join([sys.executable, "-c", "import time; time.sleep(60)"])),
    ):
        with pytest.raises(NoToken, match=r"gave no answer in 0\.2 s"):
            await TokenProvider(settings).token()
    released.set()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("false", "exited with 1"),
        ("no-such-signer", "cannot run 'no-such-signer'"),
        ("echo two words", "neither a token nor JSON"),
        ("""echo '{"token": "abc"}'""", "neither a token nor JSON"),
        (f"echo {jwt(-5)}", "has expired"),
    ],
    ids=["fails", "missing", "words", "json", "expired"],
)
async def test_a_command_that_gives_no_token_is_named(command, cause):
    with pytest.raises(NoToken, match=cause):
        await TokenProvider(OAuth(token_command=command)).token()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"SASL_MECHANISM": "OAUTHBEARER"}, "OAUTHBEARER needs"),
        ({"OAUTH_TOKEN_FILE": "t", "OAUTH_TOKEN_COMMAND": "c"}, "exactly one of"),
        ({"OAUTH_TOKEN_FILE": "t", "SASL_MECHANISM": "PLAIN"}, "should be OAUTHBEARER"),
        ({"OAUTH_TOKEN_FILE": "t", "USERNAME": "me"}, "takes no DEADRECKON_KAFKA_USERNAME"),
        ({"OAUTH_TOKEN_FILE": "t", "OAUTH_SCOPE": "s"}, "go only with _TOKEN_URL"),
        ({"OAUTH_TOKEN_FILE": "t", "OAUTH_EXTENSIONS": "auth=x"}, "NAME=VALUE"),
        ({"OAUTH_TOKEN_COMMAND": "sign 'open"}, "no closing quotation"),
        ({"OAUTH_TOKEN_URL": "http://127.0.0.1/token"}, "needs DEADRECKON_KAFKA_OAUTH_CLIENT_ID"),
        ({"OAUTH_TOKEN_URL": "http://me:pw@127.0.0.1/token"}, "without credentials"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, cause, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(f"DEADRECKON_KAFKA_{name}", value)
    with pytest.raises(BadInput, match=cause):
        connect("127.0.0.1:9092")
