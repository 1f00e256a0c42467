"""A workload's pods in sum: how many run, why the others wait and what would help, and which were evicted."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from statistics import median_low

from deadreckon.core import words
from deadreckon.core.buying.market import Market
from deadreckon.core.explain.agreement import live_obstacle
from deadreckon.core.explain.answer import ROWS_SHOWN, Answer, Link, Subject
from deadreckon.core.explain.evidence import Evidence
from deadreckon.core.explain.owners import workloads_of
from deadreckon.core.explain.pod import explain_pod, remedy_row
from deadreckon.core.explain.pod_lives import PodLives, length_of_wait
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.core.kernel.concern import Context
from deadreckon.core.kernel.state import State
from deadreckon.schemas.base import SECOND, Json

# One pod of each of this many groups is explained, which takes trials on the model.
_GROUPS_EXPLAINED = 10
# Each standing of a pod, with what follows a count of one, and of more.
_STANDINGS = {
    "running": ("runs", "run"),
    "starting": ("has a node and is starting", "have a node and are starting"),
    "waiting": ("waits for a node", "wait for a node"),
    "terminating": ("is terminating", "are terminating"),
    "succeeded": ("has succeeded", "have succeeded"),
    "failed": ("has failed", "have failed"),
}
_STATES = {"waiting": "pending", "succeeded": "finished", "failed": "finished"}
_ONLY_PODS = "A workload is known only by its pods, so replicas that its controller has not created are not counted."


def explain_workload(answer: Answer, context: Context, subject: Subject, evidence: Evidence) -> None:
    """Concludes nothing if it has never had a pod."""
    state, lives = context.state, evidence.lives
    pods = _pods_of(state, subject)
    if not (pods or lives):
        return
    counts = Counter(map(_standing, pods))
    ready = sum("ready" in pod.fact for pod in pods if _standing(pod) == "running")
    groups = _waiting_groups(context, [pod for pod in pods if pod.awaits_node], evidence)
    uids = {*lives, *(pod.uid for pod in pods)}
    evictions = [each for uid in lives.evictions if uid in uids and (each := lives.eviction(uid, state))]
    evicted = [each for each in evictions if each["left"]]
    totals = {"pods": len(pods), **{standing: counts[standing] for standing in _STANDINGS}, "ready": ready}
    facts = answer.facts["workload"] = totals | {"evicted": len(evicted), "gone": len(uids) - len(pods)}

    first = next((each for each in ("waiting", "starting", *_STANDINGS) if counts[each]), "gone")
    answer.conclude(_STATES.get(first, first), " ".join(filter(None, _sentences(facts, evicted, groups))))
    _tell_waiting(answer, groups)
    placed = [pod for pod in pods if _standing(pod) in ("running", "starting")]
    _tell_missing_nodes(answer, state, placed)
    _tell_unplaceable(answer, context, placed)
    _tell_evictions(answer, evictions)
    _tell_failures(answer, [pod for pod in pods if _standing(pod) == "failed"])
    _tell_waits(answer, lives)
    _tell_pods(answer, pods, by_owner=subject.kind == "deployment")
    if lives.is_cut:
        answer.facts["notes"].append("The history has too many pods to follow, so the oldest are not counted.")


def _pods_of(state: State, subject: Subject) -> list[PodInfo]:
    start = subject.name
    near = (pod for pod in state.pods.values() if (owner := pod.profile.owner) and owner[1].startswith(start))
    return sorted((pod for pod in near if subject in workloads_of(pod.fact)), key=lambda pod: pod.full_name)


def _standing(pod: PodInfo) -> str:
    if pod.finished:
        return pod.fact["phase"].lower()
    if pod.terminating:
        return "terminating"
    return "waiting" if not pod.node else "starting" if pod.fact["phase"] == "Pending" else "running"


def _sentences(facts: Json, evicted: list[Json], groups: list[Json]) -> list[str]:
    def part(standing: str) -> str:
        is_unready = standing == "running" and facts["ready"] < facts["running"]
        remark = f" ({facts['ready']:,} ready)" * is_unready
        return f"{facts[standing]:,} {_STANDINGS[standing][facts[standing] > 1]}{remark}"

    parts = ", ".join(part(standing) for standing in _STANDINGS if facts[standing])
    verb = "A replay evicts" if any(each["provenance"] == "recomputed" for each in evicted) else "We evicted"
    causes = ", ".join(
        f"{cause}: {count:,}" for cause, count in Counter(each["cause"] for each in evicted).most_common()
    )
    return [
        f"It has {words.counted(facts['pods'], 'pod')}: {parts}."
        if facts["pods"]
        else f"It has no pods now; the history shows {facts['gone']:,}.",
        f"{verb} {words.counted(len(evicted), 'pod')} ({causes})." if evicted else "",
        "Of {pod}: {headline}".format(**groups[0]) if groups else "",
    ]


def _waiting_groups(context: Context, pods: list[PodInfo], evidence: Evidence) -> list[Json]:
    """The largest first, but those that only await their bind last. Each is told by its longest-waiting pod."""
    state, market = context.state, context.concerns.get(Market)
    now = state.cluster.time

    def waited(pod: PodInfo) -> int:
        since = evidence.lives.waiting_since(pod)
        return 0 if since is None else max(now - since, 0)

    def likeness(pod: PodInfo) -> Hashable:
        stage = pod.scheduling.stage if pod.scheduling else ""
        if stage == "assumed":
            return stage
        launch = market.purchases.rows.get(market.reservations.launch_of(pod.uid) or "")
        held = tuple(pod.fact.get("gates", ())), pod.permit and pod.permit.state, launch and launch.stage
        return stage, held, pod.fact["scheduler"], state.queue.line_of(pod.profile)

    alike = defaultdict(list)
    for pod in sorted(pods, key=waited, reverse=True):
        alike[likeness(pod)].append(pod)
    groups: dict[str, Json] = {}
    for number, members in enumerate(sorted(alike.values(), key=len, reverse=True)):
        pod, told = members[0], Answer(facts={"notes": []})
        if number < _GROUPS_EXPLAINED:
            explain_pod(told, context, pod, None, evidence.bind_of(pod.uid))
        else:
            told.conclude("unexamined", "These differ from the others. Ask about each to see why it waits.")
        group = groups.setdefault(
            told.headline,
            {"count": 0, "pod": pod.full_name, "state": told.state, "headline": told.headline, "seconds": 0}
            | {key: told.facts.get(key, []) for key in ("blockers", "remedies")},
        )
        group["count"] += len(members)
        group["seconds"] = max(group["seconds"], waited(pod) / SECOND)
    return sorted(groups.values(), key=lambda each: (each["state"] in ("assumed", "unexamined"), -each["count"]))


def _tell_waiting(answer: Answer, groups: list[Json]) -> None:
    answer.facts["waiting"] = groups
    if not groups:
        return
    rows = (
        [f"{each['count']:,}", Link("pod", each["pod"]), _length(each["seconds"]), each["headline"]] for each in groups
    )
    answer.add("Why they wait").table(["Pods", "Such as", "Longest", "Because"], rows, len(groups))
    changes = [[Link("pod", each["pod"]), *remedy_row(remedy)] for each in groups for remedy in each["remedies"]]
    if changes:
        section = answer.add("What would help", "Each was tried on the model for that one pod. Others may need more.")
        section.table(["For", "Change", "Then fits"], changes, len(changes))


def _tell_missing_nodes(answer: Answer, state: State, placed: list[PodInfo]) -> None:
    """Such a pod goes on saying that it runs until Kubernetes collects it."""
    stranded = [pod for pod in placed if pod.node not in state.nodes]
    answer.facts["workload"]["onMissingNodes"] = len(stranded)
    if stranded:
        nodes = words.listed(sorted({pod.node for pod in stranded}))
        answer.headline += f" The node of {words.counted(len(stranded), 'pod')} is gone or was never seen: {nodes}."


def _tell_unplaceable(answer: Answer, context: Context, placed: list[PodInfo]) -> None:
    """Of the pods that another scheduler runs, as `report` checks them."""
    groups: dict[str, Json] = {}
    for pod in placed:
        is_ours = not context.state.cluster.shadow and context.assumptions.is_ours(pod)
        if not is_ours and (reason := live_obstacle(context, pod)):
            first = {"count": 0, "pod": pod.full_name, "code": reason.code, "reason": str(reason)}
            groups.setdefault(reason.code, first)["count"] += 1
    answer.facts["unplaceable"] = found = sorted(groups.values(), key=lambda each: -each["count"])
    if found:
        pods = words.counted(sum(each["count"] for each in found), "pod")
        answer.headline += f" {words.sentence(f'We could not place {pods} of it now: ' + found[0]['reason'])}"
        rows = ([f"{each['count']:,}", Link("pod", each["pod"]), each["reason"]] for each in found)
        answer.add("What we could not place").table(["Pods", "Such as", "Because"], rows, len(found))


def _tell_evictions(answer: Answer, evictions: list[Json]) -> None:
    by_reason = defaultdict(list)
    for each in evictions:
        by_reason[each["reason"], each["left"]].append(each)
    groups = sorted(({**same[-1], "count": len(same)} for same in by_reason.values()), key=lambda each: each["time"])
    answer.facts["evictions"] = groups = groups[::-1][:ROWS_SHOWN]
    rows = (
        [
            f"{each['count']:,}",
            Link("pod", each["pod"]),
            each["time"],
            each["reason"] + ("" if each["left"] else " (asked for; still running)"),
        ]
        for each in groups
    )
    if groups:
        answer.add("Evictions").table(["Pods", "The latest", "Time", "Reason"], rows, len(by_reason))


def _tell_failures(answer: Answer, failed: list[PodInfo]) -> None:
    by_reason = defaultdict(list)
    for pod in failed:
        by_reason[pod.fact.get("failure", "none stated")].append(pod.full_name)
    largest = sorted(by_reason.items(), key=lambda item: -len(item[1]))[:ROWS_SHOWN]
    answer.facts["failures"] = [{"count": len(pods), "pod": pods[0], "reason": reason} for reason, pods in largest]
    if failed:
        rows = ([f"{len(pods):,}", Link("pod", pods[0]), reason] for reason, pods in largest)
        answer.add("Failed pods").table(["Pods", "Such as", "Reason"], rows, len(by_reason))


def _tell_waits(answer: Answer, lives: PodLives) -> None:
    waits = [(life.waited, life.full_name) for life in lives.values() if life.waited is not None]
    if not waits:
        return
    middle, (longest, pod) = median_low(length for length, _ in waits), max(waits)
    answer.facts["waits"] = {"pods": len(waits), "median": middle / SECOND, "longest": longest / SECOND, "pod": pod}
    answer.add(
        "Waiting time",
        f"{words.counted(len(waits), 'pod')} got a node in this history. The median wait was "
        f"{length_of_wait(middle)}, and the longest {length_of_wait(longest)}, of {pod}.",
    )


def _tell_pods(answer: Answer, pods: list[PodInfo], by_owner: bool) -> None:
    owners = Counter(pod.fact["owner"][1] for pod in pods) if by_owner else Counter[str]()
    shares = [f"{count:,} of {name}" for name, count in owners.most_common()]
    rollout = f"Its pods are of {len(owners)} ReplicaSets: {words.listed(shares)}." if len(owners) > 1 else ""
    # Those that need attention come first.
    ordered = sorted(pods, key=lambda pod: (_standing(pod) in ("running", "succeeded"), "ready" in pod.fact))
    rows = ([Link("pod", pod.full_name), _label(pod), pod.node and Link("node", pod.node)] for pod in ordered)
    section = answer.add("Pods", rollout, _ONLY_PODS)
    if pods:
        section.table(["Pod", "State", "Node"], rows, len(pods))


def _label(pod: PodInfo) -> str:
    standing = _standing(pod)
    return "running, not ready" if standing == "running" and "ready" not in pod.fact else standing


def _length(seconds: float) -> str:
    return length_of_wait(round(seconds * SECOND))
