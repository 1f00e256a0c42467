"""From one row of a catalogue to one type of a pool."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from deadreckon.schemas import names
from deadreckon.schemas.base import Json, quoted
from deadreckon.schemas.pools.catalogue_columns import ALIASES, LABEL_PREFIX, CatalogueColumns, plain
from deadreckon.schemas.pools.catalogue_rows import CatalogueRow
from deadreckon.schemas.quantity import thousandths

T = TypeVar("T")

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", re.ASCII)
_WITH_COMMA = re.compile(r"\d+,\d+", re.ASCII)
# Such as 1,930: a thousand and more, or almost two.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
# Such as 1,234.5 or 1.234,5.
_GROUPED = re.compile(r"(?P<whole>[0-9]{1,3}(?P<mark>[.,\s'])[0-9]{3})(?!(?P=mark))[.,](?P<fraction>[0-9]+)")
_CURRENCY = re.compile(r"[$€£]|\b(USD|EUR|GBP)\b")
_SEPARATORS = re.compile(r"[\s,;|]+")
_UNITS = {"cpum": "m", "mib": "Mi", "gib": "Gi"}
_ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"}
_CAPACITY_TYPES = {"ondemand": "on-demand", "spot": "spot", "reserved": "reserved"}
_AMD_GPUS = re.compile(r"radeon|instinct|mi\d", re.IGNORECASE)
# A type with this many CPUs, and less memory for each, has its CPUs in millicores.
_MANY_CPUS = 100_000
_LEAST_MEMORY_PER_CPU = 32 * 2**20


def has_decimal_commas(rows: Iterable[CatalogueRow], price_column: str) -> bool:
    prices = (_CURRENCY.sub("", row.cells.get(price_column, "")).strip() for row in rows)
    return any(_WITH_COMMA.fullmatch(each) and not _AMBIGUOUS.fullmatch(each) for each in prices)


def architecture(text: str) -> str:
    return _ARCHITECTURES.get(text.lower(), text.lower())


def capacity_type(text: str) -> str:
    return _CAPACITY_TYPES.get(plain(text), text)


class TypeReader:
    def __init__(self, columns: CatalogueColumns, gpu_resource: str | None, decimal_commas: bool) -> None:
        self._columns, self._gpu_resource, self._decimal_commas = columns, gpu_resource, decimal_commas

    def number(self, text: str) -> str:
        if grouped := _GROUPED.fullmatch(text):
            return f"{re.sub('[^0-9]', '', grouped['whole'])}.{grouped['fraction']}"
        if _WITH_COMMA.fullmatch(text):
            if not self._decimal_commas and _AMBIGUOUS.fullmatch(text):
                raise ValueError(
                    f"{quoted(text)} is ambiguous; write {text.replace(',', '')} or {text.replace(',', '.')}"
                )
            return text.replace(",", ".")
        if self._decimal_commas and _AMBIGUOUS.fullmatch(text):
            raise ValueError(f"{quoted(text)} is ambiguous among decimal commas; write it without a separator")
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"{quoted(text)} is not a number of zero or more")
        return text

    def amount(self, text: str) -> str:
        """A quantity, which may also be written as 7.5 GiB."""
        if found := re.fullmatch(r"([\d.,]+)\s*([KMGT]i)B?", text):
            return self.number(found[1]) + found[2]
        text = self.number(text) if "," in text else text
        thousandths(text)
        return text

    def measure(self, text: str) -> str:
        """An amount or a price, to compare."""
        return self.amount(_CURRENCY.sub("", text).strip())

    def _whole(self, text: str) -> str:
        if _AMBIGUOUS.fullmatch(text) or not float(self.number(text)).is_integer():
            raise ValueError(f"{quoted(text)} should be a whole number, without a separator")
        return str(int(float(self.number(text))))

    def _in_unit_of(self, column: str) -> Callable[[str], str]:
        unit = next((unit for ending, unit in _UNITS.items() if plain(column).endswith(ending)), "")
        if not unit:
            return self.amount
        return lambda text: (self.number(text) if unit == "Gi" else self._whole(text)) + unit

    def _read(self, row: CatalogueRow, meaning: str, convert: Callable[[str], T]) -> T | None:
        return read_cell(row, self._columns.by_meaning.get(meaning, ""), convert)

    def _required(self, row: CatalogueRow, meaning: str, convert: Callable[[str], T]) -> T:
        if meaning not in self._columns.by_meaning:
            raise row.fault(meaning, f"is required, in a column named one of {', '.join(sorted(ALIASES[meaning]))}")
        if (value := self._read(row, meaning, convert)) is None:
            raise row.fault(self._columns.by_meaning[meaning], "is required")
        return value

    def type_of(self, row: CatalogueRow) -> Json:
        kind = {
            "name": self._required(row, "name", _type_name),
            "price": self._required(row, "price", lambda text: float(self.number(_CURRENCY.sub("", text).strip()))),
            "allocatable": self._allocatable(row),
            "labels": self.labels_of(row) or None,
            "zones": self._read(row, "zones", _SEPARATORS.split),
            "capacityType": self._read(row, "capacityType", capacity_type),
        }
        for field, column in self._columns.fields.items():
            kind[field] = read_cell(row, column, (lambda text: int(self._whole(text))) if field == "maxNodes" else str)
        return {field: value for field, value in kind.items() if value is not None}

    def _allocatable(self, row: CatalogueRow) -> dict[str, str]:
        columns = self._columns.by_meaning
        cpu, memory = (self._required(row, each, self._in_unit_of(columns.get(each, ""))) for each in ("cpu", "memory"))
        if _NUMBER.fullmatch(memory) and float(memory) < 2**20:
            remedy = "give its unit, as in 8Gi, or name the column memory_gib or memory_mib"
            raise row.fault(columns["memory"], f"{memory} would be bytes; {remedy}")
        if thousandths(cpu) >= _MANY_CPUS and thousandths(memory) < thousandths(cpu) * _LEAST_MEMORY_PER_CPU:
            raise row.fault(columns["cpu"], f"{cpu} CPUs have {memory} of memory; check the units of both columns")
        amounts = {
            "cpu": cpu,
            "memory": memory,
            "pods": self._read(row, "pods", self._whole),
            "ephemeral-storage": self._read(row, "ephemeral-storage", self.amount),
        }
        extended = {self._gpu_resource_of(row): self._read(row, "gpus", self._whole)}
        extended |= {name: read_cell(row, column, self._resource) for name, column in self._columns.resources.items()}
        amounts |= {name: amount for name, amount in extended.items() if amount and thousandths(amount)}
        return {name: amount for name, amount in amounts.items() if amount is not None}

    def _resource(self, text: str) -> str:
        try:
            return self.amount(text)
        except ValueError as error:
            raise ValueError(f"{error}; if it is a label, start the column's name with {LABEL_PREFIX}") from None

    def _gpu_resource_of(self, row: CatalogueRow) -> str:
        model = next((cell for column, cell in row.cells.items() if plain(column) == "gpumodel"), "")
        return self._gpu_resource or ("amd.com/gpu" if _AMD_GPUS.match(model) else "nvidia.com/gpu")

    def labels_of(self, row: CatalogueRow) -> dict[str, str]:
        labels = {
            names.ARCHITECTURE: self._read(row, "arch", architecture),
            names.OPERATING_SYSTEM: self._read(row, "os", str.lower),
            **(self._read(row, "labels", _pairs) or {}),
            **{key: row.cells.get(column) or None for key, column in self._columns.labels.items()},
        }
        return {key: value for key, value in labels.items() if value is not None}


def read_cell(row: CatalogueRow, column: str, convert: Callable[[str], T]) -> T | None:
    """None if it is empty."""
    try:
        return convert(text) if (text := row.cells.get(column)) else None
    except ValueError as error:
        raise row.fault(column, str(error)) from None


def _type_name(text: str) -> str:
    if plain(text) in ("total", "totals", "grandtotal", "subtotal", "sum", "average"):
        raise ValueError(f"{quoted(text)} looks like a spreadsheet's sum, not a type; remove the row")
    return text


def _pairs(text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in _SEPARATORS.split(text) if each]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(f"{quoted(text)} should be like team=web;disk=ssd")
    return {key: value for key, _, value in pairs}
