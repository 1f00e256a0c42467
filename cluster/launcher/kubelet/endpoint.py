"""Where the kubelet's API listens, with which certificates, and how the Node says so."""

import ipaddress
import re
import socket
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from deadreckon.schemas.base import BadInput, Json, quoted

KUBELET_PORT = 10250
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([a-z0-9][a-z0-9.-]{0,200}))(?::([0-9]{1,5}))?")


@dataclass(frozen=True)
class KubeletEndpoint:
    host: str
    listener: socket.socket
    tls: ssl.SSLContext

    @property
    def ip(self) -> str:
        return str(self.listener.getsockname()[0])

    def node_status(self) -> Json:
        # One address only: the API server takes the first type that it prefers, and tries no other.
        return {
            "addresses": [{"type": "InternalIP" if _ip(self.host) else "Hostname", "address": self.host}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.listener.getsockname()[1]}},
        }


def endpoint_patch(status: Json, wanted: Json | None) -> Json | None:
    """The strategic merge patch that brings a Node's status in line with `node_status`, if it needs one."""
    if wanted is None:
        # Otherwise the API server would go on calling whatever has that port next.
        was_served = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port")
        return {"addresses": None, "daemonEndpoints": None} if was_served else None
    if all(status.get(key) == value for key, value in wanted.items()):
        return None
    return {**wanted, "addresses": [*wanted["addresses"], {"$patch": "replace"}]}


def open_endpoint(
    listen: str | None, client_ca: Path | None, certificate: Path | None, key: Path | None, data_dir: Path
) -> KubeletEndpoint | None:
    """None when the API is not asked for. Raises BadInput."""
    if listen is None:
        if client_ca or certificate or key:
            raise BadInput("--kubelet-listen", "the other --kubelet options need it")
        return None
    if client_ca is None:
        raise BadInput("--kubelet-client-ca", "give the CA of the API server's --kubelet-client-certificate")
    if bool(certificate) != bool(key):
        raise BadInput("--kubelet-cert", "give it together with --kubelet-key, or neither")
    host, port = _address(listen)
    # Not the default context, which would also trust the system's CAs.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    try:
        tls.load_verify_locations(client_ca)
    except OSError as error:
        raise BadInput("--kubelet-client-ca", f"{client_ca}: {error.strerror}") from None
    if certificate is None:
        certificate, key = _self_signed(host, data_dir / "kubelet")
    try:
        # With no password given, OpenSSL would ask the terminal for an encrypted key's.
        tls.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BadInput("--kubelet-cert", f"{certificate} with the key {key}: {error.strerror}") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput("--kubelet-listen", f"{quoted(listen)}: {error.strerror}") from None
    return KubeletEndpoint(host, listener, tls)


def _address(text: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(text)
    if not match or int(match[3] or 0) > 65535:
        raise BadInput("--kubelet-listen", f"{quoted(text)} should be HOST or HOST:PORT")
    host = match[1] or match[2]
    if (ip := _ip(host)) and ip.is_unspecified:
        raise BadInput("--kubelet-listen", f"the API server cannot call {host}; give this host's own address")
    return host, int(match[3] or KUBELET_PORT)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _self_signed(host: str, folder: Path) -> tuple[Path, Path]:
    """Made once for each address, so that an API server can be told to trust it."""
    certificate, key, draft = (folder / f"{host}.{suffix}" for suffix in ("crt", "key", "draft"))
    if certificate.exists():
        return certificate, key
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-sha256", "-nodes", "-days", "3650"]
    command += ["-subj", f"/O=deadreckon launcher/CN={host[:64]}", "-keyout", str(key), "-out", str(draft)]
    command += ["-addext", f"subjectAltName={'IP' if _ip(host) else 'DNS'}:{host}"]
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        subprocess.run(command, check=True, capture_output=True, text=True, timeout=60, umask=0o077)
        draft.replace(certificate)
    except (OSError, subprocess.SubprocessError) as error:
        cause = getattr(error, "stderr", None) or error
        raise BadInput("--kubelet-cert", f"none is given, and openssl could not make one: {cause}") from None
    return certificate, key
