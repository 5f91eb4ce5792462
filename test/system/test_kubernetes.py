"""Hosts as the pods of a real Kubernetes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daqling.hosts.kubernetes.reading_pod import LABELS
from harness import DAQ, DEADLINE, emulator, recording, wait_until
from kubernetes_rig import Namespace, shared_cluster
from staying import counter, staying, unique_name
from test_kubernetes_manifests import WITH_EVERY_KEY
from test_real_data import assert_expected, chain_for, data_file

IN_PODS = ("--launcher", "kubernetes", "--patience", "60s")
# The cluster has the cores of one machine, and other tests use it too.
SMALL = {"resources": {"cpu": "10m"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with shared_cluster(tmp_path_factory) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster, tmp_path, monkeypatch):
    namespace = Namespace(cluster, tmp_path, monkeypatch)
    yield namespace
    namespace.clear()


@pytest.fixture
def daq(namespace, daq):
    """It is called where it can reach the pods, unless it is given another `prefix`."""

    def call(*arguments, prefix=namespace.cluster.on_node, **options):
        return daq(*arguments, prefix=prefix, **options)

    call.folder, call.last_run, call.processes = daq.folder, daq.last_run, daq.processes
    return call


def topology(daq, modules, **hosts):
    hosts = {name: {"kubernetes": SMALL | settings} for name, settings in hosts.items()}
    (daq.folder / "lab.json").write_text(json.dumps({"name": unique_name(), "hosts": hosts, "modules": modules}))
    return "lab.json"


def recording_in_pods(daq, source_host="readout", **settings):
    source = emulator(**settings) | ({"host": source_host} if source_host else {})
    modules = {"gen": source, "disk": {"type": "recorder", "inputs": ["gen"], "host": "store"}}
    return topology(daq, modules, readout={}, store={"volume": {"host_path": str(daq.folder / "node's disk")}})


def change(daq, host, **keys):
    document = json.loads((daq.folder / "lab.json").read_text())
    document["hosts"][host] |= keys
    (daq.folder / "lab.json").write_text(json.dumps(document))


def modes(folder):
    return {path: (path.stat().st_mode, path.stat().st_gid) for path in (folder, *folder.rglob("*"))}


def sequences(run):
    return [record.sequence for record in run.records("gen")]


def test_the_cosmics_in_three_restricted_pods_come_through_a_cut_link(daq, namespace):
    namespace.restrict()
    claim = f"daq-{unique_name()}--store"
    data = namespace.provide_volume(claim)
    inputs = namespace.provide_volume("inputs")
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.create(("PersistentVolumeClaim", "inputs", {"spec": size}))
    modules = chain_for("cosmics", shutil.copy(data_file("cosmics"), inputs))
    for host, names in {"readout": "wib buffer", "trigger": "tpg trigger", "store": "builder disk"}.items():
        for name in names.split():
            modules[name]["host"] = host
    file = topology(daq, modules, readout={"mounts": [{"path": str(inputs), "claim": "inputs"}]}, trigger={}, store={})
    change(daq, "trigger", rate_limit="250 kB/s")  # So a run lasts four seconds.
    modes_of_inputs = modes(inputs)

    with staying(daq, file, *IN_PODS) as system:
        pods, hosts = namespace.pods(), system.status()["hosts"]
        assert {name: (host["pod"], host["address"], host["forwarded"]) for name, host in hosts.items()} == {
            name: (pod["metadata"]["name"], pod["status"]["podIP"], False) for name, pod in pods.items()
        }
        look = "cat /run/daqling/keys; id -u; grep CapEff /proc/self/status; ls /run; cat /proc/[0-9]*/cmdline"
        seen = namespace.kubectl("exec", hosts["store"]["pod"], "--", "sh", "-c", look)
        keys, user, capabilities, in_run, command_lines = seen.split("\n")
        assert (user, capabilities.split()[1], in_run) == ("1000", "0" * 16, "daqling")
        assert "daq-node" in command_lines
        assert not any(key in command_lines + json.dumps([pods, hosts, daq.processes()]) for key in keys.split())
        cut = namespace.cluster.cutter(namespace, pods["trigger"])
        system.start()
        wait_until(lambda: counter(system, "tpg", "records_in") > 0)
        with cut():
            so_far = counter(system, "tpg", "records_in")
        wait_until(lambda: system.status()["state"] == "ready")
        assert so_far < counter(system, "tpg", "records_in")
        refusal = daq("configure", "disk.directory=/tmp", "--name", unique_name(), status=2).stderr
        assert '"disk" records into /tmp, which would go with its pod' in refusal

    claims = [f"persistentvolumeclaim/{name}" for name in (claim, "inputs")]
    assert namespace.names() == claims
    data.chmod(0o755)  # A node that was to set the modes would now see a need to.
    modes_of_data = modes(data)
    daq("fetch", "runs/run000001")
    assert_expected(daq.last_run(), "cosmics")
    assert (modes(inputs), modes(data)) == (modes_of_inputs, modes_of_data)
    for volume, words in (({"size": "11GiB"}, "has 10Gi, not 11Gi"), ({"size": 1, "class": "nvme"}, "has no class")):
        change(daq, "store", kubernetes={"volume": volume})
        assert f'host "store": its claim {claim} {words}' in daq("run", file, *IN_PODS, status=1).stderr
    assert namespace.names() == claims


def test_a_pod_that_is_killed_is_named_also_from_outside_the_cluster(daq, namespace):
    def outside(*arguments, **options):
        return daq(*arguments, prefix=namespace.cluster.outside, **options)

    with staying(outside, recording_in_pods(daq, rate=1000), *IN_PODS) as system:
        hosts = system.status()["hosts"]
        assert [host["forwarded"] for host in hosts.values()] == [True, True]
        system.start()
        wait_until(lambda: counter(system, "disk", "records_in") >= 100)
        pod = hosts["readout"]["pod"]
        agent = json.loads(namespace.kubectl("logs", pod))["pid"]
        namespace.kubectl("exec", pod, "--", "sh", "-c", f"(sleep 0.2; kill -KILL {agent}) >/dev/null 2>&1 &")
        wait_until((daq.folder / "runs/run000001/report.json").exists)
        fetched = json.loads(outside("fetch", "runs/run000001", "--json", status=1).stdout)["hosts"]
        assert 'had no "volume"' in fetched["readout"]["faults"][0]
        assert len(namespace.pods()) == 2

    run = daq.last_run(skip_damage=True)
    assert run.report["status"] == "failed"
    assert f'host "readout" was lost, as its pod {pod} was terminated by SIGKILL' in "\n".join(run.report["problems"])
    assert sequences(run) == list(range(run.report["modules"]["disk"]["counters"]["records_in"]))
    assert namespace.names() == []


def leave_reading_pod(namespace, name, *command):
    container = {"name": "daq", "image": os.environ["DAQLING_IMAGE"], "command": command}
    spec = {"automountServiceAccountToken": False, "restartPolicy": "Never", "containers": [container]}
    namespace.create(("Pod", name, {"metadata": {"name": name, "labels": LABELS}, "spec": spec}))


def await_end(namespace, pods):
    namespace.kubectl("wait", "pods", pods, "--for=jsonpath={.status.phase}=Succeeded", f"--timeout={DEADLINE}s")


def test_a_hangup_ends_the_wait_for_a_reading_pod_and_only_ended_ones_are_cleared(daq, namespace):
    leave_reading_pod(namespace, "ended", "true")
    leave_reading_pod(namespace, "busy", "sleep", "600")
    # No node has that name, so the pod stays pending.
    entry = {"launcher": "kubernetes", "context": "rig", "namespace": namespace.name, "pod": "a", "uid": "b"}
    entry |= {"node": "absent", "reader": {"image": "image", "mounts": [{"path": "/data", "host_path": "/data"}]}}
    run = daq.folder / "run000001"
    run.mkdir()
    (run / "topology.json").write_text(json.dumps({"modules": {"gen": emulator() | {"host": "store"}}}))
    (run / "hosts.json").write_text(json.dumps({"store": entry | {"folder": "/data/run000001"}}))
    await_end(namespace, "ended")
    with subprocess.Popen([*namespace.cluster.on_node, DAQ, "fetch", run], stderr=subprocess.PIPE, text=True) as fetch:
        wait_until(lambda: fetch.poll() is not None or any("daq-fetch" in name for name in namespace.names("pods")))
        fetch.send_signal(signal.SIGHUP)
        assert "broken off by SIGHUP" in fetch.communicate(timeout=DEADLINE)[1]
    assert namespace.names() == ["pod/busy"]


def test_a_pod_that_is_deleted_closes_its_files_and_is_named(daq, namespace):
    with staying(daq, recording_in_pods(daq, source_host=None, rate=1000), *IN_PODS) as system:
        assert list(namespace.pods()) == ["store"]
        system.start()
        wait_until(lambda: counter(system, "disk", "records_in") >= 100)
        pod = system.status()["hosts"]["store"]["pod"]
        namespace.kubectl("delete", "pod", pod, "--wait=false")
        wait_until((daq.folder / "runs/run000001/report.json").exists)
    daq("fetch", "runs/run000001")
    run = daq.last_run()
    assert run.report["status"] == "failed"
    assert f'host "store" was lost, as its pod {pod} was deleted' in "\n".join(run.report["problems"])
    assert sequences(run)[:100] == list(range(100))
    assert namespace.names() == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"image": "localhost:1/absent"}, ["cannot get its image", "localhost:1/absent"]),
        ({"resources": {"cpu": 9000}}, ["fits no node", "Insufficient cpu", "cpu 9k"]),
    ],
)
def test_a_pod_that_cannot_start_gives_its_reason_and_leaves_nothing(daq, namespace, settings, words):
    namespace.provide_volume(f"daq-{unique_name()}--readout")
    modules = {name: module | {"host": "readout"} for name, module in recording(emulator()).items()}
    errors = daq("up", topology(daq, modules, readout=settings), *IN_PODS, status=1).stderr
    assert all(word in errors for word in [f'host "readout": its pod daq-{unique_name()}--readout', *words]), errors
    assert namespace.names() == []


def test_a_failure_to_clear_up_does_not_hide_why_the_start_failed(daq, namespace):
    without_delete = [{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch", "create"]}]
    namespace.kubectl("patch", "role", "daq", "--type=json", f"--patch={json.dumps(without_delete)}")
    file = topology(daq, {"gen": emulator() | {"host": "readout"}}, readout={"image": "localhost:1/absent"})
    errors = daq("up", file, *IN_PODS, status=1).stderr
    assert errors.index("cannot get its image") < errors.index("Pods may be left in the cluster")


def test_the_pods_of_a_killed_controller_end_and_the_next_one_clears_them_away(daq, namespace):
    modules = {"gen": emulator(count=5) | {"host": "readout"}}
    file = topology(daq, modules, readout={})
    status = json.loads(daq("up", file, "--launcher", "kubernetes", "--patience", "3s", "--json").stdout)
    assert "already up in this namespace" in daq("run", file, *IN_PODS, status=1).stderr
    os.kill(status["pid"], signal.SIGKILL)
    leave_reading_pod(namespace, "ended", "true")
    await_end(namespace, "--all")
    # It is of another version, so it gets as far as its own pods.
    other = "import sys, daqling.cli; daqling._core.interface = '0.0'; del sys.argv[0]; daqling.cli.main()"
    errors = daq(
        "run", file, *IN_PODS, prefix=[*namespace.cluster.on_node, sys.executable, "-c", other], status=1
    ).stderr
    assert "and this machine has 0.0. Build the image" in errors
    assert namespace.names() == []


def is_watched(namespace):
    time.sleep(0.1)
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if {f"--namespace={namespace.name}".encode(), b"--watch"} <= set(file.read_bytes().split(b"\0")):
                return True
    return False


def test_printed_manifests_serve_one_controller_after_another(daq, namespace):
    file = recording_in_pods(daq, source_host=None, count=50)
    namespace.kubectl("create", "--filename=-", given=daq("manifests", file, "--keys").stdout)
    manifests = daq("manifests", file).stdout
    change(daq, "store", kubernetes={"start_timeout": "0.5s"})
    assert 'there is none for host "store"' in daq("run", file, *IN_PODS, status=1).stderr
    change(daq, "store", kubernetes={})

    # The first run begins with only a pod that is going, and its Deployment comes when it watches for one.
    template = json.loads(manifests)["items"][0]["spec"]["template"]
    template["metadata"] |= {"name": "old", "finalizers": ["example.org/held"]}
    namespace.create(("Pod", "old", template | {"spec": template["spec"] | {"nodeName": "absent"}}))
    namespace.kubectl("delete", "pod", "old", "--wait=false")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(daq, "run", file, *IN_PODS)
        wait_until(lambda: first.done() or is_watched(namespace))
        namespace.kubectl("apply", "--filename=-", given=manifests)
        first.result()
    before = namespace.names()
    daq("fetch", "runs/run000001")
    assert sequences(daq.last_run()) == list(range(50))

    at_risk = '"disk" records into /tmp, which would go with its pod'
    assert at_risk in daq("run", file, *IN_PODS, "--set", "disk.directory=/tmp", status=2).stderr
    with staying(daq, file, *IN_PODS) as system:
        assert at_risk in daq("configure", "disk.directory=/tmp", "--name", unique_name(), status=2).stderr
        system.start()
        system.wait(DEADLINE)
    daq("fetch", "runs/run000002")
    assert sequences(daq.last_run()) == list(range(50))
    assert namespace.names() == before
    assert namespace.kubectl("get", "pods", "--output=jsonpath={..restartCount}") == "0"


def test_readers_open_a_pods_card_with_the_capabilities_that_they_get(daq):
    packets = {"port": 5000, "format": "counter"}
    device = {"device": "net_af_packet0,iface=eth0", "mtu": 1500, "huge_pages": False}
    modules = {
        "xdp": {"type": "xdp_reader", "host": "a", "settings": packets | {"interface": "eth0"}},
        "dpdk": {"type": "dpdk_reader", "host": "b", "settings": packets | device},
    }
    with staying(daq, topology(daq, modules, a={}, b={}), *IN_PODS) as system:
        system.start()
        assert [module["state"] for module in system.status()["modules"].values()] == ["running"] * 2


def test_the_cluster_accepts_manifests_with_every_key(daq, namespace):
    (daq.folder / "lab.json").write_text(json.dumps(WITH_EVERY_KEY))
    printed = daq("manifests", "lab.json").stdout
    options = ("create", "--dry-run=server", "--validate=strict", "--filename=-", "--output=name")
    assert len(namespace.kubectl(*options, given=printed).split()) == 3
