"""`daq import`, on DAQling's and FASER's own configurations and on small ones made here."""

import json
import re
from collections import Counter

import pytest

from daqling import _core
from daqling.importing.configuration import Configuration
from daqling.importing.conversion import convert
from daqling.importing.text import as_text
from harness import ROOT, shared_file

DEMO_LINKS = {
    "readoutinterface01": [],
    "readoutinterface02": [],
    "eventbuilder01": ["readoutinterface01", "readoutinterface02"],
    "filewriter01": ["eventbuilder01"],
}


def sample(name):
    return shared_file(f"data/configs/{name}")


def modules_in(path):
    return json.loads(_core.Document(path).dump())["modules"]


def comments_in(path):
    return " ".join(" ".join(re.findall(r"^ *//(.*)", path.read_text(), re.MULTILINE)).split())


def imported(daq, path):
    """What the command says, the modules as written, and as `daq check` plans them."""
    said = daq("import", path, "--to", "lab.json").stdout
    return said, modules_in(daq.folder / "lab.json"), json.loads(daq("check", "lab.json", "--json").stdout)["modules"]


def tcp(port, host="localhost", chid=0, kind="ZMQPair"):
    return {"type": kind, "chid": chid, "transport": "tcp", "host": host, "port": port}


def subscriber(*ports, **more):
    publishers = [{"transport": "tcp", "host": "localhost", "port": port} for port in ports]
    return {"type": "ZMQPubSub", "chid": 0, "connections": publishers, **more}


def udp(port):
    return {"type": "BoostAsioUdp", "chid": 0, "transport": "udp", "host": "localhost", "dest_port": port}


def component(name, kind, senders=(), receivers=(), host="localhost", **settings):
    connections = {"senders": list(senders), "receivers": list(receivers)}
    module = {"name": name, "type": kind, "settings": settings, "connections": connections}
    return {"name": name, "host": host, "port": 5555, "modules": [module]}


def board(name, sender, **more):
    settings = {"board_id": 0, "delay_us": 1000, "payload": {"min": 8, "max": 8}, **more}
    return component(name, "ReadoutInterface", [sender], **settings)


def writer(*receivers, **more):
    return component("disk", "FileWriter", [], receivers, **{"filename_pattern": "%D.%r.%c.%n", **more})


def saved(folder, *components):
    path = folder / "config.json"
    path.write_text(json.dumps({"version": 11, "group": "daq", "components": components}, indent=1))
    return path


@pytest.fixture
def converted(tmp_path):
    """Converts without the command, checks the topology, and returns its modules and its comments."""

    def call(*components):
        path = tmp_path / "lab.json"
        path.write_text(as_text(convert(Configuration(saved(tmp_path, *components)))))
        _core.Plan(path, [])
        return modules_in(path), comments_in(path)

    return call


@pytest.mark.parametrize(
    ("name", "rate", "processes"), [("demo", 10, 4), ("demo-ref-external", 10, 4), ("demo-resources", 10_000, 1)]
)
def test_daqlings_demos_become_our_modules(daq, name, rate, processes):
    said, _, plan = imported(daq, sample(f"daqling/{name}/config.json"))
    assert "4 modules and 3 links" in said
    assert {name: module["inputs"] for name, module in plan.items()} == DEMO_LINKS
    assert [module["type"] for module in plan.values()] == ["emulator", "emulator", "event_builder", "recorder"]
    settings = plan["readoutinterface02"]["settings"]
    assert (settings["sources"], settings["rate"], settings["size"]) == ([1], rate, 16 + 850)
    assert len({module["process"] for module in plan.values()}) == processes
    assert ("metric-manager" in said) == (name == "demo-resources")


def test_the_imported_demo_builds_events(daq):
    daq("import", sample("daqling/demo/config.json"), "--to", "lab.json")
    daq("run", "lab.json", "--set", "readoutinterface01.count=5", "--set", "readoutinterface02.count=5")
    events = [(each.number, each.complete, [f.source for f in each.fragments]) for each in daq.last_run().events()]
    assert events == [(number, True, [0, 1]) for number in range(5)]


