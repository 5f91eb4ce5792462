"""What happens in a trial, and when. All of it follows from the seed."""

import random
from dataclasses import dataclass

from campaign.topologies import draw_topology

PATIENCE = 3
FATAL = ("kill controller", "kill everything")
OF_HOSTS = ("kill agent", "kill host", "freeze agent", "cut host")
PASSING = (
    "freeze node",
    "freeze supervisor",
    "freeze agent",
    "freeze controller",
    "freeze undertaker",
    "fill disk",
    "cut host",
    "cut network",
)
"""They last for some seconds, or for good."""
FAULTS = tuple(
    dict.fromkeys(
        (
            "kill node",
            "terminate node",
            "kill supervisor",
            "kill undertaker",
            "reset links",
            *FATAL,
            *OF_HOSTS,
            *PASSING,
        )
    )
)
HARMLESS = ("kill supervisor", "freeze supervisor", "kill undertaker", "freeze undertaker", "reset links")
"""They must cost no data, unless a board's own connection is among those that are reset."""
STALLING = ("freeze node", "freeze agent", "freeze controller", "freeze supervisor", "kill supervisor", "cut ")
"""After any other, a run must end without running into a deadline."""
COMMANDS = ("start", "series", "stop", "pause", "resume", "status", "configure", "relaunch", "send", "down", "signal")
_WEIGHTS_OF_COMMANDS = (6, 2, 5, 3, 3, 1, 1, 0.5, 1, 0.4, 0.4)
_OF_NODES = ("kill node", "terminate node", "freeze node")
_MORE_OFTEN = {"kill node": 4, "freeze node": 3, "fill disk": 3}


@dataclass(frozen=True)
class Step:
    delay: float
    """Seconds since the step before."""
    kind: str
    pick: float
    """From 0 up to 1: which of the processes, hosts or modules that are there at the time."""
    seconds: float | None
    """How long a passing fault lasts. None is for good."""


@dataclass(frozen=True)
class Script:
    topology: dict
    stays: bool
    """`daq up`, and not `daq run`."""
    steps: list[Step]
    last_delay: float


def draw_script(seed):
    dice = random.Random(seed)
    if dice.random() < 0.35:
        # One long run, which goes on through it all.
        faults = dice.choices(_OF_NODES, (4, 1, 1), k=dice.randint(3, 8))
        commands = dice.choice([[], [], ["pause", "resume"] * 2])
        on_failure = dice.choice([["restart"], ["restart"], ["restart", "continue"]])
    else:
        weights = [_MORE_OFTEN.get(kind, 1) for kind in FAULTS]
        faults = dice.choices(FAULTS, weights, k=dice.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4]))
        commands = dice.choices(COMMANDS, _WEIGHTS_OF_COMMANDS, k=dice.randint(0, 6) if faults else 10)
        on_failure = ["stop", "stop", "restart", "restart", "continue"]
    topology = draw_topology(dice, on_failure, needs_hosts=any(kind in OF_HOSTS for kind in faults))
    stays = dice.random() < 0.85
    kinds = faults + commands
    dice.shuffle(kinds)
    kinds.sort(key=lambda kind: kind in FATAL)  # Little can follow those.
    if stays and dice.random() < 0.95:
        kinds.insert(0, "start")

    def delay():
        # The short ones fall into the command before.
        return dice.choice([dice.uniform(0, 0.02), dice.uniform(0, 0.3), dice.uniform(0.2, 0.8)])

    def seconds():
        return dice.choice([None, None, dice.uniform(0, 1), dice.uniform(0, 1), dice.uniform(1, 2 * PATIENCE)])

    steps = [Step(delay(), kind, dice.random(), seconds() if kind in PASSING else 0) for kind in kinds]
    return Script(topology, stays, steps, delay())
