import json
from collections.abc import Iterable

from daqling import _core
from daqling.cli.check_hosts import describe_network, plan_tables
from daqling.cli.host_tables import host_cell, host_heading
from daqling.cli.terminal import JsonOption, SetOption, TopologyArgument, console, load_plan, say, table
from daqling.display.farms import by_row, label, row_names
from daqling.doctor.core_rules import cpu_list


def check(file: TopologyArgument, overrides: SetOption = None, as_json: JsonOption = False) -> None:
    """Check a topology, and show its plan: hosts, processes, ring sizes, cores and order."""
    plan = json.loads(load_plan(file, overrides).describe())
    if any(host["kubernetes"] for host in plan["hosts"].values()):
        from daqling.hosts.kubernetes import manifests

        manifests.check(plan, file)
    if as_json:
        say(json.dumps(plan, indent=2))
        return
    placed = any(module["cpus"] or module["numa_node"] is not None for module in plan["modules"].values())
    modules = plan["modules"]
    rows = row_names(modules)

    def listed(names: Iterable[str]) -> str:
        return ", ".join(dict.fromkeys(rows[name] for name in names))

    headings = ("type", "process", "inputs", "gives", ">ring", *(("cores", ">node") if placed else ()))
    grid = table("module", *host_heading(modules), *headings)
    for name, replicas in by_row(modules).items():
        module = replicas[0]
        gives = module["output"] or ""
        if not module["inputs"]:
            gives += f" of {module['sources']} source{'' if module['sources'] == 1 else 's'}"
        ring = _core.format_size(max(each["ring_bytes"] for each in replicas)) if module["output"] else ""
        process = module["process"] if module["process"] == replicas[-1]["process"] else "one each"
        inputs = listed(producer for each in replicas for producer in each["inputs"])
        row = [module["type"], process, inputs, gives, ring]
        if placed:
            cpus = sorted({cpu for each in replicas for cpu in each["cpus"]})
            nodes = sorted({each["numa_node"] for each in replicas} - {None})
            row += [cpu_list(cpus) or "any", ",".join(map(str, nodes))]
        grid.add_row(label(name, replicas), *host_cell(replicas, {}), *row)
    for each in (grid, *plan_tables(plan)):
        console.print(each)
        say()
    say("Start order: " + "; ".join(map(listed, plan["start_order"])))
    if plan["crossings"]:
        say(describe_network(plan))
    if not plan["hosts"]:
        say(f"Shared memory: {_core.format_size(sum(module['ring_bytes'] for module in modules.values()))}")
    if plan["interrupt_cpus"]:
        say(f"Left for interrupts: core {cpu_list(plan['interrupt_cpus'])}")
    for remark in plan["remarks"]:
        say(f"note: {remark}")
    finite = any(module["finite"] for module in plan["modules"].values())
    say("A run ends " + ("by itself." if finite else "at its --duration, or at Ctrl-C."))
    say(f"{file} is valid.", "bold green")
