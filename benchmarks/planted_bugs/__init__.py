"""How many bugs does the simulation catch? Importing this must import nothing of deadreckon: see `planting`."""

from benchmarks.planted_bugs import in_claims, in_pools, in_scheduling, in_workloads

BUGS = (*in_scheduling.BUGS, *in_workloads.BUGS, *in_pools.BUGS, *in_claims.BUGS)
