"""What a topology asks of Kubernetes, without a cluster."""

import json
import re
from types import SimpleNamespace

import pytest

from daqling import _core
from daqling.hosts.kubernetes import pod_state
from daqling.hosts.kubernetes.claims import why_unfit
from daqling.hosts.kubernetes.files import reading
from daqling.hosts.kubernetes.manifests import Manifests, label
from daqling.hosts.kubernetes.reading_pod import check_entry, reader_of, reading_pod
from harness import emulator
from test_manual import example

MIB = 1 << 20
UDP = {"port": 5000, "format": "wibeth"}
WITH_EVERY_KEY = {
    "name": "Tristan, spring",
    "network": {"ports": [7000, 7099]},
    "hosts": {
        "Read_out": {
            "address": "10.0.0.5",
            "kubernetes": {
                "image": "localhost/other:1",
                "pull_policy": "Never",
                "pull_secret": "registry",
                "node_selector": {"card": "mlx5", "node-role.kubernetes.io/Read_out": ""},
                "tolerations": [{"key": "daq", "operator": "Exists"}],
                "annotations": {"k8s.v1.cni.cncf.io/networks": "detector", "Example.org/for": "any text"},
                "host_network": True,
                "mounts": [
                    {"path": "/formats", "config_map": "formats"},
                    {"path": "/scratch", "host_path": "/mnt/scratch", "writable": True},
                    {"path": "/a", "claim": "shared"},
                    {"path": "/b", "claim": "shared"},
                ],
                "resources": {"example.org/cards": 1, "memory": "8 GiB", "cpu": 2.5, "hugepages-1Gi": "2048MiB"},
                "guaranteed": True,
                "capabilities": ["SYS_NICE"],
                "seccomp": True,
                "start_timeout": "10min",
            },
        },
        "store": {"output": "/runs", "kubernetes": {"volume": {"size": "2TB", "class": "nvme"}, "user": 4711}},
    },
    "modules": {
        "net": {"type": "dpdk_reader", "host": "Read_out", "settings": UDP | {"device": "0000:3b:00.0"}},
        "disk": {"type": "recorder", "host": "store", "inputs": ["net"]},
    },
}


@pytest.fixture
def plan_of(tmp_path):
    def plan(topology):
        (tmp_path / "lab.json").write_text(json.dumps(topology, indent=1))
        return json.loads(_core.Plan(tmp_path / "lab.json", []).describe())

    return plan


def on_one_host(modules, **settings):
    modules = {name: module | {"host": "a"} for name, module in modules.items()}
    return {"hosts": {"a": {"kubernetes": settings}}, "modules": modules}


@pytest.fixture
def pod_of(plan_of):
    """The spec of the pod for these modules, and its container."""

    def pod(modules, **settings):
        spec = Manifests(plan_of(on_one_host(modules, **settings)), "image").hosts["a"].pod()["spec"]
        return spec, spec["containers"][0]

    return pod


def volume(spec, name):
    return next(each for each in spec["volumes"] if each["name"] == name)


def mebibytes(text):
    return int(text.removesuffix("Mi"))


def memory_of(container):
    return mebibytes(container["resources"]["requests"]["memory"])


def test_shared_memory_and_memory_grow_with_the_rings(pod_of):
    for ring in (64, 4096):
        disk = {"type": "recorder", "inputs": ["gen"]}
        spec, container = pod_of({"gen": emulator() | {"ring": ring * MIB}, "disk": disk})
        shared = volume(spec, "shared-memory")["emptyDir"]
        assert shared["medium"] == "Memory"
        assert ring < mebibytes(shared["sizeLimit"]) < ring + 32
        assert ring + 100 < memory_of(container) < ring + 400
        assert container["resources"]["limits"] == {}


def test_a_histograms_table_and_workers_are_requested(pod_of):
    def container(channels, workers):
        settings = {"layout": "tristan", "channels": channels, "classes": 1, "bins": 4096, "workers": workers}
        spectra = {"type": "histogram", "inputs": ["gen"], "settings": settings}
        return pod_of({"gen": emulator(format="tristan"), "spectra": spectra})[1]

    small, large = container(64, 1), container(64 + 1024, 5)
    assert memory_of(large) - memory_of(small) >= 1024 * 4096 * 4 // MIB
    assert [each["resources"]["requests"]["cpu"] for each in (small, large)] == ["2", "6"]


