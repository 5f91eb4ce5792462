"""Follows the pods that have some labels."""

import contextlib
import json
import time
from collections.abc import Callable, Mapping
from typing import IO

from daqling._core import Error
from daqling.hosts.kubernetes import pod_state
from daqling.hosts.kubernetes.kubectl import Companion, Kubectl
from daqling.hosts.launcher import Json

SECONDS_TO_START = 300
_SECONDS_TO_SCHEDULE = 3
_SECONDS_TO_PROVIDE_A_VOLUME = 30
_SECONDS_BETWEEN_EVENTS = 3


class PodWatch:
    def __init__(self, kubectl: Kubectl, selector: str, known: list[Json]) -> None:
        self.pods = {pod["metadata"]["uid"]: pod for pod in known}
        """By uid. Another thread replaces this as a whole. A pod that has gone stays, marked so."""
        self._kubectl = kubectl
        self._selector = f"--selector={selector}"
        command = kubectl.command("get", "pods", self._selector, "--watch", "--output-watch-events", "--output=json")
        self._companion = Companion(lambda: command, self._read)

    def close(self) -> None:
        self._companion.close()

    def await_running(
        self, pick: Callable[[], dict[str, Json]], seconds: Mapping[str, float], subject: Callable[[str], str]
    ) -> dict[str, Json]:
        """Returns what `pick` gives, pods by host, once all those run. Raises as soon as some cannot.

        A host with a time limit in `seconds` may wait that long for a node too. `subject` gives the words before a
        pod's name in an error.
        """
        asked = time.monotonic()
        first_seen: dict[str, float] = {}
        warnings: list[Json] = []
        while True:
            pods = pick()
            pending = {host: pod for host, pod in pods.items() if not pod_state.is_running(pod)}
            if not pending:
                return pods
            now = time.monotonic()
            waited = {host: now - first_seen.setdefault(pod["metadata"]["uid"], now) for host, pod in pending.items()}
            faults = [
                f"{subject(host)} {pod['metadata']['name']} {fault.rstrip('.')}."
                for host, pod in pending.items()
                if (fault := _fault(pod, warnings, waited[host], seconds.get(host)))
            ]
            if faults:
                raise Error("\n".join(faults))
            if time.monotonic() > asked + _SECONDS_BETWEEN_EVENTS:
                with contextlib.suppress(Error):  # Not every user may read events.
                    warnings = self._kubectl.get("events", "--field-selector=type=Warning,involvedObject.kind=Pod")
                asked = time.monotonic()
            time.sleep(0.02)

    def _read(self, lines: IO[str]) -> None:
        for line in lines:
            with contextlib.suppress(ValueError):  # It is a warning.
                event = json.loads(line)
                if event["type"] in ("ADDED", "MODIFIED", "DELETED"):
                    self._note(event["object"], is_gone=event["type"] == "DELETED")
        # The server ends a watch now and then, and the next says nothing of pods that went meanwhile.
        with contextlib.suppress(Error):
            if not self._companion.is_closed():
                present = {pod["metadata"]["uid"]: pod for pod in self._kubectl.get("pods", self._selector)}
                for uid, pod in (self.pods | present).items():
                    self._note(pod, is_gone=uid not in present)

    def _note(self, pod: Json, is_gone: bool) -> None:
        self.pods = self.pods | {pod["metadata"]["uid"]: pod | {pod_state.GONE: is_gone}}


def _fault(pod: Json, warnings: list[Json], waited: float, limit: float | None) -> str | None:
    if fault := pod_state.why_ended(pod) or pod_state.why_stuck(pod, warnings):
        return fault
    if fault := pod_state.why_unscheduled(pod):
        usual = _SECONDS_TO_PROVIDE_A_VOLUME if "unbound immediate" in fault else _SECONDS_TO_SCHEDULE
        return fault if waited > (limit or usual) else None
    if waited > (limit or SECONDS_TO_START):
        warning = pod_state.last_warning(pod, warnings) or 'Its "start_timeout" can give it longer'
        return f"has not started in {waited:.0f} s. {warning}"
    return None
