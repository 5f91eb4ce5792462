import json
import os
import signal
import socket

import pytest

from cable import HOST, sh
from harness import DEADLINE, recording, wait_until
from test_live_readers import counters, frames, payloads
from wire import PORT

CAPABILITIES = ["net_raw", "net_admin", "bpf", "ipc_lock"]


def with_only(capabilities):
    return ["setpriv", "--inh-caps=-all", "--bounding-set=-all" + "".join(f",+{each}" for each in capabilities)]


def is_attached():
    return "prog/xdp" in sh("ip link show card0")


def test_all_but_its_ports_is_left_to_the_kernel(daq, cable):
    reader = cable.reader("xdp", format="raw", port=[PORT, 7007])
    with (
        daq.during_run(recording(reader)),
        socket.socket(type=socket.SOCK_DGRAM) as slow_control,
        socket.create_server((HOST, PORT)) as server,
    ):
        slow_control.bind((HOST, PORT + 1))
        slow_control.settimeout(DEADLINE)
        cable.send([b"data"])
        cable.send([b"more data"], 7007)
        cable.send([bytes(20000)], PORT + 1)
        assert len(slow_control.recv(65536)) == 20000
        with cable.at_detector(), socket.create_connection(server.getsockname(), DEADLINE):
            server.accept()[0].close()
    assert (sorted(payloads(daq)), counters(daq)["ignored"]) == ([b"data", b"more data"], 0)


@pytest.mark.parametrize(("mode", "said"), [("auto", "copy mode"), ("generic", "generic mode")])
def test_it_says_in_which_mode_it_reads(daq, cable, mode, said):
    with daq.during_run(recording(cable.reader("xdp", format="raw", mode=mode))):
        assert ("xdpgeneric" in sh("ip link show card0")) == (mode == "generic")
        cable.send([bytes(8972)])
    assert daq.last_run().report["remarks"][0].startswith(f"gen: reads card0 in {said}")
    assert (payloads(daq), counters(daq)["zero_copy"], counters(daq)["queues"]) == ([bytes(8972)], 0, 2)


def test_a_driver_without_xdp_gets_generic_mode(daq, cable):
    with (
        daq.during_run(recording(cable.reader("xdp", format="raw", interface="lo"))),
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        sender.sendto(b"data", ("127.0.0.1", PORT))
    assert "generic mode" in daq.last_run().report["remarks"][0]
    assert payloads(daq) == [b"data"]


def test_frames_on_a_queue_that_it_does_not_read_are_counted(daq, cable):
    with daq.during_run(recording(cable.reader("xdp", format="raw", queues=[1])), status=3):
        cable.send_frames(frames(b"astray") * 3, queue=0)
        cable.send_frames(frames(b"data"), queue=1)
    assert (payloads(daq), counters(daq)["unserved"]) == ([b"data"], 3)


def test_a_datagram_that_lacks_a_fragment_is_malformed(daq, cable):
    with daq.during_run(recording(cable.reader("xdp", format="raw")), status=3):
        cable.send_frames(frames(bytes(8000), most=1480)[:-1])
    assert (payloads(daq), counters(daq)["malformed"]) == ([], 1)


def test_a_card_without_a_link_raises_an_alarm_until_it_has_one(daq, cable):
    def set_far_end(state, link_up):
        with cable.at_detector():
            sh(f"ip link set board0 {state}")
        wait_until(lambda: system.status()["modules"]["gen"]["counters"].get("link_up") == link_up)

    with daq.system(recording(cable.reader("xdp", format="raw"))) as system:
        set_far_end("up", 1)
        set_far_end("down", 0)
        wait_until(lambda: "card0 has no link" in str(system.status()["alarms"]))
        set_far_end("up", 1)
        cable.send([b"data"])
    assert payloads(daq) == [b"data"]


def test_the_fewest_buffers_go_round_and_round(daq, cable):
    with daq.system(recording(cable.reader("xdp", format="raw", descriptors=128))) as system:
        for sent in range(40, 201, 40):
            cable.send([bytes(8972)] * 40)
            wait_until(lambda: system.status()["modules"]["gen"]["counters"]["records_out"] == sent)  # noqa: B023
    assert payloads(daq) == [bytes(8972)] * 200


def test_four_capabilities_are_enough(daq, cable):
    with daq.during_run(recording(cable.reader("xdp", format="raw")), prefix=with_only(CAPABILITIES)):
        cable.send([bytes(8972)])
    assert payloads(daq) == [bytes(8972)]


@pytest.mark.parametrize("missing", CAPABILITIES)
def test_without_one_of_them_it_names_them(daq, cable, missing):
    prefix = ["prlimit", "--memlock=1048576", *with_only(set(CAPABILITIES) - {missing})]
    error = daq("run", daq.topology(recording(cable.reader("xdp", format="raw"))), status=1, prefix=prefix).stderr
    assert "the capabilities net_raw, net_admin, bpf and ipc_lock" in error
    assert not is_attached()


def test_after_sigkill_nothing_is_attached_and_the_next_run_works(daq, cable):
    modules = recording(cable.reader("xdp", format="raw"))
    process = daq.start(modules)
    assert is_attached()
    os.kill(daq.pid_of("gen"), signal.SIGKILL)
    assert process.wait(DEADLINE) == 1
    wait_until(lambda: not is_attached())
    with daq.during_run(modules):
        cable.send([b"data"])
    assert payloads(daq) == [b"data"]
    assert not is_attached()


def test_a_refusal_names_its_cause(daq, cable):
    def error_with(**settings):
        return daq("run", daq.topology(recording(cable.reader("xdp", format="raw", **settings))), status=1).stderr

    assert 'gen: this host has no interface "card9"' in error_with(interface="card9")
    assert 'has 2 in "queues", but card0 has only 2' in error_with(queues=[2])
    assert "without a copy: Operation not supported" in error_with(mode="zero_copy")
    assert "Its driver may have no XDP" in error_with(interface="lo", mode="copy")
    with daq.during_run(recording(cable.reader("xdp", format="raw"))):
        assert "It has an XDP program already" in error_with()


def test_bench_measures_it_against_a_bare_loop(daq, cable):
    (result,) = json.loads(daq("bench", "xdp", "--quick", "--json").stdout)
    assert result["baselines"][0]["name"] == "a bare AF_XDP loop"
    assert min(result["rate"], result["baselines"][0]["rate"]) > 0
