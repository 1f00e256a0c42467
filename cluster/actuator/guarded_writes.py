"""Writes that land only on the version that the model saw. The watch brings their outcome, so none is reported."""

from deadreckon.cluster.actuator.calls import CallRefused, Calls, Unsettled, may_still_land
from deadreckon.cluster.actuator.notices import Notice, Outcome
from deadreckon.cluster.client.api import MERGE_PATCH, Resource
from deadreckon.schemas import names
from deadreckon.schemas.base import Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.concerns.preparation import GuardedWrite, WriteWithdraw
from deadreckon.schemas.kinds.registry import KINDS


async def write(calls: Calls, order: GuardedWrite, patch: Json, subresource: str = "") -> None:
    """A conflict or an absence means that the object has moved on, which the model will see."""
    if not order.version:
        raise CallRefused("the object came without a resourceVersion, so the write cannot be guarded")
    metadata = {**patch.get("metadata", {}), "resourceVersion": str(order.version)}
    path = Resource.of(KINDS[_kind(order)]).path(order.namespace, order.name, subresource)
    await calls.send("PATCH", path, {**patch, "metadata": metadata}, content_type=MERGE_PATCH, expect=(404, 409))


async def withdraw(calls: Calls, order: WriteWithdraw) -> None:
    if order.kind not in KINDS:
        raise CallRefused(f"the kind {order.kind} is not known")
    await write(calls, order, {"metadata": {"annotations": {names.WITHDRAWN: str(order.version)}}})


def failed(command: Command, order: GuardedWrite, failure: CallRefused | Unsettled) -> Outcome:
    namespace, _, name = order.pod.partition("/")
    kind, subject = "Pod", {"namespace": namespace, "name": name, "uid": order.pod_uid}
    if not order.pod:
        kind, subject = _kind(order), {"namespace": order.namespace, "name": order.name, "uid": order.uid}
    note = f"Writing to {_kind(order)} {order.name} failed, and will be repeated: {failure}"
    notice = Notice(kind, subject, "FailedScheduling", "Preparing", note, warning=True, cause=str(failure))
    return Outcome([], [notice], may_still_land(failure))


def _kind(order: GuardedWrite) -> str:
    return order.kind if isinstance(order, WriteWithdraw) else order.KIND
