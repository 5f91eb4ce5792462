from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    """From best to worst."""

    OK = "ok"
    ADVICE = "advice"
    LOSES = "loses"  # The run goes on, but may lose data.
    FAILS = "fails"


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    text: str
    command: str | None = None
    """A line for the user's shell that mends it. Without one, the text says what to change."""
