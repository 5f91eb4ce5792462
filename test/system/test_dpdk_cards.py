"""What the DPDK modules ask of a PCI card, shown by a mock of one: see test/mock_card."""

import pytest

from harness import ROOT, wait_until
from test_live_readers import counters
from wire import PORT


class Card:
    def __init__(self, folder):
        self.folder = folder

    def tell(self, **facts):
        for name, value in facts.items():
            (self.folder / "new").write_text(str(value))
            (self.folder / "new").rename(self.folder / name)

    def asked(self, what):
        lines = [line.split(maxsplit=1) for line in (self.folder / "calls").read_text().splitlines()]
        return [rest.strip() for first, rest in lines if first == what]


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CARD", str(tmp_path))
    monkeypatch.setenv("LD_PRELOAD", str(ROOT / "build/release/test/libmock_card.so"))
    return Card(tmp_path)


def reader(**settings):
    own = {"device": "FFFF:FF:1F.0", "port": PORT, "format": "raw", "huge_pages": False}
    return {"gen": {"type": "dpdk_reader", "settings": own | settings}}


def test_a_mellanox_card_gets_its_mtu_and_buffers_for_the_queue_that_it_will_make(daq, card):
    card.tell(driver="mlx5_pci")
    modules = reader(descriptors=5000, burst=45, queues=2, steer=["10.0.0.1", "10.0.0.2"])
    remarks = daq.run(modules, "--duration", "1ms").report["remarks"]
    assert card.asked("configure") == card.asked("set_mtu") == ["9000"]
    (length, buffers, room), _ = (map(int, each.split()) for each in card.asked("queue"))
    assert length == 8192
    assert buffers > 2 * length
    assert room >= 9000 + 14 + 2 * 4 + 4  # With two VLAN tags and the checksum.
    assert card.asked("burst") == ["40"]
    assert card.asked("flow") == ["0 ip 10.0.0.1 32 0", "0 ip 10.0.0.2 32 1"]
    assert "gen: reads ffff:ff:1f.0 without huge pages, on 2 queues, steered by source address" in remarks


def test_what_a_mellanox_card_loses_before_its_queues_is_not_blamed_on_the_wire(daq, card):
    def shown(name):
        return system.status()["modules"]["gen"]["counters"].get(name)

    card.tell(driver="mlx5_pci", rx_phy_discard_packets=100)
    with daq.system(reader()) as system:
        wait_until(lambda: shown("link_up") == 1)
        card.tell(rx_phy_discard_packets=107, rx_phy_crc_errors=2, link=0)
        wait_until(lambda: "ffff:ff:1f.0 has no link" in str(system.status()["alarms"]))
    assert [counters(daq)[name] for name in ("card_dropped", "card_errors", "link_up")] == [7, 2, 0]
    assert daq.last_run().report["status"] == "lossy"


def test_an_intel_card_is_told_to_steer_udp_and_says_how_few_descriptors_it_takes(daq, card):
    card.tell(driver="net_i40e")
    modules = reader(descriptors=8192, mtu=1500, queues=2, steer=["10.0.0.1", "10.0.0.2"])
    remarks = daq.run(modules, "--duration", "1ms").report["remarks"]
    assert card.asked("flow") == ["0 udp 10.0.0.1 32 0", "0 udp 10.0.0.2 32 1"]
    assert 'gen: ffff:ff:1f.0 takes no more "descriptors" than 4096. More "queues" hold more' in remarks


def test_a_switch_gives_no_rule_for_a_network_to_a_card_that_would_ignore_its_mask(daq, card):
    card.tell(driver="net_i40e")
    ports = [{"device": f"FFFF:FF:1F.{number}", "address": f"10.0.{number}.1/24"} for number in range(2)]
    settings = {"ports": ports, "queues": 2, "destinations": {"10.0.1.2": {}}, "huge_pages": False}
    daq.run({"switch": {"type": "lossless_switch", "settings": settings}}, "--duration", "1ms")
    assert card.asked("flow") == [f"{port} {kind} 10.0.1.2 32 1" for port in range(2) for kind in ("udp", "tcp")]
