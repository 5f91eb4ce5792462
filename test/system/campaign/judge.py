"""Holds a run's report against its files, and both against what its sources are known to send."""

import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import typer

import daqling
from campaign.board import counter_packet
from campaign.faults import processes
from campaign.topologies import COUNTER_TICKS, FRAME_TICKS
from daqling.cli.recover import recover
from daqling.cli.verify import verify

_PAPERS = ("report.json", "topology.json", "hosts.json", "plots.json", "logs")


def judge_run(folder, modules, *, wire_was_cut=False, may_stall=False):
    """Returns a line for each thing that is wrong. `modules` are those of the topology, as it was written.

    No reader can know of datagrams that were lost before its first or after its last, as they are if `wire_was_cut`.
    """
    if not (folder / "report.json").exists():
        return [f"{folder.name}: there is no report"]
    case = _Case(folder, modules, wire_was_cut)
    checks = (case.verdict, case.listing, case.soundness, case.recorders, case.fragments, case.events, case.wholeness)
    checks += () if may_stall else (case.stalls,)
    return [f"{folder.name}: {line}" for check in checks for line in check()]


def judge_leftovers(output, temporary):
    """For a sandbox whose systems have all gone."""
    own = {output / ".last_run", output / "control.log", *output.glob("run" + "[0-9]" * 6)}
    paths = {*Path("/dev/shm").iterdir(), *temporary.iterdir(), *output.iterdir()} - own
    return [f"{each} is left behind" for each in [*processes(), *sorted(paths)]]


def _exit_status(command, *arguments):
    try:
        command(*arguments)
    except typer.Exit as end:
        return end.exit_code


def _farm(name):
    return name.partition("-")[0]


