"""What a history shows of each node launch. The model forgets a launch once its node is ready, or it has failed."""

from dataclasses import dataclass, field

from deadreckon.core.explain.decisions import Decision
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.commands import NodeAbandon, NodeCreate, NodePropose

ORDERS = (NodeCreate.TYPE, NodePropose.TYPE)
ANSWERS = ("node.created", "node.delayed", "node.failed", "node.interrupted")


@dataclass
class PastLaunch:
    # The data of its first `node.create` or `node.propose`, and that command's time.
    order: Json = field(default_factory=dict)
    ordered_at: int = 0
    is_proposal: bool = False
    # Its standing in the replayed model, as it was first seen there.
    plan: Json = field(default_factory=dict)
    node: str = ""
    joined_at: int = 0
    is_node_gone: bool = False
    abandoned_because: str = ""
    abandoned_at: int = 0
    # The time and message of its latest `node.delayed`.
    delay: tuple[int, str] | None = None
    interrupted_at: int = 0
    # The data of its `node.failed`.
    failure: Json = field(default_factory=dict)
    # As `Evidence` words its events and commands.
    trail: list[Json] = field(default_factory=list)


def launch_in(kind: str, data: Json) -> str:
    """The launch that an event is about, if any."""
    if kind in ANSWERS:
        return str(data.get("launch", ""))
    return str(data["labels"].get(names.LAUNCH, "")) if kind in ("node.observed", "node.deleted") else ""


class LaunchHistory(dict[str, PastLaunch]):
    def __init__(self) -> None:
        self._just_ordered: list[str] = []

    def just_ordered(self) -> list[str]:
        """Since the last call."""
        launches, self._just_ordered = self._just_ordered, []
        return launches

    def note_event(self, time: int, kind: str, data: Json) -> PastLaunch | None:
        """Returns the launch, if this is a provider's word on it."""
        launch = launch_in(kind, data)
        if not launch:
            return None
        past = self.setdefault(launch, PastLaunch())
        if kind == "node.failed":
            past.failure = past.failure or data
        elif kind == "node.delayed":
            past.delay = time, data["message"]
        elif kind == "node.interrupted":
            past.interrupted_at = past.interrupted_at or time
        elif kind not in ANSWERS:
            past.node, past.joined_at, past.is_node_gone = data["name"], past.joined_at or time, kind == "node.deleted"
        return past if kind in ANSWERS else None

    def note_decision(self, decision: Decision) -> PastLaunch | None:
        """Returns the launch, if this orders or abandons one."""
        command = decision.command
        if command.type not in (*ORDERS, NodeAbandon.TYPE) or "launch" not in command.data:
            return None
        past = self.setdefault(command.data["launch"], PastLaunch())
        if command.type == NodeAbandon.TYPE:
            past.abandoned_because = past.abandoned_because or command.data["reason"]
            past.abandoned_at = past.abandoned_at or command.time
        elif not past.order or (past.is_proposal and command.type == NodeCreate.TYPE):
            self._just_ordered.append(command.data["launch"])
            past.order, past.ordered_at, past.is_proposal = command.data, command.time, command.type == NodePropose.TYPE
        return past
