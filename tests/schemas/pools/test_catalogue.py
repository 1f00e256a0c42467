import json

import pytest

from deadreckon.schemas.base import BadInput
from deadreckon.schemas.pools.catalogue import Catalogue, choose_types
from deadreckon.schemas.pools.objects import pool_event

ARCH = "kubernetes.io/arch"
PLAIN = "name,price,cpu,memory\ns,0.096,2,8Gi\n"
S = {"name": "s", "price": 0.096, "allocatable": {"cpu": "2", "memory": "8Gi"}}
CLOUD = """instance_type,arch,category,vcpu,memory_mib,gpus,gpu_model,allocatable_cpu_m,allocatable_memory_mib,max_pods,usd_per_hour
a.small,arm64,a,2,4096,0,,1930,3055,29,0.051
m.large,x86_64,m,8,32768,0,,7910,29000,58,0.4
m.metal,amd64,m,96,393216,0,,95690,360000,737,4.6
g.large,amd64,g,4,16384,1,t4,3920,14000,29,0.5
g.red,amd64,g,4,16384,2,radeon-pro,3920,14000,8,0.38
"""  # noqa: E501


def declared(text, zones=None, types=None, **catalogue):
    spec = {"zones": zones, "types": types, "catalogue": {"text": text, **catalogue}}
    return pool_event({"metadata": {"name": "p"}, "spec": spec})["data"]


