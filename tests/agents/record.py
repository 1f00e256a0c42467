"""Record a journal with its commands, snapshots and changelogs, for every later release to open.

    python -m tests.agents.record

Run it after raising FORMAT or LOGIC. It adds a file; never rewrite one that a release has shipped with.
"""

import tempfile
from asyncio import sleep
from base64 import b64encode
from pathlib import Path

import orjson

from deadreckon.core.summary import gauges
from deadreckon.schemas.base import SECOND
from deadreckon.schemas.journal import FORMAT, LOGIC
from tests.agents.rocks import open_tables
from tests.streams.events import listed, node, pod
from tests.streams.memory import in_memory

RECORDED = Path(__file__).with_name("recorded")


def _with(event, labels=None, annotations=None, **spec):
    event["data"]["metadata"] |= {"labels": labels or {}, "annotations": annotations or {}}
    event["data"].setdefault("spec", {}).update(spec)
    return event


def _story():
    """Leaves rows in every table."""
    host = _with(node("mac"), {"deadreckon.io/vm-slots": "1"}, taints=[{"key": "vm", "effect": "NoSchedule"}])
    yield listed("Node", node("big"), _with(node("spare"), {"deadreckon.io/consolidate": "true"}), host)
    yield listed("Pod", *(_with(pod(name), nodeName="mac") for name in ("vm-held", "vm-waiting")))
    yield [pod("assumed"), _with(pod("pending"), nodeSelector={"disk": "none"})]
    release = {"app.kubernetes.io/name": "shop", "app.kubernetes.io/version": "2"}
    yield [_with(pod("reserved"), release, {"deadreckon.io/checks": "smoke,load"})]
    yield [
        {
            "type": "check.reported",
            "data": {"workload": "shop", "version": "2", "check": "smoke", "status": "succeeded"},
        }
    ]
    template = {"spec": {"containers": [{"name": "game", "image": "game:1", "ports": [{"containerPort": 7777}]}]}}
    yield [{"type": "fleet.declared", "data": {"name": "arena", "version": "1", "template": template, "replicas": 2}}]
    yield [{"type": "room.requested", "data": {"fleet": "arena", "request": "match-1"}}]
    yield [pod("short-lived")]
    yield [{**pod("short-lived"), "type": "pod.deleted"}]


@in_memory
async def record(bench):
    with tempfile.TemporaryDirectory() as folder:
        tables, app = open_tables(bench, Path(folder))
        worker = bench.worker(tables=tables, checkpoint_every=7 * SECOND, snapshot_every=12 * SECOND)
        for events in _story():
            await sleep(2)
            bench.send(*events)
        await sleep(0.5)
        bench.send(pod("after-the-last-checkpoint"))
        await sleep(0.1)
        worker.kill()
        app.disk.close()
    lines = [{"logic": LOGIC, "gauges": gauges(worker.model())}]
    for topic in ("journal", "commands", "snapshots", *sorted(app.tables.changelog_topics)):
        assert bench.records[topic, 0], f"the story leaves {topic} empty"
        for each in bench.records[topic, 0]:
            packed = topic == "snapshots" and each.key == b"east"
            value = (
                {"base64": b64encode(each.value).decode()} if packed else {"text": each.value and each.value.decode()}
            )
            lines.append({"topic": topic, "key": each.key.decode(), **value})
    path = RECORDED / f"format-{FORMAT}-logic-{LOGIC}.jsonl"
    path.write_bytes(b"".join(orjson.dumps(line) + b"\n" for line in lines))
    print(f"wrote {path}")


if __name__ == "__main__":
    record()
