"""The chapters for the morning after: waits, evictions, nodes, rollouts and failures."""

from collections.abc import Iterator

from deadreckon.console.report.chapters import Bars, Chapter, Plot, Share, moment, seconds
from deadreckon.core import words
from deadreckon.schemas.base import Json
from deadreckon.schemas.pools.declaration import in_millionths

_CAUSES = {
    "gang": "gang stopped",
    "hostReleased": "host released",
    "roomReplaced": "room replaced",
    "bought": "bought by us",
    "abandoned": "launch given up",
    "other": "no command of ours on record",
}
_OUTCOMES = {
    "stalled": "stalled",
    "underWay": "under way",
    "rolledBack": "rolled back",
    "superseded": "superseded",
    "removed": "left without pods",
    "completed": "completed",
}
_LEFT_OUT = {
    "createdEarlier": "created before the window",
    "firstSeenBound": "first seen with a node",
    "endedUnbound": "gone before they were seen bound",
    "untimed": "whose events have no times",
}


def _cause(code: str) -> str:
    return _CAUSES.get(code, code)


def _counts(counts: Json) -> str:
    return ", ".join(f"{_cause(code)} ({count:,})" for code, count in counts.items())


def _histogram(bins: list[Json]) -> Iterator[Share]:
    lower = ""
    for each in bins:
        upper = seconds(each["belowSeconds"])
        label = f"{lower} to {upper}" if lower and upper else f"Under {upper}" if upper else f"{lower} or more"
        yield Share(label, each["pods"], f"{each['pods']:,}")
        lower = upper


def waits(report: Json) -> Chapter:
    found, spread = report["waits"], report["waitSeconds"]
    waiting, workloads = found["stillWaiting"], found["byWorkload"]
    chapter = Chapter("waits", "Waiting for a node", "No data", "No pod was seen both created and bound.", "unknown")
    if found["pods"]:
        chapter.figure, chapter.tone = seconds(spread["p50"]), "plain"
        chapter.beside = "median"
        p50, p90, p99, longest = map(seconds, spread.values())
        chapter.finding = (
            f"Of {words.counted(found['pods'], 'new pod')}, half had a node within {p50}, 90% within {p90} "
            f"and 99% within {p99}; the longest wait was {longest}."
        )
        chapter.bars.append(Bars("Pods by their wait", list(_histogram(found["histogram"]))))
        chapter.plots.append(
            Plot("Longest wait, by time of bind", {"Longest wait": "longestWaitSeconds"}, "bars", True)
        )
    if waiting["pods"]:
        chapter.tone = "warn"
        chapter.figure = chapter.figure if found["pods"] else f"{waiting['pods']:,} waiting"
        longest = waiting["rows"][0]["seconds"]
        chapter.finding += f" Still waiting: {words.counted(waiting['pods'], 'pod')}" + (
            f", for up to {seconds(longest)}." if longest else "."
        )
    if report["seconds"] and any(report["series"]["waitingPods"]):
        chapter.plots.append(Plot("Pods without a node", {"Pods": "waitingPods"}, "steps"))
    if left_out := [f"{count:,} {_LEFT_OUT[key]}" for key, count in found["leftOut"].items() if count]:
        earlier = found["longestEarlierSeconds"]
        longest = "" if earlier is None else f" The longest wait that began before the window was {seconds(earlier)}."
        chapter.remarks.append(f"Pods that are left out of the percentiles: {', '.join(left_out)}.{longest}")
    rows = (
        [each["workload"], each["pods"], seconds(each["seconds"] or None), each["reason"]] for each in waiting["rows"]
    )
    chapter.table("Still waiting at the end", "Workload|#Pods|#Longest|Why, by our model", rows, waiting["total"])
    rows = (
        [each["workload"], each["pods"], *(seconds(each[key]) for key in ("p50", "p90", "max"))]
        for each in workloads["rows"]
    )
    chapter.table("By workload, the slowest first", "Workload|#Pods|#Median|#90%|#Longest", rows, workloads["total"])
    rows = (
        [each["pod"], seconds(each["seconds"]), moment(each["boundAt"], report), each["node"]]
        for each in found["worst"][:5]
    )
    chapter.table("The longest waits", "Pod|#Waited|Bound at|Node", rows)
    chapter.method = (
        "From a pod's creation until its bind was seen, whichever scheduler made it. Time behind gates and checks "
        "counts; starting its containers does not. A shadow or replayed bind ends no wait. Percentiles are by "
        "nearest rank."
    )
    return chapter


