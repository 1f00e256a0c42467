"""Runs a kubeconfig's `exec` credential plugin. Its output is secret, and is never quoted."""

import asyncio
import base64
import contextlib
import os
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE

import orjson
import yaml

from deadreckon.cluster.client.kubeconfig import ClusterEntry, ExecEntry
from deadreckon.schemas.base import BadInput, Json, Schema, parse_time, quoted, validate

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_SECONDS = 60
# Someone has to type a code, or to log in with a browser.
_INTERACTIVE_SECONDS = 300


@dataclass(frozen=True, repr=False)
class IssuedCredential:
    token: str = ""
    certificate: bytes = b""
    key: bytes = b""
    # None lasts until the server refuses it.
    expires: int | None = None


class _ExecStatus(Schema):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: object = None


class _ExecCredential(Schema):
    api_version: str
    status: _ExecStatus


async def run_plugin(plugin: ExecEntry, cluster: ClusterEntry, authority: bytes) -> IssuedCredential:
    if plugin.api_version not in _VERSIONS:
        raise BadInput("", f"`exec.apiVersion` should be {' or '.join(_VERSIONS)}")
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise BadInput("", "`exec.interactiveMode` is Always, and standard input is not a terminal")
    spec: Json = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = orjson.dumps(
        {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec},
        default=str,
        option=orjson.OPT_NON_STR_KEYS,
    )
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request.decode()}
    return _credential(plugin, await _output(plugin, variables, interactive))


def _cluster_info(cluster: ClusterEntry, authority: bytes) -> Json:
    stated = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {name: value for name, value in stated.items() if value} | {"config": config}


async def _output(plugin: ExecEntry, variables: dict[str, str], interactive: bool) -> bytes:
    """Its standard error is ours, since that is where it asks for a login."""
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=os.environ | variables,
            stdin=0 if interactive else DEVNULL,
            stdout=PIPE,
            stderr=2,
        )
    except OSError as error:
        hint = f"; {' '.join(plugin.install_hint.split())}" if plugin.install_hint else ""
        raise BadInput("", f"its credential plugin {plugin.command}: {error.strerror}{hint}") from None
    except ValueError:
        raise BadInput("", "`exec.args` or `exec.env` has a character that no program can be given") from None
    seconds = _INTERACTIVE_SECONDS if interactive else _SECONDS
    try:
        async with asyncio.timeout(seconds):
            output, _ = await process.communicate()
    except TimeoutError:
        raise BadInput("", f"its credential plugin gave no answer in {seconds} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise BadInput("", f"its credential plugin {plugin.command} exited with {process.returncode}")
    return output


def _credential(plugin: ExecEntry, output: bytes) -> IssuedCredential:
    try:
        answer = validate(_ExecCredential, _decoded(output))
        status = answer.status
        expires = parse_time(status.expiration_timestamp) if status.expiration_timestamp else None
    except (ValueError, yaml.YAMLError):
        raise BadInput("", "its credential plugin gave no usable credential") from None
    if answer.api_version != plugin.api_version:
        raise BadInput("", f"its credential plugin answers in {quoted(answer.api_version)}, not in `exec.apiVersion`")
    certificate, key = status.client_certificate_data.encode(), status.client_key_data.encode()
    if bool(certificate) != bool(key) or not (status.token or key):
        raise BadInput("", "its credential plugin gave neither a token nor a certificate with its key")
    return IssuedCredential(status.token, certificate, key, expires)


def _decoded(output: bytes) -> object:
    """kubectl takes either. JSON that is indented with tabs is not YAML."""
    return orjson.loads(output) if output.lstrip().startswith(b"{") else yaml.safe_load(output)