@pytest.mark.parametrize(
    ("kind", "settings", "capabilities", "has_huge_pages"),
    [
        ("udp_reader", {}, [], False),
        ("udp_reader", {"port": [80, 5000]}, ["NET_BIND_SERVICE"], False),
        ("tcp_reader", {"port": 80, "connect": True}, [], False),
        ("xdp_reader", {"interface": "net1"}, ["BPF", "IPC_LOCK", "NET_ADMIN", "NET_RAW"], False),
        ("dpdk_reader", {"device": "0000:3b:00.0"}, ["IPC_LOCK"], True),
        (
            "dpdk_reader",
            {"device": "net_af_packet0,iface=net1", "huge_pages": False},
            ["IPC_LOCK", "NET_ADMIN", "NET_RAW"],
            False,
        ),
        ("dpdk_reader", {"device": "net_memif0,role=server"}, [], True),
    ],
)
def test_a_pod_gets_only_what_its_reader_needs(pod_of, kind, settings, capabilities, has_huge_pages):
    spec, container = pod_of({"net": {"type": kind, "settings": UDP | settings}})
    assert container["securityContext"]["capabilities"].get("add", []) == capabilities
    assert container["securityContext"]["capabilities"]["drop"] == ["ALL"]
    assert spec["securityContext"]["runAsNonRoot"] == (not capabilities)
    assert spec["automountServiceAccountToken"] is False
    requests, limits = (container["resources"][kind].get("hugepages-2Mi") for kind in ("requests", "limits"))
    assert requests == limits
    assert (requests is not None and mebibytes(requests) % 2 == 0) == has_huge_pages


def test_a_switch_gets_what_each_of_its_ports_needs(pod_of):
    devices = ("0000:3b:00.0", "net_tap0")
    ports = [{"device": device, "address": f"10.0.{index}.1/24"} for index, device in enumerate(devices)]
    spec, container = pod_of({"switch": {"type": "lossless_switch", "settings": {"ports": ports}}})
    assert "persistentVolumeClaim" in volume(spec, "data")  # For its table of queues.
    assert container["securityContext"]["capabilities"]["add"] == ["IPC_LOCK", "NET_ADMIN"]
    assert mebibytes(container["resources"]["limits"]["hugepages-2Mi"]) > 0


def test_a_host_has_a_claim_if_it_may_write_files(plan_of):
    def claims(consumer):
        modules = {"gen": emulator(), "it": {"type": consumer, "inputs": ["gen"]}}
        return len(Manifests(plan_of(on_one_host(modules)), "image").claims())

    assert [claims(each) for each in ("prescaler", "recorder", "thinner")] == [0, 1, 1]