class _Case:
    def __init__(self, folder, modules, wire_was_cut):
        self._folder, self._modules, self._wire_was_cut = folder, modules, wire_was_cut
        self._report = json.loads((folder / "report.json").read_text())
        self._is_clean = self._report["status"] == "clean"
        self._lost_hosts = {name for name, host in self._report.get("hosts", {}).items() if host["state"] != "up"}
        self._run = daqling.open(folder, skip_damage=True)
        self._recorders = {name: module for name, module in modules.items() if module["type"] == "recorder"}
        self._recorder_of = {name: key for key, module in self._recorders.items() for name in module["inputs"]}
        self._stored = {
            name: list(self._run.records(name)) if name in self._run.streams else [] for name in self._recorder_of
        }

    def verdict(self):
        problems = self._report["problems"]
        if self._is_clean == bool(problems):
            yield f"it is {self._report['status']}, with the problems {problems}"
        yield from (problem for problem in problems if "do not balance" in problem)
        for link in self._report["links"]:
            if link["written"] != link["read"] + link["skipped"]:
                yield f"the link {link} does not balance"

    def stalls(self):
        signs = ("did not stop", "did not answer", "did not start in", "every module waits", "was not back")
        stalls = (problem for problem in self._report["problems"] if any(sign in problem for sign in signs))
        yield from (f"nothing held it up, but {problem}" for problem in stalls)

    def listing(self):
        """Of a host that was lost, the report knows only what it last heard."""
        listed = {file["path"]: file["bytes"] for file in self._report["files"]}
        for path in self._folder.iterdir():
            owner = self._recorders.get(_farm(path.name.partition(".")[0]))
            if owner is None:
                if path.name not in _PAPERS and not path.match("report.?.json"):
                    yield f"{path.name} is left behind"
            elif owner.get("host") not in self._lost_hosts and listed.get(path.name) != path.stat().st_size:
                yield f"{path.name} has {path.stat().st_size} bytes, and {listed.get(path.name)} in the report"

    def soundness(self):
        if _exit_status(verify, self._folder) == 0:
            return
        if self._is_clean:
            yield "it is clean, but its files do not verify"
        if not any(self._stored.values()):
            return
        with tempfile.TemporaryDirectory() as scratch:
            saved = Path(scratch, "saved")
            if _exit_status(recover, self._folder, saved) not in (0, 3) or _exit_status(verify, saved) != 0:
                yield "its files neither verify nor recover"
                return
            run = daqling.open(saved)
            for name, records in self._stored.items():
                if records and (count := sum(1 for _ in run.records(name))) != len(records):
                    yield f"{len(records)} records of {name} can be read, and {count} are recovered"

    def recorders(self):
        for name, module in self._recorders.items():
            stored = sum(len(self._stored[each]) for each in module["inputs"])
            taken, recorded, unwritten = (self._count(name, key) for key in ("records_in", "recorded", "unwritten"))
            if stored < recorded:
                yield f"{name} has recorded {recorded} by the report, and its files have {stored}"
            if not self._may_have_died(name) and (stored, taken) != (recorded, recorded + unwritten):
                yield f"{name} took {taken}, recorded {recorded} and lost {unwritten}, and its files have {stored}"
        for name, records in self._stored.items():
            written = self._count(name, "records_out")
            if self._report["links"] and written - len(records) > self._lost_on_the_way_to_disk(name):
                yield f"{name} wrote {written} records, {len(records)} are on disk, and the rest is not counted"
            if self._is_clean and written != len(records):
                yield f"it is clean, but {name} wrote {written} records, and {len(records)} are on disk"

    def fragments(self):
        for name, records in self._stored.items():
            origin = self._origin(name)
            if origin == "wib":
                continue
            for record in records:
                if record.payload != counter_packet(record.source, record.sequence, len(record.payload)):
                    yield f"{name}: the packet of {record} is not as it was sent"
                    break
            if self._modules[name]["settings"].get("match") != "decision":  # Windows may overlap.
                counts = Counter((record.source, record.sequence) for record in records)
                if twice := [key for key, count in counts.items() if count > 1]:
                    yield f"{name}: {len(twice)} packets are there twice, such as {twice[0]}"
            if name == origin and not self._lost_hosts:
                yield from self._holes(name)

    def events(self):
        """Whatever the verdict, an event that calls itself complete has all that it should."""
        for name in self._stored:
            if self._modules[name]["type"] != "event_builder" or name not in self._run.streams:
                continue
            events = list(self._run.events(name))
            numbers = [event.number for event in events]
            if len(set(numbers)) != len(numbers):
                yield f"{name}: the number of an event comes twice"
            for event in events:
                found = [(fragment.source, fragment.sequence) for fragment in event.fragments]
                if event.complete and found != self._due_in(name, event):
                    yield f"{name}: {event} has {found}, and should have {self._due_in(name, event)}"
                    break
                if self._is_clean and not (event.complete or event.cut):
                    yield f"it is clean, but {name} has {event}"
                    break

    def wholeness(self):
        """In a clean run, each stream has all that follows from what was sent."""
        for name in self._stored if self._is_clean else ():
            module, origin = self._modules[name], self._origin(name)
            if module["type"] == "tpg":
                found = (self._count(name, "records_in"), len(self._run.hits(name)))
                due = (self._count(origin, "records_out"), self._count(name, "hits"))
            elif module["type"] == "histogram":
                found = int(self._run.histogram(name).sum()) + self._count(name, "out_of_range")
                due = len(self._run.hits(module["inputs"][0]))
            elif module["settings"].get("match") == "decision":
                found = [event.number for event in self._run.events(name)]
                due = list(range(self._count(module["inputs"][1], "records_out")))
            else:
                found = self._sequences(name)
                due = self._due_of(origin, module["settings"].get("factor", 1), found)
            if found != due:
                yield f"it is clean, but {name} has {_outline(found)} on disk, and should have {_outline(due)}"

    def _count(self, name, counter):
        modules = self._report["modules"]
        return sum(module["counters"].get(counter, 0) for key, module in modules.items() if _farm(key) == name)

    def _sources(self, name):
        return {int(source): counts for source, counts in self._report["modules"][name]["sources"].items()}

    def _origin(self, name):
        inputs = self._modules[name].get("inputs")
        return self._origin(inputs[0]) if inputs else name

    def _sequences(self, name):
        sequences = defaultdict(list)
        for record in self._stored[name]:
            sequences[record.source].append(record.sequence)
        return {source: sorted(numbers) for source, numbers in sequences.items()}

    def _may_have_died(self, name):
        """Whether the report says so. Its counts then end where it did."""
        module = self._modules[name]
        signs = [f'process "{module.get("process", name)}', "the controller", f'host "{module.get("host")}"']
        return any(sign in problem for problem in self._report["problems"] for sign in signs)

    def _lost_on_the_way_to_disk(self, name):
        recorder = self._recorder_of[name]
        written, read = {}, 0
        for link in self._report["links"]:
            if (_farm(link["from"]), _farm(link["to"])) == (name, recorder):
                written[link["from"]] = link["written"]
                read += link["read"]
        unsettled = self._count(recorder, "records_in") - self._count(recorder, "recorded")
        return sum(written.values()) - read + max(unsettled, 0)

    def _holes(self, name):
        sources = self._sources(name)
        holes = sum(numbers[-1] - numbers[0] + 1 - len(numbers) for numbers in self._sequences(name).values())
        lost = sum(counts["lost"] for counts in sources.values())
        not_written = sum(counts["received"] for counts in sources.values()) - self._count(name, "records_out")
        if holes > lost + max(not_written, 0) + self._lost_on_the_way_to_disk(name):
            yield f"{name}: {holes} packets are missing between those on disk, and not all are counted"

    def _due_in(self, name, event):
        origin = self._origin(name)
        sequences = [event.number]
        if self._modules[name]["settings"]["match"] == "decision":
            begin, end = event.window
            ticks = FRAME_TICKS if origin == "wib" else COUNTER_TICKS
            # A frame covers the time up to the next. A counter packet is an instant.
            sequences = range(begin // ticks if origin == "wib" else -(-begin // ticks), -(-end // ticks))
        return [(source, number) for source in self._modules[origin]["settings"]["sources"] for number in sequences]

    def _due_of(self, origin, factor, found):
        """By source, the sequences of the packets that were sent, or of one in every `factor`."""
        is_known = origin == "emulator" or (origin == "udp" and not self._wire_was_cut)
        due = {}
        for source, counts in self._sources("udp_board" if is_known and origin == "udp" else origin).items():
            # Where a run begins in the stream of a board that never stops, only the packets can tell.
            firsts = [0] if is_known else [found.get(source, [1])[0] - back for back in range(factor)]
            choices = [[n for n in range(first, first + counts["received"]) if n % factor == 0] for first in firsts]
            due[source] = found.get(source, []) if found.get(source, []) in choices else choices[0]
        return {source: numbers for source, numbers in due.items() if numbers}


def _outline(value):
    if isinstance(value, dict):
        return {key: _outline(each) for key, each in value.items()}
    return f"{len(value)} from {value[0]} to {value[-1]}" if isinstance(value, list) and value else value
