"""Game servers and players for one fleet, speaking Maestro's protocol to the address that each room was given."""

import contextlib
import itertools
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.deployment import http_request


class Game:
    """Give it every change of every pod. What went wrong collects in `violations`."""

    def __init__(self, url, fleet):
        self.violations = []
        self.matches = []
        self.most_rooms = 0
        self.fewest_serving = float("inf")
        self._allocate_url = f"{url}/scheduler/{fleet}/rooms/allocate"
        self._lock = threading.Lock()
        self._sequence = itertools.count(1)
        self._rooms = {}
        self._serving = set()
        self._busy = set()

    def __call__(self, change, pod):
        name = pod["metadata"]["name"]
        with self._lock:
            if change == "DELETED" or "deletionTimestamp" in pod["metadata"]:
                if name in self._busy:
                    self.violations.append(f"{name} was deleted during a match")
                self._rooms.pop(name, None)
                self._serving.discard(name)
                self.fewest_serving = min(self.fewest_serving, len(self._serving))
                return
            self._rooms[name] = pod
            self.most_rooms = max(self.most_rooms, len(self._rooms))
            if pod["status"]["phase"] != "Running" or name in self._serving:
                return
            self._serving.add(name)
        self._ping(pod, "ready")

    def _ping(self, pod, status):
        env = {each["name"]: each["value"] for each in pod["spec"]["containers"][0]["env"]}
        url = f"{env['DEADRECKON_API']}/scheduler/{env['MAESTRO_SCHEDULER_NAME']}/rooms/{env['MAESTRO_ROOM_ID']}/ping"
        code, reply = http_request("PUT", url, {"status": status, "timestamp": str(next(self._sequence))})
        if code != 200:
            self.violations.append(f"a ping was answered {code} {reply}")

    def start_match(self):
        """The room's pod, or None if there is no room."""
        key = {"Idempotency-Key": uuid.uuid4().hex}
        code, answer = http_request("POST", self._allocate_url, {}, key)
        if code != 200:
            return None
        name = answer["roomId"]
        with self._lock:
            pod = self._rooms.get(name)
            if pod is None or name in self._busy:
                self.violations.append(f"{name} was given out while {'busy' if pod else 'deleted'}")
                return None
            self._busy.add(name)
        address = (f"{pod['spec']['nodeName']}.example.invalid", pod["spec"]["containers"][0]["ports"][0]["hostPort"])
        if (answer["host"], answer["ports"][0]["port"]) != address:
            self.violations.append(f"{name} is at {address}, not {answer}")
        if http_request("POST", self._allocate_url, {}, key)[1].get("roomId") != name:
            self.violations.append(f"the request that got {name} got another answer when repeated")
        self._ping(pod, "occupied")
        self.matches.append(pod)
        return pod

    def end_match(self, pod):
        with self._lock:
            self._busy.remove(pod["metadata"]["name"])
        self._ping(pod, "ready")

    @contextlib.contextmanager
    def players(self, count):
        leaving = threading.Event()

        def play(seed):
            chance = random.Random(seed)
            while not leaving.is_set():
                pod = self.start_match()
                time.sleep(chance.uniform(0.1, 0.8))
                if pod:
                    self.end_match(pod)

        with ThreadPoolExecutor(count) as pool:
            playing = [pool.submit(play, seed) for seed in range(count)]
            try:
                yield
            finally:
                leaving.set()
        for player in playing:
            player.result()
