"""Hosts as the pods of a real Kubernetes."""

import json
import os
import shutil
import signal
import sys

import pytest

from harness import DEADLINE, emulator, wait_until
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


def sequences(run):
    return [record.sequence for record in run.records("gen")]


def test_the_cosmics_in_three_restricted_pods_give_the_expected_hits_and_events(daq, namespace):
    namespace.restrict()
    claim = f"daq-{unique_name()}-store"
    namespace.provide_volume(claim)
    inputs = namespace.provide_volume("inputs")
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    namespace.create(("PersistentVolumeClaim", "inputs", {"spec": size}))
    modules = chain_for("cosmics", shutil.copy(data_file("cosmics"), inputs))
    for host, names in {"readout": "wib buffer", "trigger": "tpg trigger", "store": "builder disk"}.items():
        for name in names.split():
            modules[name]["host"] = host
    file = topology(daq, modules, readout={"mounts": [{"path": str(inputs), "claim": "inputs"}]}, trigger={}, store={})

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
        system.start()
        wait_until(lambda: system.status()["state"] == "ready")

    claims = [f"persistentvolumeclaim/{name}" for name in (claim, "inputs")]
    assert namespace.names() == claims
    daq("fetch", "runs/run000001")
    assert_expected(daq.last_run(), "cosmics")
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
    modules = {"gen": emulator() | {"host": "readout"}}
    errors = daq("up", topology(daq, modules, readout=settings), *IN_PODS, status=1).stderr
    assert all(word in errors for word in [f'host "readout": its pod daq-{unique_name()}-readout', *words]), errors
    assert namespace.names() == []


def test_the_pods_of_a_killed_controller_end_and_the_next_one_clears_them_away(daq, namespace):
    modules = {"gen": emulator(count=5) | {"host": "readout"}}
    file = topology(daq, modules, readout={})
    status = json.loads(daq("up", file, "--launcher", "kubernetes", "--patience", "3s", "--json").stdout)
    assert "already up in this namespace" in daq("run", file, *IN_PODS, status=1).stderr
    os.kill(status["pid"], signal.SIGKILL)
    namespace.kubectl("wait", "pods", "--all", "--for=jsonpath={.status.phase}=Succeeded", f"--timeout={DEADLINE}s")
    # It is of another version, so it gets as far as its own pods.
    other = "import sys, daqling.cli; daqling._core.interface = '0.0'; del sys.argv[0]; daqling.cli.main()"
    errors = daq(
        "run", file, *IN_PODS, prefix=[*namespace.cluster.on_node, sys.executable, "-c", other], status=1
    ).stderr
    assert "and this machine has 0.0. Build the image" in errors
    assert namespace.names() == []


def test_printed_manifests_serve_one_controller_after_another(daq, namespace):
    file = recording_in_pods(daq, source_host=None, count=50)
    namespace.kubectl("create", "--filename=-", given=daq("manifests", file, "--keys").stdout)
    assert 'there is none for host "store"' in daq("run", file, *IN_PODS, status=1).stderr
    namespace.kubectl("apply", "--filename=-", given=daq("manifests", file).stdout)
    wait_until(namespace.pods)
    before = namespace.names()
    for number in (1, 2):
        daq("run", file, *IN_PODS)
        daq("fetch", f"runs/run00000{number}")
        assert sequences(daq.last_run()) == list(range(50))
    assert namespace.names() == before
    assert namespace.pods()["store"]["status"]["containerStatuses"][0]["restartCount"] == 0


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
