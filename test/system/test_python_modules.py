"""Modules in Python, and the plug-in folders of a topology."""

import json
import os
import shutil
import signal
import socketserver
import struct
import subprocess
import textwrap
import threading

import numpy as np
import pytest

import daqling
from daqling import _core
from harness import DAQ, DEADLINE, PLUGINS, ROOT, emulator, wait_until
from staying import staying

HEAD = "import numpy as np\nfrom pathlib import Path\nimport daqling\nfrom daqling.module import *\n"
PACKETS = emulator(sources=2, count=3000, rate="max", size=1000) | {"ring": 1}


@pytest.fixture
def lab(daq):
    """Writes the module "own" and a topology with it, and returns that."""

    def write(code, **modules):
        (daq.folder / "my modules").mkdir(exist_ok=True)
        (daq.folder / "my modules/own.py").write_text(HEAD + textwrap.dedent(code))
        (daq.folder / "lab.json").write_text(json.dumps({"plugins": ["my modules"], "modules": modules}, indent=1))
        return daq.folder / "lab.json"

    return write


def own(*inputs, **settings):
    return {"type": "own", "inputs": list(inputs), "settings": settings}


def disk(*inputs):
    return {"type": "recorder", "inputs": list(inputs)}


def contents(records):
    return [(each.source, each.sequence, each.timestamp, bytes(each.payload)) for each in records]


def run_here(topology):
    with daqling.System(topology, output=topology.parent / "runs") as system:
        report = system.run()
        return report, system.run_folder()


def clean_run(topology):
    report, folder = run_here(topology)
    assert report["status"] == "clean", report["problems"]
    return daqling.open(folder)


def test_a_processor_works_on_views_of_the_ring(daq, lab):
    code = """
        class Odd(Processor):
            def __init__(self, settings, context):
                self.rejected = context.counter("rejected")
            def process(self, batch, output):
                address = batch.payloads.ctypes.data
                if not self.rejected.value:
                    for line in Path("/proc/self/maps").read_text().splitlines():
                        begin, end = (int(each, 16) for each in line.split()[0].split("-"))
                        assert not begin <= address < end or (" r--s " in line and "/dev/shm/daqling-" in line), line
                assert not batch.payloads.flags.writeable and batch.input == "gen"
                keep = batch.sequence % 2 == 1
                output.forward(batch, keep)
                self.rejected += (~keep).sum()
    """
    daq("run", lab(code, gen=PACKETS, odd=own("gen"), disk=disk("gen", "odd")))
    run = daq.last_run()
    assert contents(run.records("odd")) == [each for each in contents(run.records("gen")) if each[1] % 2]
    counters = run.report["modules"]["odd"]["counters"]
    assert (counters["records_in"], counters["rejected"], counters["views_kept"]) == (6000, 3000, 0)


@pytest.mark.parametrize("link", ["gen", {"from": "gen", "sources": [1]}, {"from": "gen", "sampling": True}], ids=str)
def test_a_view_that_is_kept_goes_on_showing_its_own_data(lab, link):
    code = """
        import pickle
        class Hoarder(Sink):
            def __init__(self, settings, context):
                super().__init__(settings, context)
                self.kept = []
            def consume(self, batch):
                self.kept.append((batch.headers, batch.payloads))
            def finish(self):
                seen = [(int(h["source"]), int(h["sequence"]), int(h["timestamp"]), p.tobytes())
                        for headers, payloads in self.kept for h, p in zip(headers, payloads)]
                (self.context.folder.parent / "seen").write_bytes(pickle.dumps(seen))
    """
    topology = lab(code, gen=PACKETS, hoarder=own(link), disk=disk("gen"))
    run = clean_run(topology)
    seen, written = np.load(topology.parent / "runs/seen", allow_pickle=True), contents(run.records("gen"))
    assert len(seen) == run.report["modules"]["hoarder"]["counters"]["records_in"]
    if "sampling" in link:
        assert set(seen) <= set(written)
    else:
        assert seen == [each for each in written if link == "gen" or each[0] == 1]
        assert run.report["modules"]["hoarder"]["counters"]["views_kept"] > 0


