"""Random pods with volumes and devices: the real kube-scheduler and our core must find the very same nodes feasible.

Where Kubernetes leaves no choice, they must also give the pod the same volumes and devices.
DEADRECKON_DIFFERENTIAL_SITES=FIRST:END runs other sites than 0:50, each of which has ten cases.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from deadreckon.core.model import Model
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.stored.entry import Entry
from tests.support import manifests
from tests.support.kube_scheduler import feasible_nodes
from tests.support.kube_servers import MERGE_PATCH, KubeServers
from tests.support.programs import eventually
from tests.support.random_sites import Site
from tests.support.random_volumes import SELECTED_NODE

pytestmark = pytest.mark.integration

SEEDS = range(*map(int, os.environ.get("DEADRECKON_DIFFERENTIAL_SITES", "0:50").split(":")))
PROBES = 10
NOT_QUEUED = "not queued"
NAMESPACED = ("Pod", "PersistentVolumeClaim", "CSIStorageCapacity", "ResourceClaim")
FIRST_CLAIMS = ("PersistentVolumeClaim", "v0"), ("ResourceClaim", "c0")
# In kube-scheduler's words. The cases must reach each.
REJECTIONS = (
    "didn't find available persistent volumes to bind",
    "didn't match PersistentVolume's node affinity",
    "did not have enough free storage",
    "exceed max volume count",
    "ReadWriteOncePod access mode already in-use",
    "unbound immediate PersistentVolumeClaims",
    "bound to non-existent persistentvolume",
    "waiting for ephemeral volume controller",
    "pod is not owner",
    "cannot allocate all claims",
    "resourceclaim not available on the node",
    "is currently being updated",
    "a claim constraint would not be satisfied",
    "CEL runtime error",
    "device class unknown does not exist",
    NOT_QUEUED,
)


def path_to(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"]
    plural = kind.lower().replace("capacity", "capacitie").replace("class", "classe") + "s"
    scope = "/namespaces/default" if kind in NAMESPACED else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


def create(plane, site):
    """Its objects, as the API server stored them."""
    stored = {}
    for manifest in sorted(site.manifests, key=lambda each: each["kind"] != "Pod"):
        kind, metadata = manifest["kind"], manifest["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            owner["uid"] = stored["Pod", owner["name"]]["metadata"]["uid"]
        found = plane.call("POST", path_to(manifest), manifest)
        if kind != "Node" and (status := manifest.get("status")):
            path = f"{path_to(manifest)}/{metadata['name']}/status"
            found = plane.call("PATCH", path, {"status": status}, MERGE_PATCH)
        stored[kind, metadata["name"]] = found
    return stored


def their_verdicts(plane):
    """By the pod's name: the feasible nodes, and the message about the others."""
    with feasible_nodes(plane, {}) as feasible:
        # A pod whose resource claim is missing never enters the queue, and gets no condition to wait for.
        eventually(lambda: feasible, "kube-scheduler has begun")
        plane.create(manifests.pod("last", "0", schedulerName="default-scheduler"))
        eventually(lambda: "last" in feasible, "kube-scheduler has come to the end of its queue", seconds=300)
    plane.delete("Pod", "last")
    verdicts = {}
    for pod in plane.items("Pod", query="fieldSelector=spec.nodeName="):
        name, conditions = pod["metadata"]["name"], pod["status"].get("conditions")
        verdicts[name] = feasible.get(name, set()), conditions[0]["message"] if conditions else NOT_QUEUED
    return verdicts


def fact_of(stored):
    return admit(next(unwrap(stored))).fact


def decided(objects):
    """A model that has seen them, and its commands."""
    model = Model("test")
    return model, model.step(Entry("test", 0, 0, list(map(fact_of, objects))))


def our_verdicts(objects, names):
    """By the pod's name: the feasible nodes, and the message if there are none."""
    state = decided(objects.values())[0].state
    verdicts = {}
    for name in names:
        profile = state.pods.by_name[f"default/{name}"].profile
        ranks = state.placer.ranks(profile, "spread")
        feasible = set() if ranks is None else set(state.ledger.grid.names_of(ranks >= 0))
        verdicts[name] = feasible, state.placer.diagnose(profile).message
    return verdicts


def choosers(site, verdicts, objects):
    """A pod with unbound claims and one with unallocated claims, so that neither takes what the other could."""
    found = {}
    for name in (each["metadata"]["name"] for each in site.probes):
        spec = objects["Pod", name]["spec"]
        if verdicts[name][0] and ("volumes" in spec) != ("resourceClaims" in spec):
            own = [objects.get((kind, f"{name}-{entry}")) for kind, entry in FIRST_CLAIMS]
            if any(claim and "volumeName" not in claim["spec"] for claim in own):
                found.setdefault("volumes" in spec, name)
    return found.values()


