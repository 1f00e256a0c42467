"""A seeded cluster with pools, volumes, devices, gangs, checks and rooms at once, in which anything may be deleted."""

import copy
from contextlib import suppress

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, as_of
from deadreckon.schemas.stored.versions import LOGIC
from tests.support import devices, gangs, volumes
from tests.support.played_cluster import PlayedCluster
from tests.support.pools import ZONE, daemon_set, kind, pool, pool_node
from tests.support.story import Story, ask, budget, event, fleet, node, pod, stamp

POOLS = ("main", "gpu")
_CHECKED = {"app.kubernetes.io/name": "api", "app.kubernetes.io/version": "1"}


class MixedStory(PlayedCluster):
    def __init__(self, seed, logic=LOGIC, may_raise=True, teller=Story):
        super().__init__(seed)
        self.may_raise = may_raise
        self.story = teller(live=self.sometimes(0.5), logic=logic)
        classes = [volumes.storage_class("fast"), volumes.local_class(), devices.device_class(), devices.template()]
        first = [*classes, volumes.csi_driver(reports_capacity=False), *map(self.pool, POOLS)]
        first += [each for _ in range(self.pick([0, 2, 4])) for each in self.new_node()]
        self.tell(self.policy(), *self.put(*first), *self.lists())

    def tell(self, *events, after=0, behind=False):
        self.second += after
        self.story.at(self.second, *filter(self._is_known, events), behind=behind)

    def _is_known(self, each):
        fact = admit(each).fact
        with suppress(BadInput):
            return bool(as_of(self.story.logic, fact))
        return False

    def policy(self):
        drains = {"quietSeconds": self.pick([2, 30]), "recheckSeconds": 2, "intervalSeconds": 2, "newNodeSeconds": 0}
        sections = {"consolidation": drains | self.some(0.1, dryRun=True)}
        sections["placement"] = {"strategy": self.pick(["pack", "spread"])}
        if self.story.logic >= 6:
            sections["provisioning"] = {"joinSeconds": 100}
            sections["gangs"] = {"holdAfterSeconds": 5, "holdSeconds": 200, "completeSeconds": 60}
        return event("policy.changed", **sections)

    def pool(self, name):
        fields = self.some(limits={"cpu": self.pick([8, 24])}, budgets=[{"nodes": "100%"}], labels={"era": "new"})
        fields |= self.some(0.15, headroom={"count": 2, "requests": {"cpu": "1"}}, buysFor=["default-scheduler"])
        fields |= self.some(0.08, dryRun=True, expireAfterSeconds=300)
        if name == "gpu":
            fields["types"] = [kind("m", 4, 1.0), kind("l", 8, 1.5)]
            fields |= {"devices": [{"driver": devices.DRIVER, "count": 2}]}
        return pool(name, zones=self.pick(["a", "ab", "abc"]), **fields)

    def new_node(self):
        name, zone = self.new_name("n"), self.pick("ab")
        if self.sometimes(0.4):
            return [pool_node(name, self.pick(["m", "l", "xl"]), zone)]
        labels = {ZONE: zone, gangs.RACK: self.pick("xy"), **self.some(0.7, **{"deadreckon.io/consolidate": "true"})}
        images = self.some(images=[{"names": ["app:7"], "sizeBytes": 900_000_000}])
        extras = [devices.gpus(name, 2), volumes.volume(f"disk-{name}", on=name), volumes.csi_node(name, 2)]
        seen = node(name, self.pick([2, 4, 8]), labels=labels, status=images)
        return [seen, *(each for each in extras if self.sometimes(0.6))]

    def workload(self):
        app = self.new_name("w")
        term = {"topologyKey": self.pick([ZONE, volumes.HOST]), "labelSelector": {"matchLabels": {"app": app}}}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        fields = self.some(0.3, priority=self.pick([5, 100])) | self.some(
            0.1,
            topologySpreadConstraints=[{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term}],
            affinity={self.pick(["podAffinity", "podAntiAffinity"]): required},
            nodeSelector=self.pick([{ZONE: "a"}, {"deadreckon.io/pool": "main"}]),
            ports=[{"containerPort": 1, "hostPort": 80}],
        )
        fields |= self.some(0.04, schedulerName="default-scheduler", activeDeadlineSeconds=20)
        labels, annotations, count, others = {"app": app}, {}, self.pick([1, 2, 3]), []
        if self.sometimes(0.1):
            labels, annotations = labels | _CHECKED, {"deadreckon.io/checks": "scan"}
        if self.sometimes(0.3):
            topology = self.some(0.2, **{gangs.REQUIRED: ZONE, gangs.PREFERRED: gangs.RACK})
            api = {"api": gangs.VOLCANO} if self.sometimes(0.3) else {}
            others += [gangs.group(app, count, annotations=topology, **api, **self.some(minResources={"cpu": 5}))]
            (annotations if api else labels)["scheduling.k8s.io/group-name" if api else gangs.LABEL] = app
            count += self.pick([0, 0, 1])
        others += [budget(app, self.pick([0, 1]), app=app)] if self.sometimes(0.1) else []
        fields |= {"cpu": self.pick(["500m", 1, 2, 3]), "labels": labels, "annotations": annotations}
        fields["owner"] = f"{self.pick(['ReplicaSet', 'ReplicaSet', 'StatefulSet', 'Job'])}/{app}"
        disk = self.pick(["", "", "", "", "fast", "fast", "local", "shared", "ephemeral"])
        gpu = self.pick(["", "", "", "", "own", "own", "shared"])
        others += [devices.claim(app)] if gpu == "shared" else []
        others += [volumes.claim(app, modes=[self.pick(["ReadWriteOnce", "ReadWriteOncePod"])])] * (disk == "shared")
        for name in (f"{app}-{number}" for number in range(count)):
            spec = copy.deepcopy(fields)
            if disk == "ephemeral":
                spec["volumes"] = [{"name": "data", "ephemeral": {}}]
            elif disk:
                claim = {"claimName": app if disk == "shared" else name}
                spec["volumes"] = [{"name": "data", "persistentVolumeClaim": claim}]
                others += [] if disk == "shared" else [volumes.claim(name, disk)]
            if gpu:
                source = {"resourceClaimName": app} if gpu == "shared" else {"resourceClaimTemplateName": "gpu"}
                spec["resourceClaims"] = [{"name": "gpu", **source}]
            others += self.with_own_claims(pod(name, **spec))
        self.random.shuffle(others)
        return others

    def disturb_node(self):
        if not (name := self.any_name("node")):
            return []
        down = {"conditions": [{"type": "Ready", "status": self.pick(["False", "True"])}]}
        changes = [{"status": down}, {"spec": {"unschedulable": self.sometimes(0.5)}}, {"spec": {"taints": []}}]
        changes += [{"metadata": {"uid": self.new_name("uid")}}, {"metadata": {"labels": {ZONE: "c"}}}]
        return self.change("node", name, **self.pick([*changes, {"metadata": {"deletionTimestamp": stamp(0)}}]))

    def disturb_pod(self):
        if not (name := self.any_name("pod")):
            return []
        changes = [{"metadata": {"deletionTimestamp": stamp(0)}}, {"status": {"phase": "Succeeded"}}]
        changes += [{"metadata": {"labels": {}}}, {"metadata": {"uid": self.new_name("uid")}}]
        if not self.node_of(name):
            changes += [{"spec": {"nodeName": self.any_name("node")}}] * 2
        return self.change("pod", name, **self.pick(changes))

    def disturb_anything(self):
        word, name = self.pick(sorted(self.objects))
        if word in ("pool", "fleet") or self.sometimes(0.5):
            return self.delete(word, name)
        changes = [{"uid": self.new_name("uid")}, {"deletionTimestamp": stamp(0)}, {"annotations": {}}]
        return self.change(word, name, metadata=self.pick(changes))

    def disturb_launch(self):
        launch = self.pick([each.launch for each in self.story.sent("node.create")[-4:]] or ["main-stray"])
        code = self.pick(["NoCapacity", "Abandoned", "Quota"])
        answers = [("created", {}), ("failed", {"code": code}), ("delayed", {"message": "slow"}), ("interrupted", {})]
        word, fields = self.pick(answers)
        return [event(f"node.{word}", launch=launch, **fields)]

    def control(self):
        if self.may_raise and self.story.logic < LOGIC and self.sometimes(0.5):
            self.story.logic = self.pick([self.story.logic + 1, LOGIC])
            return []
        if self.sometimes(0.2):
            self.tell(event("history.lost", reason="a test", policy=self.policy()["data"]))
            return [] if self.story.live else self.lists()
        return [self.pick([self.policy(), event("acting.paused"), event("mode.changed", mode="shadow")])]

    def surprise(self):
        verdict = {"workload": "api", "version": "1", "check": "scan"}
        weighted = {
            lambda: self.put(*self.workload()): 8,
            lambda: self.put(*self.new_node()): 2,
            lambda: self.put(self.pool(self.pick(POOLS))): 1.5,
            lambda: self.put(self.pick([daemon_set("agent", "500m"), fleet(self.pick(["v1", "v2"]), 2)])): 0.6,
            lambda: self.delete("pod", self.any_name("pod")): 6,
            lambda: self.restart(self.any_name("pod")): 2,
            lambda: self.lose_node(self.any_name("node")): 1,
            lambda: self.delete("node", self.any_name("node")): 0.5,
            lambda: [event("node.interrupted", node=self.any_name("node") or "none")]: 0.7,
            lambda: [event("check.reported", **verdict, status=self.pick(["succeeded", "pending", "failed"]))]: 1,
            lambda: [ask(self.new_name("q"))]: 0.5,
            self.disturb_node: 1.5,
            self.disturb_pod: 2,
            self.disturb_anything: 2,
            self.disturb_launch: 1,
            self.control: 1.5,
            self.lists: 0.3,
        }
        return self.random.choices(list(weighted), list(weighted.values()))[0]()

    def resume(self):
        return [event("acting.resumed"), event("mode.changed", mode="live")]

    def step(self):
        events = [each for _ in range(self.pick([0, 0, 1, 1, 2])) for each in self.surprise()]
        events += [*self.obey(0.8), *(self.resume() if self.sometimes(0.25) else ())]
        self.tell(*events, after=self.pick([0, 0.3, 1, 1, 1, 2, 3, 5, 20, 70]), behind=self.sometimes(0.02))

    def calm(self, seconds):
        """Every command is obeyed within a second."""
        until, events = self.second + seconds, self.resume()
        while self.second < until:
            model = self.story.model
            deadline = model.next_deadline()
            wait = until - self.second if deadline is None else max((deadline - model.time) / 10**6, 1)
            self.tell(*events, after=1 if events or self.due else min(wait, until - self.second))
            events = self.obey()
        self.tell(*events)

    def delete_everything(self):
        for after in (1, 1, 150, 150, 700, 700, 700, 1):
            events = self.resume() + self.obey()
            self.machines.clear()
            events += [each for key in sorted(self.objects) for each in self.delete(*key)]
            self.tell(*events, after=after)
        self.tell(*self.obey(), after=25 * 3600)
