"""Catalogues and workloads: read from files, or made from a seed."""

import random
from dataclasses import dataclass
from pathlib import Path

import orjson

CATALOGUES = ("aws", "aws32", "kwok")
KINDS = ("constrained", "mixed", "uniform")
_CPUS = (100, 250, 500, 1000, 1500, 2000, 4000)
_CPU_WEIGHTS = (3, 5, 5, 5, 2, 3, 1)
_GIB_PER_CPU = (0.5, 1, 2, 6, 8, 12)


@dataclass(frozen=True)
class MachineType:
    """Its amounts are allocatable, before the DaemonSet."""

    name: str
    cpu_m: int
    memory_mib: int
    pods: int
    price: float


@dataclass(frozen=True)
class TypeCatalogue:
    zones: list[str]
    types: list[MachineType]


@dataclass(frozen=True)
class Replicas:
    name: str
    cpu_m: int
    memory_mib: int
    replicas: int = 1
    zone_spread: bool = False
    host_anti_affinity: bool = False


@dataclass(frozen=True)
class PodMix:
    groups: list[Replicas]
    daemon: Replicas = Replicas("agent", 200, 256)


def read_catalogue(folder: Path, name: str) -> TypeCatalogue:
    data = orjson.loads((folder / f"catalogue-{name}.json").read_bytes())
    return TypeCatalogue(data["zones"], [MachineType(**each) for each in data["types"]])


def read_workload(folder: Path, kind: str) -> PodMix:
    data = orjson.loads((folder / f"workload-{kind}.json").read_bytes())
    return PodMix([Replicas(**each) for each in data["groups"]], Replicas(**data["daemonset"]))


def generate(kind: str, seed: int, pods: int = 540) -> PodMix:
    """Like the workload files. In the further kind `distinct`, no two pods ask for the same."""
    rng = random.Random(f"{kind}-{seed}")

    def size() -> tuple[int, int]:
        cpu = rng.choices(_CPUS, _CPU_WEIGHTS)[0]
        return cpu, int(cpu * rng.choice(_GIB_PER_CPU) * 1.024)

    if kind == "uniform":
        return PodMix([Replicas("g0", *size(), pods)])
    groups: list[Replicas] = []
    if kind == "distinct":
        sizes: dict[tuple[int, int], None] = {}
        while len(sizes) < pods:
            cpu, memory = size()
            sizes[round(cpu * rng.uniform(0.7, 1.3)), round(memory * rng.uniform(0.7, 1.3))] = None
        return PodMix([Replicas(f"g{index}", *each) for index, each in enumerate(sizes)])
    while pods > 0:
        spread = kind == "constrained" and rng.random() < 0.5
        apart = kind == "constrained" and rng.random() < 0.35
        replicas = min(3 * rng.randint(1, 6 if apart else 12), pods)
        groups.append(Replicas(f"g{len(groups)}", *size(), replicas, spread, apart))
        pods -= replicas
    return PodMix(groups)
