"""What a system asks of whoever starts the agents on its hosts."""

from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

Json = dict[str, Any]


class Contact(NamedTuple):
    endpoint: str
    """Where the controller reaches the agent: such as "tcp://10.0.0.5:4711", or the near end of a forward."""
    address: str
    """Numeric. Other hosts reach this one there, and its links listen there."""
    keys: str | None = None
    """Of an agent that was started with others than the system's."""


class Launcher(Protocol):
    def start(self, plan: Json, keys: str, scratch: Path) -> dict[str, Contact]:
        """Starts an agent on each of `plan["hosts"]`. `scratch` is a private folder. It may follow `stop`."""

    def losses(self) -> dict[str, str]:
        """The hosts that are known to be gone, each with words that follow "was lost, as". It never waits."""

    def describe(self, host: str) -> Json:
        """For the status and the report. An "output" in it is the default for the host's folder for runs."""

    def stop(self) -> None:
        """The agents have been dismissed, or `start` has failed. Returns once nothing is left."""


@runtime_checkable
class VettingLauncher(Protocol):
    """A launcher that cannot run every plan."""

    def vet(self, plan: Json) -> None:
        """Raises if the system may not change to `plan`. A change that keeps the processes never gets to `start`."""


def tcp_endpoint(address: str, port: int) -> str:
    return f"tcp://[{address}]:{port}" if ":" in address else f"tcp://{address}:{port}"


def agent_arguments(plan: Json, address: str) -> list[str]:
    """What follows `daq agent`."""
    ports = plan["network"]["ports"]
    return [f"--address={address}", *([f"--ports={ports[0]}-{ports[1]}"] if ports else [])]
