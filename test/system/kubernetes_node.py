"""A program that is a Kubernetes of one node, in namespaces and control groups of its own.

    python kubernetes_node.py FOLDER PID

Once its parts are started it writes `state.json` beside their logs in FOLDER, and closes its output. It ends at
SIGTERM, or with process PID.
Its networks have no route to anything else. The network namespace `outside` reaches the API server, and no pod.
"""

import contextlib
import hashlib
import io
import json
import os
import secrets
import select
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "build/kubernetes"
PATH = f"{PROGRAMS}/conda/bin:{PROGRAMS}/debian/usr/bin:{PROGRAMS}/debian/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
IMAGE = "localhost/daqling-core:test"
NODE = "node"
ADDRESS = "10.200.0.1"
CGROUPS = Path("/sys/fs/cgroup")
RUNTIME = "/run/containerd/containerd.sock"
# Kubelet would set these for the whole machine, unless it finds them so.
SYSCTLS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1}
SYSCTLS |= {"kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000}
CONTROLLERS = ["deployment", "replicaset", "serviceaccount", "persistentvolume-binder"]
CONTROLLERS += ["garbage-collector", "persistentvolumeclaim-protection"]

CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{bin_dir = "{PROGRAMS}/debian/usr/lib/cni", conf_dir = "/run/cni-settings"}}
containerd.runtimes.runc = {{runtime_type = "io.containerd.runc.v2", base_runtime_spec = "/run/container.json"}}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "containerRuntimeEndpoint": f"unix://{RUNTIME}",
    "evictionHard": {"memory.available": "1Mi"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "nodeStatusUpdateFrequency": "1s",
    "resolvConf": "",
    "volumePluginDir": "/run/volume-plugins",
}


def sh(script):
    return subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True).stdout


def hierarchies():
    """This process's folder in each hierarchy of version 1, by the hierarchy's controllers."""
    entries = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    folders = {names: CGROUPS / names.removeprefix("name=") / path[1:] for _, names, path in entries if names}
    return {names: folder for names, folder in folders.items() if folder.is_dir()}


@contextlib.contextmanager
def own_cgroups():
    """They are below those of this process, so its limits hold for the pods too."""
    made = []
    try:
        for parent in hierarchies().values():
            group = parent / f"daqling-kubernetes-{os.getpid()}"
            group.mkdir()
            made.append(group)
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (parent / name).exists():
                    (group / name).write_text((parent / name).read_text())
        yield made
    finally:
        deadline = time.monotonic() + 30
        while any(group.exists() for group in made) and time.monotonic() < deadline:
            for group in made:
                for folder, _, _ in os.walk(group, topdown=False):
                    with contextlib.suppress(OSError):  # Its last process has not quite gone.
                        Path(folder).rmdir()
            time.sleep(0.01)


def keep(folder, owner):
    """Stays outside the namespaces, to clear up after them."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with own_cgroups() as groups:

        def join():
            for group in groups:
                (group / "cgroup.procs").write_text("0")

        namespaces = ["--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts", "--fork", "--kill-child"]
        command = ["unshare", *namespaces, "--mount-proc", sys.executable, __file__, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, **pipes, text=True, preexec_fn=join) as node:
            if (word := node.stdout.readline()) != "started\n":
                sys.exit(word + node.stdout.read())
            state = {"keeper": os.getpid(), "node": node.pid, "cgroups": list(map(str, groups))}
            (folder / "state.json").write_text(json.dumps(state))
            with Path(os.devnull).open("w") as nothing:
                os.dup2(nothing.fileno(), 1)
                os.dup2(nothing.fileno(), 2)
            select.select([os.pidfd_open(owner)], [], [])


def prepare_machine():
    controllers = [names for line in Path("/proc/self/cgroup").read_text().split() if (names := line.split(":")[1])]
    sh(f"for folder in /run /var/lib /var/log {CGROUPS}; do mount -t tmpfs -o mode=755 tmpfs $folder; done")
    for names in controllers:
        options = f"none,{names}" if names.startswith("name=") else names
        folder = CGROUPS / names.removeprefix("name=")
        sh(f"mkdir {folder}; mount -t cgroup -o {options} cgroup {folder}")
    for name, value in SYSCTLS.items():
        sh(f"file=$(mktemp -p /run); echo {value} >$file; mount --bind $file /proc/sys/{name}")
    sh(f"""
        mount --make-rshared /
        echo {NODE} >/proc/sys/kernel/hostname
        ip link set lo up
        ip netns add outside
        ip link add card0 type veth peer name card0 netns outside
        ip address add {ADDRESS}/24 dev card0
        ip link set card0 up
        ip -n outside address add 10.200.0.2/24 dev card0
        ip -n outside link set card0 up
        ip -n outside link set lo up
    """)


def write_credentials(folder):
    sh(f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={NODE} \
           -addext subjectAltName=IP:{ADDRESS} -keyout /run/key.pem -out /run/certificate.pem 2>&1""")
    shutil.copy("/run/certificate.pem", folder)
    with Path("/run/tokens.csv").open("w") as tokens:
        for user, group in (("admin", "system:masters"), ("physicist", "physicists")):
            token = secrets.token_hex(16)
            print(token, user, user, group, sep=",", file=tokens)
            server = {"server": f"https://{ADDRESS}:6443", "certificate-authority": str(folder / "certificate.pem")}
            configuration = {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "rig", "cluster": server}],
                "users": [{"name": user, "user": {"token": token}}],
                "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
                "current-context": "rig",
            }
            (folder / f"{user}.json").write_text(json.dumps(configuration))


