"""deadreckon's real processes for one test, with their own topics, as the chart's ServiceAccounts."""

import asyncio
import http.client
import json
import os
import signal
import subprocess
from urllib.parse import urlsplit

from deadreckon.streams.journal import read_commands, read_entries
from tests.support.kafka import environment
from tests.support.kube_servers import die_with_parent
from tests.support.programs import DEADRECKON, eventually, free_port, output


def http_request(method, url, body=None, headers=None, timeout=60):
    """The status and the decoded body; status 0 when nothing answers."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    try:
        payload = None if body is None else json.dumps(body)
        connection.request(method, parts.path, payload, {"Content-Type": "application/json", **(headers or {})})
        response = connection.getresponse()
        content = response.read()
        return response.status, json.loads(content) if content.startswith(b"{") else {}
    except (OSError, http.client.HTTPException):
        return 0, {}
    finally:
        connection.close()


class Role:
    def __init__(self, arguments, port, env, log, program=DEADRECKON):
        self.url = f"http://127.0.0.1:{port}"
        self.log = log
        command = [program, *map(str, arguments), f"--listen=127.0.0.1:{port}"]
        with log.open("wb") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, env=env, preexec_fn=die_with_parent)

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return http_request("GET", f"{self.url}/readyz")[0] == 200

    def ready(self):
        eventually(self.is_ready, f"{self.log.stem} is ready")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    def __init__(self, connection, accounts, folder):
        self.connection = connection
        self.accounts = accounts
        self.roles = []
        self._folder = folder
        self._env = environment(connection)
        # The same after a restart, because rooms keep the address that they were given.
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    def _start(self, *arguments, port=None, program=DEADRECKON):
        log = self._folder / f"{len(self.roles)}-{arguments[0]}.log"
        self.roles.append(Role(arguments, port or free_port(), {**os.environ, **self._env}, log, program))
        return self.roles[-1]

    def up(self, *flags, policy=None, program=DEADRECKON):
        (policy_file := self._folder / "policy.json").write_text(json.dumps(policy or {}))
        account = self.accounts["shadow" if "--shadow" in flags else "actuator"]
        files = ("--kubeconfig", account, "--policy", policy_file, "--data-dir", self._folder / "data")
        return self._start("up", *files, *flags, port=self._port, program=program).ready()

    def worker(self):
        return self._start("worker", "--data-dir", self._folder / "data", port=self._port)

    def second_worker(self, program):
        return self._start("worker", "--data-dir", self._folder / "second", program=program)

    def watch(self):
        return self._start("watch", "--kubeconfig", self.accounts["watcher"])

    def actuate(self, kubeconfig=None, *flags):
        return self._start("actuate", "--kubeconfig", kubeconfig or self.accounts["actuator"], *flags)

    def run(self, *arguments):
        return output(*arguments, env=self._env)

    def state(self):
        return json.loads(self.run("state", "--json", "--broker", self.connection.broker))

    def verify(self):
        verdict = json.loads(self.run("verify", "--json", "--broker", self.connection.broker))
        assert verdict["verified"]
        assert verdict["matched"] > 0

    def entries(self):
        return asyncio.run(_collect(read_entries(self.connection, "default")))

    def commands(self, *types):
        found = asyncio.run(_collect(read_commands(self.connection, "default")))
        return [command for command in found if not types or command.type in types]

    def facts(self, name):
        return [fact["data"] for entry in self.entries() for fact in entry.events if fact["type"] == name]

    def close(self):
        """Every role's log, which pytest shows when the test has failed."""
        for role in self.roles:
            role.kill()
        return "".join(f"--- {role.log.name}\n{role.log.read_text()}" for role in self.roles)


async def _collect(items):
    return [item async for item in items]
