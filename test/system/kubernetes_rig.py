"""The tests' Kubernetes: one cluster for all workers, and in it a namespace for each test."""

import contextlib
import fcntl
import json
import os
import secrets
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kubernetes_node
from harness import DEADLINE, wait_until
from kubernetes_node import NODE, PROGRAMS
from test_manual import example


@contextlib.contextmanager
def shared_cluster(tmp_path_factory):
    """The first worker that needs it starts it, and the last one ends it."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--cgroup", "true"], capture_output=True).returncode:
        pytest.skip("needs namespaces and control groups: run as root")
    if not (PROGRAMS / "ready").exists():
        pytest.skip("needs Kubernetes: have micromamba in PATH, and run `scripts/test system`")
    if "memory" not in kubernetes_node.hierarchies():
        pytest.skip("needs control groups of version 1")
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if is_worker else base) / "kubernetes"
    folder.mkdir(exist_ok=True)
    claim = folder / f"user-{os.getpid()}"
    with _alone_in(folder):
        if not (folder / "state.json").exists():
            _start(folder, os.getppid() if is_worker else os.getpid())
        claim.touch()
    cluster = Cluster(folder)
    try:
        wait_until(cluster.is_ready)
        yield cluster
    finally:
        with _alone_in(folder):
            claim.unlink()
            if not list(folder.glob("user-*")):
                cluster.end()


@contextlib.contextmanager
def _alone_in(folder):
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _start(folder, owner):
    command = ["setsid", "--fork", sys.executable, "-B", kubernetes_node.__file__, folder, str(owner)]
    # Only a failure writes to this pipe, and the pipe closes once the cluster has started.
    failure = subprocess.check_output(
        command, env={"HOME": folder}, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, text=True
    )
    assert (folder / "state.json").exists(), f"{failure}\nThe logs are in {folder}."


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self._state = json.loads((folder / "state.json").read_text())
        node = f"/proc/{self._state['node']}"
        self.on_node = ["nsenter", f"--net={node}/ns/net"]
        """The start of a command line that runs the rest where pods can be reached."""
        self.outside = ["nsenter", f"--net={node}/root/run/netns/outside"]
        """The same, where only the API server can."""

    def kubectl(self, *arguments, given=None):
        """As the cluster's administrator."""
        options = [f"--kubeconfig={self.folder}/admin.json", f"--cache-dir={self.folder}/cache"]
        command = [*self.on_node, PROGRAMS / "conda/bin/kubectl", *options, *arguments]
        result = subprocess.run(command, input=given, capture_output=True, text=True, timeout=DEADLINE)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def is_ready(self):
        time.sleep(0.2)  # Each look takes the cores from the cluster.
        nodes = json.loads(self.kubectl("get", "nodes", "--output=json"))["items"]
        return any(
            (each["type"], each["status"]) == ("Ready", "True")
            for node in nodes
            for each in node["status"]["conditions"]
        )

    def cutter(self, namespace, pod):
        """Gives a context manager. Its block runs when the pod has been off the node's bridge for two seconds."""
        index = int(namespace.kubectl("exec", pod["metadata"]["name"], "--", "cat", "/sys/class/net/eth0/iflink"))
        links = json.loads(subprocess.check_output([*self.on_node, "ip", "-json", "link"]))
        (veth,) = (each for each in links if each["ifindex"] == index)
        change = [*self.on_node, "ip", "link", "set", veth["ifname"]]

        @contextlib.contextmanager
        def cut():
            subprocess.run([*change, "nomaster"], check=True)
            try:
                # A pod that can be reached refuses this at once.
                knock = ["timeout", "2", "bash", "-c", f": </dev/tcp/{pod['status']['podIP']}/9"]
                assert subprocess.run([*self.on_node, *knock]).returncode == 124
                yield
            finally:
                subprocess.run([*change, "master", veth["master"]], check=True)

        return cut

    def end(self):
        keeper = os.pidfd_open(self._state["keeper"])
        signal.pidfd_send_signal(keeper, signal.SIGTERM)
        assert select.select([keeper], [], [], DEADLINE)[0]
        os.close(keeper)
        (self.folder / "state.json").unlink()
        assert not any(Path(group).exists() for group in self._state["cgroups"])


class Namespace:
    """`daq` acts in it as a user who has the manual's role there, and nothing else."""

    def __init__(self, cluster, folder, monkeypatch):
        self.cluster = cluster
        self.name = f"test-{secrets.token_hex(4)}"
        self._folder = folder
        rbac = "rbac.authorization.k8s.io"
        self.create(
            ("Namespace", self.name, {}),
            (
                "RoleBinding",
                "daq",
                {
                    "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "daq"},
                    "subjects": [{"apiGroup": rbac, "kind": "User", "name": "physicist"}],
                },
            ),
            version=lambda kind: "v1" if kind == "Namespace" else f"{rbac}/v1",
        )
        self.kubectl("create", "--filename=-", given=example("docs/kubernetes.md", "yaml"))
        wait_until(lambda: self.names("serviceaccounts"))
        monkeypatch.setenv("PATH", f"{PROGRAMS}/conda/bin", prepend=":")
        monkeypatch.setenv("KUBECONFIG", str(cluster.folder / "physicist.json"))
        monkeypatch.setenv("KUBECACHEDIR", str(cluster.folder / "cache"))
        monkeypatch.setenv("DAQLING_NAMESPACE", self.name)
        monkeypatch.setenv("DAQLING_IMAGE", kubernetes_node.IMAGE)

    def kubectl(self, *arguments, given=None):
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, given=given)

    def create(self, *objects, version=lambda _: "v1"):
        items = [
            {"apiVersion": version(kind), "kind": kind, "metadata": {"name": name}, **body}
            for kind, name, body in objects
        ]
        self.kubectl("create", "--filename=-", given=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def names(self, kinds="pods,secrets,persistentvolumeclaims"):
        return sorted(self.kubectl("get", kinds, "--output=name").split())

    def pods(self):
        """By host."""
        pods = json.loads(self.kubectl("get", "pods", "--output=json"))["items"]
        return {pod["metadata"]["labels"]["daqling-core/host"]: pod for pod in pods}

    def restrict(self):
        """Has the cluster refuse all pods that break its strictest standard."""
        self.kubectl("label", "namespace", self.name, "pod-security.kubernetes.io/enforce=restricted")

    def provide_volume(self, claim):
        """Does what a provisioner would for the claim of that name, and returns the volume's folder."""
        folder = self._folder / f"volume-{claim}"
        folder.mkdir()
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
        spec = {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "claimRef": {"namespace": self.name, "name": claim},
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        self.create(("PersistentVolume", f"{self.name}-{claim}", {"spec": spec}))
        return folder

    def clear(self):
        self.kubectl("delete", "deployments,pods", "--all", "--grace-period=1", "--wait=false")