def archive(files):
    """Of bytes, and of symbolic links, which are given as text."""
    result = io.BytesIO()
    with tarfile.open(fileobj=result, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.mode = 0o755
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return result.getvalue()


def write_image():
    """It has only what a pod's sandbox runs. The runtime lends each container this machine's /usr and the checkout."""
    sleep = "/usr/bin/sleep"
    needed = [sleep, *(word for word in sh(f"ldd {sleep}").split() if word.startswith("/"))]
    files = {f"/usr{name.removeprefix('/usr')}": Path(name).read_bytes() for name in needed}
    layer = archive(files | {name: f"usr/{name}" for name in ("bin", "lib", "lib64")})
    environment = ["PATH=/checkout/.venv/bin:/usr/bin", "PYTHONPATH=/checkout/scripts:/checkout/build/release"]
    settings = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": [sleep, "infinity"], "Env": environment},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "settings.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    parts = {"manifest.json": json.dumps(manifest).encode(), "settings.json": json.dumps(settings).encode()}
    Path("/run/image.tar").write_bytes(archive(parts | {"layer.tar": layer}))


def write_runtime_settings():
    Path("/run/containerd.toml").write_text(CONTAINERD)
    Path("/run/kubelet.json").write_text(json.dumps(KUBELET))
    bridge = {"type": "bridge", "isGateway": True, "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}
    Path("/run/cni-settings").mkdir()
    network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    Path("/run/cni-settings/pods.conflist").write_text(json.dumps(network))


def lend_programs():
    container = json.loads(sh("ctr oci spec"))
    del container["process"]["rlimits"]
    container["mounts"] = [mount for mount in container["mounts"] if mount["destination"] != "/run"]
    same = ["/usr", "/etc/alternatives", "/etc/ld.so.cache", sys.base_prefix]
    # Its own path may be under a volume, as in /tmp. So the build's links into it are replaced by copies.
    share = "build/release/daqling/share"
    moved = {"/checkout": str(ROOT), f"/checkout/{share}": shutil.copytree(ROOT / share, "/run/share")}
    for path, source in ({each: each for each in same} | moved).items():
        container["mounts"].append({"destination": path, "type": "bind", "source": source, "options": ["rbind", "ro"]})
    Path("/run/container.json").write_text(json.dumps(container))


def be_node(folder):
    """As the first process of the namespaces: when it ends, all in them does."""

    def start(program, *arguments):
        with (folder / f"{program}.log").open("wb") as log:
            subprocess.Popen([program, *arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def retry(command):
        sh(f"for try in $(seq 600); do {command} >/dev/null 2>&1 && exit; sleep 0.2; done; {command} >&2")

    prepare_machine()
    write_credentials(folder)
    admin = f"--kubeconfig={folder}/admin.json"
    start("etcd", "--data-dir=/var/lib/etcd")
    start(
        "kube-apiserver",
        f"--advertise-address={ADDRESS}",
        "--authorization-mode=RBAC",
        "--disable-admission-plugins=TaintNodesByCondition",
        "--etcd-servers=http://127.0.0.1:2379",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=rig",
        "--service-account-key-file=/run/certificate.pem",
        "--service-account-signing-key-file=/run/key.pem",
        "--service-cluster-ip-range=10.202.0.0/24",
        "--tls-cert-file=/run/certificate.pem",
        "--tls-private-key-file=/run/key.pem",
        "--token-auth-file=/run/tokens.csv",
    )
    write_runtime_settings()
    lend_programs()
    start("containerd", "--config=/run/containerd.toml")
    write_image()
    retry("ctr --namespace k8s.io images import /run/image.tar")
    retry(f"kubectl {admin} get --raw /readyz")
    alone = [admin, "--leader-elect=false", "--secure-port=0"]
    start("kube-scheduler", *alone)
    start(
        "kube-controller-manager",
        *alone,
        f"--controllers={','.join(f'{name}-controller' for name in CONTROLLERS)}",
        "--flex-volume-plugin-dir=/run/volume-plugins",
        "--kube-api-qps=500",
        "--pvclaimbinder-sync-period=1s",
    )
    start("kubelet", admin, "--config=/run/kubelet.json", f"--node-ip={ADDRESS}")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans come to this process.
    print("started", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    os.environ["PATH"] = PATH
    if len(sys.argv) == 3:
        keep(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        be_node(Path(sys.argv[1]))
