"""What a pod takes of its node, as kube-scheduler counts it."""

from collections.abc import Mapping

from deadreckon.schemas.kinds.pod_spec import Container, ContainerStatus, Pod, PodStatus
from deadreckon.schemas.quantity import in_units, thousandths

Amounts = dict[str, int]


def requests_of(pod: Pod) -> Amounts:
    spec, status = pod.spec, pod.status
    is_refused = any(each.type == "PodResizePending" and each.reason == "Infeasible" for each in status.conditions)
    total = _of_containers(pod, is_refused)
    # A newer kubelet also reports the sum.
    if status.allocated_resources and status.resources and status.resources.requests:
        total = _during_resize(total, status, is_refused)
    if spec.resources:
        defaulted = {name: amount for name, amount in spec.resources.limits.items() if name not in total}
        stated = _amounts({**defaulted, **spec.resources.requests})
        for name, amount in _during_resize(stated, status, is_refused).items():
            if name in stated and (name in ("cpu", "memory") or name.startswith("hugepages-")):
                total[name] = amount
    _add(total, _amounts(spec.overhead))
    return {name: in_units(name, amount) for name, amount in sorted(total.items()) if amount}


def _of_containers(pod: Pod, is_refused: bool) -> Amounts:
    statuses = {each.name: each for each in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    total: Amounts = {}
    for container in pod.spec.containers:
        _add(total, _of_container(container, statuses.get(container.name), is_refused))
    sidecars: Amounts = {}
    startup_peak: Amounts = {}
    for container in pod.spec.init_containers:
        wanted = _of_container(container, statuses.get(container.name), is_refused)
        if container.restart_policy == "Always":
            _add(sidecars, wanted)
        else:
            # What only the sidecars ask for is in the total already.
            _raise_to(startup_peak, {name: amount + sidecars.get(name, 0) for name, amount in wanted.items()})
    return _raise_to(_add(total, sidecars), startup_peak)


def _of_container(container: Container, status: ContainerStatus | None, is_refused: bool) -> Amounts:
    resources = container.resources
    wanted = _amounts({**resources.limits, **resources.requests}) if resources else {}
    return _during_resize(wanted, status, is_refused) if status else wanted


def _during_resize(wanted: Amounts, status: ContainerStatus | PodStatus, is_refused: bool) -> Amounts:
    """It may still hold more than its spec asks for, and never gets what the kubelet has refused."""
    held = _amounts(status.allocated_resources)
    if status.resources:
        _raise_to(held, _amounts(status.resources.requests))
    return held if is_refused and (held or status.resources) else _raise_to(held, wanted)


def _amounts(quantities: Mapping[str, str]) -> Amounts:
    return {name: thousandths(text) for name, text in quantities.items()}


def _add(total: Amounts, more: Amounts) -> Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise_to(total: Amounts, floor: Amounts) -> Amounts:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total
