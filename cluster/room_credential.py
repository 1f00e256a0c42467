"""The address that a game room reports to, with a credential for that room alone in its path.

Maestro's servers append `/scheduler/{fleet}/rooms/{room}/ping` to the address they are given and send no token. The
actuator builds the address and the HTTP API checks it; they share only the secret.
"""

import hmac
from urllib.parse import quote

import orjson


def credential(secret: str, cluster: str, namespace: str, fleet: str, room: str) -> str:
    names = orjson.dumps(["room", cluster, namespace, fleet, room])
    return hmac.digest(secret.encode(), names, "sha256")[:16].hex()


def is_valid(given: str, secret: str, cluster: str, namespace: str, fleet: str, room: str) -> bool:
    expected = credential(secret, cluster, namespace, fleet, room)
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def room_address(base_url: str, secret: str | None, cluster: str, namespace: str, fleet: str, room: str) -> str:
    """`base_url` is the HTTP API as pods reach it. Without a secret there is no credential: loopback needs none."""
    scope = f"{base_url.rstrip('/')}/clusters/{quote(cluster, safe='')}/namespaces/{quote(namespace, safe='')}"
    return f"{scope}/as/{credential(secret, cluster, namespace, fleet, room)}" if secret else scope
