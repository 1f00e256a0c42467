"""Kubernetes Events, in kube-scheduler's form. Each has a name made from its cause, so writing it twice makes one."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime

from deadreckon.cluster.actuator.calls import Calls
from deadreckon.cluster.client.api import CONTROLLERS, EVENTS
from deadreckon.cluster.messages import printable
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import ObjectWarning
from deadreckon.schemas.declarations import OnPod
from deadreckon.schemas.kinds.registry import KINDS

_API_VERSIONS = {
    "Fleet": "deadreckon.io/v1alpha1",
    "NodePool": "deadreckon.io/v1alpha1",
    **{name: kind.api_versions[0] for name, kind in KINDS.items()},
    **{name: resource.api_version for name, resource in CONTROLLERS.items()},
}


@dataclass(frozen=True, slots=True)
class Notice:
    kind: str
    # Has `name`, `uid` and, but for a node, `namespace`.
    subject: Json
    reason: str
    action: str
    note: str
    warning: bool = False
    # Notices of one object with the same reason and cause are one Event. By default the cause is the command.
    cause: str = ""
    # Where the kind does not tell.
    api_version: str | None = None


@dataclass(slots=True)
class Outcome:
    """What is left to do after a handler: events for the log, then notices that may lag or, in a flood, be dropped."""

    events: list[Json] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    # A request got no clear answer and may still land, so no barrier is answered for a while.
    in_doubt: bool = False


def subject_of(found: OnPod | ObjectWarning) -> Json:
    return {"namespace": found.namespace, "name": found.name, "uid": found.uid}


def timestamp(time: int) -> str:
    return f"{datetime.fromtimestamp(time // SECOND, UTC).isoformat()[:19]}Z"


async def write_notice(calls: Calls, notice: Notice) -> None:
    command, subject = calls.command, notice.subject
    regarding = {key: subject[key] for key in ("namespace", "name", "uid") if subject.get(key)}
    identity = f"{subject.get('uid')} {notice.reason} {notice.cause or command.id}"
    api_version = notice.api_version or _API_VERSIONS.get(notice.kind, "v1")
    event = {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {
            "name": f"{subject['name'][:230].rstrip('.-')}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        },
        "eventTime": f"{timestamp(command.time)[:-1]}.{command.time % SECOND:06d}Z",
        "reportingController": names.SCHEDULER,
        "reportingInstance": "deadreckon-actuator",
        "regarding": {"apiVersion": api_version, "kind": notice.kind, **regarding},
        "type": "Warning" if notice.warning else "Normal",
        "reason": notice.reason,
        "action": notice.action,
        "note": printable(notice.note),
    }
    await calls.send("POST", EVENTS.path(subject.get("namespace") or "default"), event, expect=(404, 409))


async def warn(calls: Calls, warning: ObjectWarning) -> None:
    subject = subject_of(warning) | ({"namespace": ""} if warning.kind in ("Node", "NodePool") else {})
    notice = Notice(warning.kind, subject, warning.code, "Checking", warning.message, True, "", warning.api_version)
    await write_notice(calls, notice)
