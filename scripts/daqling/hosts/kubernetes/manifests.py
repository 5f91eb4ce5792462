"""The Kubernetes objects that a plan needs. Nothing here talks to a cluster."""

import hashlib
import os
import re
from collections.abc import Iterator
from math import ceil
from pathlib import Path, PurePosixPath

from daqling import _core
from daqling.doctor.needs import ip_address
from daqling.hosts.kubernetes.demands import Demands
from daqling.hosts.kubernetes.settings import Fault, faults_in, quantity
from daqling.hosts.kubernetes.volumes import Volumes, files_at_risk
from daqling.hosts.launcher import Json, agent_arguments

IMAGE_VARIABLE = "DAQLING_IMAGE"
CONTAINER = "daq"
SYSTEM_LABEL = "app.kubernetes.io/instance"
HOST_LABEL = "daqling-core/host"
PART_LABEL = "app.kubernetes.io/component"
AGENT, STAYING_AGENT = "agent", "staying-agent"
KEYS_FILE = "keys"

_KEYS_FOLDER = "/run/daqling"
_OUTPUT = "/data"
_VOLUME = {"size": "10Gi"}
_USER = 1000
_SECONDS_TO_CLOSE_FILES = 60


def label(text: str, longest: int = 24) -> str:
    """A part of a name in Kubernetes. Texts that differ get labels that differ. None has "--" in it."""
    plain = re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")
    if plain == text and 0 < len(text) <= longest:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"{plain[: longest - 7].rstrip('-')}-{digest[:6]}".lstrip("-")


def pod_hosts(plan: Json) -> list[str]:
    return [name for name, host in plan["hosts"].items() if not host["implicit"]]


def container_of(pod: Json) -> Json:
    """Ours, and not one that the cluster has put beside it."""
    containers: dict[str, Json] = {each["name"]: each for each in pod["spec"]["containers"]}
    if CONTAINER not in containers:
        raise _core.Error(f'The pod {pod["metadata"]["name"]} has no container called "{CONTAINER}".')
    return containers[CONTAINER]


def secret_name(plan: Json) -> str:
    return f"daq-{label(plan['name'])}"


def secret(plan: Json, keys: str) -> Json:
    metadata = {"name": secret_name(plan), "labels": _labels(label(plan["name"]), "keys")}
    return _object("Secret", metadata, immutable=True, stringData={KEYS_FILE: f"{keys}\n"})


def check(plan: Json, file: Path | None = None, needs_pods: bool = False) -> None:
    """Raises with all faults of the hosts' "kubernetes" objects. With the topology's `file`, it names their lines."""
    if needs_pods and not pod_hosts(plan):
        raise _core.TopologyError('Nothing would run in a pod: the topology gives no module a "host".')
    _refuse([(name, fault) for name in pod_hosts(plan) for fault in faults_in(plan["hosts"][name]["kubernetes"])], file)


def _refuse(faults: list[tuple[str, Fault]], file: Path | None) -> None:
    if not faults:
        return
    document = _core.Document(file) if file else None
    lines = []
    for host, fault in faults:
        steps = ["hosts", host, *(("kubernetes", *fault.steps) if fault.steps else ())]
        lines.append(f'{document.locate(steps) if document else ""}host "{host}": {fault.text}')
    raise _core.TopologyError("\n".join(lines))


class Manifests:
    """Raises TopologyError if the plan cannot be run in pods. `image` is for the hosts that name none."""

    def __init__(self, plan: Json, image: str | None = None, file: Path | None = None) -> None:
        check(plan, file, needs_pods=True)
        image = image or os.environ.get(IMAGE_VARIABLE)
        self.hosts = {name: HostManifests(plan, name, image) for name in pod_hosts(plan)}
        _refuse([(name, fault) for name, host in self.hosts.items() for fault in host.faults()], file)

    def claims(self) -> list[Json]:
        return [claim for host in self.hosts.values() if (claim := host.claim())]


