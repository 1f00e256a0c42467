"""What the kubelet says of a room's game server."""

from deadreckon.core.inventory.pods import PodInfo
from deadreckon.schemas.fleet_rows import RoomRow
from deadreckon.schemas.kinds.pod_containers import ContainerFact

# Any other reason to wait is an error, such as ImagePullBackOff or CreateContainerConfigError.
_ORDINARY_WAITS = ("", "ContainerCreating", "PodInitializing")


def _server(room: RoomRow, pod: PodInfo | None) -> ContainerFact | None:
    """None while all of its containers run, and while no fleet says which is the server."""
    if pod is None or room.settings is None or not (containers := pod.fact.get("containers")):
        return None
    return next((each for each in containers if each["name"] == room.settings.get("container")), containers[0])


def server_exit(room: RoomRow, pod: PodInfo | None) -> ContainerFact | None:
    """The server's container, if it has exited or restarted."""
    server = _server(room, pod)
    if server is None or "exited" in server:
        return server
    if "restarted" not in server:
        return None
    # A restart from before we watched, as at an upgrade, may be older than the match.
    is_old = "exitedAt" in server and server["exitedAt"] < (room.watched_since or 0)
    may_have_match = room.request or room.claimed or room.report in ("", "reserved", "occupied")
    return None if is_old and may_have_match else server


def crashed_container(room: RoomRow, pod: PodInfo | None) -> ContainerFact | None:
    """The server, unless it exited with 0; or the init container that kept it from running."""
    if server := server_exit(room, pod):
        return server if server.get("exitCode") != 0 else None
    if pod and pod.finished:
        return next((each for each in pod.fact.get("containers", ()) if each.get("exitCode")), None)
    return None


def is_pulling(room: RoomRow, pod: PodInfo | None) -> bool:
    """It has a node, and its server does not run yet. The kubelet does not tell a pull from its other preparations."""
    if pod is None or not pod.node or room.was_ready:
        return False
    return pod.fact["phase"] == "Pending" or "waiting" in (_server(room, pod) or ())


def start_error(pod: PodInfo | None) -> str:
    for container in pod.fact.get("containers", ()) if pod else ():
        if (reason := container.get("waiting", "")) not in _ORDINARY_WAITS:
            return f"its container {container['name']} waits with {reason}"
    return ""
