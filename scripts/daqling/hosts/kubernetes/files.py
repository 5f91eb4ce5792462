"""Gets at the files of a host that was a pod, also when the pod has gone."""

import contextlib
import secrets
from collections.abc import Iterator

from daqling._core import Error
from daqling.hosts.kubernetes import pod_state
from daqling.hosts.kubernetes.kubectl import Kubectl
from daqling.hosts.kubernetes.manifests import CONTAINER, PART_LABEL, container_of
from daqling.hosts.kubernetes.watch import PodWatch
from daqling.hosts.launcher import Json

_SECONDS_TO_READ = 24 * 3600
_PASSING_VOLUMES = {"configMap", "downwardAPI", "emptyDir", "ephemeral", "projected", "secret"}


@contextlib.contextmanager
def reading(entry: Json) -> Iterator[list[str]]:
    """The start of a command line that runs the rest where the host's files are. `entry` is the host's in a report."""
    kubectl = Kubectl(entry["context"], entry["namespace"])

    def inside(pod: str) -> list[str]:
        return kubectl.command("exec", "--stdin", "--quiet", f"--container={CONTAINER}", pod, "--")

    pods = kubectl.get("pods", f"--field-selector=metadata.name={entry['pod']}")
    if any(pod["metadata"]["uid"] == entry["uid"] and pod_state.is_running(pod) for pod in pods):
        yield inside(entry["pod"])
        return
    if not entry["reader"]:
        raise Error(f'The pod {entry["pod"]} has gone, and had no "volume" to keep files on.')
    claims = [each["persistentVolumeClaim"] for each in entry["reader"]["volumes"] if "persistentVolumeClaim" in each]
    for claim in claims:
        if not kubectl.get("persistentvolumeclaims", f"--field-selector=metadata.name={claim['claimName']}"):
            raise Error(f"The claim {claim['claimName']}, which held the files, is no longer in the cluster.")
    name = f"daq-fetch-{secrets.token_hex(4)}"
    labels = {"app.kubernetes.io/name": "daqling-core", PART_LABEL: name}
    # A later pod of the same host may have the volume, which is then to be had on its node alone.
    node = {"nodeName": pods[0]["spec"]["nodeName"]} if pods and pod_state.is_running(pods[0]) else {}
    spec = node | {key: value for key, value in entry["reader"].items() if value is not None}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(kubectl, "delete", "pod", name, "--ignore-not-found", "--grace-period=1")
        watch = PodWatch(kubectl, f"{PART_LABEL}={name}", kubectl.create([pod]))
        cleanup.callback(watch.close)
        watch.await_running(lambda: watch.pods, {}, subject=lambda _: "the reading pod")
        yield inside(name)


def reader_of(pod: Json) -> Json | None:
    """The spec of an idle pod that may read what `pod` has left on its volumes. None if those go with it."""
    spec = pod["spec"]
    container = container_of(pod)
    lasting = {each["name"]: each for each in spec["volumes"] if not each.keys() & _PASSING_VOLUMES}
    mounts = [each for each in container["volumeMounts"] if each["name"] in lasting and not each.get("readOnly")]
    if not mounts:
        return None
    volumes = [lasting[name] for name in dict.fromkeys(each["name"] for each in mounts)]
    reader = {
        **{key: container[key] for key in ("name", "image", "imagePullPolicy")},
        "command": ["sleep", str(_SECONDS_TO_READ)],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        "securityContext": container.get("securityContext", {}) | {"capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [each | {"readOnly": True} for each in mounts],
    }
    return {
        "automountServiceAccountToken": False,
        "restartPolicy": "Never",
        "shareProcessNamespace": True,  # As the first process, `sleep` would ignore SIGTERM.
        # The scheduler knows where a claim can be had, but not whose folder is meant.
        "nodeName": spec["nodeName"] if any("hostPath" in each for each in volumes) else None,
        **{key: spec.get(key) for key in ("imagePullSecrets", "securityContext", "tolerations")},
        "containers": [reader],
        "volumes": volumes,
    }
