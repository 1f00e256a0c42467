"""The NodePool CRD, made from the models that validate a pool."""

from deadreckon.schemas.pools.catalogue import Catalogue
from deadreckon.schemas.pools.declaration import PoolDeclared
from deadreckon.schemas.pools.objects import NOT_IN_SPEC
from deadreckon.schemas.pools.status import PoolReport
from deadreckon.schemas.pools.syntax import LONGEST_POOL_NAME

QUANTITY_MAPS = {"allocatable", "requests"}
# Not int-or-string, which would refuse `cpu: 0.5`.
QUANTITY = {"x-kubernetes-preserve-unknown-fields": True}
KEPT = ("description", "type", "enum", "pattern", "minimum", "maximum", "required")
KEPT += ("minLength", "maxLength", "minItems", "maxItems", "maxProperties")
# The last number is 1 for those of `-o wide`.
COLUMNS = [
    ("State", "string", ".status.state", 0),
    ("Nodes", "integer", ".status.nodes", 0),
    ("Launching", "integer", ".status.launching", 0),
    ("Price", "number", ".status.price", 0),
    ("CPU", "string", ".status.used.cpu", 0),
    ("CPU-Limit", "string", ".status.limits.cpu", 0),
    ("Memory", "string", ".status.used.memory", 0),
    ("Age", "date", ".metadata.creationTimestamp", 0),
    ("Types", "integer", ".status.types", 1),
    ("Headroom", "string", ".status.headroom", 1),
    ("Message", "string", ".status.message", 1),
]


def structural(schema, definitions, name=""):
    """Kubernetes takes no references, unions or nulls. Defaults are left out, or it would store them."""
    if "$ref" in schema:
        rest = {key: value for key, value in schema.items() if key != "$ref"}
        return structural(definitions[schema["$ref"].rpartition("/")[2]] | rest, definitions, name)
    if "anyOf" in schema:
        choices = [each for each in schema["anyOf"] if each != {"type": "null"}]
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        if len(choices) == 1:
            return structural(choices[0] | rest, definitions, name)
        assert {each["type"] for each in choices} == {"integer", "string"}, f"{name} cannot be said in a CRD"
        return {key: rest[key] for key in KEPT if key in rest} | {"x-kubernetes-int-or-string": True}
    made = {key: schema[key] for key in KEPT if key in schema}
    if "const" in schema:
        made["enum"] = [schema["const"]]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if exclusive in schema:
            made |= {bound: schema[exclusive], exclusive: True}
    if "items" in schema:
        made["items"] = structural(schema["items"], definitions)
    others = schema.get("additionalProperties")
    if schema.get("properties"):
        made["properties"] = {key: structural(each, definitions, key) for key, each in schema["properties"].items()}
    if others is True or (others and "properties" in made):
        made["x-kubernetes-preserve-unknown-fields"] = True
    elif others:
        made["additionalProperties"] = QUANTITY if name in QUANTITY_MAPS else structural(others, definitions)
    return made


def schema_of(model):
    schema = model.model_json_schema()
    return structural(schema, schema.get("$defs", {}))


def spec_schema():
    spec = schema_of(PoolDeclared)
    spec["properties"] = {key: each for key, each in spec["properties"].items() if key not in NOT_IN_SPEC}
    spec["properties"]["catalogue"] = schema_of(Catalogue)
    either = {"rule": "has(self.types) || has(self.catalogue)", "message": "needs types or catalogue"}
    del spec["required"]
    return spec | {"x-kubernetes-validations": [either]}


def status_schema():
    status, text = schema_of(PoolReport), {"type": "string"}
    condition = dict.fromkeys(("type", "status", "reason", "message", "lastTransitionTime"), text)
    condition["observedGeneration"] = {"type": "integer"}
    # A later release may add states.
    status["properties"] |= {
        "state": text,
        "observedGeneration": {"type": "integer"},
        "conditions": {"type": "array", "items": {"type": "object", "properties": condition}},
        "stamp": {"description": "Keeps a late write from undoing a newer one.", "type": "string"},
    }
    return status


def generated():
    schema = {
        "description": "Nodes that deadreckon may buy, with their prices and limits.",
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": {"type": "string", "maxLength": LONGEST_POOL_NAME}}},
            "spec": spec_schema(),
            "status": status_schema(),
        },
    }
    columns = [
        {"name": name, "type": type_, "jsonPath": path} | ({"priority": priority} if priority else {})
        for name, type_, path, priority in COLUMNS
    ]
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    names = {"kind": "NodePool", "listKind": "NodePoolList", "plural": "nodepools", "singular": "nodepool"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "nodepools.deadreckon.io"},
        "spec": {
            "group": "deadreckon.io",
            "scope": "Cluster",
            # Where Karpenter is installed too, `nodepools` may mean either.
            "names": names | {"shortNames": ["pool", "pools"]},
            "versions": [version | {"additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema}}],
        },
    }
