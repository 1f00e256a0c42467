"""Random churn through the whole core. No cache, index or sleeping line may change a decision."""

import copy

import pytest

from deadreckon.core.scheduling.scheduler import SPACE_WAS_KEPT
from deadreckon.schemas.intake import unwrap
from tests.support.plain_placement import Plain
from tests.support.random_cases import Cases
from tests.support.story import Story, answer, gone, next_version

IMAGES = ["a:1", "b:1", "c:1"]


def observation(manifest):
    manifest["metadata"] |= {
        "resourceVersion": next_version(),
        "uid": manifest["metadata"].get("uid") or next_version(),
    }
    return next(unwrap(copy.deepcopy(manifest)))


def plain_view(model, churn):
    state = model.state
    placed = [(owner.fact, node) for owner, (_, node, _) in state.ledger.loads.items()]
    volumes = state.objects["PersistentVolume"]
    terms = {
        tuple(key.split("/")): volumes[claim.fact["volume"]].fact["nodeAffinity"]
        for key, claim in state.objects["PersistentVolumeClaim"].items()
    }
    namespaces = {name: row.fact["labels"] for name, row in state.objects["Namespace"].items()}
    images = {name: churn.images[row.fact["version"]] for name, row in state.objects["Node"].items()}
    return Plain(state.nodes, placed, namespaces, terms, state.ledger.closed, images)


class Churn:
    def __init__(self, seed):
        self.cases = Cases(seed)
        self.random = self.cases.random
        self.pods = {}
        self.nodes = {}
        # By the version of the node that listed them.
        self.images = {}

    def node(self, name):
        manifest = self.cases.node(name)
        manifest["metadata"]["uid"] = self.nodes.get(name, {}).get("metadata", {}).get("uid")
        manifest["metadata"]["labels"]["deadreckon.io/consolidate"] = self.random.choice(["true", "false"])
        self.nodes[name] = manifest
        return self.pull(name)

    def pull(self, name):
        sizes = {image: self.random.choice([30, 400, 5000]) for image in IMAGES if self.cases.sometimes(0.4)}
        listed = [{"names": [image], "sizeBytes": size << 20} for image, size in sizes.items()]
        self.nodes[name]["status"]["images"] = listed
        seen = observation(self.nodes[name])
        self.images[int(self.nodes[name]["metadata"]["resourceVersion"])] = sizes
        return seen

    def new_pods(self):
        template = self.cases.pod("")
        template["spec"] |= {"schedulerName": "deadreckon", "priority": self.random.choice([0, 0, 0, 5, 9])}
        template["spec"]["containers"][0]["image"] = self.random.choice(IMAGES)
        owner = {"kind": "ReplicaSet", "name": "rs", "uid": f"rs{self.random.randrange(4)}", "controller": True}
        for _ in range(self.random.choice([1, 1, 3])):
            manifest = copy.deepcopy(template)
            manifest["metadata"] |= {"name": f"p{next_version():0>9}", "ownerReferences": [owner]}
            self.pods[manifest["metadata"]["name"]] = manifest
            yield observation(manifest)

    def answers(self, commands):
        for command in commands:
            manifest = self.pods.get(command.data.get("name"))
            if manifest and command.type == "pod.bind" and "nodeName" not in manifest["spec"]:
                if self.cases.sometimes(0.7):
                    manifest["spec"]["nodeName"] = command.node
                    yield observation(manifest)
                elif self.cases.sometimes(0.5):
                    yield answer("rejected", command.uid, command.node)
            elif manifest and command.type == "pod.evict":
                yield gone(observation(self.pods.pop(command.name)))
            elif command.type == "node.cordon" and command.node in self.nodes:
                taint = {"key": "deadreckon.io/disrupted", "value": command.plan, "effect": "NoSchedule"}
                self.nodes[command.node]["spec"]["taints"] = [taint]
                yield self.pull(command.node)

    def changes(self):
        sometimes, pick = self.cases.sometimes, self.random.choice
        if sometimes(0.8):
            yield from self.new_pods()
        if self.pods and sometimes(0.6):
            yield gone(observation(self.pods.pop(pick(sorted(self.pods)))))
        if self.pods and sometimes(0.2):
            manifest = self.pods[pick(sorted(self.pods))]
            manifest["metadata"] |= pick([{"labels": {"app": "web"}}, {"deletionTimestamp": "2030-01-01T00:00:00Z"}])
            yield observation(manifest)
        if sometimes(0.12):
            yield self.node(pick(self.cases.node_names))
        if self.nodes and sometimes(0.3):
            yield self.pull(pick(sorted(self.nodes)))
        if self.nodes and sometimes(0.04):
            yield gone(observation(self.nodes.pop(pick(sorted(self.nodes)))))
        if sometimes(0.04):
            yield observation({"kind": "Namespace", "metadata": {"name": "red", "labels": {"team": pick("xy")}}})


@pytest.mark.parametrize("seed", range(8))
def test_every_choice_is_the_plain_one_and_no_pod_that_fits_is_left_waiting(seed, monkeypatch):
    if seed % 3 == 0:
        for module in ("inventory.census", "inventory.grid", "inventory.images", "placement.placer"):
            monkeypatch.setattr(f"deadreckon.core.{module}.CACHED", 2)
        monkeypatch.setattr("deadreckon.core.scheduling.queue._FEW_LINES", 0)
    churn, pack = Churn(seed), seed % 2 == 1
    setting = map(observation, (*churn.cases.namespaces(), *churn.cases.volumes()))
    policy = {"placement": {"strategy": "pack" if pack else "spread"}, "consolidation": {"quietSeconds": 5}}
    story = Story(*setting, *map(churn.node, churn.cases.node_names), **policy)
    model, choices = story.model, []

    def compare(pod, node, reason):
        plain = plain_view(model, churn)
        if reason == SPACE_WAS_KEPT:
            assert plain.fits(pod.fact, plain.nodes[node])
        else:
            assert node == plain.best(pod.fact, pack)
        choices.append(node)

    model.parts.scheduler.tracer = compare
    answered = 0
    for second in range(2, 120, 2):
        commands, answered = story.commands[answered:], len(story.commands)
        story.at(second, *churn.answers(commands), *churn.changes())
        plain = plain_view(model, churn)
        stuck = [pod for pod in model.state.pods.values() if pod.scheduling and pod.scheduling.stage == "stuck"]
        assert [pod.full_name for pod in stuck if plain.best(pod.fact, pack)] == []
    assert None in choices
    assert sum(node is not None for node in choices) > 10
