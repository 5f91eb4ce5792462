"""Systems on hosts that are reached by a real ssh, in the rig of ssh_rig.py."""

import contextlib
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import daqling
from harness import DAQ, DEADLINE, emulator, frozen, recording, wait_until
from ssh_rig import Rig
from staying import counter, unique_name
from test_real_data import assert_expected, chain_for, data_file

FRAMES = 132
RUN = "runs/run000001"
PLACES = {"wib": "readout", "buffer": "readout", "tpg": "farm", "trigger": "farm", "builder": "store", "disk": "store"}


@pytest.fixture
def rig(daq):
    with contextlib.ExitStack() as stack:
        yield Rig(stack, daq)


def write(rig, modules, hosts=None, **more):
    """A topology with all the rig's hosts. `hosts` has further keys for some."""
    entries = {name: {"ssh": name} for name in rig.hosts}
    for name, keys in (hosts or {}).items():
        entries[name] = entries.get(name, {}) | keys
    (rig.daq.folder / "lab.json").write_text(json.dumps({"hosts": entries, "modules": modules, **more}))
    return "lab.json"


def cosmics():
    return {name: module | {"host": PLACES[name]} for name, module in chain_for("cosmics").items()}


def on(host, modules, suffix=""):
    return {
        name + suffix: module | {"host": host, "inputs": [each + suffix for each in module.get("inputs", [])]}
        for name, module in modules.items()
    }


def on_every_host(rig, source, **settings):
    every = (on(name, recording(source, **settings), f"_{name}") for name in rig.hosts)
    return {name: module for modules in every for name, module in modules.items()}


@contextlib.contextmanager
def up(rig, file, *arguments):
    """Gives a client. In the end, nothing may be left on any host."""
    status = json.loads(rig("up", file, "--name", unique_name(), "--json", *arguments).stdout)
    system = daqling.connect(status["pid"], DEADLINE)
    try:
        yield system
    finally:
        if system.is_up():
            system.down()
    assert rig.leftovers() == []


def fetched(rig, run=RUN, **options):
    rig("fetch", run)
    return daqling.open(rig.daq.folder / run, **options)


def pid_on(host, word):
    """Of the process, and not of the shell that has started it."""
    (pid,) = (pid for pid, line in host.processes().items() if word in line and not line.startswith(("sh ", "bash ")))
    return pid


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_the_cosmics_over_three_hosts_whose_clocks_differ_give_the_expected_hits_and_events(rig):
    rig.add("readout"), rig.add("farm", hours_ahead=3), rig.add("store", hours_ahead=-5)
    (rig.home / ".bashrc").write_text("printf 'Welcome!\\nNo line ends here'")
    summary = rig("run", write(rig, cosmics(), network={"ports": [7000, 7019]})).stdout
    assert rig.leftovers() == []

    assert f"still has files on store. To get them: daq fetch {RUN}" in summary
    with pytest.raises(daqling.Error, match="daq fetch"):
        daqling.open(rig.daq.folder / RUN)
    assert "daq fetch" in rig("export", RUN, "--to", "hits.csv", status=1).stderr

    run = fetched(rig)
    assert_expected(run, "cosmics")
    rig("verify", RUN)
    assert daqling.open(rig.hosts["store"].disk / RUN).hits().tolist() == run.hits().tolist()
    rig("export", RUN, "--to", "hits.csv")
    hosts = run.report["hosts"]
    assert {name: (host["hostname"], host["address"], host["launcher"]) for name, host in hosts.items()} == {
        name: (name, host.address, "ssh") for name, host in rig.hosts.items()
    }
    assert [round(hosts[name]["clock_offset"] / 3600) for name in rig.hosts] == [0, 3, -5]
    assert [file["host"] for file in run.report["files"] if file["path"].endswith(".daq")] == ["store"]


def test_the_cosmics_come_through_a_cut_link_and_through_connections_that_are_reset(rig):
    readout, farm, store = rig.add("readout"), rig.add("farm"), rig.add("store")
    # The controller has no route to these addresses, and so goes through ssh. The limit makes a run last four seconds.
    hosts = {name: {"address": host.inner_address} for name, host in rig.hosts.items()}
    hosts["farm"]["rate_limit"] = "250 kB/s"
    with up(rig, write(rig, cosmics(), hosts), "--patience", "60s") as system:
        status = system.status()
        assert {name: host["state"] for name, host in status["hosts"].items()} == dict.fromkeys(rig.hosts, "up")
        assert {name: module["host"] for name, module in status["modules"].items()} == PLACES

        system.start()
        wait_until(lambda: counter(system, "tpg", "records_in") > 0)
        farm.cut()
        time.sleep(2)
        assert counter(system, "tpg", "records_in") < FRAMES
        farm.restore()
        system.wait(DEADLINE)
        assert {line["module"] for line in system.logs(limit=None)} >= PLACES.keys()

        system.start()
        with frozen(pid_on(readout, "links.readout")):  # So the run lasts until all are reset.
            assert (
                min(host.reset_connections() for host in (readout, farm, store)) >= 2
            )  # The session, and the forward.
        assert counter(system, "tpg", "records_in") < FRAMES
        system.wait(DEADLINE)
    for run in (RUN, "runs/run000002"):
        assert_expected(fetched(rig, run), "cosmics")


