"""A made-up night in shadow mode, beside a scheduler that spreads. As a program, it retakes docs/report.png."""

import heapq
import math
import random
import sys
import tempfile
from itertools import count
from pathlib import Path

from playwright.sync_api import sync_playwright

from deadreckon.api import load
from tests.history.samples import lines
from tests.support.programs import ROOT
from tests.support.story import event, gone, node, pod, stamp

PRICES = "name,vcpu,memory_gib,price\nm6i.xlarge,4,16,0.192\nm6i.2xlarge,8,32,0.384\nc6a.2xlarge,8,16,0.306\n"
_SERVICES = {"shop/web": 12, "shop/checkout": 6, "shop/search": 8, "data/ingest": 8, "data/query": 6}
_CHECKED = {"deadreckon.io/checks": "migration", "app.kubernetes.io/name": "billing"}
_DISK = [{"name": "data", "rbd": {"image": "ledger"}}]


class Night:
    def __init__(self, hours=8):
        self._random, self._numbers = random.Random(1), count()
        self._agenda, self._running, self._used = [], {}, {}
        self.events, self._now, self._end = [], 0, hours * 3600
        self._say(event("mode.changed", mode="shadow"))
        for _ in range(15):
            self._add_node()
        for name, replicas in _SERVICES.items():
            for _ in range(replicas):
                self._start(name, "5d8f7c")
        for _ in range(2):
            self._start("shop/billing", "66b9d4", annotations=_CHECKED)
            self._start("data/ledger", "7f4c55", volumes=_DISK)
        self._plan()
        while self._agenda and self._agenda[0][0] <= self._end:
            self._now, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)

    def _plan(self):
        end, chance = self._end, self._random
        for second in range(30, end, 40):
            if chance.random() < 0.15 + 0.8 * math.sin(math.pi * second / end) ** 4:
                job = chance.choice(["data/export", "data/train", "shop/thumbnails"])
                self._at(second + chance.random(), self._start, job, "", chance.uniform(300, 1500))
        for share, name in ((0.1, "shop/web"), (0.3, "shop/billing"), (0.8, "shop/checkout")):
            self._at(share * end, self._roll, name)
        for share in (0.42, 0.5):
            self._at(share * end, self._add_node)
        failed = {"workload": "billing", "version": "84c6fd", "check": "smoke", "message": "GET /health: 503"}
        self._at(0.31 * end, self._say, event("check.reported", namespace="shop", status="failed", **failed))
        self._at(end, self._say, event("clock.ticked"))

    def _at(self, second, action, *arguments):
        heapq.heappush(self._agenda, (second, next(self._numbers), action, arguments))

    def _say(self, said):
        self.events.append({**said, "time": stamp(self._now)})

    def _add_node(self):
        name = f"ip-10-0-{len(self._used) % 3}-{17 + 13 * len(self._used)}.ec2.internal"
        self._used[name] = 0
        self._say(node(name, labels={"node.kubernetes.io/instance-type": "m6i.2xlarge"}))

    def _start(self, workload, version, lasts=None, **fields):
        namespace, short = workload.split("/")
        fields |= {"namespace": namespace, "schedulerName": "default-scheduler", "created": int(self._now) or -86400}
        fields |= {"owner": f"Job/{short}", "cpu": 2} if lasts else {"owner": f"ReplicaSet/{short}-{version}", "cpu": 1}
        fields["labels"] = {"pod-template-hash": version} if version else {}
        name = f"{short}-{self._random.getrandbits(20):05x}"
        if self._now:
            self._say(pod(name, **fields))
            self._at(self._now + self._random.lognormvariate(-3, 0.8), self._bind, workload, name, fields, lasts)
        else:
            self._bind(workload, name, fields, lasts)

    def _bind(self, workload, name, fields, lasts):
        free = [each for each, used in self._used.items() if used + fields["cpu"] <= 8]
        if not free:
            self._at(self._now + 10, self._bind, workload, name, fields, lasts)
            return
        peers = [host for host, _, _ in self._running.get(workload, {}).values()]
        host = min(free, key=lambda each: (peers.count(each), self._used[each] + 1.3 * self._random.random()))
        self._used[host] += fields["cpu"]
        self._say(seen := pod(name, on=host, **fields))
        self._running.setdefault(workload, {})[name] = host, fields, seen
        if lasts:
            self._at(self._now + lasts, self._stop, workload, name)

    def _stop(self, workload, name):
        host, fields, seen = self._running[workload].pop(name)
        self._used[host] -= fields["cpu"]
        self._say(gone(seen))

    def _roll(self, workload):
        for turn, (name, (_, fields, _)) in enumerate(self._running[workload].items()):
            notes = fields.get("annotations")
            self._at(self._now + 25 * turn, lambda notes=notes: self._start(workload, "84c6fd", annotations=notes))
            self._at(self._now + 25 * turn + 20, self._stop, workload, name)


def written(folder, hours=8):
    """The paths of its events and its prices."""
    (folder / "night.jsonl").write_text(lines(*Night(hours).events))
    (folder / "prices.csv").write_text(PRICES)
    return folder / "night.jsonl", folder / "prices.csv"


def retake(chromium="/usr/bin/chromium"):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        events, prices = written(Path(scratch))
        load(events).report(prices=prices, html=(html := Path(scratch, "report.html")))
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 1120, "height": 812})
        page.goto(html.as_uri())
        page.screenshot(path=ROOT / "docs" / "report.png")


if __name__ == "__main__":
    retake(*sys.argv[1:])