def where(key, operator, *values):
    return {"requirements": [{"key": key, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        '\ufeffPrices, May\r\n\r\nName;Price ($);CPU;Memory;\r\n"s";$0,096;2;8 GiB;\r\n;;;\r\n',
        "memory_gib\tcpu\tinstance type\tPrice per hour\n# a remark\n8\t2\ts\t9.6e-2",
        json.dumps([S]),
        json.dumps({"source": "us", "types": [{"name": "s", "price": "0.096", "cpu": 2, "memory": "8Gi"}]}),
    ],
)
def test_however_it_is_written_the_type_is_the_same(text):
    assert declared(text) == {"name": "p", "zones": [], "types": [S]}


@pytest.mark.parametrize("price", ["1,234.5", "1.234,5", "1\xa0234,50 €"])
def test_a_price_may_have_a_thousands_separator_beside_its_decimal_one(price):
    assert declared(f"name;price;cpu;memory\ns;{price};2;8Gi")["types"] == [S | {"price": 1234.5}]


def test_allocatable_columns_come_before_the_machines_own_and_the_rest_are_named():
    pool = declared(CLOUD)
    small, large, _, green, red = pool["types"]
    assert small["allocatable"] == {"cpu": "1930m", "memory": "3055Mi", "pods": "29"}
    assert (small["labels"], large["labels"]) == ({ARCH: "arm64"}, {ARCH: "amd64"})
    assert (green["allocatable"]["nvidia.com/gpu"], red["allocatable"]["amd.com/gpu"]) == ("1", "2")
    assert pool["notes"] == ["The catalogue's columns that are not used: category, vcpu, memory_mib, gpu_model."]


def test_a_pool_may_name_the_resource_of_gpus_and_make_a_column_a_label():
    pool = declared(CLOUD, gpuResource="example.com/gpu", labelColumns={"gpu_model": "example.com/model"})
    assert pool["types"][3]["allocatable"]["example.com/gpu"] == "1"
    assert [each["labels"].get("example.com/model") for each in pool["types"]][2:4] == [None, "t4"]


def test_zones_capacity_types_labels_and_resources_have_columns():
    text = """name,price,cpu,memory,zone,capacity type,labels,label:disk,example.com/fpga,maxNodes
s,0.1,2,8Gi,a b,OnDemand,team=web;tier=1,ssd,2,5
s,0.03,2,8Gi,c,SPOT,,,0,
"""
    labels = {"team": "web", "tier": "1", "disk": "ssd"}
    first = S | {"price": 0.1, "labels": labels, "zones": ["a", "b"], "capacityType": "on-demand", "maxNodes": 5}
    first["allocatable"] = S["allocatable"] | {"example.com/fpga": "2"}
    spot = S | {"price": 0.03, "zones": ["c"], "capacityType": "spot"}
    assert declared(text) == {"name": "p", "zones": ["a", "b", "c"], "types": [first, spot]}
    assert declared(text, zones=["b"])["types"] == [first | {"zones": ["b"]}]
    assert declared(text, **where("karpenter.sh/capacity-type", "In", "spot"))["types"] == [spot]


@pytest.mark.parametrize(
    ("requirement", "chosen"),
    [
        ((ARCH, "In", "amd64"), "m.large m.metal g.large g.red"),
        (("arch", "NotIn", "amd64"), "a.small"),
        (("node.kubernetes.io/instance-type", "NotIn", "*.metal", "g.*"), "a.small m.large"),
        (("Category", "In", "a", "m"), "a.small m.large m.metal"),
        (("vcpu", "Gt", "4"), "m.large m.metal"),
        (("price", "Lte", "0.38"), "a.small g.red"),
        (("gpu_model", "Exists"), "g.large g.red"),
        (("gpu_model", "DoesNotExist"), "a.small m.large m.metal"),
        (("kubernetes.io/os", "In", "linux"), "a.small m.large m.metal g.large g.red"),
    ],
)
def test_requirements_choose_by_column_or_label(requirement, chosen):
    assert [each["name"] for each in declared(CLOUD, **where(*requirement))["types"]] == chosen.split()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "line 1: is neither JSON nor CSV"),
        ("name,price,cpu,memory\n", "line 1: has no types"),
        ("name,cost,cpu,memory\ns,1,1,1Gi", "line 2: price: is required, in a column named one of"),
        ("name,price,cpu,price\ns,1,1,1", "line 1: has the column 'price' twice"),
        (PLAIN + "\nm,,4,16Gi", "line 4: price: is required"),
        (PLAIN + "m,NaN,4,16Gi", "line 3: price: 'NaN' is not a number"),
        (PLAIN + "m,0,19,4,16Gi", "line 3: the cell '16Gi' is under no column's name"),
        (PLAIN + 'm,"1,234",4,16Gi', "line 3: price: '1,234' is ambiguous; write 1234 or 1.234"),
        (PLAIN + "Total,0.096,2,8Gi", "line 3: name: 'Total' looks like a spreadsheet's sum"),
        (f"```\n{PLAIN}```", "line 1: is a Markdown code fence"),
        ("name,price,cpu" + "," * 300, "line 1: has more than the limit of 256 columns"),
        (PLAIN + "m,1,4,16", "line 3: memory: 16 would be bytes"),
        (PLAIN + "m,1,4,16GB", "line 3: memory: '16GB' is not a quantity"),
        (PLAIN + "m,1,3920,16Gi", "line 3: cpu: 3920 CPUs have 16Gi of memory"),
        (PLAIN + "s,1,4,16Gi", "line 3: name: s is stated twice"),
        (PLAIN + "m 4,1,4,16Gi", "line 3: name: 'm 4' cannot be a label's value"),
        ("name,price,cpu_m,memory\ns,1,1.930,8Gi", "line 2: cpu_m: '1.930' should be a whole number"),
        ('{"types": [\n{"name": "s"\n"price": 1}]}', "line 3: is not valid JSON"),
        (f'{{"types": [\n{json.dumps(S)},\n{json.dumps(S | {"price": True})}]}}', "line 3: price: 'true' is not a"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_line_and_field(text, complaint):
    with pytest.raises(BadInput) as refusal:
        declared(text, types=[S | {"name": "listed"}])
    assert str(refusal.value).startswith(f"spec.catalogue.text, {complaint}")


@pytest.mark.parametrize(
    ("catalogue", "complaint"),
    [
        (where("categry", "In", "m"), r"requirements\[0\].key: .* did you mean category\?"),
        (where("category", "In", "x"), r"requirements\[0\]: leaves no type; .* have a, g, m$"),
        (where("vcpu", "Gt", "1", "2"), r"requirements\[0\]: Gt takes one value"),
        ({"labelColumns": {"family": "a"}}, "labelColumns: the catalogue has no column 'family'"),
        ({"text": None, "configMap": {"namespace": "a", "name": "b"}}, "configMap: is read only from a cluster"),
    ],
)
def test_a_bad_choice_is_refused_by_its_field(catalogue, complaint):
    with pytest.raises(BadInput, match=rf"^spec\.catalogue\.{complaint}"):
        declared(**{"text": CLOUD} | catalogue)


def test_a_price_of_zero_is_named_unless_the_type_is_reserved():
    text = "name,price,cpu,memory,capacity_type\na,0.00,2,8Gi,spot\nb,0,2,8Gi,reserved\nc,0.1,2,8Gi,"
    assert choose_types(text, Catalogue(text=text), []).notes == [
        "These types have a price of 0, so they are bought before any other: a."
    ]
