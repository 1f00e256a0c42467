"""A map of sets that keeps no empty one."""

from typing import TypeVar

K = TypeVar("K")
M = TypeVar("M")


def set_member(sets: dict[K, set[M]], key: K, member: M, is_member: bool) -> None:
    if is_member:
        sets.setdefault(key, set()).add(member)
    elif key in sets:
        sets[key].discard(member)
        if not sets[key]:
            del sets[key]
