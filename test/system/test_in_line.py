"""A processor that runs on its reader's threads and buffers."""

import pytest

from harness import chain, emulator, file_reader, frozen, wait_until
from test_dpdk import memif  # noqa: F401
from test_readers import read  # noqa: F401
from test_real_data import CASES, FRAME, assert_expected, assert_expected_hits, data_file
from test_tpg import finding
from wire import PORT, Sender


def in_line(modules):
    modules["tpg"]["inline"] = True
    return modules


def frames_of(case):
    data = data_file(case).read_bytes()
    return [data[start : start + FRAME] for start in range(0, len(data), FRAME)]


def test_every_reader_finds_the_expected_hits_in_line(read):  # noqa: F811
    run = read(frames_of("pulser"), lambda reader: in_line(finding(reader, threshold=1500)), format="wibeth")
    assert_expected_hits(run, "pulser")
    assert run.report["links"][0] == {"from": "wib", "to": "tpg", "written": 356, "read": 356, "skipped": 0}


def test_every_reader_mirrors_its_packets_to_a_buffer_meanwhile(read):  # noqa: F811
    def topology(reader):
        return in_line(chain(reader, *CASES["cosmics"][1:]))

    assert_expected(read(frames_of("cosmics"), topology, format="wibeth", sources=[*range(100000, 100004)]), "cosmics")


def test_a_file_in_line_through_the_smallest_rings_gives_the_expected_events(daq):
    modules = in_line(chain(file_reader(data_file("pulser")), *CASES["pulser"][1:]))
    assert_expected(daq.run({name: {**module, "ring": 1} for name, module in modules.items()}), "pulser")


def test_two_workers_of_a_reader_find_the_hits_that_the_sender_does_and_copy_nothing(daq, memif):  # noqa: F811
    wire = {"port": PORT, "queues": 2}
    reader = {"device": memif("server"), "format": "wib2", "sources": 4, "workers": 2, **wire}
    modules = in_line(finding({"type": "dpdk_reader", "settings": reader}))
    modules["board"] = emulator(format="wib2", sources=4, count=2000, rate="max", tracks="2kHz")
    modules["sender"] = {"type": "dpdk_sender", "inputs": ["board"], "settings": {"device": memif("client"), **wire}}
    modules["truth"] = {"type": "tpg", "inputs": ["board"]}
    modules["disk"]["inputs"].append("truth")
    with daq.system(modules) as system:
        status = system.status()["modules"]
        assert status["tpg"]["pid"] == status["wib"]["pid"]
        wait_until(lambda: system.controller.wait(0.1))
        ring = (system.controller.workspace / "wib.ring").read_bytes()
    run = daq.last_run()
    assert run.report["problems"] == []
    assert len(run.hits("tpg")) > 1000
    assert run.hits("tpg").tolist() == run.hits("truth").tolist()
    assert ring.count(0) > 0.95 * len(ring)


def test_a_live_reader_drops_and_counts_while_its_processor_has_no_room(daq):
    sender = Sender()
    reader = {"type": "udp_reader", "settings": {"port": sender.port, "format": "wibeth"}}
    modules = in_line(finding(reader, threshold=0))
    modules["tpg"]["ring"] = 1
    with daq.system(modules) as system, frozen(system.status()["modules"]["disk"]["pid"]):
        sender.send(frames_of("cosmics"))
    report = daq.last_run().report
    counters = report["modules"]["wib"]["counters"]
    assert report["status"] == "lossy"
    assert 0 < counters["dropped"] == 132 - report["modules"]["tpg"]["counters"]["records_in"]
    assert counters["kernel_dropped"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trigger": {"inline": True}}, "a multiplicity_trigger needs a thread of its own"),
        ({"tpg": {"inline": True, "replicas": 2}}, 'not "replicas"'),
        ({"tpg": {"inline": True, "process": "other"}}, 'in the process of "wib"'),
        ({"tpg": {"inline": True, "inputs": [{"from": "wib", "sources": [0]}]}}, 'neither "sampling" nor "sources"'),
    ],
)
def test_what_cannot_run_in_line_is_refused(daq, change, message):
    modules = {name: module | change.get(name, {}) for name, module in chain(emulator(format="wibeth")).items()}
    assert message in " ".join(daq("check", daq.topology(modules), status=2).stderr.split())