def test_a_host_that_stays_away_degrades_or_ends_the_run_as_on_failure_says_and_closes_its_files(rig):
    rig.add("readout")
    spare, store = rig.add("spare"), rig.add("store")
    modules = recording(emulator(rate="200Hz"))
    modules["gen"]["host"], modules["disk"]["host"] = "readout", "store"
    modules["copy"] = modules["disk"] | {"host": "spare", "on_failure": "continue"}
    with up(rig, write(rig, modules), "--patience", "3s") as system:
        system.start()
        wait_until(lambda: counter(system, "copy", "records_in") > 0)
        spare.cut()
        wait_until(lambda: system.status()["hosts"]["spare"]["state"] == "lost")
        so_far = counter(system, "disk", "records_in")
        wait_until(lambda: counter(system, "disk", "records_in") > so_far + 50)
        assert (system.status()["state"], system.status()["verdict"]) == ("running", "lossy")

        store.cut()
        report = system.wait(DEADLINE)
        assert report["status"] == "failed"
        for host in (spare, store):
            assert any(f'host "{host.name}"' in problem for problem in report["problems"])
        store.restore()  # It is dismissed when the system goes down. The other has to leave by itself.
        wait_until(lambda: not spare.leftovers())
        spare.restore()
    with pytest.raises(daqling.Error, match="still has files on spare, store"):
        daqling.open(rig.daq.folder / RUN)
    run = fetched(rig)
    assert [file.path.name for file in run.files] == ["copy.0000.daq", "disk.0000.daq"]
    for file in run.files:
        sequences = [record.sequence for record in daqling.open(file.path).records()]
        assert sequences == list(range(len(sequences))) != []


def test_a_broken_session_loses_no_host_but_an_agent_that_has_ended_does(rig):
    first, second = rig.add("first"), rig.add("second")
    modules = on_every_host(rig, emulator(rate="200Hz"))
    for module in modules.values():
        module["on_failure"] = "continue"

    def states():
        return [host["state"] for host in system.status()["hosts"].values()]

    # With so much patience, it cannot be silence that tells.
    with up(rig, write(rig, modules), "--patience", "1h") as system:
        system.start()
        assert first.reset_connections("sport = 22") == 1
        wait_until(lambda: any("say gone" in line for line in first.processes().values()))
        first.cut()
        time.sleep(4)  # Longer than an agent waits once its controller has died.
        first.restore()
        so_far = counter(system, "disk_first", "records_in")
        wait_until(lambda: counter(system, "disk_first", "records_in") > so_far + 50)
        wait_until(lambda: states() == ["up", "up"])

        for host in (first, second):
            os.kill(pid_on(host, " agent --session"), signal.SIGKILL)
        wait_until(lambda: states() == ["lost", "lost"])
        system.stop()
        problems = "\n".join(system.report()["problems"])
        assert "its agent has ended" in problems
        assert "its agent was ended by SIGKILL" in problems
        wait_until(lambda: not rig.leftovers())


def test_going_down_waits_for_the_shell_that_watches_in_place_of_a_broken_session(rig):
    host = rig.add("far")

    def watchers():
        return [pid for pid, line in host.processes().items() if line.startswith("sh ") and "say gone" in line]

    def logins():
        return (host.disk / "sshd.log").read_text().count("Accepted publickey")

    def go_down():
        system.down()
        return rig.leftovers()

    with up(rig, write(rig, on_every_host(rig, emulator()))) as system, ThreadPoolExecutor() as pool:
        host.reset_connections("sport = 22")
        wait_until(lambda: any(line.startswith("sleep ") for line in host.processes().values()))
        before = logins()
        with frozen(min(watchers())):  # So a last login learns of the agent's end first.
            leftovers = pool.submit(go_down)
            wait_until(lambda: logins() > before)
            time.sleep(1)
        assert leftovers.result() == []