def test_fasers_emulators_keep_their_links_and_those_hidden_in_settings(daq):
    said, written, plan = imported(daq, sample("faser/emulatorLocalhost.json"))
    assert "9 modules and 15 links" in said
    assert {name: module["inputs"] for name, module in plan.items()} == {
        "triggergenerator": [],
        "frontendemulator01": ["triggergenerator"],
        "frontendemulator02": ["triggergenerator"],
        "frontendreceiver01": ["frontendemulator01"],
        "frontendreceiver02": ["frontendemulator02"],
        "eventbuilder01": ["frontendreceiver01", "frontendreceiver02"],
        "filewriter": ["eventbuilder01"],
        "frontendmonitor01": ["eventbuilder01"],
        "emulatormonitor01": ["eventbuilder01"],
    }
    links = [link for module in written.values() for link in module["settings"].get("original_links", [])]
    assert Counter(link["type"] for link in links) == {"ZMQPair": 9, "ZMQPubSub": 2, "UDP": 4}
    streams = [(link["sender_chid"], link["receiver_chid"]) for link in links if link["from"] == "eventbuilder01"]
    assert streams == [(0, 0), (1, 1), (2, 2), (3, 3), (16, 4), (17, 5), (18, 6), (100, 0), (102, 0)]


def test_fasers_detector_keeps_every_setting_and_link(daq):
    path = sample("faser/combinedTI12Physics.json")
    said, written, plan = imported(daq, path)
    assert "37 modules and 79 links" in said
    assert sum(len(module["settings"].get("original_links", [])) for module in written.values()) == 79
    assert len(plan["eventbuilder01"]["inputs"]) == 14
    assert written["filewriter"]["inputs"] == ["eventbuilder01"]
    monitors = [each for each in written.values() if each["settings"]["original_type"].endswith("Monitor")]
    tap = [{"from": "eventbuilder01", "sampling": True}]
    assert [(each["inputs"], each["on_failure"]) for each in monitors] == [(tap, "continue")] * 20

    comments = comments_in(daq.folder / "lab.json")
    for each in json.loads(_core.Document(path).dump())["configuration"]["components"]:
        (original,) = each["modules"]
        kept = written[original["name"]]["settings"]
        assert (kept["original_type"], kept["original_settings"]) == (original["type"], original["settings"])
        assert f'Write a module for "{original["type"]}"' in said
    assert all(item in comments for item in re.findall(r"^- (.*)", said, re.MULTILINE))
    assert comments.count("TO DO") == 37
    assert "INFLUX" not in (daq.folder / "lab.json").read_text()


def test_a_run_with_stand_ins_is_lossy_and_our_modules_do_not_wait_for_them(daq):
    config = saved(
        daq.folder,
        board("fake", tcp(1, "*", kind="ZMQPubSub")),
        component("tracker", "TrackerReceiver", [tcp(2, "*")]),
        component("builder", "EventBuilder", [tcp(3, "*")], [subscriber(1), tcp(2, chid=1), tcp(4, chid=2)]),
        component("splitter", "Splitter", [tcp(4, "*")], [subscriber(1)]),
        writer(tcp(3)),
    )
    daq("import", config, "--to", "imported.json")
    modules = modules_in(daq.folder / "imported.json")
    modules["fake"]["ring"] = 1  # It could not finish if its ring were held.
    run = daq.run(modules, "--set", "fake.count=20000", "--set", "fake.rate=max", status=3)
    assert sorted(problem.partition(", so")[0] for problem in run.report["problems"]) == [
        'builder: nothing came from "splitter"',
        'builder: nothing came from "tracker"',
        'splitter: is only a stand-in for "Splitter"',
        'tracker: is only a stand-in for "TrackerReceiver"',
    ]
    assert run.report["modules"]["builder"]["counters"]["events"] == 20000
    assert run.report["modules"]["splitter"]["counters"]["records_in"] == 20000


def test_no_file_is_replaced_unless_told(daq):
    config = saved(daq.folder, board("fake", tcp(1, "*")))
    original = config.read_text()
    (daq.folder / "lab.json").write_text("mine")
    assert "--force" in daq("import", config, "--to", "lab.json", status=2).stderr
    assert "itself" in daq("import", config, "--to", "config.json", "--force", status=2).stderr
    daq("import", "missing.json", "--to", "lab.json", "--force", status=2)
    assert ((daq.folder / "lab.json").read_text(), config.read_text()) == ("mine", original)
    daq("import", config, "--to", "lab.json", "--force")
    assert list(modules_in(daq.folder / "lab.json")) == ["fake"]
    assert sorted(path.name for path in daq.folder.iterdir()) == ["config.json", "lab.json"]


