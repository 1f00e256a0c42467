"""Stories about gangs, and PodGroup CRDs for a real API server."""

from contextlib import contextmanager

from tests.support.programs import eventually
from tests.support.story import node, observed, pod

LABEL = "scheduling.x-k8s.io/pod-group"
RACK, BLOCK = "example.com/rack", "example.com/block"
REQUIRED, PREFERRED = "deadreckon.io/required-topology", "deadreckon.io/preferred-topology"
VOLCANO, KUBERNETES = "scheduling.volcano.sh/v1beta1", "scheduling.k8s.io/v1alpha2"


def group(name, size=None, *, api="scheduling.x-k8s.io/v1alpha1", annotations=None, status=None, **spec):
    """Further keywords are fields of its spec."""
    spec = spec if size is None else {"minMember": size, **spec}
    fields = {"apiVersion": api, "spec": spec, "status": status or {}}
    return observed("podgroup", name, uid=f"{api}/{name}", annotations=annotations, **fields)


def member(gang, number, cpu=1, *, labels=None, **fields):
    fields.setdefault("owner", f"Job/{gang}")
    return pod(f"{gang}-{number}", cpu, labels={LABEL: gang, **(labels or {})}, **fields)


def members(gang, count, cpu=1, **fields):
    return [member(gang, number, cpu, **fields) for number in range(count)]


def gang(name, size, cpu=1, *, annotations=None, **fields):
    """A group and all of its members."""
    return [group(name, size, annotations=annotations), *members(name, size, cpu, **fields)]


def racks(cpu=1, **sizes):
    """`racks(a=2)` are the nodes a0 and a1, in rack a."""
    return [node(f"{rack}{n}", cpu, labels={RACK: rack}) for rack, size in sizes.items() for n in range(size)]


def standing(story, name):
    return story.state["gangs"][f"default/{name}"]["state"]


def warned(story):
    return [each.code for each in story.sent("object.warn")]


def group_path(api, name=""):
    return f"/apis/{api}/namespaces/default/podgroups/{name}".rstrip("/")


@contextmanager
def group_crds(kube, *apis):
    """Only the names of the real ones. Volcano's has no status subresource, as in its older releases."""

    def all_answer(status):
        return all(kube.request("GET", group_path(api))[0] == status for api in apis)

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for api in apis:
        name, version = api.split("/")
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        served["subresources"] = {} if api == VOLCANO else {"status": {}}
        spec = {"group": name, "scope": "Namespaced", "names": {"kind": "PodGroup", "plural": "podgroups"}}
        metadata = {"name": f"podgroups.{name}"}
        kube.create({"kind": "CustomResourceDefinition", "metadata": metadata, "spec": {**spec, "versions": [served]}})
    try:
        eventually(lambda: all_answer(200), "the CRDs are served")
        yield
    finally:
        for api in apis:
            kube.delete("CustomResourceDefinition", f"podgroups.{api.partition('/')[0]}")
        eventually(lambda: all_answer(404), "the CRDs are gone")
