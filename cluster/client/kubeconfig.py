"""Kubeconfig files, read and merged as kubectl does it.

A file holds secrets, so no message quotes a value from it other than a name or a path.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from deadreckon.schemas.base import BadInput, quoted


def _beside_its_file(name: str, info: ValidationInfo) -> str:
    return os.path.normpath(os.path.join(info.context or "", name)) if name else ""


def _program(name: str, info: ValidationInfo) -> str:
    """A bare name is looked up on PATH."""
    return _beside_its_file(name, info) if os.sep in name else name


_FileName = Annotated[str, AfterValidator(_beside_its_file)]


class _Fields(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), extra="allow", frozen=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


class _Extension(_Fields):
    name: str = ""
    extension: Any = None


class ClusterEntry(_Fields):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: _FileName = ""
    certificate_authority_data: Base64Bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class _Variable(_Fields):
    name: str = Field(min_length=1)
    value: str = ""


class ExecEntry(_Fields):
    model_config = ConfigDict(alias_generator=to_camel)

    command: Annotated[str, Field(min_length=1), AfterValidator(_program)]
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] = ""


class ProviderEntry(_Fields):
    name: str
    config: dict[str, str] = {}


class UserEntry(_Fields):
    client_certificate: _FileName = ""
    client_certificate_data: Base64Bytes = b""
    client_key: _FileName = ""
    client_key_data: Base64Bytes = b""
    token: str = ""
    token_file: _FileName = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: ProviderEntry | None = None
    exec: ExecEntry | None = None
    extensions: tuple[_Extension, ...] = ()


class _ContextEntry(_Fields):
    cluster: str
    user: str = ""
    namespace: str = ""
    extensions: tuple[_Extension, ...] = ()


class _Named(_Fields):
    name: str = ""


class _Document(_Fields):
    kind: Literal["Config", ""] = ""
    current_context: str = ""
    clusters: tuple[_Named, ...] = ()
    users: tuple[_Named, ...] = ()
    contexts: tuple[_Named, ...] = ()


@dataclass(frozen=True)
class ChosenContext:
    name: str
    cluster: ClusterEntry
    user: UserEntry
    namespace: str = ""
    user_name: str = ""
    # The file that defines the user.
    user_file: Path | None = None
    # Fields that mean nothing to kubectl either.
    unknown_fields: tuple[str, ...] = ()


class _KubeconfigLoader(yaml.SafeLoader):
    """To kubectl a date is a string."""


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)

F = TypeVar("F", bound=_Fields)


def read_file(name: str) -> bytes:
    try:
        content = Path(name).read_bytes() if name else b""
    except OSError as error:
        raise BadInput("", f"{name}: {error.strerror}") from None
    if name and not content.strip():
        raise BadInput("", f"{name} is empty")
    return content


def read_document(path: Path) -> Any:
    try:
        return next(yaml.load_all(path.read_bytes(), _KubeconfigLoader), None) or {}
    except OSError as error:
        raise BadInput("", f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput("", f"{path}: {f'line {mark.line + 1}' if mark else 'it'} is not valid YAML") from None


def choose_context(paths: Sequence[Path], name: str | None) -> ChosenContext:
    """Of several files, the first to set `current-context` or to define a name wins, with its whole entry."""
    files = {path: _parse(_Document, read_document(path), path, str(path)) for path in paths if path.exists()}
    if not files:
        raise BadInput("", "no such file; name one with --kubeconfig")
    name = name or next((each.current_context for each in files.values() if each.current_context), "")
    if not name:
        if not any(each.contexts for each in files.values()):
            raise BadInput("", "is not a kubeconfig: it has no contexts")
        raise BadInput("", "`current-context` is missing; name a context with --context")
    context, _ = _find(files, "context", name, _ContextEntry)
    cluster, _ = _find(files, "cluster", context.cluster, ClusterEntry)
    user, user_file = UserEntry(), None
    # Without TLS no credential is sent, so kubectl does not miss the user.
    if context.user and (not cluster.server.startswith("http://") or context.user in _entries(files, "user")):
        user, user_file = _find(files, "user", context.user, UserEntry)
    if conflict := next(_conflicts(cluster, user), None):
        raise BadInput("", f"context {quoted(name)}: {conflict}")
    parts = (context, cluster, user, user.exec)
    unknown = tuple(field for part in parts if part for field in part.model_extra or ())
    return ChosenContext(name, cluster, user, context.namespace, context.user, user_file, unknown)


def _entries(files: dict[Path, _Document], kind: str) -> dict[str, tuple[Any, Path]]:
    merged: dict[str, tuple[Any, Path]] = {}
    for path, document in files.items():
        own: dict[str, tuple[Any, Path]] = {}
        for entry in getattr(document, f"{kind}s"):
            if entry.name in own:
                raise BadInput("", f"{path} has two {kind}s named {quoted(entry.name)}")
            own[entry.name] = (entry.model_extra.get(kind), path)
        merged = own | merged
    return merged


def _find(files: dict[Path, _Document], kind: str, name: str, schema: type[F]) -> tuple[F, Path]:
    if (found := _entries(files, kind).get(name)) is None:
        raise BadInput("", f"has no {kind} named {quoted(name)}")
    fields, path = found
    if fields is None:
        raise BadInput("", f"{kind} {quoted(name)}: `{kind}` is missing")
    return _parse(schema, fields, path, f"{kind} {quoted(name)}"), path


def _parse(schema: type[F], fields: object, path: Path, subject: str) -> F:
    try:
        return schema.model_validate(fields, context=str(path.absolute().parent))
    except ValidationError as error:
        first = error.errors()[0]
    if not first["loc"]:
        raise BadInput("", f"{subject} is not {'a kubeconfig' if schema is _Document else 'an object'}")
    problem = "is missing" if first["type"] == "missing" else "is not valid"
    raise BadInput("", f"{subject}: `{'.'.join(map(str, first['loc']))}` {problem}")


def _conflicts(cluster: ClusterEntry, user: UserEntry) -> Iterator[str]:
    """What kubectl refuses too."""
    stated = {field for part in (cluster, user) for field, value in part.model_dump(by_alias=True).items() if value}
    exclusive = [
        *((field, f"{field}-data") for field in ("certificate-authority", "client-certificate", "client-key")),
        *((token, basic) for token in ("token", "tokenFile") for basic in ("username", "password")),
        ("certificate-authority", "insecure-skip-tls-verify"),
        ("certificate-authority-data", "insecure-skip-tls-verify"),
        ("exec", "auth-provider"),
    ]
    for one, other in exclusive:
        if {one, other} <= stated:
            yield f"`{one}` and `{other}` cannot both be set"
    if (user.client_certificate or user.client_certificate_data) and not (user.client_key or user.client_key_data):
        yield "a client certificate needs `client-key` or `client-key-data`"
    for field in ("as-uid", "as-groups", "as-user-extra"):
        if field in stated and not user.as_user:
            yield f"`{field}` needs `as`"
