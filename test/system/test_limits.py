"""Each limit of a file or a topology is the one that docs/limits.md states, and holds under a cap on memory."""

import json
import re
import subprocess
import sys

import pytest

import daqling
import large_systems
from harness import DEADLINE, ROOT, alarms_of, emulator

MEMORY_CAP = 2 << 30
CPU_SECONDS = 60
PLAN = (
    "import sys; from daqling import _core\ntry: _core.Plan('lab.json', [])\nexcept _core.TopologyError as e: print(e)"
)


def stated(what):
    page = (ROOT / "docs/limits.md").read_text()
    number, unit = re.search(rf"^\| {re.escape(what)} \| ([\d,]+) ?(\w*) \|", page, re.MULTILINE).groups()
    return int(number.replace(",", "")) << 10 * ["", "KiB", "MiB", "GiB", "TiB"].index(unit)


def refusal(folder, topology):
    """Empty if it is valid."""
    (folder / "lab.json").write_text(topology if isinstance(topology, str) else json.dumps(topology))
    command = ["prlimit", f"--as={MEMORY_CAP}", f"--cpu={CPU_SECONDS}", sys.executable, "-c", PLAN]
    return subprocess.check_output(command, cwd=folder, text=True, timeout=2 * DEADLINE)


def lab(**modules):
    return {"modules": {"gen": emulator(), **modules}}


def reading(*inputs, type="prescaler", **keys):
    return {"type": type, "inputs": list(inputs), **keys}


def farm_of(count, *inputs, **keys):
    return reading(*inputs, type="event_builder", replicas=count, **keys)


def nested(depth):
    return json.dumps(lab())[:-1] + ', "$defs": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def with_modules(count):
    return lab(**{f"m{index}": reading("gen") for index in range(count - 1)})


def with_links(count):
    waiting, rest = divmod(count - 1000, 1000)
    spare = {f"gen{index}": emulator() for index in range(rest)}
    others = {f"m{index}": {**emulator(), "depends_on": ["farm"]} for index in range(waiting)}
    return lab(farm=farm_of(1000, "gen"), **spare, **others, last={**emulator(), "depends_on": list(spare)})


def with_triggers(count):
    triggers = {f"t{n}": reading("gen", type="periodic_trigger", settings={"period": "1ms"}) for n in range(count)}
    return lab(**triggers, merger=reading(*triggers, type="trigger_merger"))


def with_rules(count):
    rule = {"value": "gen.records_out", "above": 1}
    return {**lab(), "alarms": {"rules": {f"r{index}": rule for index in range(count)}}}


def listening(**settings):
    return lab(gen={"type": "tcp_reader", "settings": {"port": 6006, **settings}})


EXACT = {
    "a text file": (lambda count: json.dumps(lab()).ljust(count), "larger than 32 MiB"),
    "depth of lists and objects": (nested, "nested more than 64 deep"),
    "modules, counting replicas": (with_modules, "more than 10000"),
    "replicas of a module": (lambda count: lab(farm=farm_of(count, "gen")), "at most 1024"),
    "links and `depends_on`, counting replicas at both ends": (with_links, "more than 250000"),
    "hosts": (lambda count: {**lab(), "hosts": {f"h{index}": {} for index in range(count)}}, "more than 1000"),
    "letters in a name": (lambda count: lab(**{"m" * count: emulator()}), "64"),
    "sources of a reader or emulator": (lambda count: lab(gen=emulator(sources=count)), "at most 65536"),
    "inputs of a `trigger_merger`": (with_triggers, "64"),
    "alarm rules, and likewise actions": (with_rules, "more than 10000"),
    "plug-in folders": (lambda count: {**lab(), "plugins": ["."] * count}, "more than 1000 folders"),
    "fields in one sum of a format": (
        lambda count: listening(format={"size": 8, "source": [{"offset": 0, "bytes": 1}] * count}),
        "16",
    ),
    "a packet": (lambda count: listening(format="counter", max_size=count), "at most"),
    "a ring": (lambda count: lab(gen={**emulator(), "ring": count}), "at most 16 TiB"),
}


@pytest.mark.parametrize("what", EXACT)
def test_the_stated_most_is_accepted_and_one_more_is_refused(tmp_path, what):
    make, message = EXACT[what]
    assert refusal(tmp_path, make(stated(what))) == ""
    assert message in refusal(tmp_path, make(stated(what) + 1))


def test_a_channel_map_has_the_stated_links_at_most(tmp_path):
    most = stated("links in a channel map")
    rows = [f"{n} {n // 64} A {1 + n // 4 % 16} {n % 4} 0 0 0 0 0 0 0 0\n" for n in range(most + 1)]
    (tmp_path / "map").write_text("".join(rows))
    topology = lab(gen=emulator(format="wibeth"), tpg=reading("gen", type="tpg", settings={"channel_map": "map"}))
    assert f"map:{most + 1}: a map has at most {most} links" in refusal(tmp_path, topology)


