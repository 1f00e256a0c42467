"""The files that a path stands for: itself, or those in a folder or a tar archive, in the order of their paths."""

import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from deadreckon.history.notes import SourceNotes, some_of
from deadreckon.history.text import STANDARD_INPUT, TextFile, printable_path
from deadreckon.schemas.base import BadInput

# Files and folders in one folder or archive, and the bytes that an archive unpacks to.
MAX_ENTRIES = 200_000
MAX_ARCHIVE_BYTES = 2**35

_NAMES_SHOWN = 5
_FOLDER = -1
_SUFFIX = r"\.(json|jsonl|ndjson|ya?ml)(\.gz)?"
_GANG_APIS = r"scheduling\.(x-k8s\.io|volcano\.sh|k8s\.io)"
_ANY_DOCUMENT = re.compile(rf".*{_SUFFIX}", re.IGNORECASE | re.DOTALL)


class _Bundle(NamedTuple):
    name: str
    # A folder at its top, and a path that tells it from a repository of manifests with a folder of that name.
    folder: str
    proof: re.Pattern[str]
    # From its top. The rest is logs, other kinds, and JSON of every shape.
    wanted: re.Pattern[str]


_BUNDLES = (
    _Bundle(
        "support bundle",
        "cluster-resources",
        re.compile(r"cluster-resources/(nodes|nodes-errors|groups|resources)\.json"),
        re.compile(
            r"cluster-resources/(pvs|(nodes|namespaces|pvs|storage-classes|volumeattachments"
            r"|(pods|pvcs|pod-disruption-budgets|daemonsets"
            rf"|custom-resources/(fleets\.deadreckon\.io|podgroups\.{_GANG_APIS}))/[^/]+){_SUFFIX})"
        ),
    ),
    _Bundle(
        "must-gather",
        "cluster-scoped-resources",
        re.compile(r"cluster-scoped-resources/core/nodes(/[^/]+)?\.yaml"),
        re.compile(
            r"(cluster-scoped-resources/core/(nodes|persistentvolumes|namespaces)(/[^/]+)?"
            r"|cluster-scoped-resources/(storage\.k8s\.io/(storageclasses|csidrivers|csinodes|volumeattachments)"
            r"|resource\.k8s\.io/(deviceclasses|resourceslices))(/[^/]+)?"
            r"|namespaces/(?P<namespace>[^/]+)/((?P=namespace)|pods/(?P<pod>[^/]+)/(?P=pod)"
            r"|(core/pods|core/persistentvolumeclaims|policy/poddisruptionbudgets|deadreckon\.io/fleets"
            r"|apps/daemonsets|storage\.k8s\.io/csistoragecapacities|resource\.k8s\.io/resourceclaim(template)?s"
            rf"|{_GANG_APIS}/podgroups)(/[^/]+)?))" + _SUFFIX
        ),
    ),
)
# Where troubleshoot.sh says what it could not collect.
_COLLECTION_ERRORS = re.compile(r"(.*/)?cluster-resources/(nodes|pods|pvs|pvcs|pod-disruption-budgets)-errors\.json")


class FoundFile(NamedTuple):
    open: Callable[[], TextFile]
    # Nobody named it: it was in a folder or an archive, and may be anything.
    is_incidental: bool


class _Listed(NamedTuple):
    path: PurePosixPath
    # _FOLDER for a folder, and None for anything else that is no regular file.
    size: int | None


