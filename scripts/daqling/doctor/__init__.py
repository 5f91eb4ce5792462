"""Checks a host against a plan. `host` gathers the facts, the rules judge them, and nothing is changed."""

from daqling.doctor import core_rules, disk_rules, driver_rules, memory_rules, network_rules
from daqling.doctor.finding import Finding, Level
from daqling.doctor.host import Host
from daqling.doctor.needs import Needs

__all__ = ["Finding", "Host", "Level", "Needs", "examine"]

_RULES = (
    network_rules.cards,
    network_rules.socket_buffers,
    driver_rules.xdp,
    driver_rules.dpdk,
    driver_rules.capabilities,
    memory_rules.shared_memory,
    memory_rules.transparent_huge_pages,
    memory_rules.reserved_huge_pages,
    memory_rules.memlock,
    core_rules.cores,
    core_rules.interrupts,
    disk_rules.disks,
)


def examine(host: Host, needs: Needs) -> list[Finding]:
    """The worst come last, where a terminal leaves them in sight."""
    findings = [finding for rule in _RULES for finding in rule(host, needs)]
    return sorted(findings, key=lambda finding: list(Level).index(finding.level))
