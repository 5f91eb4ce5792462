"""The manual's examples run, and what is generated for it is up to date."""

import json
import re
import subprocess
import sys

import pytest

from harness import DEADLINE, ROOT, file_reader, recording
from wire import Sender

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("modules/*/README.md")]


def example(page, language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return text


def test_the_python_examples_read_the_demo(daq):
    daq("run", ROOT / "configs/demo.json", "--set", "wib.count=20000")
    run = daq.last_run()

    def output_of(page):
        command = [sys.executable, "-W", "error", "-c", example(page, "python")]
        return subprocess.run(
            command, cwd=daq.folder, stdout=subprocess.PIPE, text=True, check=True
        ).stdout.splitlines()

    assert output_of("README.md")[0] == f"clean {len(run.hits())} hits"
    assert output_of("docs/reading.md")[2].startswith("(64, ")
    records = [
        f"{module} {r.source} {r.sequence} {r.timestamp} {sum(r.payload)}"
        for module in run.streams
        for r in run.records(module)
    ]
    assert records
    assert sorted(output_of("docs/run-files.md")) == sorted(records)


def test_the_example_topology_builds_events(daq):
    (daq.folder / "example.json").write_text(example("docs/topology.md", "json"))
    daq("run", "example.json")
    events = [(event.timestamp, len(event.fragments), event.complete) for event in daq.last_run().events()]
    assert events == [(10_000_000 * n, 30, True) for n in range(10)]


def test_the_example_of_many_hosts_can_be_rehearsed(daq):
    topology = json.loads(example("docs/hosts.md", "json"))
    (daq.folder / "example.json").write_text(json.dumps(topology))
    daq("check", "example.json")
    topology["hosts"] = {"readout": {"address": "127.0.0.2"}, "store": {"address": "127.0.0.3"}}
    (daq.folder / "example.json").write_text(json.dumps(topology))
    daq("run", "example.json")
    assert [len(event.fragments) for event in daq.last_run().events()] == [3] * 1000


def test_the_example_format_reads_its_packets(daq):
    (daq.folder / "board.json").write_text(example("docs/packet-formats.md", "json"))
    packets = [bytes([0x3F, 0]) + counter.to_bytes(2) + (2).to_bytes(4) + (7).to_bytes(4) for counter in (65535, 0)]
    (daq.folder / "data").write_bytes(b"".join(packet.ljust(1024) for packet in packets))
    run = daq.run(recording(file_reader("data", format="board.json")))
    assert [(r.source, r.sequence, r.timestamp) for r in run.records()] == [(3, n, 80_000_007) for n in (65535, 65536)]


def test_the_new_boards_topology_records_its_packets(daq):
    sender = Sender()
    (daq.folder / "board.json").write_text(example("docs/packet-formats.md", "json"))
    modules = json.loads(example("docs/new-board.md", "json"))["modules"]
    process = daq.start(modules, "--set", "boards.address=127.0.0.1", "--set", f"boards.port={sender.port}")
    sender.send([bytes([source << 4]).ljust(1024, b"\0") for source in (1, 2)])
    process.terminate()
    assert process.wait(DEADLINE) == 0
    assert [record.source for record in daq.last_run().records()] == [1, 2]


def test_the_example_module_is_the_one_that_is_tested():
    assert example("docs/writing-modules.md", "cpp") == (ROOT / "test/plugins/thinner.cpp").read_text()


def test_the_embedding_examples_are_those_that_are_tested_and_run(daq):
    for language, file in (("cpp", "application.cpp"), ("cmake", "CMakeLists.txt")):
        assert example("docs/embedding.md", language) == (ROOT / "test/application" / file).read_text()
    command = [sys.executable, "-W", "error", "-c", example("docs/embedding.md", "python")]
    output = subprocess.check_output(command, cwd=daq.folder, text=True, timeout=DEADLINE)
    assert output.splitlines() == ["0 3", "1 3", "2 3", "3 3", "4 3", "clean"]


def test_the_module_reference_is_up_to_date(daq, monkeypatch):
    monkeypatch.delenv("DAQLING_MODULE_PATH")
    assert (ROOT / "docs/modules.md").read_text().endswith(daq("modules", "--markdown").stdout)
    for module in json.loads(daq("modules", "--json").stdout):
        assert (ROOT / "modules" / module["name"] / "README.md").exists() or module["name"] in ("inlet", "outlet")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert re.search(
                rf"^#+ {anchor.replace('-', '[.,:]? ')}$", target.read_text(), re.MULTILINE | re.IGNORECASE
            )
