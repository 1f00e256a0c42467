"""Who may ask what.

On loopback with no token, whoever can connect is trusted, except a web page: it is told apart by its Origin, or, when
it has pointed its own domain at 127.0.0.1, by the Host it asks for. Otherwise a write needs the token, or for a
room's own calls that room's credential. Once there is a token for reads, they need that or the token for writes,
except for the probes and the page's own files, which hold nothing of a cluster.
"""

import hmac
import ipaddress
from dataclasses import dataclass, field

from aiohttp import web

from deadreckon.cluster import room_credential
from deadreckon.console.http.bodies import HttpError

READS = ("GET", "HEAD")


def is_always_open(path: str) -> bool:
    """`path` is a route's."""
    return path in ("/", "/healthz", "/readyz") or path.startswith("/static/")


@dataclass(frozen=True)
class Access:
    loopback: bool
    token: str | None = field(default=None, repr=False)
    room_secret: str | None = field(default=None, repr=False)
    allowed_hosts: frozenset[str] = frozenset()
    read_token: str | None = field(default=None, repr=False)

    @property
    def writes_are_off(self) -> bool:
        """But for rooms' pings. Whoever may not read must not be able to write."""
        return not self.token and (not self.loopback or bool(self.read_token))

    def check(self, request: web.Request) -> None:
        """Raises an HttpError."""
        if self.loopback or self.allowed_hosts:
            self._check_host(request.headers.get("Host", "localhost"))
        # Asking about a room writes an event, and the answer holds a match's metadata.
        if request.method in READS and "room" not in request.match_info:
            if self.read_token:
                self._check_read(request)
            return
        _check_origin(request)
        if "credential" in request.match_info and self.room_secret:
            _check_room(request, self.room_secret)
        elif self.token:
            if not _bears(request, self.token):
                raise HttpError(401, "a write needs the header `Authorization: Bearer TOKEN`, with this server's token")
        elif self.writes_are_off:
            why = "has a token for reads" if self.loopback else "listens beyond loopback"
            raise HttpError(403, f"writes are off: this server {why} and has no DEADRECKON_TOKEN")

    def _check_read(self, request: web.Request) -> None:
        resource = request.match_info.route.resource
        if resource is not None and is_always_open(resource.canonical):
            return
        if not any(_bears(request, token) for token in (self.read_token, self.token) if token):
            raise HttpError(401, "a read needs the header `Authorization: Bearer TOKEN`, with this server's read token")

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


def _bears(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())


def _check_room(request: web.Request, secret: str) -> None:
    path = request.match_info
    room = (path["cluster"], path["namespace"], path["fleet"], path["room"])
    if not room_credential.is_valid(path["credential"], secret, *room):
        raise HttpError(401, "the credential in the address is not this room's")
