"""Serves `/containerLogs` and `/exec` to the API server, and refuses the rest of the kubelet's API by name."""

import asyncio
import logging
import ssl
from contextlib import suppress
from http import HTTPStatus

from deadreckon.cluster.client.api import PODS, ConnectionLost, KubeApi
from deadreckon.cluster.launcher.admission import PodAdmission
from deadreckon.cluster.launcher.kubelet import guest_shell
from deadreckon.cluster.launcher.kubelet.access import authorize
from deadreckon.cluster.launcher.kubelet.endpoint import KubeletEndpoint
from deadreckon.cluster.launcher.kubelet.exchange import MAX_HEAD_BYTES, Exchange, RequestRefused, text_response
from deadreckon.cluster.launcher.kubelet.logs import LogRequest, send_log
from deadreckon.cluster.launcher.kubelet.remote_command import ExecRequest, run_remote_command
from deadreckon.cluster.launcher.machines import Machines
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.streams.retrying import TryAgain

log = logging.getLogger(__name__)

# An exec takes up to six descriptors, and launchd allows a process 256 in all.
MAX_REQUESTS = 24
_HANDSHAKE_SECONDS = 10
_UNSUPPORTED = {
    "attach": "attach; use kubectl logs -f or kubectl exec",
    "portForward": "port-forward; connect to the pod's IP from its host",
}


class KubeletServer:
    def __init__(
        self, endpoint: KubeletEndpoint, node: str, machines: Machines, admission: PodAdmission, api: KubeApi
    ) -> None:
        self._endpoint = endpoint
        self._node = node
        self._machines = machines
        self._admission = admission
        self._api = api
        self._connections: set[asyncio.Task[None]] = set()
        self._requests = asyncio.Semaphore(MAX_REQUESTS)

    async def serve(self) -> None:
        server = await asyncio.start_server(
            self._connected,
            sock=self._endpoint.listener,
            ssl=self._endpoint.tls,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS,
            limit=MAX_HEAD_BYTES,
        )
        log.info("serving logs and exec at %s port %d", *self._endpoint.listener.getsockname()[:2])
        try:
            await asyncio.Future()
        finally:
            server.close()
            for task in self._connections:
                task.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # The others are still to be authorized, or to be told that there are too many.
        if len(self._connections) >= 2 * MAX_REQUESTS:
            return writer.transport.abort()
        task = asyncio.create_task(self._answer(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            # A caller that went away or fell silent.
            with suppress(ConnectionError, EOFError, TimeoutError, ssl.SSLError):
                await self._route(await Exchange.read(reader, writer))
        except RequestRefused as refusal:
            if refusal.status != HTTPStatus.BAD_REQUEST:
                log.warning("refused a call of the kubelet's API: %s", refusal)
            if not writer.is_closing():
                writer.write(text_response(refusal.status, str(refusal)))
        except Exception:
            log.exception("a call of the kubelet's API failed")
        finally:
            writer.close()

    async def _route(self, exchange: Exchange) -> None:
        # An exec may come as a GET, and the right to read must not be enough for it.
        verb = "get" if exchange.path[0] != "exec" and exchange.method == "GET" else "create"
        user = await authorize(exchange, verb, self._node, self._api)
        if self._requests.locked():
            raise RequestRefused(f"the launcher of {self._node} already serves {MAX_REQUESTS} logs and execs")
        async with self._requests:
            match exchange.method, exchange.path:
                case "GET", ["containerLogs", namespace, name, container]:
                    wanted = LogRequest.of(exchange)
                    await send_log(exchange, wanted, self._machines, await self._pod(namespace, name, container))
                case "GET" | "POST", ["exec", namespace, name, container]:
                    request = ExecRequest.of(exchange)
                    await self._exec(exchange, request, await self._pod(namespace, name, container), user)
                case _, [kind, *_] if kind in _UNSUPPORTED:
                    raise RequestRefused(f"a launcher does not support {_UNSUPPORTED[kind]}")
                case _:
                    asked = quoted(f"{exchange.method} /{'/'.join(exchange.path)}")
                    raise RequestRefused(f"a launcher serves only logs and exec, not {asked}")

    async def _exec(self, exchange: Exchange, request: ExecRequest, pod: Json, user: str) -> None:
        uid = pod["metadata"]["uid"]
        if (vm := self._machines.get(uid)) is None:
            raise RequestRefused("this pod's VM is not running")
        try:
            script = await self._admission.script_for(vm, pod, request.command)
        except BadInput as error:
            raise RequestRefused(str(error)) from None
        except (TryAgain, ConnectionLost):
            raise RequestRefused(
                "the pod's environment cannot be read just now", HTTPStatus.INTERNAL_SERVER_ERROR
            ) from None
        if request.terminal and not vm.plan.exec_tty:
            raise RequestRefused("exec -t needs a VM that was started by a launcher with --exec-tty")

        def is_running() -> bool:
            return self._machines.folder_of(uid).progress().phase == "running"

        # Not the command, which may hold a password.
        log.info("exec in the VM of %s, through %s", vm.plan.pod, quoted(user))
        start = guest_shell.on_terminal if request.terminal else guest_shell.on_pipes
        await run_remote_command(exchange, request, start(vm, script), is_running)

    async def _pod(self, namespace: str, name: str, container: str) -> Json:
        """Asked each time, because names repeat and records go by UID."""
        try:
            selector = {"fieldSelector": f"spec.nodeName={self._node},metadata.name={name}"}
            reply = await self._api.request("GET", PODS.path(namespace), params=selector)
        except ConnectionLost as error:
            raise RequestRefused(f"cannot read the pod: {error}", HTTPStatus.INTERNAL_SERVER_ERROR) from None
        if not reply.ok:
            raise RequestRefused(f"cannot read the pod: {reply.message}", HTTPStatus.INTERNAL_SERVER_ERROR)
        pod: Json | None = next(iter(reply.body.get("items") or ()), None)
        if pod is None:
            raise RequestRefused(f"pod {quoted(f'{namespace}/{name}')} is not on {self._node}")
        if container != pod["spec"]["containers"][0]["name"]:
            raise RequestRefused(f"a launcher runs only a pod's first container, and not {quoted(container)}")
        return pod
