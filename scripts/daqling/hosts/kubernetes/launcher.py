"""Starts the agents of a system in pods, or finds those that were started from its printed manifests."""

import base64
import contextlib
import json
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import FrameType

from daqling import _core
from daqling._core import Error
from daqling.hosts.at_once import at_once, name_faults
from daqling.hosts.kubernetes import pod_state
from daqling.hosts.kubernetes.claims import why_unfit
from daqling.hosts.kubernetes.files import clear_ended_reading_pods
from daqling.hosts.kubernetes.forward import Forward, is_reachable
from daqling.hosts.kubernetes.kubectl import Kubectl
from daqling.hosts.kubernetes.manifests import (
    AGENT,
    CONTAINER,
    HOST_LABEL,
    KEYS_FILE,
    PART_LABEL,
    STAYING_AGENT,
    SYSTEM_LABEL,
    Manifests,
    check,
    container_of,
    label,
    pod_hosts,
    secret,
    secret_name,
)
from daqling.hosts.kubernetes.reading_pod import reader_of
from daqling.hosts.kubernetes.settings import seconds
from daqling.hosts.kubernetes.volumes import files_at_risk
from daqling.hosts.kubernetes.watch import SECONDS_TO_START, PodWatch
from daqling.hosts.launcher import Contact, Json, tcp_endpoint
from daqling.hosts.local import LocalLauncher

_LAUNCH_LABEL = "daqling-core/launch"
_SECONDS_TO_APPEAR = 30
_SECONDS_TO_GREET = 120
_SECONDS_TO_DELETE = 120
_PODS_AT_ONCE = 16


