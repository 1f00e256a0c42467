"""Protobuf messages: the parts of CEL's syntax tree that we read, and the values that Kubernetes adds to CEL."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int": _FIELD.TYPE_INT64, "bool": _FIELD.TYPE_BOOL, "str": _FIELD.TYPE_STRING, "bytes": _FIELD.TYPE_BYTES}

# message: {number: "name type"}, numbered as in cel/expr/syntax.proto. A star repeats. Other fields survive unread.
_MESSAGES = {
    "Checked": {4: "expr Expr"},
    "Expr": {
        2: "id int",
        3: "constant Constant",
        4: "ident Ident",
        5: "select Select",
        6: "call Call",
        7: "list List",
        8: "struct Struct",
        9: "loop Loop",
    },
    "Constant": {3: "integer int", 6: "text str", 7: "data bytes"},
    "Ident": {1: "name str"},
    "Select": {1: "operand Expr", 2: "field str", 3: "test_only bool"},
    "Call": {1: "target Expr", 2: "function str", 3: "args *Expr"},
    "List": {1: "elements *Expr"},
    "Struct": {2: "entries *Entry"},
    "Entry": {3: "key Expr", 4: "value Expr"},
    "Loop": {
        1: "item str",
        2: "range Expr",
        3: "accumulator str",
        4: "initial Expr",
        5: "condition Expr",
        6: "step Expr",
        7: "result Expr",
    },
    # One type for both, since the library cannot overload a function by types of message. Each value has one
    # spelling, so that `==` is right.
    "QuantityOrSemver": {1: "billionths str", 2: "version str"},
}


def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="selectors.proto", package="kubernetes")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declared in fields.items():
            field_name, kind = declared.split()
            label = _FIELD.LABEL_REPEATED if kind.startswith("*") else _FIELD.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            field.type = _SCALARS.get(kind, _FIELD.TYPE_MESSAGE)
            if kind not in _SCALARS:
                field.type_name = f".kubernetes.{kind.lstrip('*')}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


POOL = _pool()


def message(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"kubernetes.{name}"))
