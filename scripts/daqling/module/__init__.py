"""What the author of a module in Python uses. docs/python-modules.md is its manual."""

from daqling.module.bases import EventFilter, Processor, Progress, Sink, Source, command
from daqling.module.batch import Batch
from daqling.module.context import Context, Counter, Plot
from daqling.module.output import Output, SourceOutput
from daqling.module.planner import Planner
from daqling.module.settings import DataSpan, Format, Size, Sources, WallTime, setting

__all__ = [
    "Batch",
    "Context",
    "Counter",
    "DataSpan",
    "EventFilter",
    "Format",
    "Output",
    "Planner",
    "Plot",
    "Processor",
    "Progress",
    "Sink",
    "Size",
    "Source",
    "SourceOutput",
    "Sources",
    "WallTime",
    "command",
    "setting",
]
