"""Room allocations a second: through HTTP with real Kafka and a real worker, or in the core alone.

    python -m benchmarks.allocations [--rooms 20000] [--callers 128] [--rate N] [--core | --apart] [--sdk] [--plain]

There are as many requests as rooms. Each asks for two seats in a match on one map, or else a ready room on that map.
With `--plain` each has no body, and takes a whole room. A request that gets nothing, another map or a full match fails
the run. Through HTTP this process plays the cluster and the callers, so it competes with the broker and the worker.
"""

import asyncio
import contextlib
import gc
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import orjson
import psutil
import typer

from deadreckon.console.cli.running import finish
from deadreckon.core.model import GC_THRESHOLDS, Model
from deadreckon.schemas import names
from deadreckon.schemas.base import SECOND, Json
from deadreckon.schemas.commands import Command
from deadreckon.schemas.intake import admit
from deadreckon.schemas.stored.entry import Entry, Fact
from deadreckon.streams.connection import Connection
from deadreckon.streams.journal import read_commands
from deadreckon.streams.local_broker import LocalBroker
from deadreckon.streams.sink import KafkaSink

FLEET = "arena"
ROOMS_PER_NODE = 100
MAPS = 20
SEATS, PARTY = 4, 2
SET_UP_SECONDS = 600

_PORT = {"name": "game", "containerPort": 7777, "protocol": "UDP"}
_TEMPLATE = {"spec": {"containers": [{"name": "game", "ports": [_PORT]}]}}
# No timer may replace a room, or free one, during a run.
_POLICY = {
    "placement": {"requireLists": False},
    "commands": {"repeatSeconds": 3600},
    "rooms": {"silenceSeconds": 3600, "startupSeconds": 3600, "holdSeconds": 3600},
}


def main(
    rooms: Annotated[int, typer.Option(min=2, max=100_000)] = 20_000,
    callers: Annotated[int, typer.Option(min=1, help="Requests in flight at once.")] = 128,
    rate: Annotated[
        int, typer.Option(min=0, help="Offer this many a second. Default: as fast as they are answered.")
    ] = 0,
    core: Annotated[bool, typer.Option(help="Step the model in this process.")] = False,
    sdk: Annotated[bool, typer.Option(help="A fleet with `sdk`: every allocation also sends a room.status.")] = False,
    plain: Annotated[bool, typer.Option(help="Requests without a body.")] = False,
    apart: Annotated[bool, typer.Option(help="Two workers: one decides, and the other only serves HTTP.")] = False,
    broker: Annotated[str | None, typer.Option(help="Default: a fresh local one.")] = None,
) -> None:
    fleet = {"name": FLEET, "version": "v1", "replicas": rooms, "template": _TEMPLATE}
    fleet |= {"counters": {"players": {"capacity": SEATS}}, **({"sdk": "agones"} if sdk else {})}
    bodies = [None if plain else _body(number) for number in range(rooms)]
    print(f"readying {rooms:,} rooms", file=sys.stderr)
    if core:
        _in_the_core(fleet, bodies, callers)
    else:
        _through_http(fleet, bodies, callers, rate, broker, apart)


def _body(number: int) -> Json:
    on_map = {"matchLabels": {"map": _map_of(number)}}
    return {
        "selectors": [{**on_map, "state": "occupied", "counters": {"players": {"minAvailable": PARTY}}}, on_map],
        "counters": {"players": {"add": PARTY}},
        "metadata": {"labels": {"party": str(number)}},
    }


def _map_of(number: int) -> str:
    return f"map-{number % MAPS}"


def _check(bodies: list[Json | None], given: dict[int, tuple[str, Json]]) -> None:
    """`given` has, by request, a room and its labels."""
    seats = Counter[str]()
    for number, body in enumerate(bodies):
        if number not in given or (body and given[number][1]["map"] != _map_of(number)):
            sys.exit(f"request {number} got {given.get(number)}")
        seats[given[number][0]] += PARTY if body else SEATS
    if max(seats.values()) > SEATS:
        sys.exit(f"{seats.most_common(1)[0][0]} is overfilled")


