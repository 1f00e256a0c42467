"""What every schema shares: the base model, the error for bad input, and time."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

Json = dict[str, Any]

Name = Annotated[str, Field(min_length=1, max_length=512)]
# May be empty. It becomes a part of a row's key.
Identifier = Annotated[str, Field(max_length=512)]


def _not_a_fraction(value: object) -> object:
    if isinstance(value, float):
        raise ValueError(f"{value} is a number, and as one 1.10 equals 1.1; put the version in quotes")
    return value


Version = Annotated[Name, BeforeValidator(_not_a_fraction)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]

# Times and durations are whole microseconds; a time counts from the Unix epoch.
SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC)


class BadInput(ValueError):
    """The sender's fault, never ours. `field` is a dotted path, or empty when the whole input is wrong."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem

    def within(self, parent: str) -> "BadInput":
        separator = "." if self.field and not self.field.startswith("[") else ""
        return BadInput(f"{parent}{separator}{self.field}", self.problem)


class Schema(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, coerce_numbers_to_str=True, defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


S = TypeVar("S", bound=BaseModel)


def validate(schema: type[S], value: object) -> S:
    """Validate `value`, reading a null as an absent field, as Kubernetes does."""
    try:
        return schema.model_validate(value)
    except ValidationError:
        pass
    try:
        return schema.model_validate(without_nulls(value))
    except ValidationError as error:
        raise first_problem(error) from None


def without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


_PLAINER = {
    "model_type": "should be an object",
    "dict_type": "should be an object",
    "tuple_type": "should be a list",
    "missing": "is required",
    "extra_forbidden": "is not a known field",
}


def first_problem(error: ValidationError) -> BadInput:
    first = error.errors(include_url=False)[0]
    problem = _PLAINER.get(first["type"]) or first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if first["type"] not in ("value_error", "extra_forbidden") and isinstance(first["input"], str | int | float):
        problem += f", not {quoted(first['input'])}"
    return BadInput(field_path(first["loc"]), problem)


def field_path(parts: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{_one_line(part)}" for part in parts).lstrip(".")


def _one_line(text: str) -> str:
    return text if text.isprintable() and len(text) < 320 else quoted(text)


def quoted(value: object) -> str:
    """A user's value, safe and short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 64 else f"{text[:60]}..."


def parse_time(text: object) -> int:
    """Read an RFC 3339 time. One without a zone is UTC."""
    try:
        moment = text if isinstance(text, datetime) else datetime.fromisoformat(str(text).strip().upper())
    except ValueError:
        moment = None
    if moment and moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    if moment is None or not isinstance(text, str | datetime) or not _EPOCH <= moment < _END_OF_TIME:
        raise BadInput("", f"{quoted(text)} is not a time such as 2026-01-01T00:00:00Z")
    return (moment - _EPOCH) // timedelta.resolution


def format_time(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time)).isoformat().replace("+00:00", "Z")


def compact(encoded: bytes) -> bytes:
    """For orjson's result, if many are kept at once: each holds on to a buffer of 4 KiB, however short it is."""
    return bytes(memoryview(encoded))