class KubernetesLauncher:
    """Modules without a host stay on this machine. Without `image` and `namespace`, the environment says which."""

    def __init__(self, image: str | None = None, namespace: str | None = None) -> None:
        self._image = image
        self._namespace = namespace
        self._local = LocalLauncher()
        self._kubectl = Kubectl()
        self._watch: PodWatch | None = None
        self._pods: dict[str, Json] = {}
        """By host, as they were when they had started."""
        self._forwards: dict[str, Forward] = {}
        self._launch: str | None = None
        """The label of all that this has created."""
        self._has_started = False

    def start(self, plan: Json, keys: str, scratch: Path) -> dict[str, Contact]:
        check(plan, needs_pods=True)
        self._kubectl = Kubectl.current(self._namespace)
        self._has_started = False
        system = f"app.kubernetes.io/name=daqling-core,{SYSTEM_LABEL}={label(plan['name'])}"
        found = self._kubectl.get("pods,secrets,persistentvolumeclaims", f"--selector={system}")
        clear_ended_reading_pods(self._kubectl)
        applied = [each for each in found if _LAUNCH_LABEL not in _labels(each) and each["kind"] in ("Pod", "Secret")]
        if any("deletionTimestamp" not in each["metadata"] for each in applied):
            own_keys = self._find_applied(plan, system, applied)
        else:
            own_keys = None
            self._create(plan, keys, system, found)
        self._await_pods(plan)
        self._refuse_files_at_risk(plan)
        contacts, faults = at_once(lambda host: self._contact(plan, host, own_keys), self._pods, _PODS_AT_ONCE)
        if faults:
            raise Error(name_faults({host: f"its pod {fault}" for host, fault in faults.items()}))
        self._refuse_links_to_forwarded_pods(plan)
        local = {name: host for name, host in plan["hosts"].items() if name not in contacts}
        contacts |= self._local.start({**plan, "hosts": local}, keys, scratch)
        self._has_started = True
        return contacts

    def vet(self, plan: Json) -> None:
        check(plan)
        if not self._launch:
            self._refuse_files_at_risk(plan)
        elif pod_hosts(plan):  # Other mounts, or a first recorder, come with new pods.
            Manifests(plan, self._image)

    def losses(self) -> dict[str, str]:
        losses, pods = self._local.losses(), self._watch.pods if self._watch else {}
        for host, started in self._pods.items():
            if why := pod_state.why_lost(pods[started["metadata"]["uid"]], pod_state.restarts(started)):
                losses[host] = f"its pod {started['metadata']['name']} {why}"
        return losses

    def describe(self, host: str) -> Json:
        if host not in self._pods:
            return self._local.describe(host)
        pod = self._pods[host]
        return {
            "launcher": "kubernetes",
            "context": self._kubectl.context,
            "namespace": pod["metadata"]["namespace"],
            "pod": pod["metadata"]["name"],
            "uid": pod["metadata"]["uid"],
            "node": pod["spec"]["nodeName"],
            "forwarded": host in self._forwards,
            "output": container_of(pod).get("workingDir"),
            "reader": reader_of(pod),
        }

    def stop(self) -> None:
        watch, forwards, launch = self._watch, self._forwards, self._launch
        self._watch, self._forwards, self._launch, self._pods = None, {}, None, {}
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._local.stop)
            for each in (*forwards.values(), *([watch] if watch else ())):
                each.close()
            if launch:
                # A claim that was made for a start that failed holds no data, and may be what was wrong.
                self._delete("pods,secrets" + ("" if self._has_started else ",persistentvolumeclaims"), launch)

    def _delete(self, kinds: str, selector: str) -> None:
        try:
            self._kubectl("delete", kinds, f"--selector={selector}", seconds=_SECONDS_TO_DELETE)
        except Error as error:
            command = " ".join(self._kubectl.command("delete", kinds, f"--selector={selector}"))
            raise Error(f"{error}\nPods may be left in the cluster. To remove them: {command}") from None

    def _create(self, plan: Json, keys: str, system: str, found: list[Json]) -> None:
        manifests = Manifests(plan, self._image)
        pods = [each for each in found if each["kind"] == "Pod"]
        if alive := [pod["metadata"]["name"] for pod in pods if not pod_state.why_ended(pod)]:
            command = " ".join(self._kubectl.command("delete", "pods", f"--selector={system}"))
            raise Error(
                f'A system called "{plan["name"]}" is already up in this namespace, as {", ".join(alive)}. Give this '
                f"one another --name. If that one has lost its controller, it ends by itself, or with: {command}"
            )
        if any(each["kind"] != "PersistentVolumeClaim" for each in found):
            self._delete("pods,secrets", f"{system},{_LAUNCH_LABEL}")
        claimed = {each["metadata"]["name"]: each for each in found if each["kind"] == "PersistentVolumeClaim"}
        claims, faults = [], {}
        for name, host in manifests.hosts.items():
            if (claim := host.claim()) and host.name not in claimed:
                claims.append(claim)
            elif claim and (why := why_unfit(claim, claimed[host.name], self._kubectl)):
                faults[name] = why
        if faults:
            raise Error(name_faults(faults))
        objects = [secret(plan, keys), *claims, *(host.pod() for host in manifests.hosts.values())]
        launch = secrets.token_hex(6)
        for each in objects:
            _labels(each)[_LAUNCH_LABEL] = launch
        self._launch = f"{_LAUNCH_LABEL}={launch}"
        created = [each for each in self._kubectl.create(objects) if each["kind"] == "Pod"]
        self._watch = PodWatch(self._kubectl, f"{self._launch},{PART_LABEL}={AGENT}", created)

    def _find_applied(self, plan: Json, system: str, found: list[Json]) -> str:
        """Returns the keys that those pods have."""
        name = secret_name(plan)
        applied = next((each for each in found if each["kind"] == "Secret" and each["metadata"]["name"] == name), None)
        if applied is None:
            raise Error(
                f"The manifests of this system are applied, but their Secret {name} is missing. Make it with: "
                "daq manifests FILE --keys | kubectl create -f -"
            )
        pods = [each for each in found if each["kind"] == "Pod" and _labels(each)[PART_LABEL] == STAYING_AGENT]
        self._watch = PodWatch(self._kubectl, f"{system},{PART_LABEL}={STAYING_AGENT}", pods)
        return base64.b64decode(applied["data"][KEYS_FILE]).decode("latin-1").strip()

    def _await_pods(self, plan: Json) -> None:
        watch = self._watch
        assert watch
        limits = {host: (plan["hosts"][host]["kubernetes"] or {}).get("start_timeout") for host in pod_hosts(plan)}
        given = {host: seconds(each) for host, each in limits.items() if each}
        began = time.monotonic()

        def newest(host: str) -> Json | None:
            pods = [pod for pod in watch.pods.values() if _labels(pod).get(HOST_LABEL) == label(host)]
            if live := [pod for pod in pods if self._launch or not pod_state.is_over(pod)]:
                return max(live, key=lambda pod: (not pod_state.why_ended(pod), pod["metadata"]["creationTimestamp"]))
            # A Deployment makes its pod a moment after it is applied, and not before the last one has gone.
            if time.monotonic() - began > given.get(host, SECONDS_TO_START if pods else _SECONDS_TO_APPEAR):
                raise Error(
                    f"The Secret {secret_name(plan)} says that this system's pods are applied by hand, but there is "
                    f'none for host "{host}". Apply what `daq manifests` prints, or delete the Secret and the '
                    "Deployments."
                )
            return None

        def pick() -> dict[str, Json]:
            while not signals:
                pods = {host: pod for host in limits if (pod := newest(host))}
                if len(pods) == len(limits):
                    return pods
                time.sleep(0.05)
            raise Error(f"Stopped because of {signals[0].name}, before the pods had started.")

        with _noting_signals() as signals:
            self._pods = watch.await_running(pick, given, lambda host: f'host "{host}": its pod')

    def _refuse_files_at_risk(self, plan: Json) -> None:
        """By the pods as they are, as applied manifests may be older than the plan, or edited."""
        faults = [
            f'host "{host}": {text} Put it on a volume that lasts, or apply manifests that have one there.'
            for host, pod in self._pods.items()
            if host in plan["hosts"]
            for text in files_at_risk(plan, host, pod["spec"], container_of(pod))
        ]
        if faults:
            raise _core.TopologyError("\n".join(faults))

    def _contact(self, plan: Json, host: str, keys: str | None) -> Contact:
        pod, greeting = self._pods[host], self._greeting(host)
        if greeting.get("version") != _core.interface:
            raise Error(
                f"has daqling-core {greeting.get('version')}, and this machine has {_core.interface}. "
                f"Build the image {container_of(pod)['image']} from the same source."
            )
        given = pod["spec"].get("hostNetwork") and plan["hosts"][host]["address"]
        address = given or pod["status"]["podIP"]
        if is_reachable(address, greeting["port"]):
            return Contact(tcp_endpoint(address, greeting["port"]), address, keys)
        if given:
            raise Error(
                f'cannot be reached at {address}, port {greeting["port"]}. Without "address", kubectl can forward.'
            )
        self._forwards[host] = Forward(self._kubectl, pod["metadata"]["name"], greeting["port"])
        return Contact(self._forwards[host].endpoint(), address, keys)

    def _greeting(self, host: str) -> Json:
        """The line that an agent prints once it listens."""
        assert self._watch
        started = self._pods[host]
        deadline = time.monotonic() + _SECONDS_TO_GREET
        said = "nothing"
        while time.monotonic() < deadline:
            if why := pod_state.why_ended(self._watch.pods[started["metadata"]["uid"]], pod_state.restarts(started)):
                raise Error(f"{why}.")
            try:
                log = self._kubectl("logs", started["metadata"]["name"], f"--container={CONTAINER}")
            except Error as error:
                raise Error(f"cannot be heard: {error}") from None
            for said in log.splitlines():
                with contextlib.suppress(ValueError):
                    if isinstance(greeting := json.loads(said), dict) and "port" in greeting:
                        return greeting
            time.sleep(0.25)
        raise Error(f"runs, but its agent has not started in {_SECONDS_TO_GREET} s. It said: {said}")

    def _refuse_links_to_forwarded_pods(self, plan: Json) -> None:
        for crossing in plan["crossings"].values():
            ends = {crossing["from_host"], crossing["to_host"]}
            if ends - self._pods.keys() and ends & self._forwards.keys():
                here = crossing["to"] if crossing["from_host"] in self._pods else [crossing["from"]]
                raise Error(
                    f'This machine has no route to the pods, so "{here[0]}" cannot be linked to them from here. '
                    'Give it a "host", or run `daq` on a machine in the cluster.'
                )


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[signal.Signals]]:
    """A controller's handlers only note the wish to leave, and a wait for pods can take minutes."""
    noted: list[signal.Signals] = []

    def note(handler: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
        noted.append(signal.Signals(number))
        handler(number, frame)

    with contextlib.ExitStack() as cleanup:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if callable(handler := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
                cleanup.callback(signal.signal, number, handler)
                signal.signal(number, partial(note, handler))
        yield noted


def _labels(each: Json) -> dict[str, str]:
    labels: dict[str, str] = each["metadata"]["labels"]
    return labels