def _in_the_core(fleet: Json, bodies: list[Json | None], callers: int) -> None:
    """An entry holds a request of each caller, and the entries' times are those of 1,000 requests a second."""
    gc.set_threshold(*GC_THRESHOLDS)
    model, rooms = Model(names.DEFAULT_CLUSTER), len(bodies)

    def step(facts: list[Fact], microseconds: int) -> list[Command]:
        return model.step(Entry(model.cluster, model.offset + 1, model.time + microseconds, facts, live=True))

    declared = [{"type": "policy.changed", "data": _POLICY}, *_nodes(rooms), {"type": "fleet.declared", "data": fleet}]
    created = step([admit(event).fact for event in declared], SECOND) + step([], rooms * SECOND // 1000)
    orders = [command.data for command in created if command.type == "room.create"]
    step([admit(event).fact for n, room in enumerate(orders) for event in _up(room, n, "sdk" in fleet)], SECOND)
    step([], 2 * SECOND)
    requests = [
        admit({"type": "room.requested", "data": {"fleet": FLEET, "request": str(number), **(body or {})}}).fact
        for number, body in enumerate(bodies)
    ]
    started = time.process_time()
    sent = [each for at in range(0, rooms, callers) for each in step(requests[at : at + callers], callers * 1000)]
    sent += step([], 2 * SECOND)
    seconds = time.process_time() - started
    answers = (command.data for command in sent if command.type == "room.allocate")
    _check(bodies, {int(answer["request"]): (answer["room"], answer["labels"]) for answer in answers})
    statuses = sum(command.type == "room.status" for command in sent)
    print(f"{rooms:,} allocations in {seconds:.1f} s of CPU: {rooms / seconds:,.0f} a second, none overfilled")
    print(f"CPU of the model: {seconds / rooms * 1000:.2f} ms each")
    print(f"with {statuses:,} of room.status among {len(sent):,} commands")


def _through_http(
    fleet: Json, bodies: list[Json | None], callers: int, rate: int, broker: str | None, apart: bool
) -> None:
    rooms = len(bodies)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        others = {"the callers": psutil.Process()}
        if broker is None:
            local = stack.enter_context(LocalBroker(Path(folder) / "kafka"))
            broker, others["the broker"] = local.address, psutil.Process(local.pid)
        connection = Connection(broker, f"allocations-{uuid.uuid4().hex[:8]}.")
        workers = dict(stack.enter_context(_worker(connection, Path(folder) / str(n))) for n in range(1 + apart))
        finish(_ready_rooms(connection, fleet))
        # The one that decides comes last.
        ports = sorted(workers, key=_decides)
        roles = ("serves HTTP", "decides") if apart else ("does both",)
        processes = {f"the worker that {role}": workers[port] for role, port in zip(roles, ports, strict=True)} | others
        print(f"allocating them from {callers} callers", file=sys.stderr)
        entries, before = _entries(ports[-1]), _cpu_seconds(processes)
        seconds, latencies, given = finish(_allocate_all(ports[0], bodies, callers, rate))
        after, entries = _cpu_seconds(processes), _entries(ports[-1]) - entries
    _check(bodies, given)
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    print(f"{rooms:,} allocations in {seconds:.1f} s: {rooms / seconds:,.0f} a second, none overfilled")
    for name in processes:
        print(f"CPU of {name}: {(after[name] - before[name]) / rooms * 1000:.2f} ms each")
    print(f"requests in a journal entry: {rooms / entries:.1f} on average")
    print(
        f"latency with {callers} callers: median {percentiles[49] * 1000:.0f} ms, p99 {percentiles[98] * 1000:.0f} ms"
    )


def _cpu_seconds(processes: dict[str, psutil.Process]) -> dict[str, float]:
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}


def _metrics(port: int) -> str:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as metrics:
        return str(metrics.read().decode())


def _decides(port: int) -> bool:
    return "\ndeadreckon_revision{" in _metrics(port)


def _entries(port: int) -> float:
    return float(_metrics(port).partition("\ndeadreckon_entries_total ")[2].split()[0])