@contextmanager
def files_at(path: str | os.PathLike[str], notes: SourceNotes) -> Iterator[list[FoundFile]]:
    given = os.fspath(path)
    if given != STANDARD_INPUT and os.path.isdir(given):
        chosen = _choose(printable_path(given), _walk(Path(given)), notes)
        yield [FoundFile(partial(TextFile.at, Path(given, each)), True) for each in chosen]
        return
    file = TextFile.at(given)
    with file.open_bytes() as stream:
        head = stream.read(tarfile.BLOCKSIZE)
    if head.startswith((b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh91AY")):
        raise BadInput("", f"{file.name}: only gzip and tar are unpacked; unpack this one, and give what it holds")
    if head[257:263] not in (b"ustar\0", b"ustar ") or b"\0" not in head[:257]:
        yield [FoundFile(lambda: file, False)]
        return
    with tempfile.TemporaryDirectory() as folder:
        yield _unpack(file, Path(folder), notes)


def _walk(top: Path) -> Iterator[_Listed]:
    """A link to a file is followed. One to a folder is not, since it could lead in a circle."""
    folders = [top]
    try:
        while folders:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    path = PurePosixPath(Path(entry).relative_to(top))
                    if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                        folders.append(Path(entry))
                        yield _Listed(path, _FOLDER)
                    else:
                        yield _Listed(path, entry.stat().st_size if entry.is_file() else None)
    except OSError as error:
        raise BadInput("", f"{printable_path(str(error.filename or top))}: {error.strerror}") from None


def _unpack(file: TextFile, folder: Path, notes: SourceNotes) -> list[FoundFile]:
    """Members are copied under numbers, so that no name in the archive decides where anything is written."""
    members: dict[PurePosixPath, tarfile.TarInfo] = {}

    def listed(archive: tarfile.TarFile) -> Iterator[_Listed]:
        for member in archive:
            if member.offset_data + member.size > MAX_ARCHIVE_BYTES:
                raise BadInput("", f"{file.name}: unpacks to more than {MAX_ARCHIVE_BYTES:,} bytes")
            members[path := PurePosixPath(member.name.lstrip("/"))] = member
            is_regular = member.isreg() and not member.issparse()
            yield _Listed(path, member.size if is_regular else _FOLDER if member.isdir() else None)

    def copy_of(path: PurePosixPath) -> Path:
        return folder / str(members[path].offset)

    try:
        with file.open_bytes() as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            chosen = _choose(file.name, listed(archive), notes)
            # tarfile takes a missing or damaged header for the end.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end mark")
            # In the archive's own order: going back in gzip data starts again from the top.
            for path in sorted(chosen, key=lambda path: members[path].offset):
                if content := archive.extractfile(members[path]):
                    with copy_of(path).open("wb") as copy:
                        shutil.copyfileobj(content, copy)
    except tarfile.TarError as error:
        raise BadInput("", f"{file.name}: the tar archive is damaged or cut short ({error})") from None
    except OSError as error:
        raise BadInput("", f"{file.name}: cannot be unpacked into $TMPDIR: {error.strerror}") from None
    return [FoundFile(partial(TextFile.at, copy_of(each), f"{file.name}/{each}"), True) for each in chosen]


def _choose(source: str, listing: Iterable[_Listed], notes: SourceNotes) -> list[PurePosixPath]:
    entries = list(islice(listing, MAX_ENTRIES + 1))
    if len(entries) > MAX_ENTRIES:
        raise BadInput("", f"{source}: holds more than {MAX_ENTRIES:,} files and folders; give a folder inside it")
    sizes = {path: size for path, size in sorted(entries, key=lambda each: each.path.parts) if size != _FOLDER}
    bundles = dict(_bundles_among(sizes))
    chosen: list[PurePosixPath] = []
    unread: list[PurePosixPath] = []
    for path, size in sizes.items():
        is_hidden = any(part.startswith(".") for part in path.parts)
        is_wanted = size is not None and not is_hidden and _is_wanted(path, bundles)
        (chosen if is_wanted else unread).append(path)
        if (size or 0) > len("null\n") and (failed := _COLLECTION_ERRORS.fullmatch(str(path))):
            notes.add(f"{source} may lack some {failed[2]}: see {printable_path(str(path))} in it.")
    if not chosen:
        raise BadInput("", f"{source}: holds no file of events or objects ending in .json, .jsonl, .ndjson or .yaml")
    if unread:
        sort = "".join(f", a {name}," for name in sorted({bundle.name for bundle in bundles.values()})[:1])
        names = some_of([printable_path(str(path)) for path in unread], _NAMES_SHOWN)
        notes.add(f"In {source}{sort} {len(chosen):,} of {len(sizes):,} files were read. Not read: {names}.")
    return chosen


def _bundles_among(paths: Iterable[PurePosixPath]) -> Iterator[tuple[tuple[str, ...], _Bundle]]:
    """Each with the path of its top."""
    for parts in (path.parts for path in paths):
        for bundle in (each for each in _BUNDLES if each.folder in parts):
            depth = parts.index(bundle.folder)
            if bundle.proof.fullmatch("/".join(parts[depth:])):
                yield parts[:depth], bundle


def _is_wanted(path: PurePosixPath, bundles: dict[tuple[str, ...], _Bundle]) -> bool:
    for depth in reversed(range(len(path.parts))) if bundles else ():
        if bundle := bundles.get(path.parts[:depth]):
            return bool(bundle.wanted.fullmatch("/".join(path.parts[depth:])))
    return bool(_ANY_DOCUMENT.fullmatch(path.name))
