import json

from daqling import _core
from daqling.cli.terminal import JsonOption, SetOption, TopologyArgument, console, load_plan, say, table


def check(file: TopologyArgument, overrides: SetOption = None, as_json: JsonOption = False) -> None:
    """Check a topology, and show its plan: processes, ring sizes and order."""
    plan = json.loads(load_plan(file, overrides).describe())
    if as_json:
        say(json.dumps(plan, indent=2))
        return
    grid = table("module", "type", "process", "inputs", "gives", ">ring")
    for name, module in plan["modules"].items():
        gives = module["output"] or ""
        if not module["inputs"]:
            gives += f" of {module['sources']} source{'' if module['sources'] == 1 else 's'}"
        ring = _core.format_size(module["ring_bytes"]) if module["output"] else ""
        grid.add_row(name, module["type"], module["process"], ", ".join(module["inputs"]), gives, ring)
    console.print(grid)
    say()
    say("Start order: " + "; ".join(", ".join(group) for group in plan["start_order"]))
    say(f"Shared memory: {_core.format_size(sum(module['ring_bytes'] for module in plan['modules'].values()))}")
    finite = any(module["finite"] for module in plan["modules"].values())
    say("A run ends " + ("by itself." if finite else "at its --duration, or at Ctrl-C."))
    say(f"{file} is valid.", "bold green")