def evictions(report: Json) -> Chapter:
    found = report["evicted"]
    done, sent = found["carriedOut"], found["sent"]
    none = "We evicted no pod: shadow mode applies nothing." if report["mode"] == "shadow" else "We evicted no pod."
    chapter = Chapter("evictions", "Evictions", f"{done:,}", none)
    if report["evictions"] is None:
        chapter.figure, chapter.tone = "Unknown", "unknown"
    if not (sent or report["source"]["hasCommands"] or report["mode"] == "shadow"):
        chapter.finding = "The source has no record of our commands, so it shows no eviction by us."
    if sent:
        causes = _counts({each["cause"]: each["carriedOut"] for each in found["byCause"] if each["carriedOut"]})
        chapter.finding = f"We evicted {words.counted(done, 'pod')}{causes and ': '}{causes}."
        if sent > done:
            chapter.tone = "warn"
            chapter.finding += f" Told to go, and not seen to leave: {sent - done:,}."
        chapter.remarks.append(
            f"With repeats, that took {words.counted(found['commands'], 'command')} for {words.counted(sent, 'pod')}."
        )
        shares = [
            Share(_cause(each["cause"]).capitalize(), each["carriedOut"], f"{each['carriedOut']:,} of {each['sent']:,}")
            for each in found["byCause"]
        ]
        chapter.bars.append(Bars("Pods that left, of those told to", shares))
        chapter.plots += [Plot("Evictions", {"Pods": "evictions"}, "bars")] if done else []
    if found["recomputed"]:
        chapter.remarks.append(
            f"A replay would evict {words.counted(found['recomputed'], 'pod')} for which no command is on record. "
            "That is not counted."
        )
    if found["byKubelets"]:
        failed = ", ".join(f"{reason} {count:,}" for reason, count in found["byKubelets"].items())
        chapter.remarks.append(f"Apart from ours, pods failed with these reasons in their status: {failed}.")
    rows = ([each["workload"], each["pods"], _counts(each["causes"])] for each in found["byWorkload"]["rows"])
    chapter.table("By workload", "Workload|#Pods|Causes", rows, found["byWorkload"]["total"])
    rows = (
        [
            moment(each["time"], report),
            each["pod"],
            _cause(each["cause"]),
            "yes" if each["carriedOut"] else "not seen",
            each["reason"],
        ]
        for each in found["pods"]["rows"]
    )
    chapter.table("Each pod, the earliest first", "Sent at|Pod|Cause|Left|Our reason", rows, sent)
    chapter.method = (
        "A pod counts once, if a command to evict or replace it is on record and it was then seen terminating or "
        "gone, at most 2 minutes after that command expired. Pods that others delete, as a Deployment does in a "
        "rollout, are not counted."
    )
    return chapter


