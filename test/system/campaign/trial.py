"""One trial, as an operator lives through it: a system, its faults, a stop, and the next run."""

import contextlib
import json
import signal
import threading
import time
from pathlib import Path

import daqling
from campaign.board import send_for_ever
from campaign.faults import Faults, one_of, processes, send_signal
from campaign.judge import judge_leftovers, judge_run
from campaign.script import FAULTS, HARMLESS, PATIENCE, STALLING
from campaign.understudy import Understudy
from daqling import _core
from daqling.cli.summary import exit_for_series
from daqling.run_list.entry import STATUSES, read_entry
from harness import DEADLINE


class OverdueError(Exception):
    pass


class Trial:
    """For a sandbox whose small disk is `folder / "runs"`."""

    def __init__(self, script, folder):
        self._script, self._folder, self._runs = script, folder, folder / "runs"
        self._modules = script.topology["modules"]
        self._faults = Faults(self._runs, script.topology.get("hosts", {}))
        self._began = time.monotonic()
        self._commands = []
        self._system = None
        (folder / "tmp").mkdir()
        self._understudies = [Understudy(folder), Understudy(folder)]
        self.applied = []
        self.complaints = []
        self.outcome = "no run"
        self.longest_stop = 0

    def carry_out(self):
        (self._folder / "lab.json").write_text(json.dumps(self._script.topology, indent=1))
        if reader := self._modules.get("tcp"):
            settings = reader["settings"]
            threading.Thread(target=send_for_ever, args=(settings["port"], settings["sources"]), daemon=True).start()
        try:
            self._suffer()
            self.outcome = max(self.verdicts(), key=STATUSES.index, default=self.outcome)
            self._take_the_next_run()
            self._leave()
            self._judge()
        except (OverdueError, daqling.Error) as error:
            self.complaints.append(f"{error}. Alive: {', '.join(map(str, processes()))}")

    def verdicts(self):
        return [read_entry(folder, 0)["status"] for folder in self._run_folders()]

    def first_failure(self):
        entries = (read_entry(folder, 0) for folder in self._run_folders())
        return next((entry["problems"][0] for entry in entries if entry["status"] == "failed"), "")

    def _suffer(self):
        series = ["--duration=1s", "--runs=3"] if self._script.steps[0].pick < 0.5 else []
        daq = self._daq("up") if self._script.stays else self._daq("run", *series)
        self._await("the system to come", lambda: daq.status is not None or (_is_running() and not self._script.stays))
        if not self._script.stays and daq.status is not None and self._run_folders():
            return  # It has been quicker than this process.
        self._system = daqling.connect(timeout=DEADLINE)
        for step in self._script.steps:
            time.sleep(step.delay)
            if step.kind not in FAULTS:
                self._give(step.kind, step.pick)
                # On a busy machine, most faults would otherwise fall into the start.
                if step is self._script.steps[0] and step.pick < 0.8:
                    self._await_commands()
            elif hit := self._faults.apply(step):
                self._log(f"{step.kind}: {hit}, {'for good' if step.seconds is None else f'{step.seconds:.2f} s'}")
                self.applied.append(step.kind + (" for good" if step.seconds is None else ""))
        time.sleep(self._script.last_delay)
        self._give("stop")
        self._faults.await_the_passing()
        self._replace_a_frozen_controller()
        self._await_commands()
        self._give("stop")  # A start may have overtaken the first.
        self._await_commands()
        if not self._script.stays:
            self._await("daq run to end", lambda: daq.status is not None)
            was_too_early = self._is_sent_away() and not self.verdicts()
            due = 1 if was_too_early else exit_for_series(dict.fromkeys(self.verdicts(), 1))
            # It also fails if a run of its series cannot begin, and so has no report.
            if daq.status not in ([due, 1, -signal.SIGKILL] if self.applied else [due]):
                self.complaints.append(f"daq run ended with {daq.status} after the runs {self.verdicts()}")
        self._faults.mend()

    def _replace_a_frozen_controller(self):
        if controller := self._faults.frozen_for_good("controller"):
            with contextlib.suppress(daqling.Error):
                daqling.connect(timeout=0.2).status()
                self.complaints.append("a frozen controller has answered")
            self._faults.kill(controller)

    def _take_the_next_run(self):
        harmless = set(HARMLESS) - ({"reset links"} if "tcp" in self._modules else set())
        if {kind.removesuffix(" for good") for kind in self.applied} <= harmless and set(self.verdicts()) - {"clean"}:
            self.complaints.append(f"no fault has touched the data, but the runs are {self.verdicts()}")
        if self._script.stays and self._stays_up():
            # A start is what shows that a process is frozen, and it may come before the news of a host's trouble.
            may_be_unnoticed = self._faults.frozen_for_good() or (self.applied and "hosts" in self._script.topology)
            if (problems := self._try_a_run()) and may_be_unnoticed:
                problems = self._try_a_run()
        else:
            self._await_the_end()
            daq = self._daq("run", "--duration=0.3s")
            self._await("the next daq run to end", lambda: daq.status is not None)
            problems = daq.status and f"daq run ended with {daq.status}"
        if problems:
            self.complaints.append(f"the next run does not work: {problems}")

    def _is_sent_away(self):
        return any(step.kind in ("down", "signal") for step in self._script.steps)

    def _stays_up(self):
        with contextlib.suppress(daqling.Error):
            return not self._is_sent_away() and self._system.status()
        return False

    def _try_a_run(self):
        """Returns what was wrong with it."""
        sources = [name for name, module in self._modules.items() if "inputs" not in module]

        def has_data():
            status = self._system.status()
            counts = (status["modules"][name]["counters"]["records_out"] for name in sources)
            return status["state"] != "running" or all(count > 20 for count in counts)

        self._log("the next run")
        try:
            self._system.start()
        except daqling.Error as error:
            return str(error)
        self._await("data in the next run", has_data)
        self._give("stop")
        self._await_commands()
        return self._system.report()["problems"]

    def _leave(self):
        if self._system and self._system.is_up():
            self._give("down")
            self._await_commands()
        with contextlib.suppress(OverdueError):
            self._await("all processes to end", lambda: not processes())
        self.complaints += judge_leftovers(self._runs, self._folder / "tmp")

    def _await_the_end(self):
        """A process that is frozen must be ended by whoever started it, or by the undertaker of that one."""
        self._await("the controller to end", lambda: all(each.role != "controller" for each in processes()))
        is_bereft = any(each.role == "undertaker" for each in self._faults.killed)
        send_signal(signal.SIGCONT, self._faults.frozen_for_good(*([] if is_bereft else ["agent", "undertaker"])))
        self._await("all processes to end", lambda: not processes())
        if not is_bereft:
            self.complaints += [f"{path} is left until the next system" for path in Path("/dev/shm").iterdir()]

    def _judge(self):
        wire_was_cut = any(kind.startswith("cut network") for kind in self.applied)
        was_killed = any(each.role == "controller" for each in self._faults.killed)
        may_stall = any(kind.startswith(STALLING) for kind in self.applied)
        for folder in self._run_folders():
            # A controller may die while it makes the folder.
            if not was_killed or any(folder.glob("logs/*")):
                self.complaints += judge_run(folder, self._modules, wire_was_cut=wire_was_cut, may_stall=may_stall)
        for path in (self._folder / "daq.out", self._runs / "control.log"):
            if path.exists() and "Traceback" in path.read_text():
                self.complaints.append(f"{path.name} has a traceback")

    def _give(self, kind, pick=0):
        """Does not wait for the answer. Any command may be refused."""
        system, module = self._system, one_of(list(self._modules), pick)
        command = {
            "series": lambda: system.start(duration=0.1 + pick, runs=3),
            "relaunch": lambda: system.configure(f"{next(iter(self._modules))}.ring=5MiB"),
            "send": lambda: system.send(module, "snapshot" if module.endswith("spectra") else "allow"),
            "signal": lambda: send_signal(signal.SIGTERM, [each for each in processes() if each.role == "controller"]),
        }.get(kind) or getattr(system, kind)

        def ask():
            self._log(f"{kind}?")
            began = time.monotonic()
            try:
                command()
                self._log(f"{kind}: done")
            except daqling.Error as error:
                self._log(f"{kind}: {error}")
            except Exception as error:
                self.complaints.append(f"{kind} raised {error!r}")
            if kind == "stop":
                self.longest_stop = max(self.longest_stop, time.monotonic() - began)

        self._commands.append(threading.Thread(target=ask, name=kind, daemon=True))
        self._commands[-1].start()

    def _await_commands(self):
        for command in self._commands:
            command.join(DEADLINE)
            if command.is_alive():
                raise OverdueError(f"{command.name} has not returned in {DEADLINE} s")

    def _await(self, what, condition):
        deadline = time.monotonic() + DEADLINE
        while not condition():
            if time.monotonic() > deadline:
                raise OverdueError(f"waited {DEADLINE} s for {what}")
            time.sleep(0.15)

    def _daq(self, command, *arguments):
        self._log(f"daq {command}")
        daq = self._understudies.pop()
        daq.begin(command, "lab.json", f"--patience={PATIENCE}s", *arguments)
        return daq

    def _run_folders(self):
        return sorted(self._runs.glob("run*"))

    def _log(self, text):
        with (self._folder / "trial.log").open("a") as file:
            file.write(f"{time.monotonic() - self._began:7.3f} {text}\n")


def _is_running():
    """Or as good as: its processes are there."""
    return _core.find_systems() and any(Path("/dev/shm").glob("*/*.status"))
