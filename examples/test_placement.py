"""Tests as another project would write them. The `control_plane` fixture comes with deadreckon, and needs Java.

pytest test_placement.py
"""

from typing import Any

from deadreckon import api


def node(name: str, cpu: int) -> dict[str, Any]:
    return {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": cpu, "memory": "8Gi"}}}


def pod(name: str, cpu: int) -> dict[str, Any]:
    containers = [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]
    return {
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"schedulerName": "deadreckon", "containers": containers},
    }


def test_a_pod_goes_where_it_fits(control_plane: api.ControlPlane) -> None:
    control_plane.send(node("small", 1), node("large", 8), pod("web", 4))
    assert control_plane.wait_for("pod.bind", name="web").data["node"] == "large"


def test_a_pod_waits_until_a_node_has_space(control_plane: api.ControlPlane) -> None:
    control_plane.send(node("small", 1), pod("web", 4))
    assert "Insufficient cpu" in control_plane.wait_for("pod.unschedulable", name="web").data["message"]
    assert control_plane.history().why("pod/web").state == "pending"

    control_plane.send(node("new", 8))
    assert control_plane.wait_for("pod.bind", name="web").data["node"] == "new"
