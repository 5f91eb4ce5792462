"""`daq dqdk`, against a client that speaks as DQDK's do."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import daqling
from daqling import dqdk, tristan
from harness import DAQ, DEADLINE, emulator, recording, wait_until
from papers import sample, tile_links
from staying import counter, staying, unique_name


@contextlib.contextmanager
def gateway(*options):
    """Gives a function that connects a client."""
    command = [DAQ, "dqdk", "--name", unique_name(), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process, contextlib.ExitStack() as clients:
        try:
            greeting = process.stdout.readline()
            assert "on 127.0.0.1, port" in greeting
            address = ("127.0.0.1", int(greeting.split()[-1]))

            def connect():
                with socket.create_connection(address, DEADLINE) as connection:
                    return clients.enter_context(connection.makefile("rwb", buffering=0))

            yield connect
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE) == 0


def greeted(client):
    return client.readline() + client.readline()


def ask(client, command):
    client.write(command)
    return client.readline()


def test_a_client_takes_a_run_of_tristan_and_gets_its_totals(daq):
    file, *options = sample(daq, "tristan-list", "tiles", tile_links() | {"tiles.count": None, "tiles.rate": 50})
    with staying(daq, file, *options) as system, gateway() as connect:
        client = connect()
        assert greeted(client) == b"STARTED\nREADY\n"
        assert system.status()["state"] == "running"
        assert greeted(connect()) == b"STARTED\nERROR\n"
        assert [ask(client, each) for each in (b"QUERY", b"HELLO\n", b"QUERY\r\n")] == [
            b"READY\n",
            b"ERROR\n",
            b"READY\n",
        ]
        wait_until(lambda: counter(system, "reader", "records_out") > 20)
        assert ask(client, b"CLOSE") == b"CLOSED\n"
        totals = json.loads(client.read())
        run = daqling.open(totals["directory"])
        made = [record.payload for record in run.records("tiles")]
        assert totals == {
            "total_received_events": len(tristan.events(b"".join(made))),
            "total_received_bytes": 3392 * len(made),
            "total_received_packets": len(made),
            "dqdk_runtime_ms": pytest.approx(1000 * run.report["seconds"], abs=0.01),
            "directory": str(daq.folder / "runs/run000001"),
            "run": 1,
            "status": "clean",
        }
        assert run.histogram("spectra").sum() == totals["total_received_events"]
        assert system.logs(text="slow control at 127.0.0.1: stop")


def test_a_client_ends_its_own_run_and_no_other_and_hears_of_a_failure(daq):
    with gateway() as connect:
        assert greeted(connect()) == b"STARTED\nERROR\n"  # No system is up yet.
        with staying(daq, recording(emulator(rate=100))) as system:
            with connect() as client:
                assert greeted(client) == b"STARTED\nREADY\n"
            assert system.wait()["status"] == "clean"

            client = connect()
            assert greeted(client) == b"STARTED\nREADY\n"
            made = system.stop()["modules"]["gen"]["counters"]["records_out"]
            system.start()
            assert ask(client, b"QUERY") == ask(client, b"CLOSE") == b"CLOSED\n"
            totals = json.loads(client.read())
            assert (Path(totals["directory"]).name, totals["total_received_events"]) == ("run000002", made)
            assert system.status()["state"] == "running"
            system.stop()

            client = connect()
            assert greeted(client) == b"STARTED\nREADY\n"
            os.kill(system.status()["modules"]["gen"]["pid"], signal.SIGKILL)
            system.wait()
            assert ask(client, b"QUERY") == ask(client, b"CLOSE") == b"ERROR\n"
            assert client.readline() == b"CLOSED\n"
            assert json.loads(client.read())["status"] == "failed"


def test_a_duration_ends_the_run_and_close_still_gives_its_totals(daq):
    with staying(daq, recording(emulator(rate=100))) as system, gateway("--duration", "50ms") as connect:
        client = connect()
        assert greeted(client) == b"STARTED\nREADY\n"
        assert system.wait()["ended_by"] == "limit"
        assert ask(client, b"CLOSE\n") == b"CLOSED\n"
        assert json.loads(client.read())["dqdk_runtime_ms"] >= 50


def test_commands_are_found_however_tcp_cuts_or_joins_them():
    chunks = [b"QU", b"ERYQUERY\0", b"\xff\xfe\nQUERY\n", b"QUIT", b"CLOS", b"E"]
    assert list(dqdk.commands(iter(chunks))) == [b"QUERY", b"QUERY", None, b"QUERY", None, b"CLOSE"]


def test_a_wrong_option_or_a_taken_port_is_named(daq):
    assert "--address" in daq("dqdk", "--address", "daq.example", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in daq("dqdk", "--name", "x", "--port", taken.getsockname()[1], status=1).stderr