def start_run(rig, file):
    """Returns the process of `daq run`, and a client, once every recorder has data."""
    process = rig.daq.start(file, prefix=rig.prefix)
    system = daqling.connect(process.pid, DEADLINE)
    wait_until(lambda: all(counter(system, f"disk_{name}", "records_in") > 0 for name in rig.hosts))
    return process, system


def test_a_login_that_is_refused_is_not_tried_again_and_again(rig):
    host = rig.add("readout")

    def refusals():
        return (host.disk / "sshd.log").read_text().count("by authenticating user")

    file = write(rig, on("readout", recording(emulator())), {"readout": {"address": host.inner_address}})
    with contextlib.ExitStack() as stack:
        stack.enter_context(up(rig, file, "--patience", "3s"))
        stack.callback(wait_until, lambda: not any("agent" in line for line in host.processes().values()))
        (rig.home / ".ssh/id_ed25519.pub").unlink()
        host.reset_connections()
        wait_until(lambda: refusals() == 2)  # The session's, and the forward's.
        time.sleep(3)
        assert refusals() == 2


def test_ctrl_c_ends_the_run_in_good_order_and_does_not_hit_ssh(rig):
    host = rig.add("far")
    file = write(rig, on_every_host(rig, emulator(rate="200Hz")), {"far": {"address": host.inner_address}})
    process, _ = start_run(rig, file)
    groups = [os.getpgid(pid) for pid, words in rig.daq.processes().items() if words[0] == "ssh"]
    assert len(groups) == 2
    assert process.pid not in groups
    assert "is still going" in rig("fetch", RUN, status=1).stderr
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(DEADLINE) == 0, process.stdout.read()
    assert rig.leftovers() == []


def test_a_killed_controller_leaves_closed_files_and_no_process_and_the_files_can_be_fetched(rig):
    direct, forwarded = rig.add("direct"), rig.add("forwarded")
    modules = on_every_host(rig, emulator(rate="200Hz"))
    modules["disk_direct"]["settings"] = {"directory": "data"}
    process, system = start_run(rig, write(rig, modules, {"forwarded": {"address": forwarded.inner_address}}))
    wait_until(lambda: list(direct.disk.glob("data/*/*.part")))
    with frozen(pid_on(direct, " agent --session")):
        process.kill()
        process.wait()
        wait_until(lambda: not forwarded.leftovers())
        assert 'host "direct": it is still writing' in rig("fetch", RUN, status=1).stderr
        with pytest.raises(daqling.Error, match=r"still has files on direct\. "):
            daqling.open(rig.daq.folder / RUN)
        assert "is not all here" in rig("verify", RUN, status=3).stdout
    wait_until(lambda: not rig.leftovers() and not rig.daq.processes())
    assert not system.address.workspace.exists()

    run = fetched(rig)
    rig("verify", RUN)
    for name in rig.hosts:
        report = json.loads((run.folder / f"report.{name}.json").read_text())
        count = report["modules"][f"disk_{name}"]["counters"]["records_in"]
        assert [record.sequence for record in run.records(f"gen_{name}")] == list(range(count))
        assert count > 0


def test_what_is_wrong_with_each_host_is_named_before_any_agent_starts(rig):
    rig.add("good"), rig.add("stranger", is_known=False), rig.add("locked", sshd="PubkeyAuthentication no")
    bin = rig.daq.folder / "it's a bin!"
    hosts = {
        "good": {"daq": script(bin / "daq", f'echo "$1" >>"$HOME/calls"; exec {DAQ} "$@"')},
        "bare": {"ssh": "good", "daq": "/opt/daq"},
        "old": {"ssh": "good", "daq": script(bin / "old", "echo daqling-core 0.0.1")},
        "broken": {"ssh": "good", "daq": script(bin / "broken", "echo no libzmq >&2; exit 1")},
        "unnamed": {"ssh": "nowhere"},
        "misnamed": {"ssh": "good", "address": "nowhere"},
    }
    names = [*rig.hosts, *hosts]
    file = write(rig, {f"gen_{name}": emulator(count=1) | {"host": name} for name in names}, hosts)
    lines = rig("run", file, status=1).stderr.splitlines()
    causes = {
        "stranger": "Its host key is unknown. Run `ssh stranger` once",
        "locked": "must work without a password",
        "bare": "it has no daq at /opt/daq",
        "old": f"is daqling-core 0.0.1, but this is daqling-core {daqling.__version__}",
        "broken": "does not run: no libzmq",
        "unnamed": "Could not resolve hostname nowhere",
        "misnamed": 'its "address", nowhere, is a name that this machine cannot resolve',
    }
    assert len(lines) == len(causes)
    for name, cause in causes.items():
        assert any(f'host "{name}": ' in line and cause in line for line in lines), lines
    assert (rig.home / "calls").read_text() == "--version\n"
    wait_until(lambda: not rig.leftovers())

    without_ssh = [*rig.prefix, "sh", "-c", 'PATH=/nowhere exec "${0%/*}/python" -m daqling "$@"']
    assert "there is no ssh on this machine" in rig.daq("run", file, prefix=without_ssh, status=1).stderr


