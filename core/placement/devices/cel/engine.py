"""Compiles and evaluates a selector with cel-expr-python."""

import re
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from deadreckon.core.placement.devices.cel.analysis import Analysis
from deadreckon.core.placement.devices.cel.functions import FUNCTIONS, SIGNATURE, quantity, semver
from deadreckon.core.placement.devices.cel.messages import POOL, message
from deadreckon.schemas.base import Json
from deadreckon.schemas.kinds.resource_slice import QUANTITY, VERSION

_STATUS = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$| \(in container ''\)")
_LONGEST_ERROR = 200


def _type(name: str) -> Any:
    return cel.Type("kubernetes.QuantityOrSemver") if name.istitle() else getattr(cel.Type, name.upper())


@cache
def _environment() -> Any:
    overloads: dict[str, list[Any]] = {}
    for signature, function in FUNCTIONS.items():
        match = SIGNATURE.fullmatch(signature)
        assert match
        receiver, name, parameters, result = match.groups()
        types = [_type(each) for each in (receiver, *parameters.split(",")) if each]
        overload = cel.Overload(signature, _type(result), types, is_member=bool(receiver), impl=function)
        overloads.setdefault(name, []).append(overload)
    return cel.NewEnv(
        POOL,
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _brief(error: object) -> str:
    return _STATUS.sub("", str(error).partition("\n")[0])[:_LONGEST_ERROR]


class Program:
    def __init__(self, expression: str) -> None:
        """Raises ValueError."""
        try:
            stored = any_pb2.Any.FromString(_environment().compile(expression).serialize())
            checked = message("Checked").FromString(stored.value)
            analysis = Analysis(checked.expr)
            stored.value = checked.SerializeToString()
            self._compiled = _environment().deserialize(stored.SerializeToString())
        except DecodeError:
            raise ValueError("it is nested too deeply") from None
        except RuntimeError as error:
            raise ValueError(_brief(error)) from None
        self.cost, self.reads = analysis.cost, analysis.reads

    def verdict(self, driver: str, attributes: Json, capacity: Json) -> bool | str:
        """A text is an error."""
        try:
            device = {
                "driver": driver,
                "attributes": _domains(driver, attributes),
                "capacity": _domains(driver, capacity),
            }
            result = self._compiled.eval(data={"device": device})
        except (RuntimeError, ValueError) as error:
            return _brief(error)
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        return _brief(result.value()) if result.type() == cel.Type.ERROR else "its result is no boolean"


def _domains(driver: str, stored: Json) -> dict[str, Json]:
    domains: dict[str, Json] = {}
    for qualified, value in stored.items():
        domain, _, name = qualified.rpartition("/")
        if isinstance(value, str):
            value = {QUANTITY: quantity, VERSION: semver}.get(value[0], str)(value[1:])
        domains.setdefault(domain or driver, {})[name] = value
    return domains
