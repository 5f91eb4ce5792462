import random

import pytest

from harness import recording, shared_file
from test_readers import TIMED, every_ten_packets, packet
from wire import PORT, ip_packets, on_link, write_capture

SRS = {
    "byte_order": "big",
    "source": {"offset": 7, "bytes": 1, "shift": 4, "bits": 4},
    "sequence": {"offset": 0, "bytes": 4},
    "timestamp": {"offset": 8, "bytes": 4},
}
BY_SENDER = {"source": "sender"}


def play(daq, path, status=0, **settings):
    settings = {"path": str(path), "format": "raw", **settings}
    run = daq.run(recording({"type": "pcap_reader", "settings": settings}), status=status)
    return run, [bytes(record.payload) for record in run.records()], run.report["modules"]["gen"]


def received_and_lost(module):
    return {int(source): (counts["received"], counts["lost"]) for source, counts in module["sources"].items()}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vmm_example", {1: (50, 1), 2: (50, 1)}),
        ("vmm_example_rpc", {1: (19, 0), 2: (14, 0), 4: (13, 0), 5: (43, 0)}),
        ("vmm_example_xyu", {6: (29, 0), 7: (21, 0)}),
        ("vmm_example_triggered_mode", {2: (35, 0)}),
    ],
)
def test_real_srs_captures_read_with_a_format_alone(daq, name, expected):
    status = 3 if any(lost for _, lost in expected.values()) else 0
    _, payloads, module = play(daq, shared_file(f"data/pcap/{name}.pcapng"), status, port=6006, format=SRS)
    assert received_and_lost(module) == expected
    assert {(len(payload), payload[4:7]) for payload in payloads} == {(8968, b"VM3")}


def test_senders_name_the_sources_of_a_real_ess_capture(daq):
    ess = {**BY_SENDER, "sequence": {"offset": 26, "bytes": 4}}
    senders = {"192.168.10.1": 7, "192.168.10.2:8999": 8, "192.168.10.2": 9}
    run, _, module = play(daq, shared_file("data/pcap/vmm_example_LET.pcapng"), format=ess, senders=senders)
    assert received_and_lost(module) == {7: (100, 0), 8: (100, 0)}
    assert [record.sequence for record in run.records() if record.source == 8] == list(range(943997, 944097))


def test_real_lidar_datagrams_are_put_together_with_right_checksums(daq):
    run, _, _ = play(daq, shared_file("data/pcap/ouster_same_ports.pcap"), format=BY_SENDER, verify_checksums=True)
    first, second = (int.from_bytes(bytes([169, 254, *host])) for host in ((92, 158), (238, 111)))
    assert sorted((r.source, len(r.payload)) for r in run.records()) == [
        (first, 48),
        (first, 16640),
        (second, 48),
        (second, 12608),
    ]
    _, payloads, module = play(daq, shared_file("data/pcap/ouster_os1_128_lb_n3.pcap"), port=7502)
    assert (list(map(len, payloads)), module["counters"]["ignored"]) == ([8448] * 192, 30)


@pytest.mark.parametrize("link", ["ethernet", "vlan", "cooked", "cooked2", "raw"])
def test_tags_options_padding_and_fragments_in_any_order_leave_the_payload_as_it_was(daq, link):
    dice = random.Random(link)
    payloads, frames = [], []
    for number, size in enumerate([0, 1, 5, 1000, 9001] * 3):
        payloads.append(dice.randbytes(size))
        kind = [{}, {"options": b"\1\1\1\0"}, {"version": 6}][number // 5]
        pieces = list(ip_packets(payloads[-1], most=1480, number=number, **kind))
        dice.shuffle(pieces)
        frames += [on_link(piece, link) for piece in pieces[:-1] + pieces + pieces[1:]]
    write_capture(daq.folder / "c", frames, link)
    assert play(daq, "c", verify_checksums=True)[1] == payloads


def test_what_is_cut_or_corrupt_is_counted_and_never_stored(daq):
    (whole,) = map(on_link, ip_packets(bytes(range(200))))
    pieces = [on_link(piece) for piece in ip_packets(bytes(4000), most=1480)]
    flipped = whole[:100] + b"x" + whole[101:]
    write_capture(daq.folder / "c", [whole, whole[:96], pieces[0], pieces[2], flipped, whole, whole])
    (daq.folder / "c").write_bytes((daq.folder / "c").read_bytes()[:-1])
    run, payloads, module = play(daq, "c", 3, port=PORT, verify_checksums=True)
    assert payloads == [bytes(range(200))] * 2
    assert (module["counters"]["malformed"], module["counters"]["bad_checksum"]) == (4, 1)
    assert "cannot be read: truncated" in run.report["problems"][0]


def test_a_capture_plays_at_its_own_pace_and_gives_its_times(daq):
    write_capture(daq.folder / "c", [on_link(next(ip_packets(b"x")))] * 3, microseconds_apart=400_000)
    run, _, _ = play(daq, "c", speed=1)
    assert [record.timestamp - 10**18 for record in run.records()] == [0, 400_000_000, 800_000_000]
    assert run.report["seconds"] > 0.8


def test_a_wrong_port_or_file_gets_a_hint(daq):
    write_capture(daq.folder / "c", [on_link(next(ip_packets(b"x")))])
    assert f"has datagrams to {PORT}" in play(daq, "c", port=1)[0].report["remarks"][0]
    assert (
        "as a capture: unknown file format" in daq("check", "lab.json", "--set", "gen.path=lab.json", status=2).stderr
    )


def test_giving_up_for_want_of_ring_is_not_called_reproducible(daq):
    # Source 2 begins 1000 packets behind, and catches up.
    arrivals = [(n, 1, n) for n in range(3000)] + [(max(n, 1000 + n // 2), 2, n) for n in range(3000)]
    packets = [packet(source, n, 1000) for _, source, n in sorted(arrivals)]
    write_capture(daq.folder / "c", [on_link(next(ip_packets(each))) for each in packets])
    settings = {"path": "c", "format": {**TIMED, "size": 1000}, "sources": [1, 2]}
    modules = every_ten_packets({"type": "pcap_reader", "settings": settings})
    assert daq.run(modules).report["reproducible"]
    report = daq.run(modules, "--set", "wib.ring=1", status=3).report
    assert not report["reproducible"]
    assert any('A larger "ring"' in remark for remark in report["remarks"])
