"""The volumes that have yet to detach from an emptied node."""

from deadreckon.core.kernel.state import State
from deadreckon.schemas.kinds.node import NodeFact


def still_attached(state: State, node: NodeFact) -> list[str]:
    """Those of its daemons never detach, and are left out."""
    claims, volumes = state.objects["PersistentVolumeClaim"], state.objects["PersistentVolume"]
    things = (thing for pod in state.pods.on(node["name"]) for thing in pod.profile.holds)
    held = (claims.get(thing.name) for thing in things if thing.kind == "PersistentVolumeClaim")
    bound = (volumes.get(claim.fact["volume"]) for claim in held if claim)
    of_daemons = {volume.fact.get("attachedAs") for volume in bound if volume}
    return [name for name in node.get("attached", ()) if name not in of_daemons]
