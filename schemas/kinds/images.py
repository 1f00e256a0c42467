"""Container images as short keys. A node lists up to a hundred long names, and placement only compares them."""

import zlib
from collections.abc import Iterable, Iterator

MIB = 1 << 20
# kube-scheduler gives nothing for this much.
NEGLIGIBLE_MIB = 23
MOST_IMAGES = 100
LONGEST_IMAGE = 256
# Of a packed entry's 48 bits, the low ones are the size and the rest the key.
SIZE_BITS = 16
_ENTRY_DIGITS = 12


def tagged(image: str) -> str:
    """With the tag that is implied when it has neither a tag nor a digest."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def image_key(image: str) -> int:
    """Equal for a pod's spelling and the runtime's. Two images that collide only mislead a score."""
    name, at, digest = image.removeprefix("docker.io/").removeprefix("library/").partition("@")
    name = tagged(name)
    return zlib.crc32((f"{name.rpartition(':')[0]}@{digest}" if at else name).encode(errors="replace"))


def packed(sizes: Iterable[tuple[str, int]]) -> str:
    """Of names with their sizes in bytes."""
    by_key = {image_key(name): min(size // MIB, (1 << SIZE_BITS) - 1) for name, size in sizes}
    return "".join([f"{key << SIZE_BITS | by_key[key]:012x}" for key in sorted(by_key)])


def entries_of(text: str) -> Iterator[int]:
    """A stand-in may have cut the last one short."""
    ends = range(_ENTRY_DIGITS, min(len(text), MOST_IMAGES * _ENTRY_DIGITS) + 1, _ENTRY_DIGITS)
    return (int(text[end - _ENTRY_DIGITS : end], 16) for end in ends)
