"""Files as people save them give the same events as clean ones, and a bad one names its file, line and field."""

import gzip
import json

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from deadreckon.history import json_documents
from deadreckon.history.files import read_events, read_policy
from deadreckon.schemas.base import BadInput
from tests.history.samples import entries_in, event, lines, node, observed, pod, saved

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

OTHER_KIND = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}, "data": {"type": "x"}}
LAYOUTS = {
    "lines": lambda objects: lines(*objects),
    "blank lines": lambda objects: "\n\n" + "\n  \n".join(map(lines, objects)),
    "run together": lambda objects: "".join(map(json.dumps, objects)),
    "pretty": lambda objects: "\n".join(json.dumps(each, indent="\t") for each in objects),
    "json between dashes": lambda objects: "---\n" + "---\n".join(map(lines, objects)),
    "files joined with their marks": lambda objects: "\ufeff".join(map(lines, objects)),
    "array": lambda objects: json.dumps(objects, indent=2),
    "list": lambda objects: json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"}, indent=4),
    "watch": lambda objects: lines(*({"type": "ADDED", "object": each} for each in objects)),
    "yaml": lambda objects: "# saved by hand\n---\n" + yaml.safe_dump_all(objects) + "---\n",
    "yaml list": lambda objects: yaml.safe_dump({"kind": "List", "items": objects}, allow_unicode=True),
    "flow yaml": lambda objects: yaml.safe_dump_all(objects, default_flow_style=True),
}
texts = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn", "Zl", "Zp"]), max_size=8)
objects = st.builds(
    lambda make, name, labels: make(name, labels=labels),
    st.sampled_from([node, pod]),
    texts.filter(bool),
    st.dictionaries(texts, texts, max_size=3),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@seeded
@given(
    st.lists(objects, min_size=1, max_size=4),
    st.sampled_from(sorted(LAYOUTS)),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_every_way_of_saving_gives_the_same_entries(folder, found, layout, encoding, mark, newline, compressed):
    content = (mark + LAYOUTS[layout]([OTHER_KIND, *found]).replace("\n", newline)).encode(encoding)
    clean = entries_in(folder, lines(*map(observed, found)))
    assert len(clean[0].events) == len(found)
    assert entries_in(folder, gzip.compress(content) if compressed else content) == clean


@seeded
@given(st.sampled_from(sorted(LAYOUTS)), st.integers(0, 1000), st.integers(0, 30), st.binary(max_size=6), st.booleans())
def test_a_damaged_file_is_read_or_refused_in_one_line(folder, layout, at, removed, inserted, compressed):
    content = LAYOUTS[layout]([node("n1"), pod("a"), pod("b")]).encode()
    content = gzip.compress(content, mtime=0) if compressed else content
    at %= len(content)
    try:
        entries_in(folder, content[:at] + inserted + content[at + removed :])
    except BadInput as error:
        message = str(error)
    else:
        return
    assert message.startswith(str(folder / "events"))
    assert message.isprintable()


def test_documents_that_straddle_reads_are_whole(folder, monkeypatch):
    found = [pod(f"p{number}") for number in range(20)]
    monkeypatch.setattr(json_documents, "_CHUNK", 7)
    assert entries_in(folder, LAYOUTS["pretty"](found)) == entries_in(folder, lines(*found))


@pytest.mark.parametrize(
    "written", ["1.10", "010", "on", "no", "true", "2026-01-01", "12:30", "1e3", "0x1F", "1_000", ".inf", "7", ""]
)
def test_a_yaml_label_stays_what_was_written(folder, written):
    [entry] = entries_in(folder, f"kind: Node\nmetadata:\n  name: n1\n  labels:\n    key: {written}\n")
    assert entry.events[0]["data"]["labels"] == {"key": written}


def test_yaml_scalars_become_what_their_field_wants(folder):
    [entry] = entries_in(
        folder,
        """
- {type: check.reported, time: 2026-01-01T00:00:05Z,
   data: {workload: no, version: 1.10, check: 010, status: failed, sequence: 010}}
- kind: Node
  metadata: {name: 1e3, creationTimestamp: 2026-01-01T00:00:00Z}
  spec: {unschedulable: yes, taints: [{key: spot, value: true, effect: NoSchedule}]}
  status: {allocatable: {cpu: 0.50, memory: 1e9}, conditions: [{type: Ready, status: True}]}
- type: fleet.declared
  data:
    name: arena
    version: 2.0
    replicas: 3
    template:
      spec:
        hostNetwork: false
        containers: [{args: [--port, 7777], ports: [{containerPort: 7777}]}]
        volumes: [{secret: {defaultMode: 0440}}]
""",
    )
    check, found, fleet = (fact["data"] for fact in entry.events)
    assert [check[key] for key in ("workload", "version", "check", "sequence")] == ["no", "1.10", "010", 10]
    assert (found["name"], found["unschedulable"], found["ready"]) == ("1e3", True, True)
    assert (found["taints"], found["allocatable"]["cpu"]) == ([("spot", "true", "NoSchedule")], 500)
    assert fleet["version"] == "2.0"
    assert fleet["template"]["spec"] == {
        "hostNetwork": False,
        "containers": [{"args": ["--port", "7777"], "ports": [{"containerPort": 7777}]}],
        "volumes": [{"secret": {"defaultMode": 0o440}}],
    }


def test_yaml_anchors_and_merges_work(folder):
    content = """
kind: List
items:
- &base {kind: Node, metadata: {name: a}, status: {allocatable: {cpu: &cores 8}}}
- {metadata: {name: b, labels: {cores: *cores}}, <<: *base}
"""
    second = entries_in(folder, content)[0].events[1]["data"]
    assert (second["name"], second["labels"], second["allocatable"]["cpu"]) == ("b", {"cores": "8"}, 8000)


def test_a_yaml_alias_means_the_latest_anchor_of_its_name(folder):
    item = "- {{kind: Node, metadata: {{name: &n {}, labels: {{same: *n}}}}}}\n"
    [entry] = entries_in(folder, item.format("a") + item.format("b"))
    assert [fact["data"]["labels"] for fact in entry.events] == [{"same": "a"}, {"same": "b"}]


@pytest.mark.parametrize("layout", ["lines", "blank lines", "pretty", "array", "list", "watch", "yaml", "yaml list"])
def test_a_bad_value_is_named_by_the_line_of_its_object(folder, layout):
    bad = {"first": "HERE", **pod("b", "lots")}
    text = LAYOUTS[layout]([node("n1"), pod("a"), bad, pod("c")])
    marked = text[: text.index("HERE")].count("\n") + 1
    # Pretty JSON opens a line above its first key, and in sorted YAML apiVersion comes before it.
    line = marked if layout in ("lines", "blank lines", "watch") else marked - 1
    with pytest.raises(BadInput) as refused:
        entries_in(folder, text)
    field = "spec.containers[0].resources.requests.cpu"
    assert str(refused.value).startswith(f"{folder / 'events'}, line {line}: {field}: 'lots' is not a quantity")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))
