"""The events, commands, rows and policy of VM launches."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from deadreckon.schemas.base import Name, Schema
from deadreckon.schemas.declarations import ConcernSchemas, EventType, OnPodAndNode, Period, PolicySection, RowSection


class VmOutcome(Schema):
    uid: Name = Field(description="Of the pod.")
    reason: str | None = None


class HostReleased(Schema):
    node: Name


class VmCommand(OnPodAndNode):
    launcher: bool = Field(description="True for the host's launcher; false where the kubelet runs VMs itself.")
    grace_seconds: int


class VmLaunch(VmCommand):
    """Start the pod's VM, unless this UID has ever had one."""

    TYPE = "vm.launch"

    image: str
    cpu: int = Field(description="Millicores.")
    memory: int = Field(description="Bytes.")


class VmStop(VmCommand):
    """Stop the pod's VM. Repeated until answered."""

    TYPE = "vm.stop"


class PodAbandon(OnPodAndNode):
    """Fail a released host's pod as disrupted, and finish its deletion if begun. Repeated until it is seen ended."""

    TYPE = "pod.abandon"


@dataclass(slots=True)
class Holder:
    namespace: str
    name: str
    grace_seconds: int
    state: Literal["granted", "launched", "running", "stopping"]
    started_at: int | None = None
    failures_before: int = 0
    counted_failed: bool = False
    image: str = ""


@dataclass(slots=True)
class HostRow:
    limit: int = 0
    launcher: bool = False
    holders: dict[str, Holder] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    launched: int = 0
    failed: int = 0
    failures_in_a_row: int = 0
    excluded: bool = False
    # Of its latest failed launches, oldest first. The last `failures_in_a_row` came since a VM last started.
    failed_images: list[str] = field(default_factory=list)
    # The latest that started here and have not failed here since, oldest first.
    started_images: list[str] = field(default_factory=list)


class LaunchPolicy(PolicySection):
    darwin_slots: int = Field(2, ge=0, le=10_000, description="Slots of a macOS host that has no slot label.")
    failure_threshold: int = Field(
        3, ge=1, le=10**6, description="Failed launches in a row that exclude a host that is to blame."
    )
    exclusion_seconds: Period = Field(30, description="The first exclusion; it doubles with each further failure.")
    max_exclusion_seconds: Period = Field(1800, description="The longest exclusion.")
    offered_last_seconds: Period = Field(300, description="Offer a host last for this long after a failed launch.")


HOSTS = RowSection("host", "launches", HostRow)

LAUNCHES = ConcernSchemas(
    events={
        "vm.started": EventType(VmOutcome, "vms", "The pod's VM is running."),
        "vm.failed": EventType(VmOutcome, "vms", "The pod's VM did not start, or died, and is gone."),
        "vm.stopped": EventType(VmOutcome, "vms", "The pod's VM is gone."),
        "host.released": EventType(HostReleased, "vms", "An operator vouches that no VM runs on this host."),
        "host.readmitted": EventType(
            HostReleased,
            "vms",
            "An operator lifts this host's exclusion, and its failures are forgotten.",
            since_logic=5,
        ),
    },
    commands=(VmLaunch, VmStop, PodAbandon),
    rows=(HOSTS,),
    policy=LaunchPolicy,
)