def test_every_key_reaches_the_manifests(daq, plan_of):
    plan_of(WITH_EVERY_KEY)
    claim, readout, store = json.loads(daq("manifests", "lab.json", "--image", "usual").stdout)["items"]
    assert (claim["spec"]["resources"]["requests"], claim["spec"]["storageClassName"]) == ({"storage": "2T"}, "nvme")
    given = WITH_EVERY_KEY["hosts"]["Read_out"]["kubernetes"]
    assert readout["spec"]["template"]["metadata"]["annotations"] == given["annotations"]
    spec = readout["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    assert (spec["nodeSelector"], spec["tolerations"]) == (given["node_selector"], given["tolerations"])
    assert (spec["hostNetwork"], spec["imagePullSecrets"]) == (True, [{"name": "registry"}])
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert (container["image"], container["imagePullPolicy"]) == ("localhost/other:1", "Never")
    assert container["command"][2:4] == ["--address=10.0.0.5", "--ports=7000-7099"]
    assert container["securityContext"]["capabilities"]["add"] == ["IPC_LOCK", "SYS_NICE"]
    assert container["resources"]["limits"] == container["resources"]["requests"]
    assert (
        container["resources"]["limits"].items() > {"example.org/cards": "1", "memory": "8Gi", "cpu": "2.500"}.items()
    )
    mounts = {each["mountPath"]: (each["name"], each["readOnly"]) for each in container["volumeMounts"]}
    assert [mounts[path][1] for path in ("/formats", "/scratch", "/a")] == [True, False, True]
    assert mounts["/a"] == mounts["/b"]
    spec = store["spec"]["template"]["spec"]
    assert (spec["containers"][0]["image"], spec["securityContext"]["runAsUser"]) == ("usual", 4711)
    assert volume(spec, "data")["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert {"name": "data", "mountPath": "/runs", "readOnly": False} in spec["containers"][0]["volumeMounts"]


def test_a_claim_is_read_only_unless_one_of_its_mounts_is_writable(pod_of):
    mounts = [("in", False), ("in", False), ("late", False), ("late", True), ("early", True), ("early", False)]
    mounts = [{"path": f"/{n}", "claim": claim, "writable": writable} for n, (claim, writable) in enumerate(mounts)]
    spec, _ = pod_of({"gen": emulator()}, mounts=mounts, volume={"claim": "data"})
    assert claims_in(spec) == [("data", False), ("in", True), ("late", False), ("early", False)]


def claims_in(spec):
    claims = [each["persistentVolumeClaim"] for each in spec["volumes"] if "persistentVolumeClaim" in each]
    return [(each["claimName"], each["readOnly"]) for each in claims]


@pytest.mark.parametrize(
    ("wanted", "asked", "granted", "words"),
    [
        ({"size": "1.5TiB"}, "1536Gi", "0", None),
        ({"size": "1.1GiB"}, "1181116006400m", "0", None),
        ({"size": "2GB", "class": "disk"}, "1e9", "2Gi", None),
        ({"size": "2GiB"}, "2G", "2000000k", "has 2G, not 2Gi. .*edit pvc daq-lab-a"),
        ({"size": 1000, "class": "nvme"}, "1Ti", "0", 'has the class "disk", not "nvme". .* delete pvc daq-lab-a'),
    ],
)
def test_an_earlier_claim_must_be_large_enough_and_of_the_class(plan_of, wanted, asked, granted, words):
    (claim,) = Manifests(plan_of(on_one_host({"gen": emulator()}, volume=wanted)), "image").claims()
    spec = {"storageClassName": "disk", "resources": {"requests": {"storage": asked}}}
    present = claim | {"spec": spec, "status": {"capacity": {"storage": granted}}}
    why = why_unfit(claim, present, SimpleNamespace(command=lambda *words: words))
    assert re.search(words, why) if words else why is None


READER = {"image": "image", "user": 7, "mounts": [{"path": "/data", "claim": "runs"}]}
ENTRY = {"context": None, "namespace": "lab", "pod": "old", "uid": "1", "node": "first", "reader": READER}


def test_a_reading_pod_is_made_from_a_few_facts_and_goes_where_its_volume_is(pod_of):
    given = {"pull_policy": "Never", "pull_secret": "registry", "user": 7, "node_selector": {"rack": "1"}}
    given["tolerations"] = [{"key": "daq", "operator": "Exists"}]
    spec, _ = pod_of({"gen": emulator()}, volume={"claim": "runs"}, mounts=[{"path": "/in", "claim": "in"}], **given)
    entry = ENTRY | {"reader": reader_of({"spec": spec})}
    assert entry["reader"] == READER | given
    check_entry(entry)

    def reading_spec(*pods, mode="ReadWriteOnce"):
        claim = {"metadata": {"name": "runs"}, "spec": {"accessModes": [mode]}}
        return reading_pod("name", entry, [claim], pods)["spec"]

    def user(node, claim, phase):
        volumes = [{"emptyDir": {}}, {"persistentVolumeClaim": {"claimName": claim}}]
        return {"spec": {"nodeName": node, "volumes": volumes}, "status": {"phase": phase}}

    others = user("second", "runs", "Succeeded"), user("third", "in", "Running")
    holder = user("fourth", "runs", "Running")
    free = reading_spec(*others)
    assert (free.get("nodeName"), free["nodeSelector"]) == (None, {"rack": "1"})
    assert (free["tolerations"], free["imagePullSecrets"]) == (given["tolerations"], [{"name": "registry"}])
    assert (claims_in(free), free["securityContext"]["runAsUser"]) == ([("runs", True)], 7)
    assert reading_spec(*others, holder)["nodeName"] == "fourth"
    assert reading_spec(holder, mode="ReadWriteMany") == free
    entry["reader"]["mounts"].append({"path": "/more", "host_path": "/mnt"})
    assert reading_spec(holder)["nodeName"] == "first"


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        *(({name: value for name, value in ENTRY.items() if name != key}, key) for key in ENTRY),
        (ENTRY | {"context": 5}, "context"),
        (ENTRY | {"pod": "--help"}, "pod"),
        (ENTRY | {"reader": []}, "reader"),
        (ENTRY | {"reader": {}}, "reader.image, reader.mounts"),
        (ENTRY | {"reader": READER | {"containers": []}}, "reader.containers"),
        (ENTRY | {"reader": READER | {"host_network": True}}, "reader.host_network"),
        (ENTRY | {"reader": READER | {"user": "root"}}, "reader.user"),
        (ENTRY | {"reader": READER | {"mounts": [5]}}, "reader.mounts.0"),
        (ENTRY | {"reader": READER | {"mounts": [READER["mounts"][0] | {"writable": True}]}}, "reader.mounts"),
    ],
)
def test_a_damaged_entry_in_a_report_is_refused_before_a_cluster_is_asked(entry, key, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(_core.Error, match=f"Wrong or missing: {key}.$"), reading(entry):
        pass


def test_the_names_of_different_systems_stay_apart(plan_of):
    def name(system, host):
        plan = plan_of({"name": system, "hosts": {host: {}}, "modules": {"gen": emulator() | {"host": host}}})
        return Manifests(plan, "image").hosts[host].name

    pairs = [("lab-a", "store"), ("lab", "a-store"), ("lab-a-b", "c"), ("lab-a", "b-c"), ("lab", "a-b-c")]
    assert len({name(*pair) for pair in pairs}) == len(pairs)
    assert "--" not in label("x" * 16 + "-" + "y" * 16)


def test_names_that_kubernetes_cannot_spell_stay_apart():
    names = ["a-b", "a_b", "A-b", "a b", "-", "ä", "ö", "x" * 64, "x" * 63 + "y"]
    labels = set(map(label, names))
    assert len(labels) == len(names)
    assert all(re.fullmatch("[a-z0-9]([a-z0-9-]{0,22}[a-z0-9])?", each) for each in labels)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"nodeSelector": {}}, '"kubernetes" has no key "nodeSelector". Did you mean "node_selector"?'),
        ({"volume": {"hostpath": "/a"}}, 'Did you mean "host_path"?'),
        ({"volume": {"claim": "a", "size": 1}}, 'needs exactly one of "size", "claim", "host_path"'),
        ({"volume": {"claim": "a", "class": "b"}}, 'takes "class" only with "size"'),
        ({"volume": "data"}, '"kubernetes.volume" must be an object'),
        ({"mounts": [{"claim": "a"}]}, '"kubernetes.mounts.0" needs "path"'),
        ({"mounts": [{"path": "a", "claim": "a"}]}, "must be an absolute path"),
        ({"mounts": [{"path": "/data/", "claim": "a"}]}, "has something else at /data"),
        ({"resources": {"memory": "512m"}}, 'a size such as "4GiB", not "512m"'),
        ({"resources": {"cpu": -1}}, "must be a number of cores"),
        ({"node_selector": {"rack": 7}}, '"kubernetes.node_selector.rack" must be text of up to 63'),
        ({"node_selector": {"rack": "row 7"}}, 'at an end, not "row 7"'),
        ({"node_selector": {"Example.org/rack": "7"}}, 'cannot have the key "Example.org/rack"'),
        ({"annotations": {"x" * 64: ""}}, '"kubernetes.annotations" cannot have the key'),
        ({"resources": {"cards": 1}}, 'cannot have the key "cards". It takes cpu, memory'),
        ({"resources": {"hugepages-2MiB": "2MiB"}}, 'cannot have the key "hugepages-2MiB"'),
        ({"resources": {"hugepages-2Mi": "1GB"}}, 'must be a size in whole pages of 2MiB, not "1GB"'),
        ({"resources": {"example.org/cards": 0.5}}, "must be a whole number, not 0.5"),
        ({"volume": {"size": 0}}, 'must be a size such as "4GiB", not 0'),
        ({"volume": {"claim": "a.-b"}}, "must be a name"),
        ({"volume": {"claim": "a" * 254}}, "must be a name"),
        ({"user": True}, "must be a user's number"),
        ({"user": 5, "capabilities": ["NET_RAW"]}, "needs NET_RAW, which only user 0 gets"),
        ({"start_timeout": "soon"}, "must be a time"),
    ],
)
def test_a_wrong_key_is_refused(pod_of, settings, words):
    with pytest.raises(_core.TopologyError, match=f'host "a": .*{re.escape(words)}'):
        pod_of({"gen": emulator()}, **settings)


