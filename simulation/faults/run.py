"""One seed: a storm of changes and faults, a calm in which everything must converge, and the verdict.

The first violation ends the run. Nothing outside the run is read, so a seed gives the same run everywhere.
"""

import asyncio
import contextlib
import gc
import hashlib
import logging
from collections.abc import Callable, Iterator
from contextvars import Context
from dataclasses import dataclass, field
from functools import partial
from random import Random

from deadreckon.core.model import Model
from deadreckon.history.history import History
from deadreckon.schemas.base import SECOND, Json, parse_time
from deadreckon.schemas.stored.entry import Entry
from deadreckon.schemas.stored.versions import LOGIC, LOGICS
from deadreckon.simulation.cluster.api import SimulatedApi
from deadreckon.simulation.cluster.cluster import SimulatedCluster
from deadreckon.simulation.cluster.pool_workload import roll_out_image
from deadreckon.simulation.cluster.workload import Workload
from deadreckon.simulation.faults import trace
from deadreckon.simulation.faults.blindness import BlindnessChecker
from deadreckon.simulation.faults.claim_invariants import ClaimChecker
from deadreckon.simulation.faults.convergence import send_probes, unrest
from deadreckon.simulation.faults.faults import Clock, Faults
from deadreckon.simulation.faults.gang_invariants import GangChecker
from deadreckon.simulation.faults.harm import HarmChecker
from deadreckon.simulation.faults.invariants import InvariantChecker, Violation
from deadreckon.simulation.faults.kafka import CLUSTER, LAYOUT, MemoryKafka, MemorySink, command_in, decode_command
from deadreckon.simulation.faults.loop import Stuck, VirtualLoop, current_process
from deadreckon.simulation.faults.races import Races
from deadreckon.simulation.faults.roles import SimulatedRoles, Wiring, describe_error
from deadreckon.simulation.faults.scenario import Scenario
from deadreckon.simulation.faults.spending import SpendingChecker

_BEGINNING = parse_time("2026-01-01T00:00:00Z")
# Several times what the slowest chain of the policy's timers takes.
_CALM_SECONDS = 400
_LOOK_EVERY_SECONDS = 3
# A cluster looks at rest between the rounds of an eviction loop, so it is watched for long enough to show several.
_LOOP_SECONDS = 90
# Longer than from one replacement of a node to the next.
_SETTLED_SECONDS = 40


@dataclass(frozen=True)
class RunResult:
    scenario: Scenario
    violation: Violation | None
    # Virtual seconds until the end, or until the violation.
    seconds: float
    # Of every byte of the journal and of the commands.
    digest: str
    tally: dict[str, int] = field(default_factory=dict)


