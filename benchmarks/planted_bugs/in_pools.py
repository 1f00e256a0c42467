"""Bugs in buying and replacing nodes."""

from benchmarks.planted_bugs.bug import Bug

BUGS = (
    Bug(
        "launches-are-free",
        "A launch in flight does not count against its pool's limits",
        "core/buying/limits.py",
        "usage.update(use)",
        "pass",
        seeds_with=("provisioning",),
    ),
    Bug(
        "unknown-is-failed",
        "A create with no clear answer is reported as failed",
        "cluster/actuator/machine_actions.py",
        "            memory.unknown_outcomes += 1\n",
        '            return self._failed(order, "ProviderError", str(failure))\n',
        seeds_with=("provider",),
    ),
    Bug(
        "late-create-starts",
        "A create is applied however late it comes",
        "cluster/actuator/machine_actions.py",
        "                check_expiry(calls.command, self._now())\n                if memory.is_unwanted:",
        "                if memory.is_unwanted:",
        seeds_with=("provisioning",),
    ),
    Bug(
        "strays-are-kept",
        "An audit never abandons a machine that has no Node",
        "core/concerns/provisioning/discrepancies.py",
        "overdue.append(launch)",
        "pass",
        seeds_with=("provisioning",),
    ),
    Bug(
        "dead-nodes-stay",
        "An audit never removes a Node that has no machine",
        "core/concerns/provisioning/discrepancies.py",
        "lost.append(launch)",
        "pass",
        seeds_with=("lost-machines",),
    ),
    Bug(
        "removal-takes-neighbour",
        "A drained node's removal deletes the newest launch's machine",
        "cluster/actuator/machine_actions.py",
        "UnwantedMachine(pool, launch, provider, node)",
        "UnwantedMachine(pool, max(self._launches), provider, node)",
        seeds_with=("provisioning",),
    ),
    Bug(
        "drain-before-ready",
        "A replacement evicts at once, as an interruption does",
        "core/concerns/consolidation/pools/replacements.py",
        "state.set_offered_last(name, BEING_REPLACED, True)",
        "self._drains.evacuate(name, state.now)",
        seeds_with=("provisioning",),
    ),
    Bug(
        "replaces-at-any-price",
        "A node is replaced though that saves nothing",
        "core/concerns/consolidation/pools/appraisal.py",
        "return max(share, price * (turns - 1) // _TURNS_TO_REPAY, 1)",
        "return 0",
        seeds_with=("provisioning",),
    ),
    Bug(
        "drift-unseen",
        "A node of an older revision of its pool is kept",
        "core/concerns/consolidation/pools/ages.py",
        "if (has := labels.get(names.POOL_REVISION, wanted)) != wanted:",
        "if (has := wanted) != wanted:",
        seeds_with=("provisioning",),
    ),
)
