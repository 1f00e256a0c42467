"""What a seed stands for: the concerns in play, the kinds of fault, the policy and the worker's tuning."""

from dataclasses import dataclass, replace
from random import Random

from deadreckon.agents.runtime.context import Tuning
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.stored.versions import LOGIC
from deadreckon.simulation.cluster.claim_workload import NEEDS
from deadreckon.simulation.cluster.workload import CONCERNS, SURROUNDINGS
from deadreckon.simulation.faults.cloud_faults import CLOUD_FAULTS
from deadreckon.simulation.faults.faults import FAULTS
from deadreckon.simulation.faults.invariants import CLAIMS_FROM_LOGIC

# Blindness is drawn apart: it lasts minutes, and would hide the others if it came as often as they do.
_SAMPLED_FAULTS = tuple(fault for fault in FAULTS if fault not in ("blindness", "shadow", "races", *CLOUD_FAULTS))
# So are a pool and its faults: a pool ends the shortage of nodes that the other concerns are tested under.
_SAMPLED_CONCERNS = tuple(concern for concern in CONCERNS if concern != "provisioning")
_SHARE_WITH_A_POOL = 0.25
# Of those. The other concerns' pods often keep a node from being replaced.
_SHARE_WITH_NOTHING_ELSE = 0.4
_PROVISIONING_POLICY = {
    "maxBatchSeconds": 4,
    "joinSeconds": 40,
    "soldOutSeconds": 10,
    "unneededSeconds": 5,
    "failurePauseSeconds": 5,
    "maxFailurePauseSeconds": 20,
    "backOffSeconds": 10,
    "maxBackOffSeconds": 40,
    "auditSeconds": 40,
}
# From this seed on, pods need volumes, devices or gangs.
FIRST_SEED_WITH_NEEDS = 1_000_001
# The share of those seeds that get each of these faults besides their own.
_FAULTS_WITH_NEEDS = {"shadow": 0.2, "mishaps": 0.3, "delays": 0.3}
_SHARE_WITH_RACES = 0.5
_GANG_POLICY = {"holdAfterSeconds": 4, "holdSeconds": 20, "completeSeconds": 15}


@dataclass(frozen=True)
class Scenario:
    seed: int
    concerns: tuple[str, ...]
    surroundings: tuple[str, ...]
    faults: tuple[str, ...]
    # How long faults and changes go on, and how many changes the workload makes in that time.
    seconds: float
    changes: int
    policy: Json
    tuning: Tuning
    hook: bool
    # The newest that the first worker knows.
    logic: int
    # What its pods need besides space.
    needs: tuple[str, ...] = ()

    @classmethod
    def of(cls, seed: int) -> "Scenario":
        scenario = cls._without_needs(seed)
        return _with_needs(scenario) if seed >= FIRST_SEED_WITH_NEEDS else scenario

    @classmethod
    def _without_needs(cls, seed: int) -> "Scenario":
        random = Random(f"scenario {seed}")
        concerns = random.sample(_SAMPLED_CONCERNS, random.choice((1, 1, 1, 2, 2, 2, 3, 5)))
        faults = random.sample(_SAMPLED_FAULTS, random.choice((2, 2, 2, 3, 3, 3, 4, 4, 5, 8)))
        if Random(f"blindness {seed}").random() < 0.2:
            faults.append("blindness")
        if (for_pools := Random(f"pool {seed}")).random() < _SHARE_WITH_A_POOL:
            concerns.append("provisioning")
            faults += for_pools.sample(CLOUD_FAULTS, for_pools.choice((1, 2, 2, 3, 4)))
            if for_pools.random() < _SHARE_WITH_NOTHING_ELSE:
                concerns = ["provisioning"]
        return cls(
            seed,
            tuple(concern for concern in CONCERNS if concern in concerns),
            _surroundings(seed) if {"placement", "consolidation"} & set(concerns) else (),
            tuple(fault for fault in FAULTS if fault in faults),
            seconds=random.uniform(15, 40),
            changes=random.choice((5, 8, 12, 12, 24)) + 2 * len(concerns),
            policy=_policy(random) | ({"provisioning": _PROVISIONING_POLICY} if "provisioning" in concerns else {}),
            # Small enough that a small cluster meets every split: of entries, of checkpoints and of snapshots.
            tuning=Tuning(
                entry_bytes=random.choice((1500, 256_000)),
                slice_bytes=random.choice((1000, 256_000)),
                chunk_bytes=random.choice((2000, 512_000)),
                checkpoint_every=random.choice((2, 5, 15)) * SECOND,
                snapshot_after_bytes=random.choice((10_000, 32_000_000)),
                audit_every=2 * SECOND,
            ),
            hook=random.random() < 0.5,
            logic=random.randrange(1, LOGIC) if "upgrades" in faults else LOGIC,
        )