def test_a_recorder_may_not_write_where_its_files_would_go_with_the_pod(pod_of):
    modules = {"gen": emulator(), "disk": {"type": "recorder", "inputs": ["gen"], "settings": {"directory": "/tmp"}}}
    with pytest.raises(_core.TopologyError, match='"disk" records into /tmp, which would go with its pod'):
        pod_of(modules)
    modules["disk"]["settings"]["directory"] = ["/data", "/usr/lib"]
    mounts = [{"path": "/usr", "claim": "a", "writable": True}]
    pod_of(modules, mounts=mounts)
    with pytest.raises(_core.TopologyError, match="records into /usr/lib"):
        pod_of(modules, mounts=[*mounts, {"path": "/usr/lib", "config_map": "b"}])


def test_check_lists_all_faults_with_their_lines(daq):
    hosts = '"hosts": {"a": {"kubernetes": {\n"imag": "x",\n"mounts": [\n5]}}}'
    (daq.folder / "lab.json").write_text(f'{{{hosts}, "modules": {{"gen": {{"type": "emulator", "host": "a"}}}}}}')
    assert daq("check", "lab.json", status=2).stderr.splitlines() == [
        'lab.json:2: host "a": "kubernetes" has no key "imag". Did you mean "image"?',
        'lab.json:4: host "a": "kubernetes.mounts.0" must be an object, not 5.',
    ]