def nodes(report: Json) -> Chapter:
    found = report["nodes"]
    steady = f"No node was seen to come or go; the cluster has {found['atEnd']:,}."
    chapter = Chapter("nodes", "Nodes", f"{found['atEnd']:,}", steady)
    if found["added"] or found["removed"]:
        chapter.figure = f"{found['atStart']:,} to {found['atEnd']:,}"
        chapter.finding = (
            f"Nodes went from {chapter.figure}: {found['added']:,} added and {found['removed']:,} removed."
        )
        chapter.remarks += [
            f"{change.capitalize()}: {_counts(found[f'{change}ByCause'])}."
            for change in ("added", "removed")
            if found[change]
        ]
        chapter.plots.append(Plot("Nodes", {"Nodes": "nodes"}, "steps"))
    rows = (
        [
            moment(each["time"], report),
            each["node"],
            each["change"],
            each["type"],
            each["price"] and words.price(in_millionths(each["price"])),
            f"{_cause(each['cause'])} {each['reason']}".strip(),
        ]
        for each in found["changes"]["rows"]
    )
    chapter.table(
        "Each change, the earliest first", "At|Node|Change|Type|#An hour|Cause", rows, found["changes"]["total"]
    )
    chapter.method = (
        "Node objects that were seen to appear or go. One is our doing only if the command is on record, so what "
        "shadow mode or a dry run proposed is not counted."
    )
    return chapter


def rollouts(report: Json) -> Chapter:
    found = report["rollouts"]
    chapter = Chapter("rollouts", "Rollouts", f"{found['total']:,}", "No rollout was seen.")
    if found["total"]:
        outcomes = ", ".join(f"{found[key]:,} {text}" for key, text in _OUTCOMES.items() if found[key])
        chapter.finding = f"{words.counted(found['total'], 'rollout')}: {outcomes}."
        chapter.tone = "bad" if found["stalled"] else "warn" if found["rolledBack"] else "plain"
    rows = (
        [
            each["workload"],
            f"{each['from']} to {each['to']}",
            moment(each["beganAt"], report) or "earlier",
            seconds(each["seconds"]),
            ": ".join(filter(None, (_OUTCOMES[each["outcome"]], each["message"]))),
        ]
        for each in found["rows"]
    )
    chapter.table("Unfinished ones first", "Workload|Versions|Began|#Took|Outcome", rows, found["total"])
    chapter.method = (
        "Read from the version labels of pods. A rollout begins with the first pod of another version, and ends "
        "when one version is left and all of its pods are ready."
    )
    return chapter


def launches(report: Json) -> Chapter:
    found = report["failedLaunches"]
    total = found["vms"] + found["nodes"]
    chapter = Chapter("launches", "Failed launches", f"{total:,}", "No launch of a VM or a node was reported failed.")
    if total:
        failed = [words.counted(found[key], noun) for key, noun in (("vms", "VM"), ("nodes", "node")) if found[key]]
        chapter.tone, chapter.finding = "bad", f"{' and '.join(failed)} failed to launch."
    rows = (
        [
            "VM" if each["kind"] == "vm" else "node",
            each["where"],
            each["what"],
            each["launches"],
            moment(each["firstAt"], report),
            ": ".join(filter(None, (each["code"], each["message"]))),
        ]
        for each in found["rows"]
    )
    chapter.table(
        "The most frequent first", "Kind|Host or pool|Image or type|#Launches|First at|Because", rows, found["total"]
    )
    chapter.method = (
        "Each VM and each ordered node that its launcher or provider reported failed, once. A node that we called "
        "off because nothing needed it is not counted."
    )
    return chapter


def checks(report: Json) -> Chapter:
    found = report["failedChecks"]
    chapter = Chapter("checks", "Failed checks", f"{found['total']:,}", "No check was seen to fail or time out.")
    if found["total"]:
        chapter.tone = "bad"
        chapter.finding = f"{words.counted(found['failed'], 'check')} failed, and {found['timedOut']:,} timed out."
    rows = (
        [
            moment(each["time"], report),
            f"{each['namespace']}/{each['workload']} {each['version']}",
            each["check"],
            ("failed" if each["outcome"] == "failed" else "timed out") + ", then succeeded" * each["succeededLater"],
            each["pods"],
            each["message"],
        ]
        for each in found["rows"]
    )
    chapter.table("Unresolved ones first", "At|Workload|Check|Outcome|#Pods rejected|Message", rows, found["total"])
    chapter.method = (
        "Each check of a workload's version counts once. A failure is as it was reported. A timeout and a rejected "
        "pod count only if our command is on record, and shadow mode sends none."
    )
    return chapter