def test_a_source_and_a_processor_with_payloads_of_their_own(lab):
    (lab("").parent / "my modules/_numbers.py").write_text("def values(n): return list(range(n % 5))\n")
    (lab("").parent / "my modules/summer.py").write_text(
        HEAD
        + textwrap.dedent("""
        class Summer(Processor):
            @classmethod
            def plan(cls, settings, planner):
                planner.set_output(max_size=16)
            def process(self, batch, output):
                for record, size in zip(batch, batch.headers["size"], strict=True):
                    output.write(record, np.array([np.frombuffer(record.payload, "<u2").sum(), size], "<u8"))
        """)
    )
    code = """
        from ._numbers import values
        class Ramp(Source):
            @classmethod
            def plan(cls, settings, planner):
                planner.set_output(sources=[7, 9], max_size=8)
                planner.set_finite()
            def generate(self, output):
                for n in range(200):
                    for source in (7, 9):
                        output.write(np.array(values(n), "<u2"), source=source, timestamp=10 * n)
                return Progress.done()
    """
    run = clean_run(lab(code, ramp=own(), sums={"type": "summer", "inputs": ["ramp"]}, disk=disk("sums")))
    assert sorted(contents(run.records())) == [
        (source, n, 10 * n, struct.pack("<QQ", sum(range(n % 5)), 2 * (n % 5))) for source in (7, 9) for n in range(200)
    ]
    assert run.report["modules"]["ramp"]["sources"]["9"]["received"] == 200


def test_time_passes_through_a_processor_so_that_a_buffer_can_answer(lab):
    code = """
        class Same(Processor):
            def process(self, batch, output):
                output.forward(batch)
    """
    topology = lab(
        code,
        gen=emulator(sources=3, rate="100kHz", count=1000, size=64),
        same=own("gen"),
        trigger={"type": "periodic_trigger", "inputs": ["same"], "settings": {"period": "1ms", "after": "100us"}},
        buffer={"type": "latency_buffer", "inputs": ["same", "trigger"]},
        builder={"type": "event_builder", "inputs": ["buffer", "trigger"]},
        disk=disk("builder"),
    )
    events = [(event.timestamp, len(event.fragments), event.complete) for event in clean_run(topology).events()]
    assert events == [(1_000_000 * n, 30, True) for n in range(10)]


def test_an_exception_reaches_the_report_with_its_traceback(daq, lab):
    code = """
        def calibrate(value):
            return 1 / value
        class Faulty(Sink):
            def consume(self, batch):
                calibrate(0)
    """
    command = [DAQ, "run", lab(code, gen=PACKETS, faulty=own("gen"))]
    result = subprocess.run(command, cwd=daq.folder, capture_output=True, text=True, timeout=DEADLINE)
    assert result.returncode == 1
    (problem,) = (
        each
        for each in json.loads((daq.folder / "runs/run000001/report.json").read_text())["problems"]
        if "Zero" in each
    )
    assert problem.startswith("faulty: ZeroDivisionError: division by zero\nTraceback")
    assert 'own.py", line 10, in consume\n    calibrate(0)' in problem
    assert 'own.py", line 7, in calibrate' in problem
    assert "instance.py" not in problem
    assert "return 1 / value" in result.stderr


MISUSES = {
    "n = self.context.counter('n'); n += 0.9": "must be a whole number",
    "self.context.counter('cpu_seconds')": "Choose another name",
    "output.watermark(-1)": "timestamp must be from 0",
    "raise SystemExit(3)": "SystemExit: 3",
    "raise ValueError('x' * 9000 + 'end')": "xend",
    "batch.payloads[0, 0] = 1": "read-only",
    "output.forward(batch, [True] * (len(batch) + 1))": "a truth value for each",
    "output.write(next(iter(batch)), bytes(5000))": "with `set_output` in `plan`",
    "record = next(iter(batch)); record.source = 99; output.write(record)": "source 99 is not among",
    "self.context.plot('p', points=2).set(2, 1)": "no point 2",
    "import concurrent.futures as f; f.ThreadPoolExecutor().submit(self.context.log, 'x').result()": "own thread",
}


