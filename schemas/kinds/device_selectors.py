"""What classes and claims have in common: selectors of devices, and configuration for their drivers."""

from typing import Annotated, Any

import orjson
from pydantic import AfterValidator

from deadreckon.schemas.base import Schema

RESOURCE_API = ("resource.k8s.io/v1",)


def _storable(parameters: Any) -> Any:
    try:
        orjson.dumps(parameters)
    except orjson.JSONEncodeError as error:
        raise ValueError(f"cannot be stored: {error}") from None
    return parameters


class CelSelector(Schema):
    expression: str


class DeviceSelector(Schema):
    cel: CelSelector


class OpaqueConfig(Schema):
    driver: str
    parameters: Annotated[Any, AfterValidator(_storable)]

    def as_text(self) -> str:
        """As JSON, since a row does not keep the order of keys."""
        return orjson.dumps(
            {"driver": self.driver, "parameters": self.parameters}, option=orjson.OPT_SORT_KEYS
        ).decode()


def expressions_of(selectors: tuple[DeviceSelector, ...]) -> list[str]:
    return [selector.cel.expression for selector in selectors]
