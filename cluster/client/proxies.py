"""Which proxy leads to the API server, by Go's rules. urllib's differ: it prefers lower case, and knows no networks."""

import contextlib
import ipaddress
import os

from yarl import URL

from deadreckon.schemas.base import BadInput

SOCKS_SCHEMES = ("socks5", "socks5h")


def choose_proxy(server: URL, proxy_url: str) -> URL | None:
    """The cluster's `proxy-url` holds whatever NO_PROXY says."""
    field = "`proxy-url`" if proxy_url else f"{server.scheme.upper()}_PROXY"
    if not (address := proxy_url or proxy_from_environment(server)):
        return None
    with contextlib.suppress(ValueError):
        proxy = URL(address)
        if proxy.host and proxy.scheme in ("http", "https", *SOCKS_SCHEMES):
            return proxy
    raise BadInput("", f"{field} should be an address that starts with http://, https:// or socks5://")


def proxy_from_environment(server: URL) -> str | None:
    proxy = _variable(f"{server.scheme.upper()}_PROXY")
    exempt = ("127.0.0.0/8", "::1", *_variable("NO_PROXY").lower().split(","))
    if not proxy or server.host == "localhost" or any(_covers(each.strip(), server) for each in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(pattern: str, server: URL) -> bool:
    host = server.raw_host or ""
    if pattern == "*":
        return True
    pattern = pattern.removesuffix(f":{server.port}") if pattern.count(":") == 1 or "]" in pattern else pattern
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # A leading dot, or `*.`, leaves out the domain itself.
        domain = pattern.removeprefix("*") if pattern.startswith("*.") else pattern
        return bool(domain) and (host.endswith(domain) if domain[0] == "." else f".{host}".endswith(f".{domain}"))
    try:
        return address in ipaddress.ip_network(pattern.strip("[]"), strict=False)
    except ValueError:
        return False