@pytest.mark.parametrize(("statement", "words"), MISUSES.items(), ids=MISUSES.values())
def test_a_misuse_fails_the_run_and_is_named(lab, statement, words):
    code = f"""
        class Wrong(Processor):
            def process(self, batch, output):
                {statement}
    """
    report, _ = run_here(lab(code, gen=PACKETS, wrong=own("gen")))
    assert report["status"] == "failed"
    assert words in "\n".join(report["problems"])


def test_a_filter_that_forgets_to_answer_fails_and_does_not_reject_everything(lab):
    code = """
        class Forgetful(EventFilter):
            def accept(self, event):
                len(event.fragments) > 1
    """
    builder = {"type": "event_builder", "inputs": ["gen"], "settings": {"match": "sequence"}}
    report, _ = run_here(lab(code, gen=PACKETS, builder=builder, filter=own("builder")))
    assert "filter: `accept` must return True or False, not None" in report["problems"]


SLOW = {
    "Sink": "def consume(self, batch): self.work(len(batch))",
    "Processor": "def process(self, batch, output): self.work(len(batch))",
    "EventFilter": "def accept(self, event): return self.work(1) is None",
}


@pytest.mark.parametrize("base", SLOW)
def test_a_slow_module_shows_its_progress_through_a_backlog(lab, base):
    code = f"""
        import time
        class Slow({base}):
            {SLOW[base]}
            def work(self, records):
                time.sleep(0.06 * records if (self.context.folder.parent / "slow").exists() else 0)
    """
    builder = {"type": "event_builder", "inputs": ["gen"], "settings": {"match": "sequence"}}
    source = "builder" if base == "EventFilter" else "gen"
    topology = lab(code, gen=emulator(count=5000, size=32, rate="max"), builder=builder, slow=own(source))
    (topology.parent / "slow").touch()
    with daqling.System(topology, output=topology.parent) as system:
        system.start()
        wait_until(lambda: system.status()["modules"]["slow"]["counters"]["records_in"] > 3)
        assert system.status()["modules"]["slow"]["counters"]["records_in"] < 200
        (topology.parent / "slow").unlink()
        report = system.wait()
    assert (report["status"], report["modules"]["slow"]["counters"]["records_in"]) == ("clean", 5000)


def test_hits_that_numpy_has_repacked_are_written_right(lab):
    code = """
        class Halves(Processor):
            def process(self, batch, output):
                for record in batch:
                    hits = np.frombuffer(record.payload, batch.hits.dtype)
                    output.write(record, np.concatenate([hits[:1], hits[1:]]).astype(daqling.HIT_DTYPE))
    """
    gen = emulator(format="wibeth", count=200, rate="max", tracks="5kHz")
    run = clean_run(
        lab(code, gen=gen, tpg={"type": "tpg", "inputs": ["gen"]}, same=own("tpg"), disk=disk("tpg", "same"))
    )
    assert len(run.hits("tpg")) > 10
    assert run.hits("same").tolist() == run.hits("tpg").tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_module_has_its_own_folders_files_as_they_are_now_however_it_was_saved(daq, lab, encoding, capsys):
    code = """
        from ._gain import GAIN
        print("loaded: é")
        class Teller(Sink):
            __doc__ = f"Has gain {GAIN}."
            def consume(self, batch): ...
    """
    folder = lab(code).parent / "my modules"
    (folder / "own.py").write_text((folder / "own.py").read_text(), encoding, newline="\r\n")
    for gain in (1, 22):
        (folder / "_gain.py").write_text(f"GAIN = {gain}")
        assert json.loads(_core.describe_module_type("own", [folder]))["summary"] == f"Has gain {gain}."
    assert capsys.readouterr() == ("", "loaded: é\n" * 2)


