import json
import shlex
import shutil
import sys
import textwrap
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from daqling.cli.terminal import Exit, JsonOption, SetOption, command_line, console, load_plan, refuse, say
from daqling.doctor import Finding, Host, Level, Needs, examine
from daqling.doctor.all_hosts import examine_hosts
from daqling.doctor.share import examine_share
from daqling.samples import topology_or_sample

_DEFAULT_OUTPUT = Path("runs")
_LABELS = {Level.OK: "ok", Level.ADVICE: "advice", Level.LOSES: "MAY LOSE", Level.FAILS: "FAILS"}
_STYLES = {Level.OK: None, Level.ADVICE: "cyan", Level.LOSES: "yellow", Level.FAILS: "red"}
_INDENT = " " * 24


def doctor(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The topology. Without it, any.", readable=False)
    ] = None,
    output: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the run's folder would be made.", readable=False)
    ] = _DEFAULT_OUTPUT,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    as_asked: Annotated[bool, typer.Option("--share", hidden=True, help="Answer another host's doctor.")] = False,
) -> None:
    """Check a topology's hosts against it, and print the commands that mend them. It changes nothing."""
    if as_asked:
        print(json.dumps([asdict(finding) for finding in examine_share(json.loads(sys.stdin.readline()))]))
        return
    by_host: dict[str | None, list[Finding]] = {}
    if file is not None:
        file = topology_or_sample(file)
        plan = json.loads(load_plan(file, overrides).describe())
        command = _run_command(file, output, overrides or [])
        if plan["hosts"]:
            by_host[None] = [Finding(Level.ADVICE, "cores", remark) for remark in plan["remarks"]]
            by_host.update(examine_hosts(plan, file, output.absolute(), command).items())
        else:
            by_host[None] = examine(Host(), Needs.of_plan(plan, output.absolute(), command))
    elif overrides:
        refuse("--set needs a topology to change.")
    else:
        by_host[None] = examine(Host(), Needs(output.absolute()))
    findings = [finding for found in by_host.values() for finding in found]
    worst = max((finding.level for finding in findings), key=list(Level).index)
    if as_json:
        listed = [asdict(each) | ({"host": host} if host else {}) for host, found in by_host.items() for each in found]
        say(json.dumps({"status": worst, "findings": listed}, indent=2))
    else:
        for host, found in by_host.items():
            _show_host(host, found)
        say(_verdict(findings, file, len(by_host) > 1), f"bold {_STYLES[worst] or 'green'}")
    raise typer.Exit(Exit.FAILED if worst is Level.FAILS else Exit.CLEAN)


def _run_command(file: Path, output: Path, overrides: list[str]) -> list[str]:
    (program,) = shlex.split(command_line())
    words = [shutil.which(program) or program, "run", str(file)]  # sudo has a PATH of its own.
    if output != _DEFAULT_OUTPUT:
        words += ["--output", str(output)]
    return words + [word for override in overrides for word in ("--set", override)]


def _show_host(host: str | None, findings: list[Finding]) -> None:
    if host:
        say(f"On {host}:", "bold")
    for finding in findings:
        _show(finding)
    if findings:
        say()


def _show(finding: Finding) -> None:
    line = f"{_LABELS[finding.level]:<9}{finding.topic:<15}{finding.text}"
    if console.is_terminal:
        width = max(console.width, 60)
        line = textwrap.fill(line, width, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False)
    say(line, _STYLES[finding.level])
    if finding.command:
        say(f"{_INDENT}  {finding.command}", "bold")


def _verdict(findings: list[Finding], file: Path | None, has_hosts: bool) -> str:
    counts = Counter(finding.level for finding in findings)
    if counts[Level.FAILS]:
        return f"A run would fail. Mend what is marked {_LABELS[Level.FAILS]}, and ask again."
    if counts[Level.LOSES]:
        return f"A run would start, but may lose data. Mend what is marked {_LABELS[Level.LOSES]}, and ask again."
    if file is None:
        return f"Nothing here stops a run. To check a topology's own needs: {command_line('doctor', 'FILE')}"
    ready = f"{'All hosts are' if has_hosts else 'This host is'} ready for {file}."
    return ready + (" The advice is optional." if counts[Level.ADVICE] else "")
