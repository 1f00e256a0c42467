"""Where the API server is and how we prove who we are: from a kubeconfig, or from the pod's ServiceAccount.

Loading again renews the credentials, and never changes the context or the server: one journal is one cluster's.
"""

import base64
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from deadreckon.cluster.client.api import wall_clock
from deadreckon.cluster.client.exec_plugin import IssuedCredential, run_plugin
from deadreckon.cluster.client.kubeconfig import ChosenContext, ClusterEntry, UserEntry, choose_context, read_file
from deadreckon.cluster.client.oidc import id_token
from deadreckon.cluster.client.proxies import choose_proxy
from deadreckon.cluster.client.tls import TlsSettings
from deadreckon.schemas.base import SECOND, BadInput, quoted

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_DEFAULT_FILE = "~/.kube/config"
_RENEW_AHEAD = 10 * SECOND


@dataclass(frozen=True, repr=False)
class ServerAccess:
    """All that a request needs."""

    server: URL
    proxy: URL | None
    tls: TlsSettings
    headers: tuple[tuple[str, str], ...]


class Credentials:
    def __init__(self, kubeconfig: Path | str | None, context: str | None) -> None:
        named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
        self._in_cluster = not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ
        self._files = named or _DEFAULT_FILE
        is_one_file = kubeconfig and os.path.exists(kubeconfig)
        names = [self._files] if is_one_file else filter(None, self._files.split(os.pathsep))
        self._paths = [Path(os.path.expanduser(name)) for name in names]
        self._context = context
        self._chosen: ChosenContext | None = None
        self._issued: IssuedCredential | None = None

    @property
    def source(self) -> str:
        return "the pod's ServiceAccount" if self._in_cluster else f"kubeconfig {self._files}"

    @property
    def description(self) -> str:
        if self._in_cluster or not self._chosen:
            return self.source
        acting_as = f", as {quoted(self._chosen.user.as_user)}" if self._chosen.user.as_user else ""
        return f"context {self._chosen.name!r} of {self.source}{acting_as}"

    @property
    def namespace(self) -> str:
        return (self._chosen and self._chosen.namespace) or "default"

    @property
    def seconds_left(self) -> float:
        """Until a plugin's credential should be renewed."""
        expires = self._issued and self._issued.expires
        return (expires - _RENEW_AHEAD - wall_clock()) / SECOND if expires else float("inf")

    def warnings(self) -> list[str]:
        """What is stated and has no effect."""
        assert self._chosen
        found = [f"{quoted(field)} is no field of a kubeconfig" for field in self._chosen.unknown_fields]
        stated = self._chosen.user.model_dump(by_alias=True, exclude_defaults=True)
        unsent = [f"`{field}`" for field in stated if not field.startswith(("as", "extensions"))]
        if unsent and _server(self._chosen.cluster).scheme == "http":
            found.append(f"the server has no TLS, so {', '.join(unsent)} is not used")
        found = [f"{self.source}: {each}; kubectl ignores it too" for each in found]
        if self._in_cluster and self._paths[0].exists():
            found.append(f"using {self.source}, where kubectl would use {_DEFAULT_FILE}; --kubeconfig chooses that")
        return found

    async def load(self, *, refused: bool = False) -> ServerAccess:
        """Reads every file again. A plugin runs if its credential is about to expire, or was `refused`."""
        try:
            chosen = _service_account() if self._in_cluster else choose_context(self._paths, self._context)
            if self._chosen and _server(chosen.cluster) != _server(self._chosen.cluster):
                raise BadInput("", f"context {quoted(chosen.name)} now has another `server`; restart to follow it")
            if refused or chosen != self._chosen or self.seconds_left <= 0:
                self._issued = None
            self._chosen, self._context = chosen, chosen.name
            return await self._access(chosen)
        except BadInput as error:
            raise BadInput(self.source, error.problem) from None

    async def _access(self, chosen: ChosenContext) -> ServerAccess:
        cluster, user = chosen.cluster, chosen.user
        server, tls = _server(cluster), TlsSettings()
        headers = [("Accept-Encoding", "identity" if cluster.disable_compression else "gzip"), *_impersonation(user)]
        authorization = ""
        if server.scheme == "https":
            authority = cluster.certificate_authority_data or read_file(cluster.certificate_authority)
            proof = await self._proof(chosen, authority)
            tls = TlsSettings(
                authority, proof.certificate, proof.key, cluster.tls_server_name, cluster.insecure_skip_tls_verify
            )
            authorization = f"Bearer {proof.token}" if proof.token else _basic(user.username, user.password)
        if authorization := _basic(server.user or "", server.password or "") or authorization:
            headers.append(("Authorization", authorization))
        for name, value in headers:
            if not value.isprintable():
                subject = "the token" if name == "Authorization" else f"the value for {name}"
                raise BadInput("", f"{subject} has a line break or control character in it")
        return ServerAccess(server.with_user(None), choose_proxy(server, cluster.proxy_url), tls, tuple(headers))

    async def _proof(self, chosen: ChosenContext, authority: bytes) -> IssuedCredential:
        user = chosen.user
        token = _token(user)
        certificate = user.client_certificate_data or read_file(user.client_certificate)
        if user.exec and not (token or certificate or user.username):
            self._issued = self._issued or await run_plugin(user.exec, chosen.cluster, authority)
            return self._issued
        if user.auth_provider and chosen.user_file and not (token or user.username):
            token = await id_token(user.auth_provider, chosen.user_name, chosen.user_file)
        return IssuedCredential(
            token, certificate, certificate and (user.client_key_data or read_file(user.client_key))
        )


def _service_account() -> ChosenContext:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise BadInput("", "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must both be set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = ClusterEntry.model_validate({"server": server, "certificate-authority": f"{SERVICE_ACCOUNT}/ca.crt"})
    namespace = ""
    with contextlib.suppress(OSError):
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    return ChosenContext("", cluster, UserEntry.model_validate({"tokenFile": f"{SERVICE_ACCOUNT}/token"}), namespace)


def _server(cluster: ClusterEntry) -> URL:
    with contextlib.suppress(ValueError):
        server = URL(cluster.server.rstrip("/"))
        if server.scheme in ("http", "https") and server.host:
            return server.with_query(None).with_fragment(None)
    raise BadInput("", "the cluster's `server` should be an address such as https://HOST:6443")


def _token(user: UserEntry) -> str:
    """`tokenFile` wins, for as long as it can be read."""
    try:
        return (read_file(user.token_file).decode(errors="replace") or user.token).strip()
    except BadInput:
        if not user.token:
            raise
        return user.token.strip()


def _basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}" if username else ""


def _impersonation(user: UserEntry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    extra = [
        (f"Impersonate-Extra-{quote(key, safe='')}", v) for key, values in user.as_user_extra.items() for v in values
    ]
    return [(name, value) for name, value in headers if value] + extra
