"""Manifests as YAML that kubectl reads back as the same values."""

import re
from collections.abc import Iterable

import yaml

from deadreckon.schemas.base import Json


class _ManifestDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# Go's YAML takes more plain words for numbers and booleans than PyYAML does, such as 1e3, 0o17 and y. These get quotes.
_ManifestDumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[yYnN]$|[-+]?(0[xXoObB][0-9a-fA-F_]+|[0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?)$"),
    list("yYnN-+.0123456789"),
)


def as_yaml(manifests: Iterable[Json]) -> str:
    return yaml.dump_all(manifests, Dumper=_ManifestDumper, sort_keys=False, explicit_start=True, width=2**30)
