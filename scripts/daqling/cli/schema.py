import json
from typing import Any

from daqling import _core
from daqling.cli.modules import TopologyOption, plugin_folders
from daqling.cli.terminal import complain, print_json
from daqling.schema.topology import topology_schema


def schema(topology: TopologyOption = None) -> None:
    """Print a JSON Schema of topologies, which gives editors completion and help."""
    folders = plugin_folders(topology)
    types: dict[str, dict[str, Any] | None] = dict.fromkeys(_core.module_types(folders))
    for name in types:
        try:
            types[name] = json.loads(_core.describe_module_type(name, folders))
        except _core.Error as error:
            complain(f"The schema leaves the settings of {name} open: {error}")
    print_json(topology_schema(types))
