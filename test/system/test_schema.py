"""`daq schema`, judged by the jsonschema library and held against the rules of `daq check`."""

import json
import re
import shutil

import pytest
from jsonschema import Draft7Validator

from daqling import _core
from harness import PLUGINS, ROOT, Daq, emulator, recording


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    return json.loads(Daq(tmp_path_factory.mktemp("schema"))("schema").stdout)


def faults(schema, topology):
    return [error.json_path for error in Draft7Validator(schema).iter_errors(topology)]


def check(folder, topology):
    (folder / "lab.json").write_text(json.dumps(topology))
    return _core.Plan(folder / "lab.json", [])


def lab(kind="emulator", settings=None, top=None, **keys):
    source = kind in ("emulator", "udp_reader")
    module = {"type": kind, "settings": settings or {}, **({} if source else {"inputs": ["wib"]}), **keys}
    return {"modules": {"wib": emulator(format="wibeth"), "it": module}, **(top or {})}


def with_host(**keys):
    return lab(top={"hosts": {"far": keys}}, host="far")


def settings_of(schema, kind):
    cases = schema["properties"]["modules"]["additionalProperties"]["allOf"]
    (case,) = (each for each in cases if each["if"]["properties"]["type"]["const"] == kind)
    return case["then"]["properties"]["settings"]


def test_the_schema_is_valid(schema):
    assert schema["$schema"] == Draft7Validator.META_SCHEMA["$id"]
    Draft7Validator.check_schema(schema)


def test_every_sample_topology_passes_as_written_and_as_resolved(daq, schema):
    paths = list(ROOT.glob("configs/*.json"))
    assert paths
    for path in paths:
        own = json.loads(daq("schema", "--topology", path).stdout) if _core.plugin_folders_of(path) else schema
        assert faults(own, json.loads(_core.Document(path).dump())) == []
        assert faults(own, json.loads(_core.Plan(path, []).describe())["topology"]) == []


def test_every_declared_setting_has_its_help_and_takes_its_default(schema):
    for kind in _core.module_types():
        members = settings_of(schema, kind)["properties"]
        for setting in json.loads(_core.describe_module_type(kind))["settings"]:
            member = members[setting["name"]]
            assert member["description"] == setting["help"]
            assert setting["required"] or faults(member, setting["default"]) == [], (kind, setting["name"])


def test_every_type_of_value_that_our_modules_use_is_known(schema):
    for kind in _core.module_types():
        for name, member in settings_of(schema, kind)["properties"].items():
            if not name.startswith("original_"):
                assert faults(member, True) or faults(member, "word"), (kind, name)


RULE = {"rate": "wib.records_out", "below": "1kHz", "for": "2s"}
WITH_REFERENCES = {
    "$defs": {"rate": 5, "reader": {"type": "udp_reader", "settings": {"port": 9, "format": "counter"}}},
    "modules": {
        "gen": emulator(rate={"$ref": "#/$defs/rate"}),
        "net": {"$ref": "#/$defs/reader", "ring": "1MiB"},
        "other": {"type": "udp_reader", "settings": {"$ref": "#/$defs/reader/settings", "port": 10}},
    },
}


@pytest.mark.parametrize(
    "topology",
    [
        lab(top={"$schema": "./topology.schema.json"}),
        lab(settings={"count": 1e3, "rate": "10 Gb/s", "size": "2 kB", "sources": [3, 4], "start": "2us"}),
        lab(settings={"count": None, "rate": "max"}, cpus="auto", on_failure="restart", max_restarts=3),
        lab("tpg", {"threshold": [30, 30, 30], "pedestal_start": "median", "masked_channels": [1]}, inline=True),
        lab("recorder", {"directory": ["."]}, inputs=[{"from": "wib", "sources": 1, "sampling": True}]),
        lab("external_trigger", {"offset": -5}),
        lab("udp_reader", {"port": [1, 65535], "format": {"size": 8}}),
        lab(top={"alarms": {"rules": {"too slow": RULE}, "actions": {"horn": {"command": ["true"], "on": "cleared"}}}}),
        WITH_REFERENCES,
        with_host(address="fd00::5", ssh="ssh://daq@[fd00::5]:2222", daq="~/my daq", output="/data", description="x"),
        with_host(address="readout1.lab", queue=65536, rate_limit="10 Gb/s", kubernetes={}),
        {
            "hosts": {"farm-1": {}},
            "modules": {
                "gen": emulator(sources=100),
                "disk": {"type": "recorder", "inputs": ["gen"], "replicas": 100, "host": ["farm-1", "local"] * 50},
            },
        },
        lab(top={"network": {"encrypt": False, "ports": [7000, 7099], "queue": "1GiB", "rate_limit": "max"}}),
    ],
)
def test_what_the_check_takes_passes(schema, tmp_path, topology):
    resolved = json.loads(check(tmp_path, topology).describe())["topology"]
    assert faults(schema, topology) == faults(schema, resolved) == []