def test_the_doctor_does_not_take_this_machine_for_a_pod(daq, plan_of):
    plan_of(on_one_host({"net": {"type": "xdp_reader", "settings": UDP | {"interface": "net1"}}}))
    (finding,) = json.loads(daq("doctor", "lab.json", "--json").stdout)["findings"]
    assert (finding["host"], finding["level"], finding["topic"]) == ("a", "advice", "pod")
    assert "CAP_BPF" in finding["text"]


def test_what_is_lacking_is_named(daq, plan_of, monkeypatch):
    monkeypatch.delenv("DAQLING_IMAGE", raising=False)
    plan_of({"modules": {"gen": emulator()}})
    assert "Nothing would run in a pod" in daq("manifests", "lab.json", status=2).stderr
    plan_of(on_one_host({"gen": emulator()}))
    assert "needs an image. Set DAQLING_IMAGE" in daq("manifests", "lab.json", status=2).stderr
    (daq.folder / "bin").mkdir()
    for program in ("dirname", "readlink"):
        (daq.folder / "bin" / program).symlink_to(f"/usr/bin/{program}")
    monkeypatch.setenv("PATH", str(daq.folder / "bin"))
    monkeypatch.setenv("DAQLING_IMAGE", "image")
    assert "kubectl, which is not in PATH" in daq("run", "lab.json", "--launcher", "kubernetes", status=1).stderr


def test_the_manuals_example_gives_its_pods(daq, monkeypatch):
    monkeypatch.setenv("DAQLING_IMAGE", "image")
    (daq.folder / "lab.json").write_text(example("docs/kubernetes.md", "json"))
    items = json.loads(daq("manifests", "lab.json").stdout)["items"]
    assert [(each["kind"], each["metadata"]["name"]) for each in items] == [
        ("PersistentVolumeClaim", "daq-lab-store"),
        ("Deployment", "daq-lab-readout"),
        ("Deployment", "daq-lab-store"),
    ]


RUNNING = {"state": {"running": {}}}
KILLED = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
PREEMPTED = [{"type": "DisruptionTarget", "status": "True", "message": "for a pod of higher priority"}]


@pytest.mark.parametrize(
    ("container", "status", "words"),
    [
        (RUNNING, {}, None),
        (RUNNING, {"conditions": PREEMPTED}, None),
        ({"state": KILLED}, {}, "ran out of memory"),
        (RUNNING | {"restartCount": 3, "lastState": KILLED}, {}, "ran out of memory"),
        ({"state": KILLED}, {"conditions": PREEMPTED}, "was evicted: for a pod of higher priority"),
        (RUNNING, {"phase": "Failed", "reason": "Evicted", "message": "low on disk"}, "was ended by its node: low"),
        (
            {"state": {"terminated": {"exitCode": 1, "message": "a\nb\n"}}},
            {},
            "ended with exit status 1. Its last words: b",
        ),
    ],
)
def test_a_pods_end_is_put_into_words(container, status, words):
    containers = [{"name": "mesh", "state": KILLED}, {"name": "daq", "restartCount": 2} | container]
    why = pod_state.why_lost(
        {"metadata": {}, "status": {"phase": "Running", "containerStatuses": containers} | status}, 2
    )
    assert why.startswith(words) if words else why is None


@pytest.mark.parametrize(("message", "is_stuck"), [("pull QPS exceeded", False), ("not found", True)])
def test_a_pull_that_is_only_put_off_is_waited_for(message, is_stuck):
    container = {"name": "daq", "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}
    pod = {"metadata": {"name": "a", "uid": "1"}, "status": {"containerStatuses": [container]}}
    assert pod_state.why_stuck(pod, []) == (f"cannot get its image: {message}" if is_stuck else None)


def test_a_pod_without_seccomp_says_so_to_a_node_that_would_filter_unasked(pod_of):
    spec, _ = pod_of({"gen": {"type": "emulator"}}, seccomp=False)
    assert spec["securityContext"]["seccompProfile"] == {"type": "Unconfined"}
