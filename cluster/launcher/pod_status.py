"""A pod's status, from the record of its VM."""

from deadreckon.cluster.launcher.machines import Vm
from deadreckon.cluster.launcher.pod_spec import unsupported_fields
from deadreckon.cluster.messages import printable
from deadreckon.schemas.base import SECOND, Json, format_time

# What the kubelet reports for a container whose end it did not see.
_UNKNOWN_EXIT_CODE = 137
FIELDS_IGNORED = "deadreckon.io/FieldsIgnored"
LAUNCH_FAILED = "deadreckon.io/LaunchFailed"


def essence(status: Json) -> object:
    ready = [each.get("status") for each in status.get("conditions") or () if each.get("type") == "Ready"]
    return status.get("phase"), status.get("message") or "", status.get("podIP"), ready


def status_of(pod: Json, vm: Vm, now: int) -> Json:
    progress = vm.progress
    running = progress.phase == "running" and progress.started is not None
    started = _stamp(progress.started) if progress.started else None
    message: str | None
    if progress.phase == "ended":
        succeeded = progress.exit_code == 0 and not progress.failed and not progress.reason and started is not None
        stderr = f"; its stderr ends: {progress.job_stderr}" if progress.job_stderr else ""
        phase, message = "Succeeded" if succeeded else "Failed", printable(progress.message + stderr)
        ending = {
            "exitCode": _UNKNOWN_EXIT_CODE if progress.exit_code is None else progress.exit_code,
            "reason": "Completed" if succeeded else progress.reason or ("Error" if started else "StartError"),
            "message": message,
            "startedAt": started,
            "finishedAt": _stamp(progress.finished or now / SECOND),
        }
        state: Json = {"terminated": {key: value for key, value in ending.items() if value is not None}}
    elif started:
        phase, message, state = "Running", None, {"running": {"startedAt": started}}
    else:
        message = "Waiting for a free VM slot" if progress.phase == "waiting" else "Starting the VM"
        phase, state = "Pending", {"waiting": {"reason": "ContainerCreating", "message": message}}
    changed = _stamp(now / SECOND)
    conditions = [{"type": kind, "status": str(running)} for kind in ("ContainersReady", "Ready")]
    if progress.phase == "ended" and progress.disrupted:
        # The kubelet's own reason for the pods that it loses to a shutdown.
        conditions.append(_condition("DisruptionTarget", "TerminationByKubelet", progress.message))
    if progress.phase == "ended" and progress.failed and not started:
        # A Job's failure policy can match a condition, and not a reason.
        conditions.append(_condition(LAUNCH_FAILED, "NeverStarted", progress.message))
    if (
        not progress.reason
        and not vm.plan.has_job
        and progress.phase != "waiting"
        and (ignored := unsupported_fields(pod))
    ):
        conditions.append(_condition(FIELDS_IGNORED, "NoCommand", f"the launcher ignores {', '.join(ignored)}"))
    return {
        **({"podIP": progress.ip, "podIPs": [{"ip": progress.ip}]} if progress.ip else {}),
        **({"reason": progress.reason} if progress.phase == "ended" and progress.reason else {}),
        "phase": phase,
        "message": message,
        "startTime": _stamp(vm.plan.accepted),
        "conditions": [{**each, "lastTransitionTime": changed} for each in conditions],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container.get("image", ""),
                "imageID": "",
                "restartCount": 0,
                "ready": running,
                "started": running,
                "state": state,
            }
            for container in pod["spec"]["containers"]
        ],
    }


def _condition(kind: str, reason: str, message: str) -> dict[str, str]:
    return {"type": kind, "status": "True", "reason": reason, "message": printable(message)}


def _stamp(seconds: float) -> str:
    return format_time(int(seconds) * SECOND)
