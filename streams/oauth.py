"""Tokens for SASL/OAUTHBEARER: from an OIDC token endpoint, a file or a command.

aiokafka asks for one whenever it opens a connection, on Faust's thread as well as ours. So a fetch runs on a thread of
its own, which every caller shares and none can cancel. No message here quotes a token, or an answer that may hold one.
"""

import asyncio
import base64
import concurrent.futures
import contextlib
import functools
import logging
import math
import re
import shlex
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote_plus

import orjson
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from deadreckon.schemas.base import BadInput, quoted

log = logging.getLogger(__name__)

_SETTING = "DEADRECKON_KAFKA_OAUTH_"
_FETCH_SECONDS = 8
# How long a new connection waits for a fresh token while the old one is still valid.
_REFRESH_WAIT_SECONDS = 1
# aiokafka reconnects ten times a second, and the issuer should not feel that.
_REST_AFTER_FAILURE_SECONDS = 2
# The share of a token's life after which it is replaced, as in Kafka's Java client.
_REFRESH_AT = 0.8
_UNSTATED_LIFETIME_SECONDS = 60
_MAX_ANSWER_BYTES = 2**20
_URL = re.compile(r"https?://[^\s/@?#]+(?:[/?]\S*)?")
_TOKEN = re.compile(r"[!-~]+")
# RFC 7628, section 3.1.
_EXTENSION = re.compile(r"(?!auth=)[A-Za-z]+=[ -~]+")


class NoToken(errors.KafkaConnectionError):
    """To aiokafka it is a connection that failed, so a client that is running tries again."""

    def __init__(self, cause: str, *, is_final: bool = False) -> None:
        super().__init__(cause)
        self.cause = f"no OAuth token: {cause}"
        # Asking again would not help: a setting is wrong.
        self.is_final = is_final


@dataclass(frozen=True)
class OAuth:
    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    # Read for each request, so that the secret can be rotated.
    client_secret_file: Path | None = None
    scope: str | None = None
    ca_file: Path | None = None
    token_file: Path | None = None
    token_command: str | None = field(default=None, repr=False)
    # Each is NAME=VALUE.
    extensions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.token_url, self.token_file, self.token_command))) != 1:
            raise BadInput("", f"OAUTHBEARER needs exactly one of {_SETTING}TOKEN_URL, _TOKEN_FILE and _TOKEN_COMMAND")
        if self.token_url:
            if not _URL.fullmatch(self.token_url):
                raise BadInput(f"{_SETTING}TOKEN_URL", "should be an http:// or https:// address without credentials")
            if not (self.client_id and (self.client_secret or self.client_secret_file)):
                raise BadInput(f"{_SETTING}TOKEN_URL", f"needs {_SETTING}CLIENT_ID and _CLIENT_SECRET")
        elif self.client_id or self.client_secret or self.client_secret_file or self.scope or self.ca_file:
            raise BadInput("", f"{_SETTING}CLIENT_ID, _CLIENT_SECRET, _SCOPE and _CA_FILE go only with _TOKEN_URL")
        try:
            if self.token_command and not shlex.split(self.token_command):
                raise ValueError("it names no program")
        except ValueError as error:
            raise BadInput(f"{_SETTING}TOKEN_COMMAND", str(error).lower()) from None
        for extension in self.extensions:
            if not _EXTENSION.fullmatch(extension):
                problem = "each should be NAME=VALUE, where NAME has only letters and is not `auth`"
                raise BadInput(f"{_SETTING}EXTENSIONS", problem)


@dataclass(frozen=True)
class _Token:
    text: str = field(repr=False)
    # By the wall clock, which goes on while the machine sleeps.
    refresh_at: float
    expires: float


class TokenProvider(AbstractTokenProvider):
    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._lock = threading.Lock()
        self._token: _Token | None = None
        self._fetch: concurrent.futures.Future[_Token | NoToken] | None = None
        self._next_fetch = 0.0
        self._last_failure = ""

    async def token(self) -> str:
        """Raises NoToken."""
        held = self._token
        if held and time.time() < held.refresh_at:
            return held.text
        fetch = asyncio.wrap_future(self._shared_fetch())
        if held and time.time() < held.expires:
            await asyncio.wait([fetch], timeout=_REFRESH_WAIT_SECONDS)
            if (not fetch.done() or isinstance(fetch.result(), NoToken)) and time.time() < held.expires:
                return held.text
        fetched = await fetch
        if isinstance(fetched, NoToken):
            # A copy, since each raise adds to an exception's traceback.
            raise NoToken(fetched.args[0], is_final=fetched.is_final)
        return fetched.text

    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self._oauth.extensions)

    def discard(self) -> None:
        """The broker has refused the token that we hold."""
        self._token = None

    def _shared_fetch(self) -> concurrent.futures.Future[_Token | NoToken]:
        with self._lock:
            if self._fetch is None or (self._fetch.done() and time.monotonic() >= self._next_fetch):
                self._fetch = concurrent.futures.Future()
                self._fetch.set_running_or_notify_cancel()
                threading.Thread(target=self._run, args=(self._fetch,), name="oauth", daemon=True).start()
            return self._fetch

    def _run(self, fetch: concurrent.futures.Future[_Token | NoToken]) -> None:
        try:
            self._token, self._last_failure = _obtain(self._oauth), ""
            fetch.set_result(self._token)
        except Exception as error:
            failure = error if isinstance(error, NoToken) else NoToken(f"fetching it failed ({type(error).__name__})")
            if failure.cause != self._last_failure:
                log.warning("%s", failure.cause)
            self._last_failure, self._next_fetch = failure.cause, time.monotonic() + _REST_AFTER_FAILURE_SECONDS
            fetch.set_result(failure)