def _with_needs(scenario: Scenario) -> Scenario:
    """A short run, with only the concerns that can take a pod's place or give it one."""
    random = Random(f"needs {scenario.seed}")
    needs = random.sample(NEEDS, random.choice((1, 2, 2, 3)))
    concerns = random.choice((("placement",), ("placement",), ("consolidation",), ("placement", "consolidation")))
    has_pool = "provisioning" in scenario.concerns and random.random() < 0.5
    faults = {fault for fault in scenario.faults if has_pool or fault not in CLOUD_FAULTS}
    faults |= {fault for fault, share in _FAULTS_WITH_NEEDS.items() if random.random() < share}
    if Random(f"race {scenario.seed}").random() < _SHARE_WITH_RACES:
        faults.add("races")
    placement = scenario.policy["placement"] | {"prepareSeconds": random.choice((6, 30)), "victimWaitSeconds": 20}
    return replace(
        scenario,
        needs=tuple(need for need in NEEDS if need in needs),
        concerns=(*concerns, "provisioning") if has_pool else concerns,
        surroundings=("other-scheduler",) if random.random() < 0.1 else (),
        faults=tuple(fault for fault in FAULTS if fault in faults),
        seconds=random.uniform(12, 25),
        changes=random.choice((5, 8, 12)),
        policy=scenario.policy | {"placement": placement, "gangs": _GANG_POLICY},
        # Half of the upgrades start just before these needs were known.
        logic=random.choice((scenario.logic, max(scenario.logic, CLAIMS_FROM_LOGIC - 1))),
    )


def _surroundings(seed: int) -> tuple[str, ...]:
    random = Random(f"surroundings {seed}")
    return tuple(part for part in SURROUNDINGS if random.random() < 0.5)


def _policy(random: Random) -> Json:
    """Timers are short, so that they run out within a run. A room's hold still outlasts any delay of its report."""
    return {
        "placement": {"strategy": random.choice(("spread", "pack")), "maxBackoffSeconds": 4},
        "commands": {"repeatSeconds": random.choice((4, 10)), "expirySeconds": random.choice((5, 15))},
        "revision": {"maxQuietSeconds": 60},
        "launches": {"exclusionSeconds": 5, "maxExclusionSeconds": 20},
        "permits": {"timeoutSeconds": random.choice((8, 20))},
        "rooms": {
            "silenceSeconds": 60,
            "startupSeconds": 30,
            "holdSeconds": 50,
            "cooldownSeconds": 5,
            "backoffSeconds": 2,
            "maxBackoffSeconds": 10,
        },
        "consolidation": {
            "quietSeconds": random.choice((1, 6)),
            "maxDisruptedPercent": random.choice((10, 50)),
            "intervalSeconds": 3,
            "recheckSeconds": random.choice((0.5, 4)),
            "timeoutSeconds": random.choice((12, 30)),
            "restSeconds": 10,
            "backoffSeconds": 100,
            "maxBackoffSeconds": 200,
        },
    }
