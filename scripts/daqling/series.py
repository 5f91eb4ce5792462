import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Series:
    """The runs that one start has asked for."""

    operator: str = ""
    comment: str | None = None
    tags: Sequence[str] = ()
    verdicts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    """Why it broke off, where no report says so."""
    over: threading.Event = field(default_factory=threading.Event)

    def tally(self) -> dict[str, int]:
        return {verdict: self.verdicts[verdict] for verdict in ("clean", "lossy", "failed")}
