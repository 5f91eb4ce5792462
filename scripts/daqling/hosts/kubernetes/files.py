"""Gets at the files of a host that was a pod, also when the pod has gone."""

import contextlib
import secrets
from collections.abc import Iterator

from daqling._core import Error
from daqling.hosts import breaking_off
from daqling.hosts.kubernetes import pod_state
from daqling.hosts.kubernetes.kubectl import Kubectl
from daqling.hosts.kubernetes.manifests import CONTAINER
from daqling.hosts.kubernetes.reading_pod import LABELS, NAME_LABEL, check_entry, reading_pod
from daqling.hosts.kubernetes.watch import PodWatch
from daqling.hosts.launcher import Json


@contextlib.contextmanager
def reading(entry: Json) -> Iterator[list[str]]:
    """The start of a command line that runs the rest where the host's files are. `entry` is the host's in a report."""
    check_entry(entry)
    kubectl = Kubectl(entry["context"], entry["namespace"])

    def inside(pod: str) -> list[str]:
        return kubectl.command("exec", "--stdin", "--quiet", f"--container={CONTAINER}", pod, "--")

    pods = kubectl.get("pods")
    clear_ended_reading_pods(kubectl)
    if any(pod["metadata"]["uid"] == entry["uid"] and pod_state.is_running(pod) for pod in pods):
        yield inside(entry["pod"])
        return
    if not entry["reader"]:
        raise Error(f'The pod {entry["pod"]} has gone, and had no "volume" to keep files on.')
    claims = []
    for claim in dict.fromkeys(each["claim"] for each in entry["reader"]["mounts"] if "claim" in each):
        if not (found := kubectl.get("persistentvolumeclaims", claim)):
            raise Error(f"The claim {claim}, which held the files, is no longer in the cluster.")
        claims += found
    name = f"daq-fetch-{secrets.token_hex(4)}"
    with contextlib.ExitStack() as cleanup:
        # It has nothing to close, and a node that is down would never confirm its end.
        cleanup.callback(kubectl, "delete", "pod", name, "--ignore-not-found", "--force", "--grace-period=0")
        watch = PodWatch(kubectl, f"{NAME_LABEL}={name}", kubectl.create([reading_pod(name, entry, claims, pods)]))
        cleanup.callback(watch.close)

        def pick() -> dict[str, Json]:
            breaking_off.check()
            return watch.pods

        watch.await_running(pick, {}, subject=lambda _: "the reading pod")
        yield inside(name)


def clear_ended_reading_pods(kubectl: Kubectl) -> None:
    """A fetch that is killed leaves its pod. One that still runs may be another's, at work."""
    labels = ",".join(f"{key}={value}" for key, value in LABELS.items())
    ended = ",".join(f"status.phase!={each}" for each in ("Pending", "Running", "Unknown"))
    with contextlib.suppress(Error):  # It is no reason to hold up a run.
        kubectl("delete", "pods", f"--selector={labels}", f"--field-selector={ended}", "--wait=false")
