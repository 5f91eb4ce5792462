"""Each host's state and load, and the links between hosts."""

from nicegui import ui

from daqling.display.host_rows import FULL, Counts, HostRow, LinkRow, count_hosts, host_rows, link_rows
from daqling.display.phrases import with_prefix
from daqling.web.history import Status
from daqling.web.page.view import Row, Table, View, Visit, box, field, panel
from daqling.web.page.wording import HOST_TONES
from daqling.web.poller import Snapshot

_MOST_ROWS = 200


class Hosts(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        with box("bar"):
            self._filter = field("Filter by host or link", visit.refresh).classes("wide")
            self._count = ui.label().classes("hint grow")
        with panel("Hosts", "fitting"):
            headings = ("Host", "State", "Address", "Machine", ">Modules", ">CPU", ">Sends", ">Receives", "Remark")
            self._hosts = Table(*headings, empty="No such host.")
        with panel("Links between hosts", "fitting"):
            numbers = (">Records", ">Data", ">Queue", ">Batches resent")
            self._links = Table("Link", "From", "To", "State", *numbers, empty="No such link.")

    def refresh(self, snapshot: Snapshot) -> None:
        if (status := snapshot.status) is None:
            return
        word = (self._filter.value or "").strip().casefold()
        counts = Counts(snapshot.rates.modules, snapshot.rates.crossings)
        hosts = [row for row in host_rows(status, counts) if word in row.name.casefold()]
        links = [row for row in link_rows(status, counts) if word in f"{row.name} {row.from_host}".casefold()]
        is_cut = max(len(hosts), len(links)) > _MOST_ROWS
        self._count.text = f"{count_hosts(status) or 'No host'}. What needs attention comes first" + (
            f", and a table ends after {_MOST_ROWS} rows." if is_cut else "."
        )
        self._hosts.show([_host_row(row, status) for row in hosts[:_MOST_ROWS]])
        self._links.show([_link_row(row) for row in links[:_MOST_ROWS]])


def _host_row(row: HostRow, status: Status) -> Row:
    host = status["hosts"][row.name]
    offset = host["clock_offset"]
    clock = f"Its clock is {abs(offset):.1f} s {'ahead' if offset > 0 else 'behind'}." if abs(offset) >= 1 else ""
    return {
        "tone": HOST_TONES[row.state],
        "Host": row.name,
        "State": row.state,
        "Address": row.address,
        "Machine": host["hostname"],
        "Modules": row.modules,
        "CPU": f"{row.cpu:.0%}",
        "Sends": with_prefix(row.sent, "B/s"),
        "Receives": with_prefix(row.received, "B/s"),
        "Remark": f"Lost, as {host['lost_because']}." if host["lost_because"] else clock,
    }


def _link_row(row: LinkRow) -> Row:
    return {
        "tone": "bad" if row.trouble == "down" else "warn" if row.trouble or row.fill > FULL else "",
        "Link": row.name,
        "From": row.from_host,
        "To": row.to_host,
        "State": row.trouble or "up",
        "Records": with_prefix(row.records, "Hz"),
        "Data": with_prefix(row.bytes, "B/s"),
        "Queue": f"{row.fill:.0%}",
        "Batches resent": f"{row.resent:,}",
    }