class HostManifests:
    def __init__(self, plan: Json, name: str, image: str | None) -> None:
        host = plan["hosts"][name]
        self.settings: Json = {"image": image, **(host["kubernetes"] or {})}
        self.output: str = host["output"] or _OUTPUT
        self._plan = plan
        self._host = name
        self._system = label(plan["name"])
        # The name must show where the system's part ends, or "lab-a" with "store" would be "lab" with "a-store".
        self.name = f"daq-{self._system}{'--' if '-' in self._system else '-'}{label(name)}"
        self._demands = Demands.of(plan, name)
        self._volume: Json | None = self.settings.get("volume", _VOLUME if self._demands.writes_files else None)
        self._capabilities = sorted({*self._demands.capabilities, *self.settings.get("capabilities", ())})
        # Kubernetes grants capabilities only to root, and makes a node's folder as root's.
        needs_root = self._capabilities or "host_path" in (self._volume or ())
        self._user: int = self.settings.get("user", 0 if needs_root else _USER)

    def faults(self) -> Iterator[Fault]:
        if not self.settings["image"]:
            yield Fault((), f'its pod needs an image. Set {IMAGE_VARIABLE}, or give it "kubernetes": {{"image": ...}}.')
        if self._capabilities and self._user != 0:
            needs = ", ".join(self._capabilities)
            yield Fault(("user",), f'its pod needs {needs}, which only user 0 gets. Leave "user" out.')
        address = self._plan["hosts"][self._host]["address"]
        if self.settings.get("host_network") and address and ip_address(address) is None:
            yield Fault((), f'with "host_network", its "address" must be in numbers or left out, not "{address}".')
        if not self.output.startswith("/"):
            yield Fault((), f'"output" must be an absolute path in a pod, not "{self.output}".')
        taken = [PurePosixPath(each) for each in (self.output, "/dev/shm", "/tmp", _KEYS_FOLDER)]
        for index, mount in enumerate(self.settings.get("mounts", ())):
            if PurePosixPath(mount["path"]) in taken:
                yield Fault(("mounts", str(index), "path"), f"its pod has something else at {mount['path']}.")
            taken.append(PurePosixPath(mount["path"]))
        spec = self._pod_spec()
        for text in files_at_risk(self._plan, self._host, spec, spec["containers"][0]):
            yield Fault((), f'{text} Put it below {self.output}, or on one of "mounts" that is "writable".')

    def claim(self) -> Json | None:
        """The new one for its data, if it is to have one."""
        if not self._volume or "size" not in self._volume:
            return None
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": quantity(self._volume["size"])}},
        }
        if "class" in self._volume:
            spec["storageClassName"] = self._volume["class"]
        return _object("PersistentVolumeClaim", self._metadata("data"), spec=spec)

    def pod(self) -> Json:
        """It serves one controller, and then ends."""
        return _object("Pod", self._metadata(AGENT), spec=self._pod_spec() | {"restartPolicy": "Never"})

    def deployment(self) -> Json:
        """Its pod waits for one controller after another."""
        metadata = self._metadata(STAYING_AGENT)
        template = {"metadata": {key: value for key, value in metadata.items() if key != "name"}}
        spec = {
            "replicas": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": metadata["labels"]},
            "template": template | {"spec": self._pod_spec("--stay")},
        }
        return _object("Deployment", {"name": self.name, "labels": metadata["labels"]}, "apps/v1", spec=spec)

    def _metadata(self, part: str) -> Json:
        metadata = {"name": self.name, "labels": _labels(self._system, part) | {HOST_LABEL: label(self._host)}}
        has_annotations = part != "data" and self.settings.get("annotations")
        return metadata | ({"annotations": self.settings["annotations"]} if has_annotations else {})

    def _data_mount(self) -> Json | None:
        if not self._volume:
            return None
        source = {"claim": self.name} if "size" in self._volume else self._volume
        return {"path": self.output, "writable": True, **source}

    def _resources(self) -> Json:
        requests = {"cpu": str(self._demands.cores), "memory": _mebibytes(self._demands.memory_bytes)}
        if self._demands.huge_bytes:
            requests["hugepages-2Mi"] = _mebibytes(self._demands.huge_bytes)
        requests |= {name: quantity(amount) for name, amount in self.settings.get("resources", {}).items()}
        # A limit on CPU would stall a reader, and one on memory kill it. Other resources must have one.
        unlimited = () if self.settings.get("guaranteed") else ("cpu", "memory", "ephemeral-storage")
        return {
            "requests": requests,
            "limits": {name: each for name, each in requests.items() if name not in unlimited},
        }

    def _pod_spec(self, *options: str) -> Json:
        settings = self.settings
        shared = {"medium": "Memory", "sizeLimit": _mebibytes(self._demands.shared_bytes)}
        keys = {"secretName": secret_name(self._plan), "defaultMode": 0o440}
        volumes = Volumes()
        volumes.add("shared-memory", "/dev/shm", {"emptyDir": shared}, writable=True)
        volumes.add("keys", _KEYS_FOLDER, {"secret": keys})
        volumes.add("tmp", "/tmp", {"emptyDir": {}}, writable=True)
        if data := self._data_mount():
            volumes.add_mount("data", data, "DirectoryOrCreate")
        else:
            volumes.add("data", self.output, {"emptyDir": {}}, writable=True)
        for index, mount in enumerate(settings.get("mounts", ())):
            volumes.add_mount(f"mount-{index}", mount)
        # `kubectl port-forward` arrives on the pod's loopback interface.
        address = self._plan["hosts"][self._host]["address"] if settings.get("host_network") else None
        arguments = [*agent_arguments(self._plan, address or "all"), f"--keys={_KEYS_FOLDER}/{KEYS_FILE}"]
        container = {
            "name": CONTAINER,
            "image": settings["image"],
            "imagePullPolicy": settings.get("pull_policy"),
            "command": ["daq", "agent", *arguments, *options],
            "env": [
                {"name": "DAQLING_POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "HOME", "value": "/tmp"},
            ],
            "workingDir": self.output,
            "resources": self._resources(),
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": given({"drop": ["ALL"], "add": self._capabilities}),
            },
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": volumes.mounts,
        }
        # The runtimes' own filters may forbid the calls for which the capabilities are given.
        is_filtered = settings.get("seccomp", not self._capabilities)
        spec = {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "shareProcessNamespace": True,  # The sandbox's process then reaps orphans.
            "terminationGracePeriodSeconds": _SECONDS_TO_CLOSE_FILES,
            "hostNetwork": settings.get("host_network"),
            "nodeSelector": settings.get("node_selector"),
            "tolerations": settings.get("tolerations"),
            "imagePullSecrets": [{"name": settings["pull_secret"]}] if "pull_secret" in settings else None,
            "securityContext": {
                "runAsNonRoot": self._user != 0,
                "runAsUser": self._user,
                "runAsGroup": self._user,
                "fsGroup": self._user,
                "fsGroupChangePolicy": "OnRootMismatch",
                **({"seccompProfile": {"type": "RuntimeDefault"}} if is_filtered else {}),
                # A node may filter unasked. The standards for pods forbid this, so it is only for those who say so.
                **({"seccompProfile": {"type": "Unconfined"}} if settings.get("seccomp") is False else {}),
            },
            "containers": [given(container)],
            "volumes": volumes.sources,
        }
        return given(spec)


def _labels(system: str, part: str) -> dict[str, str]:
    return {"app.kubernetes.io/name": "daqling-core", SYSTEM_LABEL: system, PART_LABEL: part}


def _object(kind: str, metadata: Json, version: str = "v1", **body: object) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def given(members: Json) -> Json:
    return {key: value for key, value in members.items() if value not in (None, [], {})}


def _mebibytes(size: int) -> str:
    return f"{ceil(size / (1 << 20))}Mi"
