"""The idle pod through which `daq fetch` reads a host's volumes. Nothing here talks to a cluster.

A report can come from anybody. So it holds a few plain facts, and never a pod's spec.
"""

from daqling._core import Error
from daqling.hosts.kubernetes.manifests import CONTAINER, PART_LABEL, container_of, given
from daqling.hosts.kubernetes.settings import faults_in, is_name
from daqling.hosts.kubernetes.volumes import Volumes, kept_mounts
from daqling.hosts.launcher import Json

LABELS = {"app.kubernetes.io/name": "daqling-core", PART_LABEL: "fetch"}
NAME_LABEL = "daqling-core/fetch"

_SECONDS_TO_READ = 24 * 3600
_KEYS = {"image", "pull_policy", "pull_secret", "user", "node_selector", "tolerations", "mounts"}


def reader_of(pod: Json) -> Json | None:
    """What it takes to read `pod`'s files later, in the keys of a host's "kubernetes". None if they go with it."""
    spec, container = pod["spec"], container_of(pod)
    mounts = []
    for mount, volume in kept_mounts(spec, container):
        if mount.keys() & {"subPath", "subPathExpr"}:
            continue
        if "persistentVolumeClaim" in volume:
            mounts.append({"path": mount["mountPath"], "claim": volume["persistentVolumeClaim"]["claimName"]})
        elif "hostPath" in volume:
            mounts.append({"path": mount["mountPath"], "host_path": volume["hostPath"]["path"]})
    pull_secrets = spec.get("imagePullSecrets", ())
    reader = {
        "image": container["image"],
        "pull_policy": container.get("imagePullPolicy"),
        # Several come from the service account, which gives them to the reading pod too.
        "pull_secret": pull_secrets[0]["name"] if len(pull_secrets) == 1 else None,
        "user": (spec.get("securityContext", {}) | container.get("securityContext", {})).get("runAsUser"),
        "node_selector": spec.get("nodeSelector"),
        "tolerations": spec.get("tolerations"),
        "mounts": mounts,
    }
    return given(reader) if mounts else None


def check_entry(entry: Json) -> None:
    """Raises unless a host's entry in a report is as the launcher writes it."""
    context, reader = entry.get("context", False), entry.get("reader", False)
    wrong = [key for key in ("namespace", "pod", "uid", "node") if not is_name(entry.get(key))]
    if not (context is None or (isinstance(context, str) and context.isprintable())):
        wrong.append("context")
    if isinstance(reader, dict):
        steps = [fault.steps for fault in faults_in(reader)]
        steps += [(key,) for key in sorted(reader.keys() - _KEYS)]
        steps += [(key,) for key in ("image", "mounts") if not reader.get(key)]
        if not steps and any(each.keys() - {"path", "claim", "host_path"} for each in reader["mounts"]):
            steps.append(("mounts",))
        wrong += [".".join(("reader", *each)) for each in steps]
    elif reader is not None:
        wrong.append("reader")
    if wrong:
        raise Error(f"its entry in the report is damaged. Wrong or missing: {', '.join(dict.fromkeys(wrong))}.")


def reading_pod(name: str, entry: Json, claims: list[Json], pods: list[Json]) -> Json:
    """`claims` are those that it mounts, and `pods` all that the namespace has."""
    reader = entry["reader"]
    volumes = Volumes()
    for index, mount in enumerate(reader["mounts"]):
        volumes.add_mount(f"mount-{index}", mount)
    # The scheduler knows neither whose folder is meant, nor which node has a claim attached.
    node = entry["node"] if any("host_path" in each for each in reader["mounts"]) else _node_that_has(claims, pods)
    user = reader.get("user")
    container = {
        "name": CONTAINER,
        "image": reader["image"],
        "imagePullPolicy": reader.get("pull_policy"),
        "command": ["sleep", str(_SECONDS_TO_READ)],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": volumes.mounts,
    }
    rights = {"runAsNonRoot": bool(user), "runAsUser": user, "runAsGroup": user}
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "restartPolicy": "Never",
        "shareProcessNamespace": True,  # As the first process, `sleep` would ignore SIGTERM.
        "nodeName": node,
        "nodeSelector": None if node else reader.get("node_selector"),
        "tolerations": reader.get("tolerations"),
        "imagePullSecrets": [{"name": reader["pull_secret"]}] if "pull_secret" in reader else None,
        "securityContext": given(rights) | {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [given(container)],
        "volumes": volumes.sources,
    }
    metadata = {"name": name, "labels": LABELS | {NAME_LABEL: name}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": given(spec)}


def _node_that_has(claims: list[Json], pods: list[Json]) -> str | None:
    """Where a running pod uses one of the claims that only one node can have at a time."""
    names = {each["metadata"]["name"] for each in claims if "ReadWriteMany" not in each["spec"]["accessModes"]}
    for pod in pods:
        mounted = {each.get("persistentVolumeClaim", {}).get("claimName") for each in pod["spec"].get("volumes", ())}
        if pod["status"].get("phase") == "Running" and mounted & names:
            return str(pod["spec"]["nodeName"])
    return None
