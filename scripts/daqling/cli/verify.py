import json
import signal
from collections import Counter
from collections.abc import Iterator

import typer

from daqling import Run
from daqling.cli.terminal import Exit, JsonOption, RunArgument, command_line, open_run, say
from daqling.hosts.names import without_replica
from daqling.run_file import verdicts_of


def verify(path: RunArgument, as_json: JsonOption = False) -> None:
    """Check every byte of a run's files, and the files against the report."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would act on Ctrl-C only between files.
    run = open_run(path)
    damage = list(run.damage)
    found: Counter[tuple[str, str]] = Counter()
    files = []
    for file, verdict in verdicts_of(run.files):
        damage += [each.text for each in verdict.damage]
        for stream, totals in zip(file.streams, verdict.streams, strict=True):
            found[stream["module"], file.part.recorder] += totals.records
        counts = {
            key: sum(getattr(totals, key) for totals in verdict.streams) for key in ("records", "bytes", "events")
        }
        files.append({"path": str(file.path), **counts, "lost_before_recovery": file.part.recovered or []})
    if path.is_dir() and not run.elsewhere and not any(file.part.recovered is not None for file in run.files):
        damage += _compare_with_report(run, found)
    if as_json:
        say(json.dumps({"sound": not damage, "files": files, "damage": damage}, indent=2))
    else:
        for line in damage:
            say(f"damage: {line}", "bold red")
        for line in (line for file in run.files for line in file.part.recovered or []):
            say(f"lost before recovery: {line}", "yellow")
        if not run.report:
            say("There is no report to compare with.", "yellow")
        is_damaged = any(line != run.elsewhere for line in damage)
        state = "damaged" if is_damaged else "not all here" if damage else "sound"
        say(f"{path} is {state}. Files: {len(files)}. Sound records: {found.total():,}.")
        if is_damaged:
            say(f"To save what is left: {command_line('recover', str(path), '--to', 'NEW')}")
    raise typer.Exit(Exit.LOSSY if damage else Exit.CLEAN)


def _compare_with_report(run: Run, found: Counter[tuple[str, str]]) -> Iterator[str]:
    for link in run.report.get("links", []):
        module = run.topology["modules"].get(without_replica(link["to"]), {})
        # On command, a recorder reads more than it writes.
        if module.get("type") == "recorder" and module["settings"].get("mode") != "on_command":
            count = found[link["from"], link["to"]]
            if count != link["read"]:
                took = f"{link['to']} took {link['read']} records of {link['from']}"
                yield f"by the report {took}, and its files have {count}"
