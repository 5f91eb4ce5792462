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
    over: threading.Event = field(default_factory=threading.Event)
