"""A catalogue of types, and a pool's choice among them."""

import operator
from collections.abc import Callable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from deadreckon.schemas import names
from deadreckon.schemas.base import BadInput, Json, Name, quoted
from deadreckon.schemas.declarations import PolicySection
from deadreckon.schemas.pools.catalogue_columns import ALIASES, CatalogueColumns, plain
from deadreckon.schemas.pools.catalogue_rows import CatalogueRow, table_in
from deadreckon.schemas.pools.catalogue_types import TypeReader, capacity_type, has_decimal_commas
from deadreckon.schemas.pools.syntax import LabelKey, ResourceName
from deadreckon.schemas.quantity import thousandths

_COMPARISONS = {"Gt": operator.gt, "Gte": operator.ge, "Lt": operator.lt, "Lte": operator.le}
_IMPLIED = {names.ARCHITECTURE: "amd64", names.OPERATING_SYSTEM: "linux", names.CAPACITY_TYPE: "on-demand"}
_LABEL_OF = {"arch": names.ARCHITECTURE, "os": names.OPERATING_SYSTEM, "capacityType": names.CAPACITY_TYPE}
_MOST_NAMED = 20


class TypeRequirement(PolicySection):
    key: Name = Field(description="A column, or a label of the types.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Gte", "Lt", "Lte"]
    values: tuple[Name, ...] = Field((), max_length=2000, description="For In and NotIn, * stands for any text.")

    @model_validator(mode="after")
    def _has_its_values(self) -> Self:
        if self.operator in _COMPARISONS:
            if len(self.values) != 1:
                raise ValueError(f"{self.operator} takes one value")
            thousandths(self.values[0])
        elif bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} takes no values" if self.values else f"{self.operator} needs values")
        return self


class CatalogueConfigMap(PolicySection):
    namespace: Name = Field(description="The chart lets deadreckon read those of its own namespace.")
    name: Name
    key: Name | None = Field(None, description="Needed if it has several.")


