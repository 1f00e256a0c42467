"""The docs' commands and manifests are valid, and the guides' examples that need no server do what they say."""

import json
import re
import shlex

import jsonschema
import pytest
import typer
import yaml

from deadreckon import api
from deadreckon.console.cli.main import load_command
from deadreckon.schemas.base import validate
from deadreckon.schemas.intake import admit, unwrap
from deadreckon.schemas.policy import Policy
from tests.docs.pages import DOCS, PAGES, blocks
from tests.support import manifests
from tests.support.kubernetes import fleet_crd, pool_crd
from tests.support.programs import deadreckon

GUIDES = DOCS / "guides"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")


def written_in(page, *languages):
    return [text for language, text in blocks(page) if language in languages]


def commands_in(script):
    """The arguments of each `deadreckon` that starts a line or follows a pipe."""
    for found in re.findall(r"(?:^|^\$ |\| |&& )deadreckon (.*)", script.replace("\\\n", " "), re.MULTILINE):
        yield shlex.split(re.split(r" [|>&]", found)[0], comments=True)


def parse(words):
    """Raises for a command or an option that does not exist, and runs nothing."""
    command, words = load_command(words[0]), words[1:]
    while words and words[0] in getattr(command, "commands", ()):
        command, words = command.commands[words[0]], words[1:]
    _, left, _ = command.make_parser(typer.Context(command)).parse_args(list(words))
    assert left == []


@each_page
def test_every_command_and_option_exists(page):
    for script in written_in(page, "sh"):
        for words in commands_in(script):
            parse([word for word in words if word != "..."])


@pytest.mark.parametrize("words", [["whyy"], ["why", "pod/a", "--borker", "b"], ["policy", "aply"]])
def test_a_mistyped_command_would_be_noticed(words):
    with pytest.raises(Exception, match=r"whyy|borker|aply"):
        parse(words)


def pruned(value, schema):
    """The fields that the API server would drop."""
    if isinstance(value, list):
        return [name for each in value for name in pruned(each, schema.get("items", {}))]
    if not isinstance(value, dict) or "properties" not in schema or schema.get("x-kubernetes-preserve-unknown-fields"):
        return []
    known = schema["properties"]
    return [name for key, each in value.items() for name in (pruned(each, known[key]) if key in known else [key])]


@pytest.fixture(scope="module")
def spec_schemas():
    specs = (fleet_crd()["spec"], pool_crd()["spec"])
    return {s["names"]["kind"]: s["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] for s in specs}


@each_page
def test_every_fleet_pool_and_policy_is_accepted(page, spec_schemas):
    for document in (each for text in written_in(page, "yaml") for each in yaml.safe_load_all(text)):
        if schema := spec_schemas.get(document.get("kind")):
            jsonschema.Draft4Validator(schema).validate(document["spec"])
            assert pruned(document["spec"], schema) == []
            (event,) = unwrap(document)
            assert admit(event).fact["type"] in ("fleet.declared", "pool.declared")
        elif document.keys() & Policy.model_fields.keys():
            validate(Policy, document)


@pytest.fixture
def dump(tmp_path, monkeypatch):
    """Two large nodes with a small pod on each, as cluster.json in the working folder."""
    monkeypatch.chdir(tmp_path)
    labels = {"node.kubernetes.io/instance-type": "large", "topology.kubernetes.io/zone": "us-east-1a"}
    nodes = [manifests.node(f"node-{n}", "8", labels=labels) for n in (1, 2)]
    pods = [manifests.pod(f"web-{n}", nodeName=f"node-{n}") for n in (1, 2)]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web", "uid": "web", "controller": True}]
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps([*nodes, *pods, manifests.pod("too-big", "64")]))
    return path


def test_the_cost_guide_prices_a_dump(dump):
    dump.write_text(json.dumps(json.loads(dump.read_text())[:-1]))
    dump.with_name("prices.csv").write_text("name,price,cpu,memory\nsmall,0.1,2,8Gi\nlarge,0.4,8,32Gi\n")
    new, whatif, savings = commands_in(written_in(GUIDES / "node-cost.md", "sh")[0])
    dump.with_name("general.yaml").write_text(deadreckon(*new).stdout)
    assert "0.10 an hour in place of 0.80" in deadreckon(*whatif).stdout
    assert "would remove 1 " in deadreckon(*savings).stdout


def test_the_gpu_guides_pool_buys_a_node_for_each_worker(dump):
    job, _, pool = (list(yaml.safe_load_all(text)) for text in written_in(GUIDES / "gpu-gangs.md", "yaml"))
    history = api.load(dump)
    assert not history.whatif(add=job)["added"]["fits"]
    (workload,) = history.whatif(add=job + pool)["added"]["workloads"]
    assert list(workload["nodes"].values()) == [1, 1, 1, 1]


def test_the_python_guides_script_runs(dump, capsys):
    dump.rename("demo.jsonl")
    (script,) = written_in(GUIDES / "python.md", "python")
    exec(script, {})
    assert "Insufficient cpu" in capsys.readouterr().out
