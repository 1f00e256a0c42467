"""Each room's sidecar and server as processes, started and stopped as a kubelet would, with the pod's own variables."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.kube_servers import die_with_parent
from tests.support.programs import DEADRECKON, ROOT, eventually, free_port, program

CLIENT = ROOT / ".tools" / "agones-client" / "node_modules"


class RoomProcesses:
    def __init__(self, pod, folder, node):
        self.pod, self.name = pod, pod["metadata"]["name"]
        self.sidecar_log, self._output = folder / f"{self.name}.log", folder / f"{self.name}.jsonl"
        # The pods share this machine's loopback, so only the two ports are not the pod's own.
        self._ports = {f"AGONES_SDK_{kind}_PORT": str(free_port()) for kind in ("GRPC", "HTTP")}
        self.rest_url = f"http://127.0.0.1:{self._ports['AGONES_SDK_HTTP_PORT']}"
        self.start_sidecar()
        with self._output.open("wb") as output:
            self.server = subprocess.Popen(
                [node, Path(__file__).with_name("agones_server.js")],
                env=self._env(pod["spec"]["containers"][0]) | {"NODE_PATH": str(CLIENT)},
                stdin=subprocess.PIPE,
                stdout=output,
                preexec_fn=die_with_parent,
            )

    def _env(self, container):
        return {each["name"]: each.get("value", "") for each in container["env"]} | self._ports

    def start_sidecar(self):
        [container] = self.pod["spec"]["initContainers"]
        assert container["command"][0] == "deadreckon"
        with self.sidecar_log.open("ab") as log:
            command = [DEADRECKON, *container["command"][1:]]
            self.sidecar = subprocess.Popen(command, env=self._env(container), stderr=log, preexec_fn=die_with_parent)
        eventually(self._is_listening, "the sidecar listens")

    def _is_listening(self):
        assert self.sidecar.poll() is None, self.sidecar_log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self._ports["AGONES_SDK_HTTP_PORT"]))) == 0

    def _said(self, key):
        lines = map(json.loads, self._output.read_text().split("\n")[:-1])
        return [line[key] for line in lines if key in line]

    @property
    def watched(self):
        return self._said("watched")

    def call(self, *call):
        before = len(self._said("outcome"))
        self.server.stdin.write(json.dumps(call).encode() + b"\n")
        self.server.stdin.flush()
        return eventually(lambda: self._said("outcome")[before:], f"{call} is answered")[0]

    def stop(self):
        self.server.terminate()
        self.server.communicate()
        self.sidecar.terminate()


class AgonesRooms(dict):
    """By name. Give it to a `Kubelet` as `on_change`."""

    def __init__(self, folder):
        self._folder, self._node = folder, program("node", "install Node.js")
        if not CLIENT.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Agones' client is missing: run `make tools`")

    def __call__(self, change, pod):
        room = self.get(pod["metadata"]["name"])
        if "deletionTimestamp" in pod["metadata"] or change == "DELETED":
            if room and room.server.returncode is None:
                room.stop()
        elif room is None and pod["spec"].get("nodeName"):
            self[pod["metadata"]["name"]] = RoomProcesses(pod, self._folder, self._node)

    def close(self):
        """The sidecars' logs."""
        for room in self.values():
            for process in (room.server, room.sidecar):
                process.kill()
                process.wait()
        return "".join(f"--- {room.name}\n{room.sidecar_log.read_text()}" for room in self.values())
