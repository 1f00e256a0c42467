"""`deadreckon pool`: NodePool manifests from a catalogue."""

import re
import sys
from collections.abc import Iterable
from typing import Annotated

import orjson
import typer

from deadreckon.console.importing.fields import without_empty
from deadreckon.console.importing.machine_deployments import MACHINE_DEPLOYMENT, pool_of_deployments
from deadreckon.console.importing.output import as_yaml
from deadreckon.console.importing.pool_manifests import ExpandedPool, expand, notes_on_size
from deadreckon.console.importing.sources import objects_in
from deadreckon.history.catalogues import read_catalogue
from deadreckon.history.notes import SourceNotes
from deadreckon.schemas.base import BadInput, Json, quoted
from deadreckon.schemas.pools.declaration import POOL_KIND
from deadreckon.schemas.pools.objects import POOL_API_VERSION

command = typer.Typer(help="Make and check NodePool manifests.", no_args_is_help=True, rich_markup_mode=None)

_OPERATORS = {"!=": "NotIn", ">=": "Gte", "<=": "Lte", "==": "In", "=": "In", ">": "Gt", "<": "Lt"}
_CONDITION = re.compile(rf"([^!<>=]+)({'|'.join(_OPERATORS)})(.+)")
_CATALOGUE = "Types and their prices, as CSV or JSON; - is standard input."

AsEvent = Annotated[bool, typer.Option("--event", help="Print `pool.declared`, for `send` or `replay`.")]


@command.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    catalogue: Annotated[str, typer.Option(metavar="FILE", help=_CATALOGUE)],
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="On a column or label: category=c,m,r, 'name!=*.metal*', 'vcpu<=32'."),
    ] = None,
    zone: Annotated[list[str] | None, typer.Option(metavar="ZONE,...", help="By default, the catalogue's.")] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="KEY=AMOUNT", help="Such as nodes=50, price=20 or cpu=1000.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For all of its nodes.")] = None,
    taint: Annotated[list[str] | None, typer.Option(metavar="KEY[=VALUE]:EFFECT", help="For all of its nodes.")] = None,
    gpu_resource: Annotated[str, typer.Option(metavar="NAME", help="What the column gpus counts.")] = "",
    config_map: Annotated[
        str, typer.Option(metavar="NAMESPACE/NAME", help="Name this ConfigMap as the catalogue, and list no types.")
    ] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="A pool that only says what it would buy.")] = False,
    event: AsEvent = False,
) -> None:
    """Print a NodePool with the types of a catalogue."""
    chosen = without_empty({"requirements": list(map(_requirement, where or ())), "gpuResource": gpu_resource})
    if config_map:
        if event or not re.fullmatch("[^/]+/[^/]+", config_map):
            raise BadInput("--config-map", "takes NAMESPACE/NAME, and does not go with --event")
        chosen = {"configMap": dict(zip(("namespace", "name"), config_map.split("/"), strict=True)), **chosen}
    spec = {
        "zones": [each.strip() for zones in zone or () for each in zones.split(",")],
        "limits": {key: _limit(key, amount) for key, amount in _pairs("--limit", limit).items()},
        "labels": _pairs("--label", label),
        "taints": list(map(_taint, taint or ())),
        "dryRun": dry_run or None,
        "catalogue": chosen,
    }
    manifest = {"apiVersion": POOL_API_VERSION, "kind": POOL_KIND, "metadata": {"name": name}}
    whole: Json = {**manifest, "spec": without_empty(spec)}
    pool = expand(whole, read_catalogue(catalogue))
    _print([pool._replace(manifest=whole) if config_map else pool], event)


@command.command("expand")
def expand_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="NodePool manifests; - is standard input.")],
    catalogue: Annotated[
        str, typer.Option(metavar="FILE", help=f"{_CATALOGUE} It takes the place of a pool's own.")
    ] = "",
    event: AsEvent = False,
) -> None:
    """Check NodePools, and print each with the types that it chooses from its catalogue."""
    given, notes, pools = read_catalogue(catalogue) if catalogue else None, SourceNotes(), []
    for found in objects_in(files, notes):
        if found.kind != f"{POOL_KIND}.deadreckon.io":
            notes.skipped(quoted(found.kind))
            continue
        try:
            pools.append(expand(found.fields.rest(), given))
        except BadInput as error:
            raise found.fields.source.fault(_steps(error.field), error) from None
    for sentence in notes.sentences():
        print(sentence, file=sys.stderr)
    if not pools:
        raise BadInput("", f"there is no NodePool of {POOL_API_VERSION} in the input; `import` converts Karpenter's")
    _print(pools, event)


@command.command("cluster-api")
def from_cluster_api(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="MachineDeployments; - is standard input.")],
    catalogue: Annotated[str, typer.Option(metavar="FILE", help=_CATALOGUE)],
    event: AsEvent = False,
) -> None:
    """Print a NodePool with what the MachineDeployments that are labelled for it sell."""
    found = [each.fields.rest() for each in objects_in(files, SourceNotes()) if each.kind == MACHINE_DEPLOYMENT]
    _print([pool_of_deployments(name, found, read_catalogue(catalogue))], event)


def _print(pools: list[ExpandedPool], as_event: bool) -> None:
    for pool in pools:
        declared = pool.event["data"]
        count = len({kind["name"] for kind in declared["types"]})
        notes = pool.notes + ([] if as_event else notes_on_size(pool.manifest))
        print(f"{declared['name']}: {count:,} type{'' if count == 1 else 's'}.", *notes, file=sys.stderr)
    lines = (f"{orjson.dumps(pool.event).decode()}\n" for pool in pools)
    sys.stdout.write("".join(lines) if as_event else as_yaml(pool.manifest for pool in pools))


def _steps(field: str) -> tuple[str | int, ...]:
    return tuple(int(index) if index else key for index, key in re.findall(r"\[(\d+)\]|([^.\[]+)", field))


def _requirement(text: str) -> Json:
    if not (found := _CONDITION.fullmatch(text)):
        raise BadInput("--where", f"should be like arch=amd64, category!=t,a or 'vcpu<=32', not {quoted(text)}")
    values = [each.strip() for each in found[3].split(",")]
    return {"key": found[1].strip(), "operator": _OPERATORS[found[2]], "values": values}


def _pairs(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise BadInput(flag, f"should be KEY=VALUE, not {quoted(text)}")
    return dict(text.split("=", 1) for text in texts or ())


def _limit(key: str, amount: str) -> object:
    """The API server takes these two only as numbers."""
    try:
        return int(amount) if key == "nodes" else float(amount) if key == "price" else amount
    except ValueError:
        raise BadInput("--limit", f"{key} should be a number, not {quoted(amount)}") from None


def _taint(text: str) -> Json:
    if not (found := re.fullmatch("([^=:]+)(?:=([^:]*))?:(.+)", text)):
        raise BadInput("--taint", f"should be like dedicated=gpu:NoSchedule, not {quoted(text)}")
    return without_empty({"key": found[1], "value": found[2], "effect": found[3]})