@functools.cache
def token_provider(oauth: OAuth) -> TokenProvider:
    """One for the process, however many clients it has."""
    return TokenProvider(oauth)


def _obtain(oauth: OAuth) -> _Token:
    if oauth.token_file:
        token = _parse(_read(oauth.token_file), str(oauth.token_file))
        # Whoever writes the file decides when to refresh.
        return _Token(token.text, 0, token.expires)
    if oauth.token_command:
        return _parse(_output_of(shlex.split(oauth.token_command)), "the token command")
    return _parse(asyncio.run(_request(oauth)), "the token endpoint", needs_json=True)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_ANSWER_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise NoToken(f"cannot read {path}: {error.strerror}") from None


def _output_of(command: list[str]) -> bytes:
    """Its standard error is ours, since that is where it says what is wrong."""
    try:
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=_FETCH_SECONDS)
    except OSError as error:
        raise NoToken(f"cannot run {quoted(command[0])}: {error.strerror}", is_final=True) from None
    except subprocess.TimeoutExpired:
        raise NoToken(f"the token command gave no answer in {_FETCH_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        raise NoToken(f"the token command exited with {error.returncode}") from None


async def _request(oauth: OAuth) -> bytes:
    """The client credentials grant: RFC 6749, sections 2.3.1 and 4.4."""
    # Only here, so that commands which need no HTTP start sooner.
    import aiohttp

    assert oauth.token_url
    secret = oauth.client_secret or (_read(oauth.client_secret_file).strip() if oauth.client_secret_file else b"")
    basic = base64.b64encode(f"{quote_plus(oauth.client_id or '')}:{quote_plus(secret)}".encode()).decode()
    form = {"grant_type": "client_credentials", **({"scope": oauth.scope} if oauth.scope else {})}
    headers = {"Authorization": f"Basic {basic}", "Accept": "application/json"}
    try:
        tls = ssl.create_default_context(cafile=oauth.ca_file)
    except OSError as error:
        raise NoToken(f"cannot use {oauth.ca_file} for TLS: {error.strerror}", is_final=True) from None
    body = b""
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_FETCH_SECONDS), trust_env=True) as session,
            session.post(oauth.token_url, data=form, headers=headers, ssl=tls, allow_redirects=False) as response,
        ):
            while len(body) < _MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                body += chunk
    except TimeoutError:
        raise NoToken(f"the token endpoint gave no answer in {_FETCH_SECONDS} s") from None
    except aiohttp.ClientConnectorCertificateError:
        problem = f"the token endpoint's certificate is not trusted; set {_SETTING}CA_FILE"
        raise NoToken(problem, is_final=True) from None
    except (aiohttp.ClientError, OSError) as error:
        raise NoToken(f"cannot reach the token endpoint ({type(error).__name__})") from None
    if response.status != 200:
        code = re.search(rb'"error"\s*:\s*"((?:invalid|unauthorized|unsupported|access)_[a-z_]{1,30})"', body)
        answer = f"{response.status} {code[1].decode()}" if code else response.status
        is_final = response.status < 500 and response.status not in (408, 429)
        raise NoToken(f"the token endpoint answered {answer} to client {quoted(oauth.client_id)}", is_final=is_final)
    return body


def _parse(answer: bytes, source: str, *, needs_json: bool = False) -> _Token:
    """`answer` is a token, or JSON with `access_token` and perhaps `expires_in`."""
    now, lifetime = time.time(), math.inf
    try:
        text = answer.decode().strip()
        if needs_json or text.startswith("{"):
            stated = orjson.loads(text)
            text, lifetime = stated["access_token"], float(stated.get("expires_in") or math.inf)
        if not _TOKEN.fullmatch(text):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise NoToken(f"{source} gave neither a token nor JSON with an `access_token`") from None
    with contextlib.suppress(IndexError, KeyError, TypeError, ValueError):
        lifetime = min(float(orjson.loads(base64.urlsafe_b64decode(f"{text.split('.')[1]}=="))["exp"]) - now, lifetime)
    if lifetime <= 0:
        raise NoToken(f"{source} gave a token that has expired by this machine's clock")
    if not math.isfinite(lifetime):
        lifetime = _UNSTATED_LIFETIME_SECONDS
    return _Token(text, now + lifetime * _REFRESH_AT, now + lifetime)
