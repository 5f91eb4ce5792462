"""A recorder that leaves for a restart closes its file wherever it is, which may be within an event."""

import os
import signal

import daqling
from harness import emulator, wait_until
from staying import counter, pids, staying


def test_recovery_closes_an_event_that_a_restart_has_torn(daq):
    # The windows overlap, so an event is nearly always open.
    modules = {
        "gen": emulator(rate="1kHz", size=64),
        "trigger": {"type": "periodic_trigger", "inputs": ["gen"], "settings": {"period": "100ms", "after": "300ms"}},
        "buffer": {"type": "latency_buffer", "inputs": ["gen", "trigger"]},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "settings": {"match": "decision"}},
        "disk": {"type": "recorder", "inputs": ["builder"], "on_failure": "restart"},
    }
    with staying(daq, modules) as system:
        system.start()
        for life in range(1, 5):
            wait_until(lambda life=life: system.status()["modules"]["disk"]["restarts"] == life - 1)
            before = counter(system, "disk", "records_in")
            wait_until(lambda before=before: counter(system, "disk", "records_in") > before + 700)
            if life < 4:
                os.kill(pids(system)["disk"], signal.SIGTERM)
        assert system.stop()["status"] == "lossy"
    assert "an event without an opening or a closing" in daq("verify", "runs/run000001", status=3).stdout
    daq("recover", "runs/run000001", "--to", "saved", status=3)
    daq("verify", "saved")
    events = list(daqling.open(daq.folder / "saved").events())
    assert 1 <= sum(not (event.complete or event.cut) for event in events) <= 3
    assert {len(event.fragments) for event in events if event.complete} == {300}