def test_a_program_that_a_module_starts_takes_signals(lab):
    code = """
        import subprocess
        class Starter(Sink):
            def consume(self, batch): ...
            def finish(self):
                assert subprocess.check_output(["grep", "SigBlk", "/proc/self/status"]).split()[1] == b"0" * 16
    """
    clean_run(lab(code, gen=PACKETS, starter=own("gen"), disk=disk("gen")))


def test_the_context_of_a_run_that_is_over_refuses(lab):
    code = """
        class Nostalgic(Sink):
            counters = []
            def consume(self, batch):
                self.counters.append(self.context.counter("batches"))
                self.counters[0] += 1
    """
    topology = lab(code, gen=PACKETS, sink=own("gen"))
    clean_run(topology)
    assert "a run that is over" in run_here(topology)[0]["problems"][0]


SETTINGS = '''
    class Tuned(Sink):
        """Has one of each.

        This is for readers of the code."""
        class Settings:
            gain: float = setting("In mV.", at_least=0, at_most=10)
            mode: str = setting("How.", default="low", one_of=["low", "high"])
            table: Path | None = setting("A file.", default=None, existing_file=True)
            room: Size = "4KiB"
            period: WallTime = "500ms"
            window: DataSpan = "2us"
            boards: Sources = 2
            cuts: list[int] = setting("Some.", default=[1, 2], at_most=1000)
        @classmethod
        def plan(cls, settings, planner):
            if settings.mode == "high" and settings.gain > 5:
                planner.refuse("gain", "would saturate")
        def consume(self, batch): ...
        def finish(self):
            self.context.report(repr([*vars(self.settings).values(), self.context.ticks(self.settings.window)]))
'''


def test_settings_come_typed_and_show_in_the_reference(daq, lab):
    topology = lab(SETTINGS, gen=PACKETS, tuned=own("gen", gain=2, table="lab.json", cuts=[1e3]))
    _, folder = run_here(topology)
    (line,) = (each for each in (folder / "logs/tuned.log").read_text().splitlines() if "low" in each)
    assert f"[2.0, 'low', {topology!r}, 4096, 0.5, " in line
    assert line.endswith("[0, 1], [1000], 2000]")
    described = json.loads(daq("modules", "own", "--topology", topology, "--json").stdout)
    assert described["summary"] == "Has one of each."
    settings = {each["name"]: each for each in described["settings"]}
    assert (settings["gain"]["required"], settings["gain"]["most"], settings["room"]["default"]) == (True, 10, 4096)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, 'needs the setting "gain"'),
        ({"gain": 11}, "must be at most 10"),
        ({"gain": 1, "mdoe": "low"}, 'Did you mean "mode"'),
        ({"gain": 1, "table": "nowhere"}, "nowhere"),
        ({"gain": 1, "cuts": [0.5]}, '"cuts"'),
        ({"gain": 1, "cuts": [1, 1001]}, "must be at most 1000"),
        ({"gain": 6, "mode": "high"}, 'module "tuned" would saturate'),
    ],
)
def test_wrong_settings_are_refused_before_anything_starts(lab, settings, words):
    with pytest.raises(daqling.TopologyError, match=rf"lab\.json:\d+: .*{words}"):
        daqling.System(lab(SETTINGS, gen=PACKETS, tuned=own("gen", **settings)))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def broken(:", "SyntaxError"),
        ("import no_such_driver", "No module named 'no_such_driver'"),
        ("class A(Sink):\n def consume(self, batch): yield", "`consume` must be a plain method"),
        ("class A(Sink):\n consume = print\n class Settings:\n  x: float = np.inf", '"x" has a default or a limit'),
        ("x = 1", "must define one class"),
        ("class A(Sink): ...", "needs a method `consume`"),
        ("class A(Sink):\n consume = print\n class Settings:\n  x = setting('')", '"x" needs one of these annotations'),
        ("class A(Sink):\n consume = print\n class Settings:\n  x: int = 'many'", 'in the declaration of "x"'),
    ],
)
def test_a_file_that_is_no_module_is_refused_with_the_cause(lab, code, words):
    with pytest.raises(daqling.TopologyError, match=r"cannot load the plug-in .*own\.py") as refusal:
        daqling.System(lab(code, gen=PACKETS, sink=own("gen")))
    assert words in str(refusal.value)


