"""Protobuf classes from a table of each message's fields by number, so that no generated code is kept."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, field_mask_pb2, message_factory, wrappers_pb2

_SCALARS = {"string": 9, "int64": 3, "int32": 5, "bool": 8}
_OPTIONAL, _REPEATED = 1, 3


def _add_field(message: Any, number: int, declaration: str) -> None:
    """`declaration` is "[repeated | map] TYPE NAME". A map's keys are strings."""
    *form, kind, name = declaration.split()
    if form == ["map"]:
        entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        _add_field(entry, 1, "string key")
        _add_field(entry, 2, f"{kind} value")
        kind = f"{message.name}.{entry.name}"
    typed = {"type": _SCALARS[kind]} if kind in _SCALARS else {"type": 11, "type_name": kind}
    message.field.add(name=name, number=number, label=_REPEATED if form else _OPTIONAL, **typed)


def message_classes(protocol: str, messages: dict[str, dict[int, str]]) -> dict[str, Any]:
    imports = [field_mask_pb2.DESCRIPTOR.name, wrappers_pb2.DESCRIPTOR.name]
    file = descriptor_pb2.FileDescriptorProto(
        name=f"deadreckon/{protocol}.proto", package=f"deadreckon.{protocol}", syntax="proto3", dependency=imports
    )
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            _add_field(message, number, declaration)
    declared = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(each) for name, each in declared.message_types_by_name.items()}
