"""What an open page costs a chain that runs as fast as it can. The browser is taken to be on another machine."""

import contextlib
import os
import re
import signal
import statistics
import threading
import time
import urllib.request
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from daqling._core import Error
from daqling.bench.chain import running_chain
from daqling.bench.usage import cpu_seconds, process_tree
from daqling.client import Client

_VIEW = "events"
"""The one that samples the data."""
_DEADLINE = 120


class _OpenPage:
    """To the server it is a browser: it loads a view, and takes all its updates."""

    def __init__(self, site: str, token: str, view: str, cleanup: contextlib.ExitStack) -> None:
        from websockets.sync.client import connect

        self.has_event = threading.Event()
        self.updates = 0
        headers = {"Authorization": f"Bearer {token}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(f"http://{site}/?view={view}", None, headers), None, _DEADLINE) as page:
            (client,) = re.findall(r"client_id['\"]: ?['\"]([\w-]+)", page.read().decode())
        query = f"EIO=4&transport=websocket&implicit_handshake=true&client_id={client}&next_message_id=0"
        url = f"ws://{site}/_nicegui_ws/socket.io/?{query}&tab_id={uuid.uuid4()}&document_id={uuid.uuid4()}"
        options: dict[str, Any] = {"proxy": None, "max_size": None, "ping_interval": None, "open_timeout": _DEADLINE}
        self._socket = cleanup.enter_context(connect(url, additional_headers=headers, **options))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):
            for message in map(str, self._socket):
                # Socket.IO: an opening is answered with a connect, and a ping with a pong.
                if answer := {"0": "40", "2": "3"}.get(message[0]):
                    self._socket.send(answer)
                self.updates += "daq.beat" in message
                if "Largest pulse" in message:
                    self.has_event.set()


def measure_page(quick: bool) -> Iterator[dict[str, Any]]:
    """In one run, the server is frozen and thawed in turn, so that a drift of the machine falls on both alike."""
    rounds, seconds = (1, 0.5) if quick else (60, 0.75)
    with contextlib.ExitStack() as cleanup:
        chain = cleanup.enter_context(running_chain("--web", cue="To watch"))
        system = Client(chain.pid)
        ((site, token),) = re.findall(r"To watch: +http://(.*)/\?token=(.*)", chain.greeting)
        server = next(pid for pid in process_tree(system.address.pid) if b"daqling.web" in _command_line(pid))
        system.pause()  # At its low priority, the server would take long to load.
        page = _OpenPage(site, token, _VIEW, cleanup)
        cleanup.callback(os.kill, server, signal.SIGCONT)
        system.resume()
        if not page.has_event.wait(_DEADLINE):
            raise Error("the benchmark's page shows no event")
        ratios, cpu_before, updates_before = [], cpu_seconds(server), page.updates
        for round_number in range(rounds):
            rates = {}
            for is_open in (True, False) if round_number % 2 else (False, True):
                os.kill(server, signal.SIGCONT if is_open else signal.SIGSTOP)
                rates[is_open] = _rate(system, seconds)
            ratios.append(max(rates[True], 1) / max(rates[False], 1))
        share = (cpu_seconds(server) - cpu_before) / (rounds * seconds)
        pace = (page.updates - updates_before) / (rounds * seconds)
    yield {
        "work": "an open page, to the chain",
        "cost": 100 * (1 - statistics.geometric_mean(ratios)),
        "unit": "%",
        "limit": 2,
    }
    error = f"That is give or take {100 * statistics.stdev(ratios) / rounds**0.5:.2f}%. " if rounds > 1 else ""
    yield {"note": f"{error}The server took {share:.1%} of a core, and updated the page {pace:.1f} times a second."}


def _command_line(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _rate(system: Client, seconds: float) -> float:
    def look() -> tuple[float, float]:
        return system.status()["modules"]["tpg"]["counters"]["bytes_in"], time.monotonic()

    before, start = look()
    time.sleep(seconds)
    after, end = look()
    return (after - before) / (end - start)
