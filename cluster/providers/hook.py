"""The provider that is a program of the operator's. docs/reference/providers.md has its protocol.

Its standard error may hold credentials, so that goes only to our log. What it puts in its answer is published.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Sequence
from typing import IO, Self, TypeVar

import orjson
from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from deadreckon.cluster.actuator.calls import Calls, Unsettled
from deadreckon.cluster.client.api import Reply
from deadreckon.cluster.hook_process import hook_words, inherited_environment, run_hook
from deadreckon.cluster.providers.provider import LaunchRefused, StartedMachine, UnwantedMachine
from deadreckon.cluster.providers.redaction import redacted
from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Name, validate
from deadreckon.schemas.declarations import PolicySection
from deadreckon.schemas.pools.commands import MachinesList, NodeCreate
from deadreckon.schemas.pools.events import ListedMachine

log = logging.getLogger(__name__)

_MOST_OUTPUT_BYTES = 8 * 2**20
_LOGGED_CHARACTERS = 2000
_MESSAGE_CHARACTERS = 400
# A kubelet does not start if `--node-labels` has another label of Kubernetes' own domains than these.
_KUBERNETES_LABEL = re.compile(r"([^/]*\.)?(kubernetes|k8s)\.io/")
_KUBELET_DOMAIN = re.compile(r"([^/]*\.)?(kubelet|node)\.kubernetes\.io/")
_KUBELET_LABELS = (names.ZONE, "topology.kubernetes.io/region", names.OPERATING_SYSTEM, names.ARCHITECTURE)


class _HookRefusal(PolicySection):
    code: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9._-]{0,63}$")
    message: str = ""


class _CreateAnswer(PolicySection):
    machine: Name | None = None
    provider_id: Name | None = Field(None, alias="providerID")
    refused: _HookRefusal | None = None

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.machine or self.provider_id) == bool(self.refused):
            raise ValueError("should have either `machine` or `refused`")
        return self


class _HookMachine(ListedMachine, PolicySection):
    pass


class _ListAnswer(PolicySection):
    machines: tuple[_HookMachine, ...]


A = TypeVar("A", _CreateAnswer, _ListAnswer)


class ProviderHook:
    def __init__(self, command: str, cluster: str, seconds: float = 120, at_once: int = 16) -> None:
        self._words = hook_words("--provider-hook", command)
        self._cluster = cluster
        self._seconds = seconds
        self.at_once = at_once

    async def create(self, calls: Calls, order: NodeCreate) -> StartedMachine:
        taints = (f"{each.get('key')}={each.get('value') or ''}:{each.get('effect')}" for each in order.taints)
        request = {
            **order.model_dump(by_alias=True, include={"launch", "type", "zone", "capacity_type", "price"}),
            "idempotencyKey": hashlib.sha256(orjson.dumps([self._cluster, order.launch])).hexdigest()[:32],
            "labels": order.labels,
            "taints": order.taints,
            "kubeletLabels": ",".join(f"{key}={value}" for key, value in order.labels.items() if _kubelet_may_set(key)),
            "kubeletTaints": ",".join(taints),
        }
        answer = _read(_CreateAnswer, "create", await self._call("create", order, request))
        if answer.refused:
            message = _publishable(answer.refused.message) or "the provider hook refused the launch"
            raise LaunchRefused(answer.refused.code, message)
        return StartedMachine(answer.machine, answer.provider_id)

    async def delete(self, calls: Calls, machine: UnwantedMachine) -> None:
        node = machine.node or {}
        request = {
            "launch": machine.launch,
            "node": node.get("metadata", {}).get("name", ""),
            "providerID": node.get("spec", {}).get("providerID", ""),
        }
        if stated := _stated_error(await self._call("delete", machine, request)):
            raise _failure("delete", f"reported an error: {stated}")

    async def list(self, calls: Calls, order: MachinesList) -> Sequence[ListedMachine]:
        return _read(_ListAnswer, "list", await self._call("list", order, {})).machines

    async def _call(self, verb: str, subject: NodeCreate | UnwantedMachine | MachinesList, fields: Json) -> bytes:
        """Its standard output, if it exits with 0."""
        parameters = subject.provider.get("parameters") or {}
        request = {"cluster": self._cluster, "pool": subject.pool, **fields, "parameters": parameters}
        variables = {f"HOOK_{to_snake(key).upper()}": text for key, text in request.items() if isinstance(text, str)}
        # Files, since a pipe stays open for as long as a VM or a daemon that the hook has started.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            stdin.write(orjson.dumps(request) + b"\n")
            stdin.seek(0)
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(
                    run_hook([*self._words, verb], self._seconds, variables, stdin=stdin, stdout=out, stderr=errors)
                )
                while not running.done() and _size(out, errors) <= _MOST_OUTPUT_BYTES:
                    await asyncio.wait([running], timeout=0.5)
                running.cancel()
            if _size(out, errors) > _MOST_OUTPUT_BYTES:
                raise _failure(verb, f"printed more than {_MOST_OUTPUT_BYTES // 2**20} MiB")
            problem, output, said = running.result(), _contents(out), _contents(errors).decode(errors="replace")
        level = logging.WARNING if problem else logging.DEBUG
        if said.strip() and log.isEnabledFor(level):
            tail = redacted(said, inherited_environment()).strip()[-_LOGGED_CHARACTERS:]
            log.log(level, "the provider hook's %s of %s wrote: %s", verb, fields.get("launch", subject.pool), tail)
        if problem:
            stated = _stated_error(output)
            hint = "; see the actuator's log" if said.strip() else ""
            raise _failure(verb, f"{problem}: {stated}" if stated else problem + hint)
        return output


def _kubelet_may_set(label: str) -> bool:
    return label in _KUBELET_LABELS or bool(_KUBELET_DOMAIN.match(label)) or not _KUBERNETES_LABEL.match(label)


def _size(*files: IO[bytes]) -> int:
    return sum(os.fstat(each.fileno()).st_size for each in files)


def _contents(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), _size(file), 0)


def _read(schema: type[A], verb: str, output: bytes) -> A:
    if stated := _stated_error(output):
        raise _failure(verb, f"reported an error: {stated}")
    try:
        return validate(schema, orjson.loads(output))
    except orjson.JSONDecodeError:
        raise _failure(verb, "did not print one JSON object") from None
    except BadInput as error:
        # Without the value that it quotes, which can be any part of the output.
        problem = str(BadInput(error.field, error.problem.partition(", not ")[0]))
        raise _failure(verb, f"gave a wrong answer: {_publishable(problem)}") from None


def _stated_error(output: bytes) -> str:
    with contextlib.suppress(orjson.JSONDecodeError):
        answer = orjson.loads(output)
        if isinstance(answer, dict) and isinstance(answer.get("error"), str):
            return _publishable(answer["error"])
    return ""


def _publishable(message: str) -> str:
    return redacted(message, inherited_environment())[:_MESSAGE_CHARACTERS]


def _failure(verb: str, problem: str) -> Unsettled:
    # With a reply, it counts towards the limit of attempts.
    return Unsettled(f"the provider hook's {verb} {problem}", Reply(500, {}))
