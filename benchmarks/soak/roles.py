"""The processes of a soak, each of which can be killed or frozen for a while."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from aiokafka.errors import KafkaError

from deadreckon.schemas.base import Json
from deadreckon.streams.connection import Connection
from tests.e2e.deployment import http_request
from tests.support.kafka import environment
from tests.support.kube_servers import KubeServers, die_with_parent
from tests.support.programs import DEADRECKON, free_port, output

VM_HOST = "mac-1"
# A VM's main command. Its argument is the file where it notes that it has begun and ended.
_VM = 'echo 1 >> "$0"; sleep 2; echo -1 >> "$0"'


class Process:
    def __init__(self, name: str, arguments: list[object], env: dict[str, str], folder: Path) -> None:
        self.name, self.log, self._env = name, folder / f"{name}.log", {**os.environ, **env}
        self.url = f"http://{(listen := f'127.0.0.1:{free_port()}')}"
        self._command = [DEADRECKON, str(arguments[0]), f"--listen={listen}", *map(str, arguments[1:])]

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=self._env, stderr=log, preexec_fn=die_with_parent)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def is_back(self) -> bool:
        assert not self.has_exited, f"{self.name} has exited:\n{self.log.read_text()[-2000:]}"
        return bool(http_request("GET", f"{self.url}/readyz", timeout=2)[0] == 200)

    @contextlib.contextmanager
    def dead(self) -> Iterator[None]:
        self.kill()
        yield
        self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        yield
        self._process.send_signal(signal.SIGCONT)


class Broker:
    def __init__(self, kafka: Any, node: int) -> None:
        self.name, self._kafka, self._node = f"broker-{node}", kafka, node
        self._starting: threading.Thread | None = None

    def is_back(self) -> bool:
        if self._starting and self._starting.is_alive():
            return False
        with contextlib.suppress(KafkaError):
            return bool(asyncio.run(self._kafka.in_sync()))
        return False

    @contextlib.contextmanager
    def dead(self) -> Iterator[None]:
        self._kafka.brokers[self._node].kill()
        yield
        self._starting = threading.Thread(target=self._kafka.start)
        self._starting.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self._kafka.freeze(self._node)
        yield
        self._kafka.thaw(self._node)


class Roles:
    def __init__(self, kafka: Any, kube: KubeServers, folder: Path) -> None:
        self.connection = Connection(kafka.proxied.address)
        self.environment: dict[str, str] = environment(self.connection)
        self.go_silent: Callable[[], None] = kafka.go_silent
        self.vm_notes, self._folder = folder / "vm-notes", folder

        def process(name: str, *arguments: object) -> Process:
            return Process(name, list(arguments), self.environment, folder)

        access = ("--kubeconfig", kube.kubeconfig)
        host = ("--node", VM_HOST, "--data-dir", folder / "vms", "--cpu=16", "--memory=32Gi", "--settle-seconds=0.5")
        self._processes = {
            "worker": [process(f"worker-{n}", "worker", "--data-dir", folder / f"tables-{n}") for n in (1, 2)],
            "watcher": [process("watcher", "watch", *access)],
            "actuator": [process(f"actuator-{n}", "actuate", *access, "--remove-hook=true") for n in (1, 2)],
            "launcher": [process("launcher", "launcher", *access, *host, "--", "sh", "-c", _VM, self.vm_notes)],
        }
        self.by_kind: dict[str, Sequence[Process | Broker]] = {
            **self._processes,
            "broker": [Broker(kafka, node) for node in kafka.brokers],
        }
        self.urls = [worker.url for worker in self._processes["worker"]]

    def recovered(self) -> list[str]:
        """The kinds of role of which none is still down, or still starting."""
        return [kind for kind, those in self.by_kind.items() if all(each.is_back() for each in those)]

    def _all(self) -> list[Process]:
        return [each for those in self._processes.values() for each in those]

    @contextlib.contextmanager
    def running(self, policy: Json) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for each in self._all():
                each.start()
                stack.callback(each.kill)
            (file := self._folder / "policy.json").write_text(json.dumps(policy))
            output("policy", "apply", file, env=self.environment)
            yield

    def complaints(self) -> Iterator[str]:
        for each in self._all():
            log = each.log.read_text()
            if each.has_exited:
                yield f"{each.name} has exited"
            yield from (f"{each.name} logged '{words}'" for words in ("Traceback", "lost history") if words in log)
