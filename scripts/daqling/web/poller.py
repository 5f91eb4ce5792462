"""Asks the system for its status once a second, for all viewers together."""

import contextlib
import copy
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from daqling._core import Error
from daqling.client import Client
from daqling.display.phrases import is_in_run
from daqling.logbook import CONTROL, time_now
from daqling.web.history import History, Rates, Status, rates_between, summarize

SECONDS_BETWEEN_POLLS = 1.0
_STALE_SECONDS = 3.0
_POLLS_IN_A_RATE = 3
_KEPT_LINES = 5000


class NoSystemError(Error):
    """No system answers."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The last that is known. It is shared, so nobody changes it."""

    status: Status | None = None
    plan: dict[str, Any] | None = None
    """The same object for as long as the plan is the same."""
    rates: Rates = field(default_factory=Rates)
    taken: float = 0
    failure: str | None = "Looking for a system."

    @property
    def trouble(self) -> str | None:
        """Why the status is not that of now."""
        age = time.monotonic() - self.taken
        return self.failure or (f"The controller has not answered for {age:.0f} s." if age > _STALE_SECONDS else None)

    @property
    def in_run(self) -> bool:
        return self.status is not None and is_in_run(self.status)


class Poller:
    def __init__(self, name: str | None, on_new_plan: Callable[[dict[str, Any]], None]) -> None:
        self.snapshot = Snapshot()
        self.history = History()
        self.lines: deque[dict[str, Any]] = deque(maxlen=_KEPT_LINES)
        self.line_count = 0
        self.on_news: Callable[[], object] = lambda: None
        self._name = name
        self._on_new_plan = on_new_plan
        self._client: Client | None = None
        self._lock = threading.Lock()
        self._recent: deque[tuple[float, Status]] = deque(maxlen=_POLLS_IN_A_RATE)
        self._plan_stamp: object = None
        self._last_line = 0
        self._workspace: object = None

    def start(self) -> None:
        threading.Thread(target=self._keep_polling, name="poller", daemon=True).start()

    def client(self, operator: str = "web") -> Client:
        """The system logs its commands under that name."""
        client = self._client
        if client is None:
            raise NoSystemError(self.snapshot.failure)
        client = copy.copy(client)
        client.operator = operator
        return client

    def current(self) -> Status:
        if self.snapshot.trouble and not self.snapshot.failure:
            self.poll()  # It may be this process that was held up.
        snapshot = self.snapshot
        if snapshot.failure or snapshot.status is None:
            raise NoSystemError(snapshot.failure)
        return snapshot.status

    def log(self, text: str) -> None:
        """Into the system's log. Without a system, at least those who look at the page see it."""
        try:
            self.client().log(text)
        except Error:
            self._keep([{"time": time_now(), "level": "info", "module": CONTROL, "text": f"web: {text}"}])

    def poll(self, *, replan: bool = False) -> None:
        with self._lock:
            try:
                self.snapshot = self._look(replan)
            except (Error, OSError) as error:
                self._client = None
                self.snapshot = replace(self.snapshot, failure=str(error))
        self.on_news()

    def _keep_polling(self) -> None:
        while True:
            try:
                self.poll()
            except Exception:  # The pages look stale until a poll succeeds.
                logging.getLogger(__name__).exception("Cannot read the system's status")
            time.sleep(SECONDS_BETWEEN_POLLS)

    def _look(self, replan: bool) -> Snapshot:
        client = self._client or self._attach()
        status, now = client.status(), time.monotonic()
        # Having seen one system, it waits for that one's return, and never turns to another.
        if not (self._name or "").isdigit():
            self._name = status["name"]
        plan = self.snapshot.plan
        stamp = (status["run"], status["overrides"], [(name, each["pid"]) for name, each in status["modules"].items()])
        if replan or stamp != self._plan_stamp:
            if (new_plan := client.plan()) != plan:
                plan = new_plan
                self._on_new_plan(new_plan)
            self._plan_stamp = stamp
        with contextlib.suppress(Error):
            self._read_log(client)
        return Snapshot(status, plan, self._rates(status, now), now, None)

    def _attach(self) -> Client:
        client = Client(self._name, operator="web")
        if client.address.workspace != self._workspace:
            self._workspace, self._last_line = client.address.workspace, 0
        self._recent.clear()
        self._plan_stamp, self._client = None, client
        return client

    def _rates(self, status: Status, now: float) -> Rates:
        """Over the last few seconds, so that a rate of 1 Hz does not flicker between 0 and 2."""
        recent = self._recent
        if recent and (recent[-1][1]["run"], recent[-1][1]["state"]) != (status["run"], status["state"]):
            recent.clear()
        if recent and now - recent[-1][0] < SECONDS_BETWEEN_POLLS / 2:
            return self.snapshot.rates
        rates = rates_between(recent[0][1], status, now - recent[0][0]) if recent else Rates()
        if recent:
            self.history.add(time.time(), now - recent[-1][0], summarize(status, rates))
        recent.append((now, status))
        return rates

    def _read_log(self, client: Client) -> None:
        if lines := client.logs(after=self._last_line, limit=_KEPT_LINES):
            self._last_line = lines[-1]["number"]
            self._keep(lines)

    def _keep(self, lines: list[dict[str, Any]]) -> None:
        self.lines.extend(lines)
        self.line_count += len(lines)
