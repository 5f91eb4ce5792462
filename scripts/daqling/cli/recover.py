import json
import os
import shutil
import signal
from pathlib import Path
from typing import Annotated

import typer

from daqling import Run, _core
from daqling.cli.terminal import Exit, RunArgument, complain, open_run, refuse, say
from daqling.run_file import RunFile, unbroken_series, verdicts_of


def recover(
    path: RunArgument,
    to: Annotated[
        Path,
        typer.Option("--to", metavar="FILE", help="A new file; for a run of several, or without a suffix, a folder."),
    ],
) -> None:
    """Copy all that is sound into a new, closed file. The original is only read."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would act on Ctrl-C only between files.
    run = open_run(path)
    as_folder = path.is_dir() and (len(run.files) > 1 or not to.suffix)
    for taken in (to, Path(f"{to}.part")):
        if os.path.lexists(taken):
            refuse(f"{taken} exists, and nothing is ever replaced. Give --to a new name.")
    if not to.parent.is_dir():
        refuse(f"There is no folder {to.parent}.")
    if not any(file.streams for file in run.files):
        complain("\n".join([*run.damage, f"{path} holds nothing that can be saved."]))
        raise typer.Exit(Exit.FAILED)
    if as_folder:
        to.mkdir()
    damage = list(run.damage)
    losses = [each.text for each in run.catalog.damage() if not each.harmless]
    losses += [run.elsewhere] if run.elsewhere else []
    records = 0
    copies = {}
    for file, verdict in verdicts_of(run.files):
        damage += [each.text for each in verdict.damage]
        records += sum(totals.records for totals in verdict.streams)
        losses += [each.text for each in verdict.damage if not each.harmless]
        name = Path(f"{file.part.recorder}.{file.part.number:04}.daq").name
        copies[file] = (file.path, to / name if as_folder else to, _describe(file, losses))
        losses = []
    for series in unbroken_series(run.files):
        _core.recover_files([copies[file] for file in series])
    if as_folder:
        _copy_papers(run, to, damage)
    for line in damage:
        say(f"damage: {line}", "bold red")
    say(f"Saved {records:,} records to {to}." + ("" if damage else " Nothing was damaged."))
    raise typer.Exit(Exit.LOSSY if damage else Exit.CLEAN)


def _describe(file: RunFile, losses: list[str]) -> str:
    recovered = {
        "from": _as_utf8(str(file.path.absolute())),
        "losses": [*(file.part.recovered or []), *map(_as_utf8, losses)],
        "parts_missing_before": file.part.missing_before,
    }
    return json.dumps({**file.description, "recovered": recovered})


def _as_utf8(text: str) -> str:
    return text.encode(errors="replace").decode()


def _copy_papers(run: Run, to: Path, damage: list[str]) -> None:
    if run.report:
        files = [
            {"path": file.name, "host": os.uname().nodename, "bytes": file.stat().st_size}
            for file in sorted(to.iterdir())
        ]
        report = {**run.report, "files": files, "problems": [*run.report["problems"], *map(_as_utf8, damage)]}
        if damage and report["status"] == "clean":
            report["status"] = "lossy"
        (to / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    if (run.folder / "topology.json").exists():
        shutil.copyfile(run.folder / "topology.json", to / "topology.json")
