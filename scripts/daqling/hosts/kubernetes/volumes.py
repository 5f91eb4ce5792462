"""A pod's volumes, and which of its files outlast it."""

import posixpath
from collections.abc import Iterator
from pathlib import PurePosixPath

from daqling.hosts.kubernetes.demands import WRITERS, modules_on
from daqling.hosts.launcher import Json

_PASSING = {"configMap", "downwardAPI", "emptyDir", "ephemeral", "projected", "secret"}


class Volumes:
    def __init__(self) -> None:
        self.sources: list[Json] = []
        self.mounts: list[Json] = []
        self._by_claim: dict[str, Json] = {}

    def add(self, name: str, path: str, source: Json, writable: bool = False) -> None:
        self.sources.append({"name": name, **source})
        self.mounts.append({"name": name, "mountPath": path, "readOnly": not writable})

    def add_mount(self, name: str, mount: Json, kind_of_path: str = "") -> None:
        """`mount` is like one of a host's "mounts"."""
        path, writable = mount["path"], mount.get("writable", False)
        if "config_map" in mount:
            self.add(name, path, {"configMap": {"name": mount["config_map"]}}, writable)
        elif "host_path" in mount:
            self.add(name, path, {"hostPath": {"path": mount["host_path"], "type": kind_of_path}}, writable)
        elif same := self._by_claim.get(mount["claim"]):  # A pod that names one claim in two volumes never starts.
            same["persistentVolumeClaim"]["readOnly"] &= not writable
            self.mounts.append({"name": same["name"], "mountPath": path, "readOnly": not writable})
        else:
            # Unless the volume itself is read-only, the node changes the group and modes of all its files.
            claim = {"claimName": mount["claim"], "readOnly": not writable}
            self.add(name, path, {"persistentVolumeClaim": claim}, writable)
            self._by_claim[mount["claim"]] = self.sources[-1]


def kept_mounts(spec: Json, container: Json) -> list[tuple[Json, Json]]:
    """Where the container can write files that outlast its pod: each mount with its volume."""
    lasting = {each["name"]: each for each in spec.get("volumes", ()) if not each.keys() & _PASSING}
    mounts = container.get("volumeMounts", ())
    return [(each, lasting[each["name"]]) for each in mounts if each["name"] in lasting and not each.get("readOnly")]


def files_at_risk(plan: Json, host: str, spec: Json, container: Json) -> Iterator[str]:
    """A sentence for each folder in which a module of `host` would not keep its files, in a pod with this spec."""
    kept = [mount for mount, _ in kept_mounts(spec, container)]
    output = plan["hosts"][host]["output"] or container.get("workingDir", "/")
    for module in modules_on(plan, host):
        if module.type not in WRITERS:
            continue
        folders = module.settings.get("directory") or output
        for folder in [folders] if isinstance(folders, str) else folders:
            path = PurePosixPath(posixpath.normpath(folder))
            above = [each for each in container.get("volumeMounts", ()) if path.is_relative_to(each["mountPath"])]
            if max(above, key=lambda each: len(PurePosixPath(each["mountPath"]).parts), default=None) not in kept:
                yield f'"{module.name}" records into {folder}, which would go with its pod.'
