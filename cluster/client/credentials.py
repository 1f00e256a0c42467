"""Where the API server is and how we prove who we are: from a kubeconfig, or from the pod's ServiceAccount.

kubernetes-asyncio's own error messages quote whole kubeconfig entries, tokens included, so none is passed on as is.
"""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

import yaml
from kubernetes_asyncio import client, config

from deadreckon.schemas.base import BadInput

_PLUGIN_SECONDS = 60


class Credentials:
    def __init__(self, kubeconfig: Path | str | None, context: str | None) -> None:
        named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
        self._in_cluster = not named and not context and "KUBERNETES_SERVICE_HOST" in os.environ
        self._files = named or "~/.kube/config"
        self._context = context
        self._loader: Any = None
        self.configuration: Any = client.Configuration()
        # Go's TLS accepts cluster CAs that OpenSSL's strict mode, the default since Python 3.13, does not.
        self.configuration.disable_strict_ssl_verification = True

    @property
    def source(self) -> str:
        return "the pod's ServiceAccount" if self._in_cluster else f"kubeconfig {self._files}"

    @property
    def authorization(self) -> str:
        return str(self.configuration.api_key.get("BearerToken") or "").strip()

    async def load(self, *, afresh: bool = True) -> None:
        """Read token files again and run an exec plugin whose credential is about to expire. Raises BadInput."""
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                if self._in_cluster:
                    config.load_incluster_config(self.configuration, try_refresh_token=False)
                elif afresh or self._loader is None:
                    self._require_a_file()
                    self._loader = await config.load_kube_config(self._files, self._context, self.configuration)
                else:
                    await self._loader.load_and_set(self.configuration)
        except BadInput:
            raise
        except Exception as error:  # The loader checks little, so a bad file can raise anything.
            raise BadInput(self.source, _problem(error)) from None
        if not re.match(r"https?://[^/\s]", self.configuration.host or ""):
            raise BadInput(self.source, "the cluster's `server` should be an address such as https://HOST:6443")
        if not self.authorization.isprintable():
            raise BadInput(self.source, "the token has a line break or control character in it")

    def _require_a_file(self) -> None:
        if not any(Path(name).expanduser().is_file() for name in self._files.split(os.pathsep) if name):
            raise BadInput(self.source, "no such file; name one with --kubeconfig")


def _problem(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not valid YAML"
    if isinstance(error, TimeoutError):
        return f"its credential plugin gave no answer in {_PLUGIN_SECONDS} s"
    if isinstance(error, OSError):
        return f"{error.filename or 'its credential plugin'}: {error.strerror}"
    text = str(error) if isinstance(error, config.ConfigException) else ""
    if found := re.search(r"Expected key (\S+) in", text):
        return f"`{found[1]}` is missing"
    if found := re.search(r"Expected object with name (.+?) in .*/(context|cluster|user)s list", text):
        return f"has no {found[2]} named {found[1]!r}"
    if found := re.match(
        r"exec: process returned -?\d+|File does not exists: .*|Service .*|(Token|Cert) file .*", text
    ):
        return found[0]
    return "its credential plugin gave no usable credential" if text.startswith("exec:") else "is not a kubeconfig"