class Run:
    def __init__(self, scenario: Scenario, on_trace: Callable[[str], None] | None = None) -> None:
        self._scenario = scenario
        self._on_trace = on_trace
        self._loop = VirtualLoop()
        self._clock = Clock()
        self._violation: Violation | None = None
        # Further signs of unrest, which take the log to see.
        self._looks: list[Callable[[], Iterator[str]]] = []

    def execute(self) -> RunResult:
        with self._hearing_errors():
            try:
                self._loop.run(self._main(), until=lambda: self._violation is not None)
            except Stuck as stuck:
                self._report(Violation("crash", str(stuck)))
        journal, commands = self._kafka.records["journal", 0], self._kafka.records["commands", 0]
        counters = self._plane.counters
        digest = hashlib.sha256(b"\n".join(each.value or b"" for each in (*journal, *commands)))
        tally = self._cluster.tally
        tally.update(command["type"] for command in self._judge.commands.values())
        tally.update(entries=len(journal), events=counters.events, commands=len(self._judge.commands))
        tally.update(checkpoints=counters.checkpoints, rebuilds=counters.rebuilds, repairs=counters.repairs)
        return RunResult(self._scenario, self._violation, self._loop.time(), digest.hexdigest()[:16], dict(+tally))

    def history(self) -> History:
        records = self._kafka.records
        return History(
            CLUSTER,
            lambda: (Entry.decode(record.value or b"", record.offset) for record in records["journal", 0]),
            lambda: map(decode_command, records["commands", 0]),
        )

    async def _main(self) -> None:
        scenario = self._scenario
        faults = self._assemble()
        # It installs its CRDs before the watcher looks for them.
        workload = Workload(self._cluster, scenario.concerns, scenario.surroundings, scenario.needs)
        await self._sink.send([{"type": "policy.changed", "data": scenario.policy}])
        workload.populate()
        if scenario.needs:
            self._kafka.observe("commands", lambda record: workload.claims.hear(command_in(record)))
        for _ in range(scenario.changes):
            self._cluster.later(self._cluster.random.uniform(1.5, scenario.seconds), workload.stir)
        faults.begin(scenario.seconds)
        if "races" in scenario.faults:
            Races(self._cluster, self._api, workload.add_node).begin(scenario.needs, scenario.seconds)
        await asyncio.sleep(scenario.seconds)
        faults.end()
        workload.claims.end_interruptions()
        await asyncio.sleep(max(faults.over_at - self._loop.time(), 0))
        self._say("fault", "the calm begins")
        if self._cluster.tally["lost histories"] or self._cluster.tally["resets"]:
            # Verdicts and an operator's settings are in no Kubernetes object, so they have to be sent again.
            settings = {"type": "policy.changed", "data": scenario.policy}, {"type": "acting.resumed", "data": {}}
            await self._sink.send(settings)
            if "shadow" in scenario.faults:
                await self._sink.send([{"type": "mode.changed", "data": {"mode": "live"}}])
            self._cluster.checks.report_again()
        if scenario.logic < LOGIC:
            # As an operator would repeat `deadreckon upgrade`: an older worker may have refused the first.
            await self._sink.send([{"type": "logic.raised", "data": {"logic": LOGIC}}])
        if scenario.surroundings:
            await asyncio.sleep(_LOOP_SECONDS)
        await self._converge()
        if "provisioning" in scenario.concerns:
            await self._settle()
        if scenario.concerns == ("provisioning",):
            # Nodes that drift in the storm are mostly replaced for their price anyway.
            roll_out_image(self._cluster)
            await self._converge()
        send_probes(self._cluster)
        await self._converge()
        await self._audit()

    def _assemble(self) -> Faults:
        scenario = self._scenario
        cluster = self._cluster = SimulatedCluster(scenario.seed, self._now, self._publish)
        cluster.games.match_seconds = cluster.random.choice(((1, 5), (2, 20), (10, 70)))
        if LOGICS[scenario.logic].matches_rooms:
            cluster.games.backfill = Random(f"backfill {scenario.seed}")
        kafka = self._kafka = MemoryKafka(cluster)
        self._sink = MemorySink(kafka)
        api = self._api = SimulatedApi(cluster)
        if self._on_trace:
            trace.follow(cluster, kafka, self._say)
        self._judge = InvariantChecker(cluster, kafka, self._report)
        HarmChecker(cluster, kafka, self._judge.logic_at, self._report)
        if scenario.needs:
            given = cluster, kafka, self._judge.logic_at, self._report
            self._looks = [ClaimChecker(*given).unrest, GangChecker(*given).unrest]
        BlindnessChecker(cluster, kafka, api, self._report)
        kafka.observe("commands", lambda record: cluster.later(0.01, cluster.hear, command_in(record)))
        wiring = Wiring(self._loop, cluster, kafka, api, self._report, scenario.tuning, scenario.hook)
        if "provisioning" in scenario.concerns:
            SpendingChecker(cluster, kafka, wiring.provider, self._report)
        self._plane = SimulatedRoles(wiring, scenario.logic)
        faults = Faults(scenario.faults, scenario.policy, wiring, self._plane, self._clock, partial(self._say, "fault"))

        def before_write(pieces: int) -> int:
            if model := self._plane.model_of(current_process()):
                self._judge.note_revision(model.offset, model.revision)
            return faults.before_write(pieces)

        kafka.before_write = before_write
        return faults

    def _now(self) -> int:
        return _BEGINNING + round(self._loop.time() * SECOND) + self._clock.offset

    def _publish(self, event: Json) -> None:
        """Each outside producer's event travels alone, so they overtake each other."""

        async def send() -> None:
            if self._cluster.chance(4 * self._kafka.fault_rates.slow_writes):
                await asyncio.sleep(self._cluster.random.uniform(0, self._kafka.fault_rates.longest_delay))
            await self._sink.send([event])

        self._loop.create_task(send(), context=Context())

    async def _converge(self) -> None:
        deadline = self._loop.time() + _CALM_SECONDS
        while problem := unrest(self._cluster) or next((each for look in self._looks for each in look()), ""):
            if self._loop.time() > deadline:
                self._report(Violation("convergence", f"after {_CALM_SECONDS} s of calm, {problem}"))
            await asyncio.sleep(_LOOK_EVERY_SECONDS)

    async def _settle(self) -> None:
        """Cheaper nodes may take the place of others for a while, but not for ever."""
        deadline, tally, trades = self._loop.time() + _CALM_SECONDS, self._cluster.tally, None
        while trades != (trades := (tally["machines"], tally["machines deleted"])):
            if self._loop.time() > deadline:
                self._report(Violation("churn", f"machines come and go after {_CALM_SECONDS} s more of calm"))
            await asyncio.sleep(_SETTLED_SECONDS)
            await self._converge()

    async def _audit(self) -> None:
        """What can be judged only at the end: that nothing written by now is missing a little later."""
        records, judge = self._kafka.records, self._judge
        acknowledged = [record for topic in LAYOUT.inputs for record in records[topic, 0]]
        entries = list(records["journal", 0])
        await asyncio.sleep(3 * self._scenario.tuning.audit_every / SECOND)
        for record in acknowledged:
            if not judge.is_accounted_for(record):
                self._report(Violation("events", f"{record.topic} offset {record.offset} never reached the journal"))
        if self._plane.counters.histories_lost and not self._cluster.tally["lost histories"]:
            self._report(Violation("events", "history was given up for lost, though all that it needs was retained"))
        # A worker that ran alone from start to end has already done what this replay does.
        if self._plane.worker.starts > 1:
            model = Model(CLUSTER)
            # A decider publishes nothing for entries that it never saw.
            all_due = not self._plane.counters.histories_lost
            for record in entries:
                commands = model.step(Entry.decode(record.value or b"", record.offset))
                judge.check_commands(record.offset, commands, all_due)
                judge.note_revision(record.offset, model.revision)
        judge.check_revisions()

    def _report(self, violation: Violation) -> None:
        if self._violation is None:
            self._violation = violation
            self._say("BROKEN", str(violation))

    def _say(self, who: str, what: str) -> None:
        if self._on_trace:
            self._on_trace(f"{self._loop.time():9.3f} {who:8} {what}")

    @contextlib.contextmanager
    def _hearing_errors(self) -> Iterator[None]:
        """A role that catches its own exception, and goes on, still fails the run."""
        run = self

        class Listener(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                run._say("log", record.getMessage())
                if record.exc_info and record.exc_info[1]:
                    run._report(Violation("crash", f"{record.getMessage()}: {describe_error(record.exc_info[1])}"))

        logger = logging.getLogger("deadreckon")
        before = logger.handlers, logger.propagate, logger.level
        logger.handlers, logger.propagate = [Listener()], False
        logger.setLevel(logging.WARNING if self._on_trace else logging.ERROR)
        try:
            yield
        finally:
            logger.handlers, logger.propagate = before[:2]
            logger.setLevel(before[2])


def run_seed(seed: int) -> RunResult:
    # A run is short and small, so its garbage can wait for its end.
    gc.disable()
    try:
        return Run(Scenario.of(seed)).execute()
    finally:
        gc.enable()
