import json
import os
import pty
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

import daqling
from container import in_a_default_container
from harness import DAQ, DEADLINE, ROOT, chain, emulator, file_reader, recording


def as_ordinary_user():
    if os.geteuid() != 0:
        return []
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run([*nobody, "test", "-x", DAQ]).returncode == 0:
        return nobody
    # The checkout is in a private folder. This user may read it, and has none of root's capabilities.
    return ["unshare", "--map-user=1000", "--map-group=1000"]


@pytest.mark.usefixtures("daq")
def test_the_demo_runs_for_an_ordinary_user_in_a_default_container_and_says_how_to_see_an_event():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)

        def call(command):
            environment = {"PATH": "/usr/bin:/bin", "HOME": name, "DAQLING_TEST": os.environ["DAQLING_TEST"]}
            command = [*in_a_default_container(), *as_ordinary_user(), *command]
            result = subprocess.run(
                command, cwd=name, env=environment, capture_output=True, text=True, timeout=DEADLINE
            )
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        output = call([ROOT / "scripts/daq", "run", ROOT / "configs/demo.json"])
        assert "It is clean." in output
        assert "io_uring is refused (Operation not permitted)" in output
        assert re.search(r"^0:00:01  wib: .* kHz, .*B/s, ring \d+% \| tpg: ", output, re.MULTILINE)
        assert "\x1b" not in output
        events = list(daqling.open(folder / "runs/run000001").events())
        assert len(events) > 10
        assert all(event.complete for event in events)
        call(shlex.split(re.search(r"See an event: +(.*)", output)[1]))
        assert (folder / "runs/run000001/event0.png").stat().st_size > 10_000


def test_a_terminal_gets_a_live_table_that_shows_losses(daq):
    frames = [record.payload for record in daq.run(recording(emulator(format="wibeth", count=9))).records()]
    (daq.folder / "holed").write_bytes(b"".join(frames[:4] + frames[5:]))
    modules = recording({**file_reader("holed", repeat=100_000), "ring": "1MiB"}, max_rate="2 MB/s")
    ours, theirs = pty.openpty()
    command = [DAQ, "run", daq.topology(modules), "--duration", "2.5"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", "NO_COLOR": "1"}
    with subprocess.Popen(command, cwd=daq.folder, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with pytest.raises(OSError, match="Input/output error"):  # noqa: PT012 - that is how a terminal ends.
            while True:
                screen += os.read(ours, 4096)
        os.close(ours)
    assert process.returncode == 3
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", screen.decode())
    assert re.search(r"module +state +records +data +CPU +ring +so far +losses", text)
    assert re.search(r"gen +held back .*Hz .*B/s .*#### .*\d+ lost", text)
    assert "It is lossy." in text


def test_the_report_has_what_scripts_rely_on(daq):
    run = daq.run(recording(emulator(count=10, size=100, sources=[7])))
    report = run.report
    assert {path.name for path in run.path.iterdir()} == {"report.json", "topology.json", "logs", "disk.0000.daq"}
    assert (report["run"], report["status"], report["problems"], report["reproducible"]) == (1, "clean", [], True)
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ){2}", report["started"] + report["stopped"])
    counters = report["modules"]["gen"]["counters"]
    assert counters.pop("cpu_seconds") > 0
    assert counters == {
        "records_in": 0,
        "bytes_in": 0,
        "records_out": 10,
        "bytes_out": 1000,
        "malformed": 0,
        "dropped": 0,
    }
    assert report["modules"]["gen"]["sources"]["7"]["received"] == 10
    assert report["links"] == [{"from": "gen", "to": "disk", "written": 10, "read": 10, "skipped": 0}]
    assert report["files"][0]["host"] == os.uname().nodename


def test_a_run_ends_when_its_finite_sources_have(daq):
    modules = recording(emulator(count=10))
    modules["endless"] = emulator(sources=[1])
    assert daq.run(modules).report["ended_because"] == "its sources ended"


def test_paths_start_at_the_file_that_names_them_and_may_hold_anything(daq):
    frames = b"".join(record.payload for record in daq.run(recording(emulator(format="wibeth", count=3))).records())
    folder = daq.folder / "été 50% ; [b]'$(x)"
    folder.mkdir()
    (folder / "a b.wibeth").write_bytes(frames)
    text = json.dumps({"name": "[red]\x1b[2J", "modules": recording(file_reader("a b.wibeth"))}, indent=1)
    (folder / "lab.json").write_bytes(("// é\n" + text).replace("\n", "\r\n").encode("utf-16"))
    daq("run", folder / "lab.json", "--output", folder / "out")
    assert b"".join(record.payload for record in daqling.open(folder / "out/run000001").records()) == frames
    assert '"[red]?[2J"' in daq("inspect", folder / "out/run000001").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "gone.json"], 2, "gone.json: No such file"),
        (["run", "."], 2, "Is a directory"),
        (["run", "lab.json", "--duration", "soon"], 2, "--duration must be seconds or a duration"),
        (["run", "lab.json", "--set", "gen.count=-1"], 2, '--set gen.count: module "gen": setting "count" must be at'),
        (["run", "lab.json", "--output", "lab.json"], 1, "cannot make a run's folder in"),
        (["run", "lab.json", "--set", "gen.cpus=[1023]"], 1, "gen: cannot run on core 1023"),
        (["run"], 2, "Missing argument"),
        (["modules", "tgp"], 2, 'Did you mean "tpg"?'),
        (["inspect", "gone"], 2, "there is no gone"),
        (["plot", "lab.json"], 2, "is not a run file"),
    ],
)
def test_a_mistake_gets_its_cause_and_exit_status(daq, arguments, status, message):
    daq.topology(recording(emulator(count=1)))
    assert message in daq(*arguments, status=status).stderr


