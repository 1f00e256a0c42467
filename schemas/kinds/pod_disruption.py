"""What a pod says about being disrupted, and what it would lose."""

import re
from fractions import Fraction

from typing_extensions import TypedDict

from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, quoted
from deadreckon.schemas.kinds.pod_spec import Pod

_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_PART = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]{{1,12}})?)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"(?:{_PART.pattern}){{1,8}}")
_LONGEST = 10**9 * SECOND
# Each with the value that forbids an eviction, and the one that allows it.
_MARKS = {
    names.DO_NOT_DISRUPT: ("true", "false"),
    names.DO_NOT_EVICT: ("true", "false"),
    names.SAFE_TO_EVICT: ("false", "true"),
}


class DisruptionFact(TypedDict, total=False):
    # The annotation that forbids evicting it, besides `do-not-disrupt: "true"`, which is the fact's `protected`.
    forbiddenBy: str
    # Microseconds from its start, by `do-not-disrupt` as a duration.
    forbiddenFor: int
    safeToEvict: bool
    gang: str
    # Its containers are not restarted when they succeed, as with a Job or a workflow's step.
    runsToCompletion: bool
    # The kinds of volume whose data stays behind or is deleted: emptyDir, ephemeral, hostPath.
    scratch: list[str]


def disruption_of(pod: Pod) -> DisruptionFact:
    annotations, labels = pod.metadata.annotations, pod.metadata.labels
    fact: DisruptionFact = {}
    for mark, (forbids, allows) in _MARKS.items():
        text = annotations.get(mark, allows)
        if mark == names.DO_NOT_DISRUPT and _DURATION.fullmatch(text):
            nanoseconds = sum(Fraction(amount) * _UNITS[unit] for amount, unit in _PART.findall(text))
            fact["forbiddenFor"] = min(int(nanoseconds) // 1000, _LONGEST)
        elif text not in (forbids, allows):
            # Whoever wrote it more likely meant to protect the pod than not.
            fact["forbiddenBy"] = f"{mark}: {quoted(text)}, which is taken to forbid evicting it"
        elif text == forbids and mark != names.DO_NOT_DISRUPT:
            fact["forbiddenBy"] = mark
    if annotations.get(names.SAFE_TO_EVICT) == "true":
        fact["safeToEvict"] = True
    for key in names.GANG_KEYS:
        if gang := labels.get(key) or annotations.get(key):
            fact["gang"] = gang
    if pod.spec.restart_policy in ("Never", "OnFailure"):
        fact["runsToCompletion"] = True
    if volumes := pod.spec.volumes:
        each_has = ({"emptyDir": v.empty_dir, "ephemeral": v.ephemeral, "hostPath": v.host_path} for v in volumes)
        if kinds := {kind for has in each_has for kind, present in has.items() if present}:
            fact["scratch"] = sorted(kinds)
    return fact
