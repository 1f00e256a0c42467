"""A stand-in for every node's kubelet: it marks bound pods Running and Ready, and finishes deletions."""

import contextlib
import http.client
import json
import socket
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from tests.support.kube_servers import Json, KubeServers, path_of

STRATEGIC_PATCH = "application/strategic-merge-patch+json"


def mark_running(plane: KubeServers, pod: Json) -> None:
    metadata = pod["metadata"]
    status = {
        "phase": "Running",
        "startTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    path = path_of("Pod", metadata["name"], metadata["namespace"]) + "/status"
    plane.request("PATCH", path, {"metadata": {"uid": metadata["uid"]}, "status": status}, STRATEGIC_PATCH)


class Kubelet:
    """One thread, from `with` to its end. It outlives API server restarts.

    It leaves alone the pods that `manages` refuses. `on_change` sees every watch event first, in order.
    """

    def __init__(
        self,
        plane: KubeServers,
        manages: Callable[[Json], bool] = lambda _: True,
        on_change: Callable[[str, Json], None] = lambda _change, _pod: None,
    ) -> None:
        self._plane = plane
        self._manages = manages
        self._on_change = on_change
        self._stopping = threading.Event()
        self._connection: http.client.HTTPSConnection | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            with contextlib.suppress(AttributeError, OSError):
                self._connection.sock.shutdown(socket.SHUT_RDWR)  # type: ignore[union-attr]
            self._thread.join(0.2)

    def _run(self) -> None:
        while not self._stopping.is_set():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                self._follow()
            self._stopping.wait(0.3)

    def _follow(self) -> None:
        self._connection = self._plane.connection()
        with contextlib.closing(self._connection) as connection:
            headers = {"Authorization": f"Bearer {self._plane.token}"}
            connection.request("GET", "/api/v1/pods?watch=true&resourceVersion=0", headers=headers)
            for line in connection.getresponse():
                event = json.loads(line)
                if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    return
                pod = event["object"]
                self._on_change(event["type"], pod)
                if event["type"] != "DELETED" and pod["spec"].get("nodeName") and self._manages(pod):
                    self._tend(pod)

    def _tend(self, pod: Json) -> None:
        metadata = pod["metadata"]
        if "deletionTimestamp" in metadata:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._plane.request("DELETE", path_of("Pod", metadata["name"], metadata["namespace"]), options)
        elif pod["status"]["phase"] == "Pending":
            mark_running(self._plane, pod)
