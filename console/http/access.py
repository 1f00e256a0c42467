"""Who may ask what.

On loopback with no token, whoever can connect is trusted, except a web page: it is told apart by its Origin, or, when
it has pointed its own domain at 127.0.0.1, by the Host it asks for. Otherwise a write needs the token, or for a
room's ping that room's credential. Reads need neither.
"""

import hmac
import ipaddress
from dataclasses import dataclass, field

from aiohttp import web

from deadreckon.cluster import room_credential
from deadreckon.console.http.bodies import HttpError

READS = ("GET", "HEAD")


@dataclass(frozen=True)
class Access:
    loopback: bool
    token: str | None = field(default=None, repr=False)
    room_secret: str | None = field(default=None, repr=False)
    allowed_hosts: frozenset[str] = frozenset()

    def check(self, request: web.Request) -> None:
        """Raises an HttpError."""
        if self.loopback or self.allowed_hosts:
            self._check_host(request.headers.get("Host", "localhost"))
        if request.method in READS:
            return
        _check_origin(request)
        if "credential" in request.match_info and self.room_secret:
            _check_room(request, self.room_secret)
        elif self.token:
            _check_token(request, self.token)
        elif not self.loopback:
            raise HttpError(403, "writes are off: this server listens beyond loopback and has no DEADRECKON_TOKEN")

    def _check_host(self, header: str) -> None:
        host = header.lower()
        host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].removesuffix(".")
        if not (host == "localhost" or host.endswith(".localhost") or host in self.allowed_hosts or _is_address(host)):
            raise HttpError(403, "this Host is not one of ours; add it to DEADRECKON_ALLOWED_HOSTS")


def _is_address(host: str) -> bool:
    if host == "127.0.0.1":
        return True
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _check_origin(request: web.Request) -> None:
    origin, host = request.headers.get("Origin"), request.headers.get("Host")
    foreign = origin is not None and origin not in (f"http://{host}", f"https://{host}")
    if foreign or request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise HttpError(403, "a page of another origin may not write")


def _check_token(request: web.Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(errors="replace"), token.encode()):
        raise HttpError(401, "a write needs the header `Authorization: Bearer TOKEN`, with this server's token")


def _check_room(request: web.Request, secret: str) -> None:
    path = request.match_info
    room = (path["cluster"], path["namespace"], path["fleet"], path["room"])
    if not room_credential.is_valid(path["credential"], secret, *room):
        raise HttpError(401, "the credential in the address is not this room's")
