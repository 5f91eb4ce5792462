"""`daq runs`: the run list."""

import contextlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.runs_view import print_changes, print_entry, print_table
from daqling.cli.terminal import JsonOption, print_json, refuse, say, short_path
from daqling.client import Client
from daqling.run_list import STATUSES, Entry, NoSuchRunError, NoteError, RunList
from daqling.run_list.changes import compare

app = typer.Typer(rich_markup_mode=None)

_RUNS_SHOWN = 20
_SECONDS_TO_WAIT_FOR_A_SYSTEM = 2

OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", metavar="DIR", help="The folder of runs; by default ./runs, or else that of the system that is up."
    ),
]
RunNumber = Annotated[str, typer.Argument(metavar="RUN", help="Its number, its folder, or `last`.")]
AuthorOption = Annotated[str | None, typer.Option(metavar="NAME", help="By default, your user name.")]


@app.callback(invoke_without_command=True)
@app.command("list")
def list_runs(
    context: typer.Context,
    output: OutputOption = None,
    status: Annotated[str | None, typer.Option(metavar="|".join(STATUSES), help="Only these.")] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only those with it. May be repeated.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Only those of this topology.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="In comments, tags, problems and the reason for ending.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help='Started then or later: 8h (ago), "2026-01-05 22:00" (UTC).')
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Started before then.")] = None,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, metavar="N", help=f"The newest N; in a table, {_RUNS_SHOWN}.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="However many there are.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List past runs, newest first; show, comment on, tag or compare them."""
    if context.invoked_subcommand:
        if any((status, tags, name, search, since, until, last, everything, as_json)):
            refuse(f"Only --output may come before `{context.invoked_subcommand}`. Put other options after it.")
        return
    if status is not None and status not in STATUSES:
        refuse(f'--status must be one of {", ".join(STATUSES)}, not "{status}".')
    runs = _open(context, output)
    limit = last or (None if everything or as_json else _RUNS_SHOWN)
    entries = runs.runs(
        status=status,
        tags=tags or (),
        name=name,
        search=search,
        since=_time("--since", since),
        until=_time("--until", until),
        limit=limit and limit + 1,
    )
    if as_json:
        print_json(entries[:limit])
    elif not entries:
        passing = " that passes these filters" if any((status, tags, name, search, since, until)) else ""
        say(f"There is no run in {short_path(runs.output)}{passing}.")
    else:
        print_table(entries[:limit])
        if not last and entries[:limit] != entries:
            say(f"These are the newest {limit}. --all shows the rest.", "dim")


@app.command()
def show(context: typer.Context, run: RunNumber, output: OutputOption = None, as_json: JsonOption = False) -> None:
    """Show all that the list has on a run, and what changed since the run before it."""
    with _one_run(context, output, run) as (runs, number):
        entry = runs.get(number)
        previous, changes = None, None
        with contextlib.suppress(_core.Error):  # The run is worth showing even if a topology has been lost.
            previous = _previous(runs, entry)
            changes = None if previous is None else runs.diff(previous, number)
    if as_json:
        print_json({**entry, "previous": previous, "changes": changes})
        return
    print_entry(entry)
    if changes is not None:
        say(f"\nChanged since run {previous}:" if changes else f"\nIts topology is that of run {previous}.", "bold")
        print_changes(changes)


@app.command()
def comment(
    context: typer.Context,
    run: RunNumber,
    words: Annotated[list[str], typer.Argument(metavar="TEXT...")],
    author: AuthorOption = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a comment to a run, also to one that is going."""
    with _one_run(context, output, run) as (runs, number):
        runs.comment(number, " ".join(words), author)
        if as_json:
            print_json(runs.get(number))
        else:
            say(f"Added the comment to run {number}.")


@app.command()
def tag(
    context: typer.Context,
    run: RunNumber,
    tags: Annotated[list[str], typer.Argument(metavar="TAG...")],
    remove: Annotated[bool, typer.Option("--remove", help="Take these tags off.")] = False,
    author: AuthorOption = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Tag a run, or take tags off."""
    with _one_run(context, output, run) as (runs, number):
        (runs.untag if remove else runs.tag)(number, *tags, author=author)
        entry = runs.get(number)
    if as_json:
        print_json(entry)
    else:
        say(f"Tags of run {number}: {', '.join(entry['tags']) or 'none'}")


@app.command()
def diff(
    context: typer.Context,
    run: RunNumber,
    other: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Without it, the first is compared with the run before it.")
    ] = None,
    output: OutputOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what changed in the topology from one run to another."""
    with _one_run(context, output, run) as (runs, first), _one_run(context, output, other or run) as (others, after):
        before = first if other else _previous(runs, runs.get(first))
        if before is None:
            refuse(f"No run comes before run {first}. Name two runs.")
        changes = compare(runs.topology(before), others.topology(after))
    if as_json:
        print_json(changes)
    else:
        say(f"From run {before} to run {after}" + (":" if changes else ", nothing changed in the topology."), "bold")
        print_changes(changes)


@app.command()
def rebuild(context: typer.Context, output: OutputOption = None, as_json: JsonOption = False) -> None:
    """Write the list's database anew from the runs' folders. No comment or tag is lost."""
    runs = _open(context, output)
    if not runs.output.is_dir():
        refuse(f"There is no folder {short_path(runs.output)}. --output names the folder of runs.")
    count = runs.rebuild()
    if as_json:
        print_json({"runs": count})
    else:
        say(f"The list of {short_path(runs.output)} has {count:,} run{'' if count == 1 else 's'}.")


def _open(context: typer.Context, output: Path | None) -> RunList:
    output = output or (context.parent.params.get("output") if context.parent else None)
    if output and not Path(output).is_dir():
        refuse(f"--output {output} is not a folder.")
    if not output and not Path("runs").is_dir():
        with contextlib.suppress(_core.Error):
            output = Client(timeout=_SECONDS_TO_WAIT_FOR_A_SYSTEM).status().get("output")
    return RunList(output or "runs")


@contextlib.contextmanager
def _one_run(context: typer.Context, output: Path | None, word: str) -> Iterator[tuple[RunList, int]]:
    runs = _open(context, output)
    named = re.fullmatch(r"(.*/)?run([0-9]{1,18})(?:[^0-9/][^/]*)?/*|([0-9]{1,18})", word, re.DOTALL)
    if named:
        runs, number = RunList(named[1]) if named[1] else runs, int(named[2] or named[3])
    elif word != "last":
        refuse(f'"{word}" is not a run. Give its number, its folder, or `last`.')
    elif newest := runs.runs(limit=1):
        number = newest[0]["run"]
    else:
        refuse(f"There is no run in {short_path(runs.output)}. --output names the folder of runs.")
    try:
        if named and named[1] and runs.folder(number).name != Path(word).name:
            refuse(f"Run {number} is {short_path(runs.folder(number))}, not {word}.")
        yield runs, number
    except (NoSuchRunError, NoteError) as error:
        refuse(str(error))


def _previous(runs: RunList, entry: Entry) -> int | None:
    """Of the same topology if there is one, since several systems may share a folder."""
    earlier = runs.runs(below=entry["run"], name=entry["name"], limit=1) or runs.runs(below=entry["run"], limit=1)
    return earlier[0]["run"] if earlier else None


def _time(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    with contextlib.suppress(_core.Error):
        if text.isprintable() and text.strip()[-1:].isalpha():  # A bare number could be meant as a year or a run.
            return datetime.now(UTC) - timedelta(seconds=_core.parse_duration(text))
    return refuse(f'{option} must be a time such as "2026-01-05 22:00", or an age such as 8h, not "{text}".')
