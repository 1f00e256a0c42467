"""A container's environment, resolved as the kubelet does it. No error here quotes a value."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from deadreckon.cluster.client.api import KubeApi, Resource
from deadreckon.cluster.launcher.guest import IP_PLACEHOLDER
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.quantity import thousandths
from deadreckon.streams.retrying import TryAgain

SECRETS = Resource("Secret", "v1", "secrets")
CONFIG_MAPS = Resource("ConfigMap", "v1", "configmaps")

# macOS gives a process this much for its arguments and environment together.
MOST_CHARACTERS = 2**20
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_SUBSCRIPT = re.compile(r"metadata\.(labels|annotations)\['(.*)'\]")


@dataclass(frozen=True)
class HostFacts:
    """What field and resource references may ask of the host."""

    # Quantities, which stand in for a limit that the container does not set.
    allocatable: Mapping[str, str] = field(default_factory=dict)
    ip: str = ""


@dataclass
class Environment:
    values: dict[str, str] = field(default_factory=dict, repr=False)
    # The variables whose values hold a Secret's, and every value taken from a Secret.
    secret_names: set[str] = field(default_factory=set)
    secrets: list[str] = field(default_factory=list, repr=False)

    def expand(self, where: str, text: str) -> tuple[str, list[str]]:
        """The text with each `$(NAME)` replaced, and the secret variables that went into it."""
        used: list[str] = []
        size = 0

        def value_of(match: re.Match[str]) -> str:
            nonlocal size
            if match[0] == "$$":
                return "$"
            value = self.values.get(match[1], match[0])
            if (size := size + len(value)) > MOST_CHARACTERS:
                raise BadInput(where, "it expands to more than 1 MiB")
            if match[1] in self.secret_names:
                used.append(match[1])
            return value

        return _REFERENCE.sub(value_of, without_nul(where, text)), used

    def put(self, where: str, name: str, value: str, *, secret: bool) -> None:
        if not _SHELL_NAME.fullmatch(name):
            raise BadInput(where, f"the VM's shell cannot set a variable named {quoted(name)}")
        self.values[name] = value
        (self.secret_names.add if secret else self.secret_names.discard)(name)
        if sum(map(len, self.values.values())) > MOST_CHARACTERS:
            raise BadInput(where, "the environment is larger than 1 MiB")


def without_nul(where: str, text: str) -> str:
    if "\0" in text:
        raise BadInput(where, "the value has a NUL byte")
    return text


class EnvironmentReader:
    def __init__(self, pod: Json, api: KubeApi, host: HostFacts, *, has_ip: bool) -> None:
        self._pod = pod
        self._container: Json = pod["spec"]["containers"][0]
        self._api = api
        self._host = host
        self._has_ip = has_ip
        self._fetched: dict[str, dict[str, str] | None] = {}

    async def read(self) -> Environment:
        """Raises BadInput for what the pod must fail with, and TryAgain or ConnectionLost for an outage."""
        environment = Environment()
        for index, source in enumerate(self._container.get("envFrom", ())):
            where, secret = f"envFrom[{index}]", "secretRef" in source
            data = await self._data(where, source["secretRef" if secret else "configMapRef"], secret=secret)
            for key, value in data.items():
                environment.put(where, source.get("prefix", "") + key, without_nul(where, value), secret=secret)
                environment.secrets += [value] * secret
        for variable in self._container.get("env", ()):
            where = f"env[{variable['name']}]"
            if not (source := variable.get("valueFrom")):
                value, used = environment.expand(where, variable.get("value", ""))
                environment.put(where, variable["name"], value, secret=bool(used))
            elif (found := await self._value_from(where, source)) is not None:
                secret = "secretKeyRef" in source
                environment.put(where, variable["name"], found, secret=secret)
                environment.secrets += [found] * secret
        return environment

    async def _value_from(self, where: str, source: Json) -> str | None:
        kind, reference = next(iter(source.items()))
        if kind == "fieldRef":
            return self._field(where, reference["fieldPath"])
        if kind == "resourceFieldRef":
            return self._resource(where, reference)
        if kind not in ("secretKeyRef", "configMapKeyRef"):
            raise BadInput(where, f"the launcher does not support {kind}")
        value = (await self._data(where, reference, secret=kind == "secretKeyRef")).get(reference["key"])
        if value is None and not reference.get("optional"):
            owner = "Secret" if kind == "secretKeyRef" else "ConfigMap"
            raise BadInput(where, f"{owner} {quoted(reference['name'])} has no key {quoted(reference['key'])}")
        return value and without_nul(where, value)

    async def _data(self, where: str, reference: Json, *, secret: bool) -> dict[str, str]:
        resource, namespace = SECRETS if secret else CONFIG_MAPS, self._pod["metadata"]["namespace"]
        if not (name := reference.get("name")):
            raise BadInput(where, f"it names no {resource.kind}")
        path, described = resource.path(namespace, name), f"{resource.kind} {quoted(name)} in namespace {namespace}"
        if path not in self._fetched:
            reply = await self._api.request("GET", path)
            if reply.status == 403:
                raise BadInput(where, f"this host's launcher may not read {described}")
            if not reply.ok and reply.status != 404:
                raise TryAgain
            data = reply.body.get("data") or {}
            if secret:
                data = {
                    key: base64.b64decode(value or "").decode(errors="surrogateescape") for key, value in data.items()
                }
            self._fetched[path] = data if reply.ok else None
        if self._fetched[path] is None and not reference.get("optional"):
            raise BadInput(where, f"there is no {described}")
        return self._fetched[path] or {}

    def _field(self, where: str, path: str) -> str:
        if match := _SUBSCRIPT.fullmatch(path):
            return without_nul(where, self._pod["metadata"].get(match[1], {}).get(match[2], ""))
        if path in ("status.podIP", "status.podIPs"):
            if not self._has_ip:
                raise BadInput(where, f"{path} needs a launcher with --ip")
            return IP_PLACEHOLDER
        if path in ("status.hostIP", "status.hostIPs") and self._host.ip:
            return self._host.ip
        section, _, key = path.partition(".")
        if section not in ("metadata", "spec"):
            raise BadInput(where, f"this host's launcher does not know {path}")
        return str(self._pod[section].get(key, ""))

    def _resource(self, where: str, reference: Json) -> str:
        if reference.get("containerName", "") not in ("", self._container["name"]):
            raise BadInput(where, f"there is no container {quoted(reference['containerName'])}")
        section, _, resource = reference["resource"].partition(".")
        amount = thousandths(self._container.get("resources", {}).get(section, {}).get(resource, "0"))
        if section == "limits" and not amount:
            limit = self._pod["spec"].get("resources", {}).get("limits", {}).get(resource)
            if not (limit := limit or self._host.allocatable.get(resource)):
                raise BadInput(where, f"neither the pod nor the host has a limit for {resource}")
            amount = thousandths(limit)
        return str(-(-amount // (thousandths(reference.get("divisor", "1")) or 1000)))
