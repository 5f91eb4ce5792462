"""daqling-core: data acquisition from one JSON topology. `daqling.open` reads what a run has recorded."""

from pkgutil import extend_path

# In a checkout, the compiled part of the package lies in the build folder.
__path__ = extend_path(__path__, __name__)

from daqling import tristan, wibeth
from daqling._core import DamagedFileError, Error, TopologyError
from daqling._core import version as __version__
from daqling.histograms import Snapshot
from daqling.records import HIT_DTYPE, Absence, Event, Flag, Kind, Record
from daqling.run import Run, open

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
    "TopologyError",
    "__version__",
    "open",
    "tristan",
    "wibeth",
]