def test_values_are_counted_in_a_file_and_over_those_that_it_includes(tmp_path):
    most = stated("values in a JSON file and those that it includes")
    assert f"more than {most} values" in refusal(tmp_path, "[" + "0," * most + "0]")
    for name in "ab":
        (tmp_path / name).write_text("[" + "0," * (most // 2) + "0]")
    assert f"{most} values together" in refusal(tmp_path, [{"$ref": "a#/0"}, {"$ref": "b#/0"}])


def test_included_files_are_measured_together(tmp_path):
    most = stated("a JSON file and those that it includes, together")
    (tmp_path / "part").write_text("1".ljust(most // 8))
    for index in range(20):
        (tmp_path / f"part{index}").hardlink_to(tmp_path / "part")
    assert f"with part7, the files have more than {most >> 20} MiB" in refusal(
        tmp_path, [{"$ref": f"part{index}"} for index in range(20)]
    )


def test_references_that_double_are_refused(tmp_path):
    levels = {f"l{n}": [{"$ref": f"#/l{n + 1}"}] * 2 for n in range(50)}
    most = stated("a document in memory, with every `$ref` filled in")
    assert f"more than {most >> 20} MiB" in refusal(tmp_path, {**levels, "l50": 0})


def test_a_few_words_cannot_stand_for_endless_settings(tmp_path):
    most = stated("settings in memory, with every source and replica spelled out")
    topology = lab(**{f"m{index}": emulator(sources=65536) for index in range(9000)})
    assert f"spelled out, take more than {most >> 20} MiB" in refusal(tmp_path, topology)


@pytest.mark.parametrize("hosts", [1, 1000])
def test_a_few_words_cannot_stand_for_an_endless_plan(tmp_path, hosts):
    names = [f"h{index}" for index in range(hosts)]
    farms = {f"m{index}": reading("gen", replicas=1000, host=names) for index in range(9)}
    topology = {**lab(gen=emulator(sources=65536), **farms), "hosts": {name: {} for name in names}}
    most = stated("lists of sources and channels in a plan")
    assert f"take more than {most >> 30} GiB" in refusal(tmp_path, topology)


def test_a_hundred_thousand_wrong_names_get_an_answer(tmp_path):
    topology = with_modules(5000)
    topology["modules"]["m0"]["inputs"] = [f"{'x' * 60}{index}" for index in range(100_000)]
    assert "there is no such module" in refusal(tmp_path, topology)


def test_all_of_dune_with_one_channel_map_is_within_the_limits(tmp_path):
    large_systems.write_channel_map(tmp_path / "map", 150)
    assert refusal(tmp_path, large_systems.dune(channel_map="map")) == ""


@pytest.mark.parametrize("topology", [large_systems.dune(1500), large_systems.lhcb()], ids=["ten times DUNE", "LHCb"])
def test_the_largest_experiments_are_within_the_limits(tmp_path, topology):
    assert refusal(tmp_path, topology) == ""


def report_of_many(folder, call):
    """Of a module that makes that call to its context a thousand times, each with another name."""
    (folder / "many.py").write_text(
        "from daqling.module import Processor\n"
        "class Many(Processor):\n"
        "    def process(self, batch, output):\n"
        f"        for name in map('n{{}}'.format, range(1000)): self.context.{call}\n"
    )
    topology = {**lab(gen=emulator(count=1), many=reading("gen", type="many")), "plugins": ["."]}
    (folder / "lab.json").write_text(json.dumps(topology))
    with daqling.System(folder / "lab.json", output=folder / "runs") as system:
        return system.run()


@pytest.mark.parametrize(("what", "call"), [("counters", "counter(name)"), ("plots", "plot(name, points=1)")])
def test_a_module_with_too_many_counters_or_plots_fails_and_names_the_limit(tmp_path, what, call):
    report = report_of_many(tmp_path, call)
    assert report["status"] == "failed"
    assert f"a module has at most {stated(f'{what} of a module')}," in report["problems"][0]


def test_one_alarm_stands_for_those_past_the_limit(tmp_path):
    names = [alarm["name"] for alarm in alarms_of(report_of_many(tmp_path, "raise_alarm(name, 'text')"))]
    assert names == [*(f"n{index}" for index in range(stated("alarms of a module"))), "further alarms"]


def test_a_process_that_runs_out_of_open_files_says_what_to_do(daq):
    modules = {f"gen{index}": {**emulator(count=1), "process": "all", "ring": 1} for index in range(150)}
    result = daq("run", daq.topology(modules), prefix=["prlimit", "--nofile=100"], status=1)
    assert "Too many open files (raise `ulimit -n`" in result.stdout + result.stderr
