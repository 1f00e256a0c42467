import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.limits import POOL_BYTES, size_of
from deadreckon.schemas.objects import trim
from deadreckon.streams.limits import BATCH_BYTES
from tests.support.pools import ZONE, kind, node_pool, pool

SMALL = kind("s", 2, 0.1)
TAINT = {"key": "a", "effect": "NoSchedule"}
KARPENTERS = {"kind": "NodePool", "metadata": {"name": "k"}, "spec": {"template": {"spec": {"requirements": []}}}}


def typed(**fields):
    return {"types": [SMALL | fields]}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"name": "p" * 51}, "name: 'ppp"),
        ({"name": "Main_pool"}, "name: 'Main_pool' is not a pool's name"),
        ({"limit": {}}, "limit: is not a known field"),
        ({"zones": ["a", "a"]}, "zones[1]: a is stated twice"),
        ({"zones": ["us east"]}, "zones[0]: 'us east' cannot be a label's value"),
        ({"labels": {"a b": "c"}}, "labels: 'a b' is not a key"),
        ({"labels": {"a": "c\n"}}, "labels.a: 'c\\n' cannot be a label's value"),
        ({"labels": {"deadreckon.io/pool": "other"}}, "labels.deadreckon.io/pool: is reserved"),
        ({"labels": {"kubernetes.io/hostname": "n"}}, "labels.kubernetes.io/hostname: is reserved"),
        ({"taints": [TAINT | {"effect": "noschedule"}]}, "taints[0].effect: should be"),
        ({"taints": [TAINT | {"key": "a=b"}]}, "taints[0].key: 'a=b' is not a key"),
        ({"taints": [TAINT], "startupTaints": [TAINT]}, "startupTaints[0]: a node has a only once"),
        (typed(labels={ZONE: "a"}), f"types[0].labels.{ZONE}: is reserved: state `zones` instead"),
        (typed(labels={"karpenter.sh/capacity-type": "spot"}), "types[0].labels.karpenter.sh/capacity-type: is res"),
        (typed(zones=["b"]), "types[0].zones: b is not among the pool's zones: a"),
        (typed(zones=[]), "types[0].zones: is empty"),
        (typed(price="NaN"), "types[0].price: should be a finite number"),
        (typed(price=-1), "types[0].price: should be greater than or equal to 0"),
        (typed(cpu=2), "types[0].cpu: is not a known field"),
        (typed(allocatable={"cpus": 2}), "types[0].allocatable: 'cpus' is not a resource; did you mean cpu?"),
        (typed(allocatable={"cpu": 2, "gpu": 1}), "types[0].allocatable: 'gpu' is not a resource; an extended one"),
        (typed(allocatable={"memory": "8Gi"}), "types[0].allocatable.cpu: is required"),
        (typed(allocatable={"cpu": 2, "memory": 8}), "types[0].allocatable.memory: '8' is less than 1Mi"),
        (typed(allocatable={"cpu": 2, "pods": 0}), "types[0].allocatable.pods: should be above zero"),
        ({"types": [SMALL, SMALL | {"name": "t", "allocatable": {"cpu": 1}}]}, "types[1].allocatable.memory: is req"),
        ({"types": [SMALL, SMALL | {"zones": ["a"]}]}, "types[1].name: s is stated twice as on-demand in zone a"),
        ({"limits": {"cpus": 10}}, "limits.cpus: no type of this pool has that resource; did you mean cpu?"),
        ({"limits": {"cpu": "lots"}}, "limits.cpu: 'lots' is not a quantity"),
        ({"headroom": {"count": 2, "requests": {}}}, "headroom.requests: should request something"),
        ({"headroom": {"count": 2, "requests": {"cpu": 17}}}, "headroom.requests: fit no type"),
        ({"zones": list(map(str, range(61))), "types": [kind(f"t{n}", 1, 1) for n in range(99)]}, "types: has more"),
    ],
)
def test_a_mistake_is_refused_by_its_field(fields, complaint):
    with pytest.raises(BadInput) as refusal:
        admit(pool(**fields))
    assert str(refusal.value).startswith(f"data.{complaint}")


def test_a_type_may_be_stated_for_each_zone_and_capacity_type():
    spot = [SMALL | {"zones": [zone], "capacityType": "spot"} for zone in "ab"]
    host = {"name": "mac", "price": 1, "allocatable": {"deadreckon.io/vm-slots": 2}}
    assert len(admit(pool(types=[SMALL, *spot, host], zones="ab")).fact["data"]["types"]) == 4


def test_the_largest_pool_fits_a_record():
    labels = {"kubernetes.io/arch": "arm64"}
    types = [kind(f"m7i-flex.{n}xlarge", 191, 12.345678, {"pods": 737}, labels=labels) for n in range(2000)]
    assert size_of(admit(pool(types=types, zones="abc")).fact) < POOL_BYTES.most < BATCH_BYTES


@pytest.mark.parametrize("theirs", [KARPENTERS, KARPENTERS | {"apiVersion": "karpenter.sh/v1"}])
def test_karpenters_node_pool_is_never_taken_for_ours(theirs):
    skipped = []
    [event] = unwrap({"kind": "List", "items": [theirs, node_pool()]}, skipped.append)
    assert admit(event).fact == admit(pool()).fact
    assert skipped == ["NodePool of karpenter.sh/v1"]


def test_an_invalid_manifest_is_an_error_and_an_invalid_stored_object_is_refused():
    manifest = node_pool(limits={"cpus": 1})
    with pytest.raises(BadInput, match=r"^spec\.limits\.cpus: "):
        admit(next(unwrap(manifest)))
    manifest["metadata"] |= {"uid": "u", "generation": 2}
    assert admit(next(unwrap(manifest))).fact["type"] == "pool.refused"


def test_a_daemon_set_in_a_file_is_read_and_its_trimmed_copy_says_the_same():
    container = {"name": "a", "resources": {"limits": {"cpu": "100m"}}, "env": [{"name": "A", "value": "hush"}]}
    spec = {"containers": [container | {"command": ["hush"]}], "volumes": [{"name": "hush", "secret": {}}]}
    template = {"metadata": {"labels": {"app": "a"}, "annotations": {"a": "hush"}}, "spec": spec}
    found = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a"}, "spec": {"template": template}}
    fact, trimmed = admit(next(unwrap(found))).fact, trim("DaemonSet", found)
    assert (fact["data"]["shape"], fact["data"]["labels"]) == ({"requests": {"cpu": 100}}, {"app": "a"})
    assert "hush" not in str(trimmed)
    assert admit(next(unwrap(trimmed))).fact == fact
    assert admit({"type": "daemonset.deleted", "data": {"metadata": {"name": "a"}}}).fact["data"]["name"] == "a"
