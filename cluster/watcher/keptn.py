"""A KeptnWorkloadVersion's pre-deployment statuses as `check.reported`.

The names and states are those of keptn/lifecycle-toolkit's lifecycle.keptn.sh/v1.
"""

import logging

from deadreckon.cluster.watcher.trimming import describe
from deadreckon.schemas.base import BadInput, Json, Schema, validate
from deadreckon.schemas.concerns.permits import CheckReported

log = logging.getLogger(__name__)

# Warning is a failure that Keptn was told not to block on, and Deprecated a check that will never run.
_VERDICTS = {"Succeeded": "succeeded", "Failed": "failed", "Warning": "failed", "Deprecated": "failed"}
_WORST_FIRST = ("failed", "pending", "succeeded")


class _Spec(Schema):
    app: str = ""
    workload_name: str
    version: str
    pre_deployment_tasks: tuple[str, ...] = ()
    pre_deployment_evaluations: tuple[str, ...] = ()


class _Item(Schema):
    definition_name: str = ""
    status: str = ""


class _Status(Schema):
    pre_deployment_status: str = ""
    pre_deployment_task_status: tuple[_Item, ...] = ()
    pre_deployment_evaluation_status: str = ""
    pre_deployment_evaluation_task_status: tuple[_Item, ...] = ()


class _WorkloadVersion(Schema):
    spec: _Spec
    status: _Status = _Status.model_construct()


class KeptnVerdicts:
    def __init__(self) -> None:
        # By UID. The object goes on changing long after its pre-deployment phases.
        self._published: dict[str, dict[str, str]] = {}

    def forget(self) -> None:
        self._published.clear()

    def events(self, found: Json, *, deleted: bool) -> list[Json]:
        metadata = found["metadata"]
        known = self._published.pop(metadata["uid"], {})
        if deleted:
            return []
        try:
            parsed = validate(_WorkloadVersion, found)
            states = self._published[metadata["uid"]] = _states(parsed)
            return [_report(metadata, parsed.spec, *each) for each in states.items() if each not in known.items()]
        except BadInput as error:
            log.warning("KeptnWorkloadVersion %s is ignored: %s", describe(found), error)
            return []


def _verdict(state: str) -> str:
    return _VERDICTS.get(state, "pending")


def _states(parsed: _WorkloadVersion) -> dict[str, str]:
    """Keptn's state of each check. A task and an evaluation with one name are one check, as bad as the worse."""
    spec, status = parsed.spec, parsed.status
    phases = (
        (spec.pre_deployment_tasks, status.pre_deployment_task_status, status.pre_deployment_status),
        (
            spec.pre_deployment_evaluations,
            status.pre_deployment_evaluation_task_status,
            status.pre_deployment_evaluation_status,
        ),
    )
    states: dict[str, str] = {}
    for checks, items, phase in phases:
        own = {item.definition_name.strip(): item.status for item in items}
        for check in filter(None, map(str.strip, checks)):
            state = own.get(check, "")
            # A phase that is over without success will not finish its remaining checks.
            if state not in _VERDICTS and (check not in own or _verdict(phase) == "failed"):
                state = phase
            states[check] = min(states.get(check, state), state, key=lambda each: _WORST_FIRST.index(_verdict(each)))
    return states


def _report(metadata: Json, spec: _Spec, check: str, state: str) -> Json:
    report = {
        "namespace": metadata["namespace"],
        # Keptn names a workload <app>-<workload>.
        "workload": spec.workload_name.removeprefix(f"{spec.app}-"),
        "version": spec.version,
        "check": check,
        "status": _verdict(state),
        "sequence": metadata["resourceVersion"],
        "message": f"Keptn reports {state or 'Pending'}",
    }
    return {"type": "check.reported", "data": validate(CheckReported, report).to_json()}