@contextlib.contextmanager
def _worker(connection: Connection, data_dir: Path) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--broker", connection.broker, "--prefix", connection.prefix, "--data-dir", str(data_dir)]
    command = [
        sys.executable,
        "-m",
        "deadreckon.console",
        "worker",
        *options,
        "--listen",
        f"127.0.0.1:{port}",
        "--standbys",
        "0",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DEADRECKON_")}
    with subprocess.Popen(command, env=environment) as worker:
        try:
            yield port, psutil.Process(worker.pid)
        finally:
            worker.terminate()


async def _ready_rooms(connection: Connection, fleet: Json) -> None:
    rooms, has_sdk = fleet["replicas"], "sdk" in fleet
    async with asyncio.timeout(SET_UP_SECONDS), KafkaSink(connection, names.DEFAULT_CLUSTER) as sink:
        await sink.send([{"type": "policy.changed", "data": _POLICY}])
        await sink.send(_nodes(rooms))
        await sink.send([{"type": "fleet.declared", "data": fleet}])
        created: dict[str, Json] = {}
        async with contextlib.aclosing(read_commands(connection, names.DEFAULT_CLUSTER, follow=True)) as commands:
            async for command in commands:
                if command.type == "room.create" and command.data["room"] not in created:
                    created[command.data["room"]] = command.data
                    if len(created) == rooms:
                        await sink.send(
                            [event for n, room in enumerate(created.values()) for event in _up(room, n, has_sdk)]
                        )
                elif command.type == "fleet.status" and command.data["ready"] == rooms:
                    return


def _nodes(rooms: int) -> list[Json]:
    return [_node(number) for number in range(rooms // ROOMS_PER_NODE + 1)]


def _node(number: int) -> Json:
    status = {"allocatable": {"cpu": "64"}, "addresses": [{"type": "ExternalDNS", "address": f"n{number}.example"}]}
    return {"type": "node.observed", "data": {"metadata": {"name": f"n{number}"}, "status": status}}


def _up(room: Json, number: int, has_sdk: bool) -> list[Json]:
    """Its pod runs, and it reports."""
    ports = [{**_PORT, "hostPort": room["ports"][0]["hostPort"]}]
    pod = {
        "metadata": {
            "name": room["room"],
            "uid": str(number),
            "labels": {names.FLEET: FLEET, names.FLEET_VERSION: "v1"},
        },
        "spec": {"nodeName": f"n{number // ROOMS_PER_NODE}", "containers": [{"name": "game", "ports": ports}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }
    report = {"fleet": FLEET, "room": room["room"], "status": "ready", "labels": {"map": _map_of(number)}}
    report |= {"seen": 0} if has_sdk else {}
    return [{"type": "pod.observed", "data": pod}, {"type": "room.reported", "data": report}]


def _request(number: int, body: Json | None) -> bytes:
    content = orjson.dumps(body) if body else b""
    head = f"POST /scheduler/{FLEET}/rooms/allocate HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: {number}\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


async def _allocate_all(
    port: int, bodies: list[Json | None], callers: int, rate: int
) -> tuple[float, list[float], dict[int, tuple[str, Json]]]:
    """Over bare sockets, because an HTTP client would take a good part of the cores that are being measured."""
    requests = iter([(number, _request(number, body)) for number, body in enumerate(bodies)])
    latencies: list[float] = []
    answers: dict[int, bytes] = {}

    async def call() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, request in requests:
            # At a set rate, a wait for a free caller counts as latency.
            asked = started + number / rate if rate else time.perf_counter()
            if (early := asked - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            answers[number] = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
            latencies.append(time.perf_counter() - asked)
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"request {number} failed: {answers[number].decode()}")
        writer.close()

    started = time.perf_counter()
    async with asyncio.timeout(SET_UP_SECONDS):
        await asyncio.gather(*(call() for _ in range(callers)))
    seconds = time.perf_counter() - started
    parsed = {number: orjson.loads(answer) for number, answer in answers.items()}
    return seconds, latencies, {number: (each["roomId"], each.get("labels", {})) for number, each in parsed.items()}


if __name__ == "__main__":
    typer.run(main)
