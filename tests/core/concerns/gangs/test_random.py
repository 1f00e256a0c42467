"""Random gangs in a small cluster that is played here, and judged from its own books."""

import os
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.core.concerns.test_permits import verdict
from tests.core.explain.asking import why
from tests.support.gangs import LABEL, PREFERRED, RACK, REQUIRED, group
from tests.support.pools import ZONE, joins, kind, pool
from tests.support.story import Story, answer, event, gone, node, pod

SEEDS = range(*map(int, os.environ.get("GANG_SEEDS", "0 3").split()))


@dataclass
class Job:
    name: str
    size: int
    cpu: int
    priority: int
    key: str
    fields: dict = field(default_factory=dict)


@dataclass
class Task:
    job: Job | None
    cpu: int
    priority: int
    fields: dict
    node: str = ""


class Play:
    def __init__(self, seed):
        self.dice, self.second, self.answered, self.names = random.Random(seed), 0, 0, 0
        self.nodes, self.jobs, self.tasks, self.due, self.launches = {}, {}, {}, [], set()
        # While it is rough, answers come late, and binds and launches may fail.
        self.is_rough, self.assumed = True, {}
        first = [pool(types=[kind("s", 2, 0.1)], zones="ab", limits={"cpu": 6})] if seed % 3 == 2 else []
        self.story = Story(
            *first, *(self.add_node() for _ in range(5)), gangs={"completeSeconds": 60, "holdSeconds": 200}
        )

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def add_node(self):
        name, cpu = self.name("n"), self.dice.choice([2, 4])
        self.nodes[name] = node(name, cpu, labels={RACK: self.dice.choice("xy"), ZONE: self.dice.choice("ab")})
        return self.nodes[name]

    def seen(self, name):
        task = self.tasks[name]
        return pod(name, task.cpu, on=task.node or None, priority=task.priority, **task.fields)

    def add_task(self, job=None):
        name, dice = self.name("p"), self.dice
        plain = {"activeDeadlineSeconds": 20} if dice.random() < 0.3 else {}
        spec = (job.cpu, job.priority, job.fields) if job else (dice.randint(1, 2), dice.choice([0, 0, 5, 20]), plain)
        self.tasks[name] = Task(job, *spec)
        return self.seen(name)

    def remove(self, name):
        seen = self.seen(name)
        del self.tasks[name]
        return gone(seen)

    def add_job(self):
        dice, name = self.dice, self.name("g")
        job = Job(name, dice.randint(1, 4), dice.randint(1, 2), dice.choice([0, 10]), dice.choice(["", "", RACK, ZONE]))
        job.fields = {"labels": {LABEL: name}, "owner": f"Job/{name}"}
        if dice.random() < 0.15:
            job.fields["labels"] |= {"app.kubernetes.io/name": "api", "app.kubernetes.io/version": name}
            job.fields["annotations"] = {"deadreckon.io/checks": "schema"}
            self.due.append(lambda: [verdict("succeeded", version=name)])
        annotations = {REQUIRED: job.key} if job.key else {PREFERRED: RACK} if dice.random() < 0.3 else {}
        resources = {"minResources": {"cpu": job.size * job.cpu + 1}} if dice.random() < 0.2 else {}
        self.jobs[name] = job, group(name, job.size, annotations=annotations, **resources)
        self.due += [lambda: [self.add_task(job)] if name in self.jobs else []] * (job.size + dice.choice([0, 0, 1]))
        return [self.jobs[name][1]]

    def end_job(self, name):
        job, seen = self.jobs.pop(name)
        return [gone(seen), *(self.remove(each) for each, task in list(self.tasks.items()) if task.job is job)]

    def lose(self, name):
        """Its controller makes another."""
        if name not in self.tasks:
            return []
        job = self.tasks[name].job
        return [self.remove(name), *([self.add_task(job)] if job else [])]

    def lose_node(self, name):
        tasks = [each for each, task in self.tasks.items() if task.node == name]
        return [gone(self.nodes.pop(name)), *(each for task in tasks for each in self.lose(task))]

    def happen(self):
        dice, roll = self.dice, self.dice.random()
        if roll < 0.25:
            return self.add_job()
        if roll < 0.5:
            return [self.add_task()]
        if roll < 0.7 and self.tasks:
            return self.lose(dice.choice(sorted(self.tasks)))
        if roll < 0.85 and self.jobs:
            return self.end_job(dice.choice(sorted(self.jobs)))
        return self.lose_node(dice.choice(sorted(self.nodes))) if roll < 0.9 and self.nodes else [self.add_node()]

    def step(self, wait, *events):
        self.second += wait
        self.dice.shuffle(self.due)
        count = self.dice.randint(0, len(self.due)) if self.is_rough else len(self.due)
        now, self.due = self.due[:count], self.due[count:]
        self.story.at(self.second, *events, *(each for happens in now for each in happens()))

    def wait(self, seconds):
        """Time passes by itself, so that the books are as they were when each command was sent."""
        self.second += seconds
        self.story.at(self.second)
        self.obey()

    def obey(self):
        commands, self.answered = self.story.commands[self.answered :], len(self.story.commands)
        binds = [each for each in commands if each.type == "pod.bind" and each.reason != "not yet seen bound"]
        self.check_binds(binds)
        for each in commands:
            if each.type == "pod.evict":
                self.check_eviction(each)
                self.due.append(lambda name=each.name: self.lose(name))
            elif each.type == "node.create" and each.launch not in self.launches:
                self.launches.add(each.launch)
                self.due.append(lambda order=each: self.launch(order))
            elif each.type == "node.abandon":
                self.due.append(lambda order=each: [event("node.failed", launch=order.launch, code="Abandoned")])
        for each in binds:
            self.assumed[each.name] = each.node
            self.due.append(lambda bind=each: self.bind(bind))

    def launch(self, order):
        if self.story.sent("node.abandon", launch=order.launch) or (self.is_rough and self.dice.random() < 0.3):
            return [event("node.failed", launch=order.launch, code="NoCapacity")]
        self.nodes[order.launch] = joins(order)
        return [self.nodes[order.launch]]

    def bind(self, command):
        self.assumed.pop(command.name)
        if command.name not in self.tasks:
            return []
        if command.node not in self.nodes or (self.is_rough and self.dice.random() < 0.15):
            return [answer("rejected", command.name, command.node)]
        self.tasks[command.name].node = command.node
        return [self.seen(command.name)]

    def where(self, job=None):
        nodes = {name: task.node or self.assumed.get(name) for name, task in self.tasks.items()}
        return {name: on for name, on in nodes.items() if on and job in (None, self.tasks[name].job)}

    def free(self):
        free = {name: seen["data"]["status"]["allocatable"]["cpu"] for name, seen in self.nodes.items()}
        for name, on in self.where().items():
            free[on] = free.get(on, 99) - self.tasks[name].cpu
        return free

    def domain(self, job, on):
        return self.nodes[on]["data"]["metadata"]["labels"].get(job.key) if job.key else ""

    def check_binds(self, binds):
        free = self.free()
        for each in binds:
            free[each.node] -= self.tasks[each.name].cpu
            assert free[each.node] >= 0
        for job, _ in self.jobs.values():
            if own := [each for each in binds if self.tasks[each.name].job is job]:
                before = self.where(job)
                assert before or sum(each.second == own[0].second for each in own) >= job.size
                nodes = [*(on for on in before.values() if on in self.nodes), *(each.node for each in own)]
                assert len({self.domain(job, on) for on in nodes} - {None}) == 1

    def check_eviction(self, command):
        if preemptor := command.data.get("preemptor"):
            assert self.tasks[preemptor.partition("/")[2]].priority > self.tasks[command.name].priority
        elif "plan" not in command.data:
            assert "could not be completed" in command.reason
        else:
            assert self.tasks[command.name].job is None

    def check_nothing_waits_in_vain(self):
        for job, seen in self.jobs.values():
            seats = Counter()
            for on, cpu in self.free().items():
                seats[self.domain(job, on) if on in self.nodes else None] += cpu // job.cpu
            del seats[None]
            needed = job.size + ("minResources" in seen["data"]["spec"])
            assert self.where(job) or max(seats.values(), default=0) < needed, why(self.story, f"podgroup/{job.name}")


@pytest.mark.parametrize("seed", SEEDS)
def test_gangs_start_whole_within_capacity_and_topology_and_leave_nothing_behind(seed):
    play = Play(seed)
    for _ in range(50):
        play.wait(play.dice.choice([0.5, 0.5, 2, 40]))
        play.step(0, *play.happen())
        play.obey()
    for name, (job, _) in list(play.jobs.items())[:1]:
        assert why(play.story, f"podgroup/{name}")["gang"]["placed"] == len(play.where(job))
    play.is_rough = False
    play.step(0, event("policy.changed", gangs={"holdSeconds": 0, "reserveSeconds": 0}))
    play.obey()
    for _ in range(14):
        play.wait(1 if play.due else 200)
        play.step(0)
        play.obey()
    if not play.due:
        play.check_nothing_waits_in_vain()
    ends = [each for name in list(play.jobs) for each in play.end_job(name)]
    play.story.at(play.second + 1, *ends, *map(play.remove, list(play.tasks)))
    assert [key for _, key in play.story.rows if key.startswith(("gang", "earmark", "timer/gang"))] == []
    assert play.story.model.state.ledger.loads == {}
