"""Which fields of a pod's spec the launcher cannot honour. A field that is not listed here is one of them."""

from collections.abc import Iterator, Mapping

from deadreckon.schemas.base import Json

_SCHEDULING = {
    "affinity",
    "nodeName",
    "nodeSelector",
    "os",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "resources",
    "schedulerName",
    "schedulingGates",
    "schedulingGroup",
    "tolerations",
    "topologySpreadConstraints",
    "workloadRef",
}
# Kubernetes fills these in for every pod, so they cannot be told from a request.
_INJECTED = {"enableServiceLinks", "imagePullSecrets", "restartPolicy", "serviceAccount", "serviceAccountName"}
_OF_POD = {"activeDeadlineSeconds", "containers", "terminationGracePeriodSeconds", *_SCHEDULING, *_INJECTED}
_OF_CONTAINER = {"command", "image", "name", "ports", "resizePolicy", "resources", "terminationMessagePolicy"}
_OF_JOB = {"args", "env", "envFrom", "workingDir"}
_HARMLESS_VALUES: Mapping[str, tuple[object, ...]] = {
    "dnsPolicy": ("ClusterFirst", "Default"),
    "hostUsers": (True,),
    "imagePullPolicy": ("Always", "IfNotPresent"),
    "mountPropagation": ("None",),
    "recursiveReadOnly": ("Disabled", "IfPossible"),
    "terminationMessagePath": ("/dev/termination-log",),
}
_NOTHING: tuple[object, ...] = (None, False, "", [], {})
_JOB_INDEX = "batch.kubernetes.io/job-completion-index"

CONTAINER = "spec.containers[0]"


def programs_that_cannot_run(pod: Json) -> list[str]:
    """No pod may succeed without these, even one that has no command."""
    spec = pod["spec"]
    first = spec["containers"][0]
    found = [f"spec.{key}" for key in ("initContainers", "ephemeralContainers") if spec.get(key)]
    found += [f"spec.containers[{index}]" for index in range(1, len(spec["containers"]))]
    found += [f"{CONTAINER}.lifecycle"] if first.get("lifecycle") else []
    return found + ([f"{CONTAINER}.args without a command"] if first.get("args") and not first.get("command") else [])


def unsupported_fields(pod: Json) -> list[str]:
    return list(dict.fromkeys([*programs_that_cannot_run(pod), *_unsupported(pod)]))


def _unsupported(pod: Json) -> Iterator[str]:
    spec = pod["spec"]
    container = spec["containers"][0]
    has_job = bool(container.get("command"))
    # The Job controller names the host of each pod of an indexed Job.
    indexed = {"hostname"} if _JOB_INDEX in pod["metadata"].get("annotations", {}) else set()
    yield from _others("spec", spec, {*_OF_POD, *indexed, "volumes"})
    yield from _others(CONTAINER, container, {*_OF_CONTAINER, *(_OF_JOB if has_job else ["args"]), "volumeMounts"})
    for index, port in enumerate(container.get("ports", ())):
        yield from _others(f"{CONTAINER}.ports[{index}]", port, {"containerPort", "name", "protocol"})
    for volume in spec.get("volumes", ()):
        if not _is_injected_token(volume):
            yield from _others(f"spec.volumes[{volume['name']}]", volume, {"name", *["hostPath"] * has_job}, empty=())
    for index, mount in enumerate(container.get("volumeMounts", ())):
        yield from _others(f"{CONTAINER}.volumeMounts[{index}]", mount, {"mountPath", "name", "readOnly", "subPath"})


def _others(path: str, fields: Json, known: set[str], empty: tuple[object, ...] = _NOTHING) -> Iterator[str]:
    for key, value in fields.items():
        if key not in known and value not in _HARMLESS_VALUES.get(key, empty):
            yield f"{path}.{key}"


def _is_injected_token(volume: Json) -> bool:
    return bool(volume["name"].startswith("kube-api-access-") and "projected" in volume)
