"""What `daq check` shows of a plan's hosts, and of the links between them."""

from typing import Any

from rich.table import Table

from daqling._core import format_size
from daqling.cli.host_tables import MOST_ROWS, cut_short
from daqling.cli.terminal import table
from daqling.display.farms import row_names, with_count
from daqling.display.host_rows import common_name, grouped
from daqling.hosts.names import without_numbers

Json = dict[str, Any]


def plan_tables(plan: Json) -> list[Table]:
    return [make(plan) for make, key in ((_host_table, "hosts"), (_link_table, "crossings")) if plan[key]]


def describe_network(plan: Json) -> str:
    ports = plan["network"]["ports"]
    where = f"the TCP ports {ports[0]} to {ports[1]}" if ports else "any free TCP ports"
    return f"Links between hosts use {where}, and are {'' if plan['network']['encrypt'] else 'not '}encrypted."


def _host_table(plan: Json) -> Table:
    """A row for several hosts has the most that one of them needs."""
    hosts = plan["hosts"]
    groups = grouped(hosts, without_numbers if len(hosts) > MOST_ROWS else str)
    grid = table("host", "ssh", "address", ">modules", ">threads", ">shared memory", ">link queues")
    for names in groups[:MOST_ROWS]:
        group = [hosts[name] for name in names]
        grid.add_row(
            with_count(common_name(names), len(names)),
            *(_first_of([host[key] or "" for host in group]) for key in ("ssh", "address")),
            str(max(len(host["modules"]) for host in group)),
            str(max(host["threads"] for host in group)),
            *(format_size(max(host[key] for host in group)) for key in ("shared_bytes", "queue_bytes")),
        )
    return cut_short(grid, map(len, groups), "hosts")


def _link_table(plan: Json) -> Table:
    links, rows = plan["crossings"], row_names(plan["modules"])
    groups = grouped(links, without_numbers if len(links) > MOST_ROWS else str)
    grid = table("link", "from", "read by", ">queue", ">ring there")
    for names in groups[:MOST_ROWS]:
        group = [links[name] for name in names]
        grid.add_row(
            with_count(common_name(names), len(names)),
            _first_of([link["from_host"] for link in group]),
            ", ".join(dict.fromkeys(rows[reader] for link in group for reader in link["to"])),
            *(format_size(max(link[key] for link in group)) for key in ("queue", "ring_bytes")),
        )
    return cut_short(grid, map(len, groups), "links")


def _first_of(words: list[str]) -> str:
    return words[0] if len(set(words)) == 1 else f"{max(words, key=bool)}, ..."
