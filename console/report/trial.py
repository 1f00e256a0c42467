"""The chapters for a trial: agreement with the real scheduler, and what we could not place."""

from deadreckon.console.report.chapters import Bars, Chapter, Share, percent
from deadreckon.core import words
from deadreckon.schemas.base import Json

_GRADES = {
    "same": ("The same node", "good"),
    "equal": ("A node that we rank equally", "fair"),
    "lower": ("A node that we allow, but rank lower", "first"),
    "refused": ("A node that we would refuse", "warn"),
    "unplaceable": ("A pod that we could not have placed", "bad"),
}


def agreement(report: Json) -> Chapter | None:
    found = report["agreement"]
    compared, agreed = found["compared"], found["same"] + found["equal"]
    if not (compared or found["unknown"] or report["source"]["shadowSeconds"] or report["mode"] == "shadow"):
        return None
    chapter = Chapter("agreement", "Agreement", "No data", "No bind by another scheduler could be compared.", "unknown")
    if compared:
        allowed = agreed + found["lower"]
        chapter.figure, chapter.tone = percent(agreed, compared), "good" if allowed == compared else "plain"
        chapter.finding = (
            f"Of {words.counted(compared, 'pod')} that {words.listed(found['schedulers'])} bound, "
            f"{chapter.figure} went to the node that we chose or one that we rank equally, "
            f"and {percent(allowed, compared)} to one that we allow."
        )
        chapter.beside = f"agree, {percent(allowed, compared)} allowed"
        shares = [
            Share(label, found[grade], f"{found[grade]:,} ({percent(found[grade], compared)})", colour)
            for grade, (label, colour) in _GRADES.items()
        ]
        chapter.bars.append(Bars("Where the real scheduler put each pod", shares, compared))
    if found["approximate"]:
        chapter.remarks.append(
            f"For {words.counted(found['approximate'], 'pod')} the grade is approximate: so many were waiting that our "
            "own shadow binds still counted against some nodes."
        )
    causes = {"lower": "Ranked lower", "unknown": "Not compared"}
    rows = ([causes[each["grade"]], each["pods"], each["reason"]] for each in found["causes"])
    chapter.table("Why we differ, or could not compare", "Verdict|#Pods|Because", rows)
    refused = found["refusedWorkloads"]
    rows = ([each["workload"], each["pods"], each["node"], each["reason"]] for each in refused["rows"])
    chapter.table("Nodes that we would refuse", "Workload|#Pods|For example|Because", rows, refused["total"])
    chapter.method = (
        "Each pod that was seen without a node and then bound by another scheduler is judged at that moment, by the "
        "rules and policy of live mode, as if it named us as its scheduler. Our own shadow binds are left out of "
        "the nodes' load. Equal means that every score ties with our best node's. Lower is a difference of "
        "preference, not a fault. Pods that came already bound are not counted. Preemption is not compared: "
        "a pod for which the other scheduler made space is judged once its victims have gone."
    )
    return chapter


def unplaceable(report: Json) -> Chapter | None:
    found = report["agreement"]
    if not (found["compared"] or found["runningChecked"]):
        return None
    listed, parts = found["unplaceableWorkloads"], []
    if found["compared"]:
        parts.append(f"{found['unplaceable']:,} of the {words.counted(found['compared'], 'pod')} bound in this window")
    if found["runningChecked"]:
        parts.append(f"{found['runningUnplaceable']:,} of the {found['runningChecked']:,} running at its end")
    count = words.counted(listed["workloads"], "workload")
    chapter = Chapter(
        "unplaceable", "Could not place", count, f"We could not have placed {count}: {', and '.join(parts)}.", "bad"
    )
    if not listed["workloads"]:
        checked = [
            f"{found[key]:,} {what}"
            for key, what in (("compared", "binds"), ("runningChecked", "running pods"))
            if found[key]
        ]
        chapter.figure, chapter.tone = "None", "good"
        chapter.finding = f"No workload was found that we could not place, in {' and '.join(checked)}."
    rows = ([each["workload"], each["pods"], each["running"], each["reason"]] for each in listed["rows"])
    chapter.table(
        "Mend these, or leave them with their scheduler", "Workload|#Bound|#Running|Because", rows, listed["total"]
    )
    chapter.method = (
        "Live, these pods would have stayed pending when the other scheduler bound them. That includes what shadow "
        "mode does not wait for: checks, volumes and the rest of a gang. Running pods are checked for what no free "
        "node would cure, such as a field that we do not implement. An object that the source lacks counts as "
        "missing. Launchers, provisioners and kubelets are taken to work."
    )
    return chapter
