from typing import Any, NoReturn


class RefusalError(Exception):
    """Has the setting and the message."""


class Planner:
    """What a module's `plan` works with, before anything runs."""

    def __init__(self, inputs: dict[str, dict[str, Any]]) -> None:
        self.inputs = inputs
        """The descriptions of its inputs' streams, by module."""
        self.wishes: dict[str, Any] = {"output": {}, "is_finite": False, "matches_by_time": False, "plot_points": 0}

    def set_output(
        self,
        *,
        sources: int | list[int] | None = None,
        max_size: int | str | None = None,
        format: str | dict[str, Any] | None = None,
    ) -> None:
        """A source's output has by default source 0, up to 64 KiB and no format. A processor's is as its inputs are."""
        if sources is not None and self.inputs:
            self.refuse("", "has inputs, and so has their sources")
        given = {"sources": sources, "max_size": max_size, "format": format}
        self.wishes["output"] = {key: value for key, value in given.items() if value is not None}

    def set_finite(self) -> None:
        """For a source that ends by itself."""
        self.wishes["is_finite"] = True

    def match_by_time(self) -> None:
        """For a module that relies on the order of data time."""
        self.wishes["matches_by_time"] = True

    def reserve_plot_points(self, points: int) -> None:
        """Makes room for this many more than 1024 points in its plots."""
        self.wishes["plot_points"] += points

    def refuse(self, setting: str, message: str) -> NoReturn:
        """Rejects the topology, at that setting's line. The message continues `module "name"`."""
        raise RefusalError(setting, message)