class Catalogue(PolicySection):
    """Types from CSV or JSON, beside those in `types`."""

    text: str | None = Field(None, description="The catalogue itself.")
    config_map: CatalogueConfigMap | None = Field(None, description="Or where it is. A change is read within 30 s.")
    requirements: tuple[TypeRequirement, ...] = Field((), max_length=64, description="A type must meet them all.")
    label_columns: dict[str, LabelKey] = Field({}, max_length=32, description="The label that each column becomes.")
    gpu_resource: ResourceName | None = Field(None, description="What `gpus` counts; else nvidia.com/gpu.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.text is not None and self.config_map:
            raise ValueError("takes text or configMap, not both")
        return self


class ChosenTypes(NamedTuple):
    types: list[Json]
    # Each type's.
    rows: list[CatalogueRow]
    # The pool's; the catalogue's, if the pool states none.
    zones: list[str]
    notes: list[str]


def choose_types(text: str, catalogue: Catalogue, zones: list[str]) -> ChosenTypes:
    """Raises CatalogueFault for the text, and any other BadInput for a field of `catalogue`."""
    table = table_in(text)
    spelt = list(dict.fromkeys(column for row in table.rows for column in row.cells))
    columns = CatalogueColumns.among(spelt)
    for name, label in catalogue.label_columns.items():
        if not (column := _column_named(name, spelt)):
            raise BadInput("labelColumns", _unknown(name, "column", spelt))
        columns.labels[label] = column
    if catalogue.gpu_resource and "gpus" not in columns.by_meaning:
        raise BadInput("gpuResource", "the catalogue has no column gpus")
    reader = TypeReader(
        columns, catalogue.gpu_resource, has_decimal_commas(table.rows, columns.by_meaning.get("price", ""))
    )
    rows, used = table.rows, columns.used()
    for index, requirement in enumerate(catalogue.requirements):
        try:
            column, value_of = _subject_of(requirement.key, table.rows, spelt, columns, reader)
        except ValueError as error:
            raise error if isinstance(error, BadInput) else BadInput(f"requirements[{index}].key", str(error)) from None
        used.add(column)
        if not (met := [row for row in rows if _meets(requirement, value_of(row), row, reader)]):
            values = _some(sorted({value_of(row) for row in rows} - {""})) or "nothing"
            raise BadInput(
                f"requirements[{index}]", f"leaves no type; for {requirement.key}, those before it have {values}"
            )
        rows = met
    chosen = _in_zones([(row, reader.type_of(row)) for row in rows], zones, table.zones)
    if unused := [*(column for column in spelt if column not in used), *table.unread]:
        chosen.notes.append(f"The catalogue's columns that are not used: {_some(unused)}.")
    priced = [kind for kind in chosen.types if kind.get("capacityType") != "reserved"]
    if free := list(dict.fromkeys(kind["name"] for kind in priced if not kind["price"])):
        chosen.notes.append(f"These types have a price of 0, so they are bought before any other: {_some(free)}.")
    if plain(cpu := columns.by_meaning["cpu"]).startswith("vcpu"):
        chosen.notes.append(f"The column {cpu} is taken as allocatable, though a kubelet usually reserves some of it.")
    return chosen


def _in_zones(read: list[tuple[CatalogueRow, Json]], of_pool: list[str], of_catalogue: list[str]) -> ChosenTypes:
    sold_in = list(dict.fromkeys([*of_catalogue, *(zone for _, kind in read for zone in kind.get("zones", ()))]))
    chosen = ChosenTypes([], [], of_pool or sold_in, [])
    for row, kind in read:
        if "zones" in kind:
            kind["zones"] = [zone for zone in kind["zones"] if zone in chosen.zones]
        if kind.get("zones") != []:
            chosen.types.append(kind)
            chosen.rows.append(row)
    if not chosen.types:
        raise BadInput("", f"has no type in the pool's zones; it has {_some(sold_in)}")
    if sold_in and (unknown := [zone for zone in of_pool if zone not in sold_in]):
        chosen.notes.append(f"The catalogue names the zones {_some(sold_in)}, but not {_some(unknown)}.")
    return chosen


def _subject_of(
    key: str, rows: list[CatalogueRow], spelt: list[str], columns: CatalogueColumns, reader: TypeReader
) -> tuple[str, Callable[[CatalogueRow], str]]:
    """The column that a requirement reads, if it reads one, and each row's value."""
    meaning = next((meaning for meaning, aliases in ALIASES.items() if plain(key) in map(plain, aliases)), "")
    label, column = _LABEL_OF.get(meaning, key), _column_named(key, spelt)
    if meaning == "zones":
        raise ValueError("choose zones with the pool's `zones`")
    if label == names.CAPACITY_TYPE:
        return "", lambda row: capacity_type(row.cells.get(columns.by_meaning.get(meaning, ""), "")) or _IMPLIED[label]
    # `name` and `price` are whichever columns have them, but one amount's unit is not another's.
    column = column or (columns.by_meaning.get(meaning, "") if meaning not in ("cpu", "memory") else "")
    if column and label not in _IMPLIED:
        return column, lambda row: row.cells.get(column, "")
    if label in _IMPLIED or label in columns.labels or any(label in reader.labels_of(row) for row in rows):
        return "", lambda row: reader.labels_of(row).get(label, _IMPLIED.get(label, ""))
    raise ValueError(_unknown(key, "column or label", spelt))


def _meets(requirement: TypeRequirement, value: str, row: CatalogueRow, reader: TypeReader) -> bool:
    if compare := _COMPARISONS.get(requirement.operator):
        try:
            return bool(value) and compare(_exactly(reader.measure(value)), _exactly(requirement.values[0]))
        except ValueError as error:
            raise row.fault(requirement.key, f"{error}, so {requirement.operator} cannot compare it") from None
    values = requirement.values
    matches = bool(value) and (not values or any(value == v or ("*" in v and fnmatchcase(value, v)) for v in values))
    return matches == (requirement.operator in ("In", "Exists"))


def _exactly(amount: str) -> float:
    """A price has finer steps than a quantity."""
    return float(amount) if amount.replace(".", "", 1).isdigit() else thousandths(amount) / 1000


def _column_named(name: str, spelt: list[str]) -> str:
    return next((column for column in spelt if plain(column) == plain(name)), "")


def _unknown(name: str, what: str, spelt: list[str]) -> str:
    similar = get_close_matches(name[:64], spelt[:200], n=1)
    remedy = f"did you mean {_some(similar)}?" if similar else f"it has {_some(spelt)}"
    return f"the catalogue has no {what} {quoted(name)}; {remedy}"


def _some(texts: list[str]) -> str:
    named = ", ".join(
        each if each.isprintable() and len(each) < 40 else quoted(each)[:40] for each in texts[:_MOST_NAMED]
    )
    return named + (f" and {len(texts) - _MOST_NAMED} more" if len(texts) > _MOST_NAMED else "")
