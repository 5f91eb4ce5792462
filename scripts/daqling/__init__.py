"""daqling-core: data acquisition from one JSON topology.

`daqling.open` reads what a run has recorded, `daqling.connect` drives a system, and `daqling.System` runs one in this
process. `daqling.module` is for writing modules.
"""

import importlib
from pkgutil import extend_path
from typing import TYPE_CHECKING

# In a checkout, the compiled part of the package lies in the build folder.
__path__ = extend_path(__path__, __name__)

try:
    from daqling._core import DamagedFileError, Error, TopologyError
    from daqling._core import version as __version__
except ImportError as error:
    if "cannot open shared object file" in str(error):
        error.add_note(
            "daqling-core needs some libraries of the system. On Debian 12, run as root: apt-get install "
            "libfmt9 libhwloc15 libhwy1 libisal2 libpcap0.8 libspdlog1.10 liburing2 libzmq5"
        )
    raise

if TYPE_CHECKING:
    from daqling import tristan, wib, wibeth
    from daqling.client import connect
    from daqling.histograms import Snapshot
    from daqling.records import HIT_DTYPE, Absence, Event, Flag, Kind, Record
    from daqling.run import Run, open
    from daqling.system import System

__all__ = [
    "HIT_DTYPE",
    "Absence",
    "DamagedFileError",
    "Error",
    "Event",
    "Flag",
    "Kind",
    "Record",
    "Run",
    "Snapshot",
    "System",
    "TopologyError",
    "__version__",
    "connect",
    "open",
    "tristan",
    "wib",
    "wibeth",
]

# These are imported at their first use: NumPy alone takes longer to load than a system does to start a run.
# Any other name in `__all__` is that of a module.
_HOMES = {
    "connect": "client",
    "Run": "run",
    "open": "run",
    "Snapshot": "histograms",
    "System": "system",
} | dict.fromkeys(("HIT_DTYPE", "Absence", "Event", "Flag", "Kind", "Record"), "records")

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'daqling' has no attribute {name!r}")
        module = importlib.import_module(f"daqling.{_HOMES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _HOMES else module
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
