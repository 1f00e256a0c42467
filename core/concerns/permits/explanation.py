"""Which checks a pod waits for, and what became of each."""

from collections.abc import Mapping

from deadreckon.core import words
from deadreckon.core.explain.answer import Answer
from deadreckon.core.inventory.pods import PodInfo
from deadreckon.schemas import names
from deadreckon.schemas.concerns.permits import Verdict


def explain_checks(answer: Answer, pod: PodInfo, verdicts: Mapping[str, Verdict], now: int) -> None:
    checks, permit, gates = pod.fact["checks"], pod.permit, pod.fact.get("gates", [])
    if answer.state == "parked" and "problem" in checks:
        answer.conclude("rejected", "It is rejected, and parked until its list of checks is mended.")
    elif answer.state == "reserved":
        answer.conclude("reserved", f"It has reserved space on {pod.charged_node}, and waits for its checks.")
    elif answer.state == "parked":
        cause = permit.message if permit else "A check failed"
        answer.conclude("rejected", f"It is rejected, and parked until a new verdict arrives. {cause}.")
    elif answer.state == "gated" and names.CHECKS in gates:
        held = f"It is held by the scheduling gate {words.listed(gates)}"
        answer.conclude("gated", f"{held}; ours lifts when its checks succeed.")
    answer.facts["checks"] = {name: verdict.status for name, verdict in verdicts.items()}
    notes = [checks.get("problem", "")]
    if permit and permit.state == "waiting":
        notes.append(f"It is rejected in {words.duration(permit.deadline_at - now)} unless all succeed.")
    elif permit and permit.state != "released" and "problem" not in checks:
        notes.append("Only a new verdict moves it on; `deadreckon check` reports one.")
    rows = ([name, verdict.status, verdict.message] for name, verdict in verdicts.items())
    title = f"Checks of {checks['workload']}, version {checks['version']}"
    answer.add(title, *notes).table(["Check", "Status", "Message"], rows, len(verdicts))