@pytest.mark.parametrize(
    ("topology", "where"),
    [
        ({}, ""),
        (lab(top={"nmae": "lab"}), ""),
        ({"modules": {"7up": emulator()}}, ".modules"),
        (lab(input=["wib"]), ".modules.it"),
        (lab("tgp"), ".modules.it.type"),
        (lab(inputs=["wib"]), ".modules.it.inputs"),
        (lab("tpg", replicas=1025), ".modules.it.replicas"),
        (lab(on_failure="panic"), ".modules.it.on_failure"),
        (lab("tpg", {"treshold": 30}), ".modules.it.settings"),
        (lab("periodic_trigger"), ".modules.it.settings"),
        (lab("tpg", {"threshold": "high"}), ".modules.it.settings.threshold"),
        (lab("tpg", {"filter": "kalman"}), ".modules.it.settings.filter"),
        (lab("tpg", {"workers": 0}), ".modules.it.settings.workers"),
        (lab("tpg", {"workers": 257}), ".modules.it.settings.workers"),
        (lab("udp_sender", {"port": 65536}), ".modules.it.settings.port"),
        (lab(settings={"seed": -1}), ".modules.it.settings.seed"),
        (lab(settings={"seed": None}), ".modules.it.settings.seed"),
        (lab(settings={"count": 1.5}), ".modules.it.settings.count"),
        (lab(settings={"rate": "fast"}), ".modules.it.settings.rate"),
        (lab(settings={"size": 31}), ".modules.it.settings.size"),
        (lab(top={"alarms": {"rules": {"slow": {**RULE, "during": 2}}}}), ".alarms.rules.slow"),
        (lab(host=[]), ".modules.it.host"),
        (lab(host=1), ".modules.it.host"),
        (lab(top={"hosts": {"a.b": {}}}), ".hosts"),
        (with_host(adress="127.0.0.2"), ".hosts.far"),
        (with_host(address="127.0.0.2:7000"), ".hosts.far.address"),
        (with_host(address="0.0.0.0"), ".hosts.far.address"),
        (with_host(ssh="-v"), ".hosts.far.ssh"),
        (with_host(ssh="two words"), ".hosts.far.ssh"),
        (with_host(output=""), ".hosts.far.output"),
        (with_host(queue=65535), ".hosts.far.queue"),
        (with_host(rate_limit=5000), ".hosts.far.rate_limit"),
        (with_host(kubernetes=[]), ".hosts.far.kubernetes"),
        (lab(top={"network": {"ports": [7000]}}), ".network.ports"),
        (lab(top={"network": {"encrypt": "no"}}), ".network.encrypt"),
    ],
)
def test_what_is_wrong_fails_there(schema, tmp_path, topology, where):
    with pytest.raises(_core.TopologyError):
        check(tmp_path, topology)
    assert faults(schema, topology) == [f"${where}"]


def test_it_has_the_keys_that_the_check_knows(schema, tmp_path):
    def known(topology):
        with pytest.raises(_core.TopologyError) as error:
            check(tmp_path, topology)
        listed = re.findall(r'"([^"]+)"', str(error.value).splitlines()[0].partition('"qqq"')[2])
        return {*listed, "$ref"}

    top = schema["properties"]
    alarms = top["alarms"]["properties"]
    assert known(lab(top={"qqq": 1})) == set(top)
    assert known(lab(qqq=1)) == set(top["modules"]["additionalProperties"]["properties"])
    assert known(lab(top={"network": {"qqq": 1}})) == set(top["network"]["properties"])
    assert known(with_host(qqq=1)) == set(top["hosts"]["additionalProperties"]["properties"])
    for kind in ("rules", "actions"):
        entry = alarms[kind]["additionalProperties"]
        assert known(lab(top={"alarms": {kind: {"it": {"qqq": 1}}}})) == set(entry["properties"])


def test_a_topologys_plug_ins_are_included_and_one_that_does_not_load_is_left_open(daq, monkeypatch):
    monkeypatch.delenv("DAQLING_MODULE_PATH")
    (daq.folder / "own").mkdir()
    shutil.copy(PLUGINS / "thinner.so", daq.folder / "own")
    (daq.folder / "own/broken.so").write_text("not a library")

    def using(kind, **settings):
        modules = {**recording(emulator()), "it": {"type": kind, "inputs": ["gen"], "settings": settings}}
        return {"plugins": ["own"], "modules": modules}

    check(daq.folder, using("thinner", factor=2))
    assert faults(json.loads(daq("schema").stdout), using("thinner")) == ["$.modules.it.type"]
    result = daq("schema", "--topology", "lab.json")
    schema = json.loads(result.stdout)
    assert faults(schema, using("thinner", factor=2)) == []
    assert faults(schema, using("thinner", factor=0)) == ["$.modules.it.settings.factor"]
    assert faults(schema, using("broken", anything=1)) == []
    assert "broken" in result.stderr
