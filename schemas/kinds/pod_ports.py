"""The ports of a room's pod that players connect to."""

from contextlib import suppress

from pydantic import ConfigDict, TypeAdapter, ValidationError

from deadreckon.schemas import names
from deadreckon.schemas.base import Identifier
from deadreckon.schemas.kinds.metadata import Port
from deadreckon.schemas.kinds.pod_shape import host_port
from deadreckon.schemas.kinds.pod_spec import Pod

_ANNOTATED = TypeAdapter(list[tuple[Identifier, Port, Identifier]], config=ConfigDict(defer_build=True))


def player_ports_of(pod: Pod) -> list[tuple[str, int, str]]:
    """Each with its name, number and protocol."""
    if text := pod.metadata.annotations.get(names.PLAYER_PORTS):
        # Someone may have edited it, and the pod must still count.
        with suppress(ValidationError):
            return _ANNOTATED.validate_json(text)
    return [
        (port.name, number, port.protocol)
        for container in pod.spec.containers
        for port in container.ports
        if (number := host_port(port, pod.spec))
    ]