def test_an_address_that_is_of_no_use_is_named_and_the_agents_leave(rig):
    rig.add("far"), (closed := rig.add("closed", sshd="AllowTcpForwarding no"))
    hosts = {"far": {"address": "10.0.0.77"}, "closed": {"address": closed.inner_address}}
    far, closed = rig("run", write(rig, on_every_host(rig, emulator(count=1)), hosts), status=1).stderr.splitlines()
    assert far.startswith('host "far"')
    assert "10.0.0.77" in far
    assert closed.startswith('host "closed"')
    assert "AllowTcpForwarding" in closed
    assert rig.leftovers() == []

    modules = on("far", recording(emulator(count=1)))
    modules["gen"]["host"] = "here"
    errors = rig("run", write(rig, modules, {"here": {"address": "127.0.0.2"}}), status=1).stderr
    assert 'host "here": "far" is on another machine, and cannot reach 127.0.0.2' in errors
    assert rig.leftovers() == []


def test_hosts_behind_a_busy_gateway_are_found_by_the_users_configuration(rig):
    rig.add("gateway", sshd="MaxStartups 1")
    inner = [rig.add("one"), rig.add("two")]
    # Only the hosts know these names. Here, one means this machine, as in Debian's /etc/hosts, and the other nothing.
    names = rig.folder / "inner names"
    names.write_text("".join(f"{host.address} {host.name}.lab\n" for host in inner))
    rig.hosts["gateway"].mount("--bind", names, "/etc/hosts")
    with (rig.folder / "hosts").open("a") as own_names:
        own_names.write("127.0.1.1 one.lab\n")
    for host in inner:
        rig.configure(f"Host {host.name}.lab\nProxyJump gateway\nHostKeyAlias {host.address}")
    rig.configure(
        "Host *.lab\nControlMaster auto\nControlPath /run/%C\nControlPersist 60\nRequestTTY force\nRemoteCommand tmux"
    )
    modules = recording(emulator(count=100))
    modules["gen"]["host"] = "one"
    modules["copy"] = modules["disk"] | {"host": "two"}
    hosts = {"one": {"ssh": "root@one.lab"}, "two": {"ssh": "ssh://two.lab:22", "output": "~/my runs"}}
    rig("run", write(rig, modules, hosts))

    run = fetched(rig)
    assert [run.report["hosts"][host.name]["address"] for host in inner] == [host.address for host in inner]
    assert (rig.home / "my runs/run000001/copy.0000.daq").exists()
    assert [len(list(daqling.open(file.path).records())) for file in run.files] == [100, 100]


def test_the_doctor_judges_each_host_by_its_own_modules_memory_and_files(rig):
    roomy, small = rig.add("roomy"), rig.add("small")
    small.mount("-o", "remount,size=8m", "/dev/shm")
    for disk in (rig.daq.folder, roomy.disk):
        (disk / "data/packets").write_bytes(data_file("cosmics").read_bytes())
    (rig.daq.folder / "data/plugins").mkdir()
    reader = {"type": "file_reader", "ring": "20MiB", "settings": {"path": "data/packets", "format": "wibeth"}}
    modules = on_every_host(rig, reader) | {"gen": emulator() | {"host": "gone"}, "near": emulator()}
    hosts = {"small": {"address": "10.0.0.77"}, "gone": {"ssh": "nowhere"}}
    (roomy.disk / "data/plugins").mkdir()
    result = rig("doctor", write(rig, modules, hosts, plugins=["data/plugins"]), "--json", status=1)
    findings = json.loads(result.stdout)["findings"]
    assert {finding["host"] for finding in findings} == {"local", "roomy", "small", "gone"}
    assert {(finding["host"], finding["topic"]) for finding in findings if finding["level"] == "fails"} == {
        ("gone", "ssh"),
        *(("small", topic) for topic in ("/dev/shm", "address", "files", "modules")),
    }

    modules = on("roomy", recording(reader))
    modules["gen"]["host"] = "local"
    output = rig("doctor", write(rig, modules)).stdout
    assert "On roomy:" in output
    assert "All hosts are ready" in output
    assert list((roomy.disk / "runs").iterdir()) == []
    wait_until(lambda: not rig.leftovers())
