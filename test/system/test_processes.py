"""However a run ends, it ends by a deadline, says why, and leaves nothing behind (which the `daq` fixture checks)."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import daqling
from daqling import _core
from daqling.bench.usage import private_bytes
from daqling.local_system import LocalSystem
from harness import DEADLINE, alarms_of, before_damage, chain, emulator, frozen, recording, wait_until
from staying import staying


def wait_for_data_on_disk(daq):
    wait_until(lambda: next(daq.last_run(skip_damage=True).records(), None))


def sequences_of(run):
    sequences = [record.sequence for record in run.records()]
    assert sequences == list(range(len(sequences)))
    return sequences


def with_trouble(trouble):
    return {
        "gen": emulator(),
        "bad": {"type": "troublemaker", "inputs": ["gen"], "settings": {"trouble": trouble}},
        "disk": {"type": "recorder", "inputs": ["gen"]},
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_process_group_stops_in_good_order(daq, number):
    process = daq.start(recording(emulator()))
    wait_for_data_on_disk(daq)
    os.killpg(process.pid, number)
    assert process.wait(DEADLINE) == 0
    run = daq.last_run()
    assert len(sequences_of(run)) == run.report["modules"]["gen"]["counters"]["records_out"]
    assert number.name in run.report["ended_because"]


def test_the_nodes_are_supervisors_children_and_nothing_listens_on_the_network(daq):
    process = daq.start(chain(emulator(format="wibeth", rate=0)))
    processes = daq.processes()
    nodes = {words[1]: pid for pid, words in processes.items() if words[0].endswith("daq-node")}
    assert sorted(nodes) == ["buffer", "builder", "disk", "tpg", "trigger", "wib"]
    for pid in nodes.values():
        assert f"PPid:\t{daq.pid_of('supervisor_main.py')}\n" in Path(f"/proc/{pid}/status").read_text()
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
    network = {f"socket:[{line.split()[9]}]" for t in tables if t.exists() for line in t.read_text().splitlines()[1:]}
    held = {str(link.readlink()) for pid in processes for link in Path(f"/proc/{pid}/fd").iterdir()}
    assert any(name.startswith("socket:") for name in held)
    assert not held & network
    workspace = Path(processes[daq.pid_of("supervisor_main.py")][4])
    assert workspace.stat().st_mode & 0o077 == 0
    process.terminate()
    assert process.wait(DEADLINE) == 0
    assert not workspace.exists()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_4_a_source_that_is_killed_fails_the_run_and_the_files_are_whole(daq, number):
    modules = recording(emulator())
    modules["other"] = emulator(source_offset=1)
    modules["builder"] = {"type": "event_builder", "inputs": ["gen", "other"]}
    modules["disk"]["inputs"].append("builder")
    process = daq.start(modules, "--patience", "1h")
    wait_for_data_on_disk(daq)
    os.kill(daq.pid_of("gen"), number)
    if number == signal.SIGKILL:
        process.terminate()  # The other case shows that the run also ends without being told to.
    assert process.wait(DEADLINE) == 1, "nothing waits for the end that never comes, though it might for an hour"
    run = daq.last_run()
    assert run.report["status"] == "failed"
    assert "gen" in run.report["problems"][0]
    assert not any("balance" in problem or "did not stop" in problem for problem in run.report["problems"])
    assert [file["path"] for file in run.report["files"]] == ["disk.0000.daq"]
    daq("verify", run.path)
    written = {link["from"]: link["written"] for link in run.report["links"]}
    assert [record.sequence for record in run.records("gen")] == list(range(written["gen"]))
    assert sum(len(event.fragments) for event in run.events()) == written["gen"] + written["other"]


def test_a_recorder_that_is_killed_leaves_what_it_had_flushed(daq):
    process = daq.start(recording({**emulator(), "ring": 1}))
    wait_for_data_on_disk(daq)
    os.kill(daq.pid_of("disk"), signal.SIGKILL)
    assert process.wait(DEADLINE) == 1
    assert "SIGKILL" in process.stdout.read()
    run = daq.last_run(skip_damage=True)
    assert [file["path"] for file in run.report["files"]] == ["disk.0000.daq.part"]
    whole = [record.sequence for record in before_damage(daq.last_run().records())]
    assert whole == list(range(len(whole)))
    salvaged = [record.sequence for record in run.records()]
    assert salvaged
    assert salvaged == sorted({*whole, *salvaged})


def test_a_process_that_exits_is_reported_with_its_last_words(daq):
    message = daq("run", daq.topology(with_trouble("exit")), status=1).stderr
    assert 'process "bad": exit status 7. Its last words: out of liquid argon' in message
    run = daq.last_run()
    assert "out of liquid argon" in (run.path / "logs/bad.out").read_text()
    assert len(sequences_of(run)) > 100


def test_5_one_module_ends_early_and_another_hangs_in_stop_and_ignores_sigterm(daq):
    modules = with_trouble("end_early")
    modules["deaf"] = {"type": "troublemaker", "inputs": ["gen"], "settings": {"trouble": "hang_in_stop"}}
    with LocalSystem(_core.Plan(daq.folder / daq.topology(modules), []), daq.folder / "runs", 2) as system:
        pid = system.status()["modules"]["deaf"]["pid"]
        system.controller.start()
        # Nobody stops this run, and the error is there while the other module still hangs.
        wait_until(lambda: not system.controller.wait(0) and system.status()["stopping"])
        status = system.status()
        error = 'bad: ended early, while "gen" still had data for it'
        assert (status["verdict"], status["problems"], status["modules"]["bad"]["state"]) == (
            "failed",
            [error],
            "error",
        )
        assert [(alarm["module"], alarm["name"]) for alarm in alarms_of(status)] == [("bad", "failed module")]
        wait_until(lambda: system.controller.wait(0.1))
        wait_until(lambda: pid not in daq.processes())
    run = daq.last_run()
    assert run.report["status"] == "failed"
    assert {
        error,
        "deaf: did not stop, and made no progress for 2 s",
        f'process "deaf" (pid {pid}) was killed at the deadline',
    } <= set(run.report["problems"])
    assert [file["path"] for file in run.report["files"]] == ["disk.0000.daq"]
    assert len(sequences_of(run)) == run.report["modules"]["gen"]["counters"]["records_out"]


def test_when_daq_run_is_killed_the_modules_close_their_files_and_leave(daq):
    process = daq.start(recording(emulator()))
    wait_for_data_on_disk(daq)
    process.kill()
    wait_until(lambda: not daq.processes())
    assert sequences_of(daq.last_run())


def test_a_run_outlives_its_supervisor(daq):
    process = daq.start(recording(emulator()))
    os.kill(daq.pid_of("supervisor_main.py"), signal.SIGKILL)
    wait_for_data_on_disk(daq)
    process.terminate()
    assert process.wait(DEADLINE) == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_run_gets_its_report_though_supervisor_is_gone_or_frozen_when_the_controller_dies(daq, number):
    process = daq.start(recording(emulator(rate="1kHz")))
    workspace = daqling.connect(process.pid).address.workspace
    wait_for_data_on_disk(daq)
    os.kill(daq.pid_of("supervisor_main.py"), number)
    process.kill()
    wait_until(lambda: not daq.processes())
    run = daq.last_run()
    assert (run.report["status"], workspace.exists()) == ("failed", False)
    assert len(sequences_of(run)) == run.report["modules"]["gen"]["counters"]["records_out"]


def test_a_restarted_node_that_is_frozen_goes_with_its_system_though_supervisor_is_gone(daq):
    with daq.system(recording({**emulator(rate="1kHz"), "on_failure": "restart"})) as system:
        os.kill(daq.pid_of("gen"), signal.SIGKILL)
        wait_until(lambda: not system.controller.wait(0.01) and system.status()["modules"]["gen"]["restarts"])
        system.controller.stop()
        os.kill(daq.pid_of("supervisor_main.py"), signal.SIGKILL)
        os.kill(daq.pid_of("disk"), signal.SIGSTOP)
        os.kill(daq.pid_of("gen"), signal.SIGSTOP)
    assert not daq.processes()


@pytest.mark.parametrize("controller_dies", [False, True])
def test_a_run_that_a_frozen_node_keeps_from_starting_has_no_counts_of_the_run_before(daq, controller_dies):
    with staying(
        daq, recording(emulator(count=100, rate="max")), "--patience", "1h" if controller_dies else "3s"
    ) as system:
        system.start()
        assert system.wait(DEADLINE)["modules"]["disk"]["counters"]["recorded"] == 100
        node = daq.pid_of("disk")
        with frozen(node), ThreadPoolExecutor() as pool:
            start = pool.submit(system.start)
            if controller_dies:
                wait_until((daq.folder / "runs/run000002/logs/gen.log").exists)
                os.kill(system.address.pid, signal.SIGKILL)
                os.kill(node, signal.SIGKILL)
                wait_until(lambda: not daq.processes())
            assert isinstance(start.exception(DEADLINE), daqling.Error)
    report = daq.last_run().report
    assert (report["run"], report["status"], report["modules"]["disk"]["counters"]["records_in"]) == (2, "failed", 0)
    assert report["links"] == [{"from": "gen", "to": "disk", "written": 0, "read": 0, "skipped": 0}]


def test_a_closed_pipe_does_not_end_a_run(daq):
    process = daq.start(recording(emulator(count=15_000)))
    process.stdout.close()
    assert process.wait(DEADLINE) == 0
    assert len(sequences_of(daq.last_run())) == 15_000


def test_a_nodes_memory_does_not_grow_with_the_run(daq):
    modules = chain(emulator(format="wibeth", sources=4, rate="max", tracks=20))
    with LocalSystem(_core.Plan(daq.folder / daq.topology(modules), []), daq.folder / "runs") as system:

        def memory_after(frames):
            wait_until(lambda: system.status()["modules"]["tpg"]["counters"]["records_in"] > frames)
            return [private_bytes(module["pid"]) for module in system.status()["modules"].values()]

        system.controller.start()
        early, late = memory_after(200_000), memory_after(2_000_000)
    assert max(late) < 50e6
    assert max(after - before for before, after in zip(early, late, strict=True)) < 5e6