def test_check_shows_the_plan(daq):
    plan = json.loads(daq("check", ROOT / "configs/demo.json", "--json", "--set", "tpg.process=wib").stdout)
    assert plan["processes"] == ["wib", "trigger", "buffer", "builder", "disk"]
    assert "Start order: disk; builder; buffer; trigger; tpg; wib" in daq("check", ROOT / "configs/demo.json").stdout


def test_modules_shows_declared_settings_also_of_a_users_plug_in(daq):
    assert re.search(r"factor +integer, from 1 +10 +Keep one record in this many\.", daq("modules", "thinner").stdout)
    assert re.search(r"latency_buffer +Keeps fragments", daq("modules").stdout)


def test_inspect_agrees_with_the_report(daq):
    run = daq.run(chain(emulator(format="wibeth", count=3000, rate="max", tracks=400)))
    found = json.loads(daq("inspect", run.path, "--json", "--events").stdout)
    counters = run.report["modules"]["builder"]["counters"]
    stream = found["streams"][0]
    assert (stream["records"], stream["bytes"]) == (counters["records_out"], counters["bytes_out"])
    assert stream["events"] == len(found["events"]) == counters["events"]
    assert f"{counters['events']} events" in daq("inspect", run.path).stdout
    assert "has no event 9999" in daq("plot", run.path, "--event", 9999, status=2).stderr


def test_bench_measures_every_part_and_refuses_a_peer_that_cheats(daq):
    results = json.loads(
        daq("bench", "ring", "tpg", "inline", "udp", "dpdk", "builder", "system", "--quick", "--json").stdout
    )
    rates = {baseline["name"]: baseline["rate"] for result in results for baseline in result.get("baselines", [])}
    assert set(rates) == {
        "ZeroMQ ipc",
        "Boost message_queue",
        "memcpy",
        "the plain reference",
        "recvfrom",
        "one worker",
        "tpg stand-alone",
        "the same, unpacked",
        "ZeroMQ and a hash map",
        "a bare DPDK loop",
    }
    assert min(rates.values()) > 0
    assert [result["limit"] for result in results if "cost" in result] == [50, 50, 1]
    peer = daq.folder / "peer"
    peer.write_text("#!/bin/sh\necho 0.001 0\n")
    peer.chmod(0o755)
    assert "does not do the same work" in daq("bench", "tpg", "--quick", "--tpg-peer", peer, status=1).stderr


def test_the_soak_runs_at_half_the_top_rate_and_leaves_no_files(daq):
    top, soak, memory, handles, note = json.loads(daq("bench", "soak", "--quick", "--json").stdout)
    assert soak["baselines"][0]["rate"] == top["rate"] / 2
    assert 0 < soak["rate"] < 0.6 * top["rate"]
    assert (memory["unit"], handles["limit"]) == ("MB", 3)
    assert "its 9 processes" in note["note"]
    assert list(daq.folder.iterdir()) == []