def our_choices(objects, names):
    """The node of each of these pods, and by each claim's name what we would write for it."""
    ours = {
        ("Pod", name): {**pod, "spec": {**pod["spec"], "schedulerName": "deadreckon"}}
        for name in names
        if (pod := objects["Pod", name])
    }
    model, commands = decided((objects | ours).values())
    nodes = {name: model.state.pods.by_name[f"default/{name}"].scheduling.target for name in names}
    # Devices are allocated once their claim is seen to have the finalizer.
    protected = [
        {
            **claim,
            "metadata": {**claim["metadata"], "resourceVersion": str(10**9), "finalizers": each.data["finalizers"]},
        }
        for each in commands
        if each.type == "resourceclaim.protect" and (claim := objects["ResourceClaim", each.data["name"]])
    ]
    commands += model.step(Entry("test", 1, 0, list(map(fact_of, protected))))
    given = {}
    for command in commands:
        if command.type == "volume.bind":
            given[command.data["claim"]] = ("volume", command.data["name"])
        elif command.type == "volume.provision":
            given[command.data["name"]] = ("new volume", command.data["node"])
        elif command.type == "resourceclaim.reserve" and command.data.get("allocation"):
            given[command.data["name"]] = ("devices", command.data["allocation"])
    return nodes, given


def their_choices(plane, objects, nodes, claims):
    """With each pod held to the node that we chose."""

    def changed(version, kind):
        items = plane.call("GET", path_to({"apiVersion": version, "kind": kind}))["items"]
        return [each for each in items if each["metadata"] != objects[kind, each["metadata"]["name"]]["metadata"]]

    def written():
        given = {}
        for volume in changed("v1", "PersistentVolume"):
            # To a claimRef that was there, kube-scheduler adds the UID. We leave that to the volumes' controller.
            if "claimRef" not in objects["PersistentVolume", volume["metadata"]["name"]]["spec"]:
                given[volume["spec"]["claimRef"]["name"]] = ("volume", volume["metadata"]["name"])
        for claim in changed("v1", "PersistentVolumeClaim"):
            given[claim["metadata"]["name"]] = ("new volume", claim["metadata"]["annotations"][SELECTED_NODE])
        for claim in changed("resource.k8s.io/v1", "ResourceClaim"):
            if "allocation" in claim["status"] and "probe" in claim["metadata"]["name"]:
                given[claim["metadata"]["name"]] = ("devices", claim["status"]["allocation"])
        return given.keys() >= set(claims) and given

    with feasible_nodes(plane, nodes):
        return eventually(written, "kube-scheduler has written to every claim that we would")


def is_determined(objects, allocation, node):
    """kube-scheduler takes the first devices that will do, but goes through slices in no fixed order."""
    site = node.partition("-")[0]
    slices = Counter(
        each["spec"]["driver"]
        for (kind, name), each in objects.items()
        if kind == "ResourceSlice" and name.startswith(f"{site}-") and each["spec"].get("nodeName", node) == node
    )
    return all(slices[result["driver"]] == 1 for result in allocation["devices"]["results"])


def test_both_find_the_same_nodes_and_give_the_same_volumes_and_devices():
    sites = [Site(seed, PROBES) for seed in SEEDS]
    # A server of its own is quicker than deleting thousands of objects.
    with KubeServers(controllers=()) as plane:
        with ThreadPoolExecutor(8) as pool:
            objects = {key: each for stored in pool.map(partial(create, plane), sites) for key, each in stored.items()}
        theirs = their_verdicts(plane)
        ours = our_verdicts(objects, theirs)
        assert len(theirs) == PROBES * len(sites)
        differing = [name for name in theirs if ours[name][0] != theirs[name][0]]
        assert not differing, "\n".join(f"{name}: we say {ours[name]}, and it {theirs[name]}" for name in differing)
        nodes, our_gifts = our_choices(objects, [name for site in sites for name in choosers(site, theirs, objects)])
        their_gifts = their_choices(plane, objects, nodes, our_gifts)

    assert [text for text in REJECTIONS if not any(text in message for _, message in theirs.values())] == []
    assert {len(feasible) for feasible, _ in theirs.values()} == {0, 1, 2, 3, 4}
    assert our_gifts.keys() == their_gifts.keys()
    compared = Counter()
    for claim, (kind, gift) in their_gifts.items():
        pod = claim.rpartition("-")[0]
        of_pod = [each[1] for given in (our_gifts, their_gifts) for name, each in given.items() if name.startswith(pod)]
        if kind != "devices" or all(is_determined(objects, each, nodes[pod]) for each in of_pod):
            assert our_gifts[claim] == (kind, gift), claim
            compared[kind] += 1
    print(f"{len(theirs)} cases agree, and so do these choices: {dict(compared)}")
    assert min(compared[kind] for kind in ("volume", "new volume", "devices")) >= len(sites) // 10, compared