def test_a_topology_finds_its_compiled_plug_ins_and_names_a_missing_folder(daq, lab, monkeypatch):
    monkeypatch.delenv("DAQLING_MODULE_PATH")
    topology = lab("", gen=PACKETS, thin={"type": "thinner", "inputs": ["gen"]})
    shutil.copy(PLUGINS / "thinner.so", daq.folder / "my modules")
    daq("run", topology)
    assert daq.last_run().report["modules"]["thin"]["counters"]["records_out"] == 600
    shutil.rmtree(daq.folder / "my modules")
    assert "my modules, which is no folder" in daq("check", topology, status=2).stderr


def test_the_example_filter_keeps_exactly_the_bright_events(daq):
    topology = ROOT / "configs/python-filter.json"
    daq("run", topology, "--set", "boards.rate=max", "--set", 'disk.inputs=["filter", "boards"]')
    run = daq.last_run()
    sums = np.zeros(1000)
    for record in run.records("boards"):
        sums[record.sequence] += sum(record.payload)
    bright = list(np.flatnonzero(sums / (3 * 256) >= 118))
    assert 100 < len(bright) < 900
    assert [event.number for event in run.events()] == bright
    assert sum(json.loads((daq.folder / "runs/run000001/plots.json").read_text())["filter"]["means"]["y"]) == 1000


class Thermometer(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        for line in self.rfile:
            self.server.readings += line == b"MEAS:TEMP?\n"
            self.wfile.write(b"ACME,T1\r\n" if line == b"*IDN?\n" else b"%d.5\r\n" % (25 + self.server.readings))


@pytest.fixture
def thermometer():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Thermometer) as server:
        server.connections = server.readings = 0
        server.daemon_threads = True
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_the_example_instrument_is_polled_over_one_connection_and_takes_commands(daq, thermometer):
    settings = [f"meter.port={thermometer.server_address[1]}", "meter.period=20ms"]
    readings = []
    with daqling.System(ROOT / "configs/slow-readings.json", output=daq.folder, overrides=settings) as system:
        for _ in range(2):
            system.start()
            wait_until(lambda: system.status()["modules"]["meter"]["counters"]["records_out"] >= 6)
            assert system.send("meter", "ask") == "ACME,T1"
            with pytest.raises(daqling.Error, match='Did you mean "query"'):
                system.send("meter", "ask", qeury="*IDN?")
            report = system.stop()
            assert (report["status"], [alarm["name"] for alarm in report["alarms"]]) == ("clean", ["too high"])
            records = list(daqling.open(system.run_folder()).records())
            assert min(np.diff([record.timestamp for record in records])) > 15e6
            readings += [struct.unpack("<d", record.payload)[0] for record in records]
    assert readings == [26.5 + n for n in range(thermometer.readings)]
    assert thermometer.connections == 1


def test_a_killed_python_module_is_restarted_as_any_other(daq, lab):
    code = """
        class Same(Processor):
            def process(self, batch, output):
                output.forward(batch)
    """
    modules = {"gen": emulator(rate="1kHz"), "same": own("gen") | {"on_failure": "restart"}, "disk": disk("same")}
    with staying(daq, lab(code, **modules)) as system:
        system.start()
        first = system.status()["modules"]["same"]["pid"]
        assert "daqling.node" in daq.processes()[first]
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: system.status()["modules"]["same"]["pid"] not in (first, None, 0))
        before = system.status()["modules"]["same"]["counters"]["records_out"]
        wait_until(lambda: system.status()["modules"]["same"]["counters"]["records_out"] > before)
        assert system.stop()["status"] == "lossy"
