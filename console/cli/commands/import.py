"""`deadreckon import`: Agones' and Maestro's manifests as Fleets, and Karpenter's NodePools as ours."""

import sys
from typing import Annotated

import typer

from deadreckon.console.importing.conversion import import_manifests
from deadreckon.console.importing.output import as_yaml
from deadreckon.history.catalogues import read_catalogue
from deadreckon.schemas.base import BadInput, quoted, validate
from deadreckon.schemas.fleet_ports import PortRange

_INCOMPLETE = 1


def command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="YAML or JSON files, or folders; - is standard input.")
    ],
    port_range: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=START-END", help="A port range of your Agones, such as default=7000-8000."),
    ] = None,
    catalogue: Annotated[str, typer.Option(metavar="FILE", help="Types and prices, for Karpenter's NodePools.")] = "",
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if anything is not carried over.")] = False,
) -> None:
    """Print Agones Fleets and FleetAutoscalers, and Maestro schedulers, as Fleets; and Karpenter's NodePools as ours.

    Each field that is not carried over is named on standard error. Nothing is printed unless every one is valid.
    """
    ranges = dict(map(_named_range, port_range or ()))
    manifests, remarks = import_manifests(files, ranges, read_catalogue(catalogue) if catalogue else None)
    for remark in remarks:
        print(remark, file=sys.stderr)
    if not manifests:
        raise BadInput(
            "", "there is no Agones Fleet or Maestro scheduler in the input, nor a Karpenter NodePool to convert"
        )
    sys.stdout.write(as_yaml(manifests))
    if strict and any(remark.is_loss for remark in remarks):
        raise typer.Exit(_INCOMPLETE)


def _named_range(text: str) -> tuple[str, PortRange]:
    name, _, numbers = text.partition("=")
    try:
        return name, validate(PortRange, numbers)
    except BadInput:
        raise BadInput("--port-range", f"should be like default=7000-8000, not {quoted(text)}") from None