def test_a_result_that_fails_the_check_is_kept_and_not_called_valid(daq):
    config = saved(
        daq.folder,
        board("fake", tcp(1, "*", kind="ZMQPubSub")),
        component("left", "EventBuilder", [tcp(2, "*")], [subscriber(1)]),
        component("right", "EventBuilder", [tcp(3, "*")], [subscriber(1)]),
        component("top", "EventBuilder", [], [tcp(2), tcp(3, chid=1)]),
    )
    result = daq("import", config, "--to", "lab.json", status=1)
    assert 'gets source 0 from both "left" and "right"' in result.stderr
    assert "is valid" not in result.stdout
    assert len(modules_in(daq.folder / "lab.json")) == 4


@pytest.mark.parametrize(
    ("command", "name"), [("run", "daqling/demo/config.json"), ("check", "faser/emulatorLocalhost.json")]
)
def test_a_configuration_that_is_used_directly_gets_a_pointer(daq, command, name):
    (line,) = daq(command, sample(name), status=2).stderr.splitlines()
    assert re.search(r"`daq import \S+ --to topology.json`", line)


def test_other_hosts_are_kept_and_tell_equal_ports_apart(converted):
    modules, comments = converted(
        board("north", tcp(8101, "*"), host="pc1.invalid"),
        board("south", tcp(8101, "*"), host="pc2.invalid", board_id=1),
        writer(tcp(8101, " PC2.invalid.")),
    )
    assert modules["disk"]["inputs"] == ["south"]
    assert [module.get("host") for module in modules.values()] == ["pc1", "pc2", None]
    assert "Install daqling-core on pc1.invalid, pc2.invalid," in comments


def test_each_machine_becomes_a_host_with_a_name_of_its_own(converted, tmp_path):
    machines = ["pc.one.invalid", "pc.two.invalid", "local.invalid", "192.0.2.5", "127.0.0.2", "-v", "localhost"]
    modules, comments = converted(*(component(f"m{n}", "Own", host=each) for n, each in enumerate(machines)))
    assert json.loads(_core.Document(tmp_path / "lab.json").dump())["hosts"] == {
        "pc": {"ssh": "pc.one.invalid"},
        "pc_2": {"ssh": "pc.two.invalid"},
        "local_2": {"ssh": "local.invalid"},
        "host_192_0_2_5": {"ssh": "192.0.2.5"},
        "host_127_0_0_2": {"address": "127.0.0.2"},
    }
    hosts = [module.get("host") for module in modules.values()]
    assert hosts == ["pc", "pc_2", "local_2", "host_192_0_2_5", "host_127_0_0_2", None, None]
    assert 'm5: It ran on "-v", which is not the name of a machine' in comments


def test_boards_with_one_id_become_two_sources(converted):
    modules, comments = converted(
        board("a", tcp(1, "*", kind="ZMQPubSub")),
        board("b", tcp(2, "*", kind="ZMQPubSub"), delay_us=0),
        component("builder", "EventBuilder", [], [subscriber(1, 2)]),
    )
    assert modules["b"]["settings"] == {"sources": [1], "rate": "max", "size": 32}
    assert modules["builder"]["inputs"] == ["a", "b"]
    assert "b is source 1" in comments


def test_what_has_no_counterpart_is_listed(converted):
    modules, comments = converted(
        component("busy", "Veto", [tcp(2, "*")], [subscriber(1)]),
        component("front", "Front", [tcp(1, "*", kind="ZMQPubSub")], [tcp(2), {**udp(7), "chid": 1}]),
        component("clock", "Clock", [udp(7)]),
        component("listener", "Listener", [], [udp(8)]),
        component("unfed", "FileWriter"),
        component("noise", "MetricsSimulator"),
        writer(
            subscriber(1, filter=3, filter_size=1), filename_pattern="/data/%D.%r.%c.%n", max_filesize=5e6, zip=True
        ),
    )
    assert {name: (module["type"], module.get("inputs")) for name, module in modules.items()} == {
        "busy": ("stand_in", ["front"]),
        "front": ("stand_in", ["clock"]),
        "clock": ("stand_in_source", None),
        "listener": ("stand_in_source", None),
        "unfed": ("stand_in_source", None),
        "disk": ("recorder", ["front"]),
    }
    assert modules["disk"]["settings"] == {"max_file_size": 5_000_000}
    for words in (
        "front: Its link from busy is left out",
        "listener: No module sends to its BoostAsioUdp port 8",
        "unfed: Our recorder cannot be linked",
        '"noise" is left out',
        "disk: It subscribed only to 3 of front",
        'disk: Its files went to "/data"',
        'left out: {"zip": true}',
    ):
        assert words in comments


