"""A pod's hostPath volumes: which the operator allows, and how they get into the VM."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deadreckon.schemas.base import BadInput, Json, quoted

# Hypervisors put options after a colon, a comma or an equals sign.
_PLAIN_PATH = re.compile(r"/[\w ./@+-]*")


@dataclass
class Shares:
    # For the end of the main command.
    arguments: list[str] = field(default_factory=list)
    host_paths: list[str] = field(default_factory=list)
    # From each mount path to where its folder appears in the guest.
    links: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HostFolders:
    writable: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    # Words with {volume} and {path}.
    share: Sequence[str] = ()
    share_read_only: Sequence[str] = ()
    # The guest's folder in which each share appears as {volume}.
    guest_root: str = ""

    def shares_of(self, pod: Json, *, on_host: bool) -> Shares:
        """Raises BadInput. Makes the folders of type DirectoryOrCreate."""
        shares = Shares()
        volumes = {each["name"]: each["hostPath"] for each in pod["spec"].get("volumes", ()) if "hostPath" in each}
        names: set[str] = set()
        for index, mount in enumerate(pod["spec"]["containers"][0].get("volumeMounts", ())):
            if mount["name"] not in volumes:
                continue
            where, read_only = f"spec.volumes[{mount['name']}].hostPath", bool(mount.get("readOnly"))
            path = self._allowed_path(where, volumes[mount["name"]], mount.get("subPath", ""), read_only=read_only)
            mount_path = os.path.normpath(mount["mountPath"])
            if not mount_path.startswith("/") or not mount_path.isprintable():
                raise BadInput(where, f"its mountPath {quoted(mount_path)} is not a plain, absolute path")
            if words := self.share_read_only if read_only else self.share:
                # No volume's name has an underscore.
                name = f"{mount['name']}_{index}" if mount["name"] in names else mount["name"]
                names.add(name)
                shares.arguments += [word.replace("{volume}", name).replace("{path}", path) for word in words]
                shares.links[mount_path] = f"{self.guest_root}/{name}"
            elif not on_host or read_only:
                raise BadInput(where, f"this host's launcher has no {'--share-read-only' if read_only else '--share'}")
            elif os.path.realpath(mount_path) != path:
                raise BadInput(where, "the job runs on the host, so its mountPath must be the folder's own path")
            shares.host_paths.append(path)
        return shares

    def _allowed_path(self, where: str, volume: Json, sub_path: str, *, read_only: bool) -> str:
        if (kind := volume.get("type", "")) not in ("", "Directory", "DirectoryOrCreate"):
            raise BadInput(where, f"only folders can be shared, not type {kind}")
        asked = os.path.join(volume["path"], sub_path) if sub_path else volume["path"]
        if not _PLAIN_PATH.fullmatch(asked) or not _PLAIN_PATH.fullmatch(path := os.path.realpath(asked)):
            raise BadInput(where, f"{quoted(asked)} should be an absolute path of letters, digits, spaces and ./@+-_")
        if not any(Path(path).is_relative_to(root) for root in (*self.writable, *self.read_only)):
            raise BadInput(where, f"{quoted(asked)} is not under a --host-folder of this host's launcher")
        if not read_only and not any(Path(path).is_relative_to(root) for root in self.writable):
            raise BadInput(where, f"{quoted(asked)} may only be mounted with readOnly")
        try:
            if kind == "DirectoryOrCreate" and any(Path(path).is_relative_to(root) for root in self.writable):
                os.makedirs(path, exist_ok=True)
        except OSError as error:
            raise BadInput(where, f"{quoted(asked)} cannot be made: {error.strerror}") from None
        if not os.path.isdir(path):
            raise BadInput(where, f"{quoted(asked)} is not a folder on this host")
        return path