GOOD = lines(observed(node("n1")))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (GOOD + lines(event("vm.stopped", {})), "line 2: data.uid: is required"),
        (GOOD + lines(event("vm.stoped", {})), "line 2: type: .* did you mean vm.stopped"),
        (GOOD + lines({"type": "clock.ticked", "time": "noon"}), "line 2: time: 'noon' is not a time"),
        (GOOD + "\n" + GOOD[:-20], "line 3: .* cut short"),
        (GOOD + '{"type":\n"clock.ticked",\n', "line 2: the JSON document that starts here is cut short"),
        (GOOD + '{"type":\n"a" "b"}', "line 3: is not valid JSON .* starts on line 2"),
        (GOOD + '{"type": NaN}', "line 2: is not valid JSON"),
        (GOOD + '{"type": "\\ud800"}', "line 2: is not valid JSON"),
        (GOOD + "Error from server (Forbidden)\n", "line 2: is not valid JSON"),
        (GOOD.encode() + b'{"type": "caf\xe9"}', "line 2: is not UTF-8"),
        (b"kind: Pod\nnote: caf\xe9\n", "line 2: is not UTF-8"),
        ("NAME   READY\nweb-1  1/1\n", "line 1: an event is an object"),
        ("kind: Pod\nmetadata: {name: a}\nkind: Pod\n", "line 3: the key 'kind' appears twice"),
        ("kind: List\nitems:\n- kind: pod\n", "line 3: kind: 'pod' is not a kind; did you mean Pod"),
        (lines({"type": "added", "object": pod("a")}), "line 1: type: 'added' is not one of a watch's: ADDED,"),
        (f"```json\n{GOOD}```\n", "line 1: is a Markdown code fence"),
        ("metadata: {name: a}\n", "line 1: kind: is required"),
        ("kind: Pod\nmetadata:\n\tname: a\n", "line 3: is not valid YAML"),
        ("kind: Pod\nmetadata:\n  name: {{ .Values.name }}\n", "line 3: .* never rendered"),
        ("kind: Pod\nmetadata: &loop\n  name: *loop\n", "line 3: the alias"),
        ("kind: Pod\n\x01", "line 2: holds a control character"),
        ("kind: Pod\nnote: ééééééé\x01\n\n\n", "line 2: holds a control character"),
        ("kind: Pod\nmetadata: {<<: text}\n", "line 2: <<: should be a mapping"),
        ("kind: &k Secret\n---\nkind: *k\n", "line 3: the alias 'k'"),
        (BOMB, "line 10: aliases expand to more than"),
        ("a: " + "[" * 100_000, "line 1: .*nest"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(1200)), "nested deeper than"),
        ("[" * 500 + "]" * 500, "line 1: nested deeper than"),
        ('{"a":' * 100_000, "line 1: is nested too deeply"),
        (gzip.compress(GOOD.encode() * 100)[:-30], "gzip data is damaged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "line" in value else "",
)
def test_a_bad_file_is_refused_with_its_cause(folder, content, said):
    with pytest.raises(BadInput, match=said):
        entries_in(folder, content)


def test_a_path_that_does_not_exist_is_refused(folder):
    with pytest.raises(BadInput, match="absent: No such file"):
        list(read_events(folder / "absent"))


@pytest.mark.parametrize(
    "content",
    [
        "placement:\n  strategy: pack\n  preemption: no\nrooms:\n  holdSeconds: 1.50\nlaunches:\n",
        json.dumps({"placement": {"strategy": "pack", "preemption": False}, "rooms": {"holdSeconds": 1.5}}).encode(
            "utf-16"
        ),
    ],
)
def test_a_policy_is_read_from_yaml_or_json(folder, content):
    policy = read_policy(saved(folder, content))
    assert (policy.placement.strategy, policy.placement.preemption, policy.rooms.hold_seconds) == ("pack", False, 1.5)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("rooms: {}\nplacement:\n  strategi: pack\n", "line 3: placement.strategi: is not a known field"),
        ('{\n"placement": {\n"preemption": true,\n"strategy": "tight"}}', "line 4: placement.strategy: should be"),
        ("# nothing\n", "holds no policy"),
        ("rooms: {}\n---\nrooms: {}\n", "line 3: starts a second document"),
    ],
)
def test_a_bad_policy_is_refused_with_its_line_and_field(folder, content, said):
    with pytest.raises(BadInput, match=said):
        read_policy(saved(folder, content))