def test_names_are_mended_and_text_stays_text(converted):
    awkward = 'a\n"modules": */ \r\u2028\x1b[31m ${HOME} µ'
    names = ["front-end", "front_end", "front_end", "7", "x" * 70, "x" * 71, awkward]
    modules, _ = converted(*(component(name, awkward, host=awkward, **{awkward: awkward}) for name in names))
    assert list(modules)[:6] == ["front_end_2", "front_end", "front_end_3", "m7", "x" * 64, "x" * 56 + "_2"]
    kept = {"original_type": awkward, "original_settings": {awkward: awkward}}
    assert [module["settings"] for module in modules.values()] == [kept] * len(names)


@pytest.mark.parametrize(
    ("components", "fault"),
    [
        ([writer(tcp(1))], 'receives from ZMQPair tcp port 1 on "localhost", where nothing sends'),
        ([board("a", tcp(1, "*"), host="pc1"), writer(tcp(1))], 'Module "a" sends at ZMQPair tcp port 1 on "pc1"'),
        ([board("a", tcp(1, "*")), board("b", tcp(1, "*"))], '"a" and "b" both send'),
        ([component("a", "A", [tcp(1), tcp(2)])], 'two senders with "chid" 0'),
        ([board("a", tcp("http"))], '"port" must be a whole number from 1 to 65535, not "http"'),
        ([board("a", tcp(1, kind="Pigeon"))], 'cannot be "Pigeon"'),
        ([board("a", tcp(1), payload={"min": 1})], '"payload" needs "max"'),
        ([7], 'an entry of "components" must be an object, not 7'),
        ([], "no module to import"),
        ([{"$ref": "#/components/0"}], "includes itself"),
        ([{"$ref": "#common"}], 'finds no "common"'),
        ([{"$ref": "https://example.invalid/a.json#b"}], "names a URL"),
    ],
)
def test_a_fault_is_named_with_its_place(converted, components, fault):
    with pytest.raises(_core.TopologyError, match=rf"config\.json:\d+: .*{re.escape(fault)}"):
        converted(*components)


def test_faults_are_listed_together_in_the_files_that_have_them(daq):
    (daq.folder / "parts.json").write_text('{"first": {\n"name": "a", "modules": [],\n"host": 5}}')
    config = saved(daq.folder, {"$ref": "parts.json#first"}, {"name": "b"})
    assert daq("import", config.name, "--to", "lab.json", status=2).stderr.splitlines() == [
        'parts.json:3: "host" must be text, not 5',
        'config.json:8: an entry of "components" needs "host"',
    ]
    assert not (daq.folder / "lab.json").exists()


def test_a_component_may_itself_be_the_module(converted):
    (module,) = board("fake", tcp(1, "*"))["modules"]
    modules, _ = converted({**module, "host": "localhost"}, writer(tcp(1)))
    assert modules["disk"]["inputs"] == ["fake"]


def test_a_topology_is_not_imported_again():
    with pytest.raises(_core.TopologyError, match="a topology already"):
        Configuration(ROOT / "configs/demo.json")


def test_the_manuals_stand_in_is_what_an_import_writes(converted):
    (text,) = re.findall(r"```jsonc\n//.*?\n(.*?)```", (ROOT / "docs/import.md").read_text(), re.DOTALL)
    modules, _ = converted(
        component("builder", "Builder", [tcp(1, "*", 100, "ZMQPubSub")]),
        component("rates", "RateMonitor", [], [subscriber(1)], publish_interval=10),
    )
    assert {"rates": modules["rates"]} == json.loads(f"{{{text}}}")
