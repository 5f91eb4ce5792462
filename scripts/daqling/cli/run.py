import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.hosting import (
    PATIENCE,
    LauncherOption,
    NewNameOption,
    OutputOption,
    PatienceOption,
    PublishOption,
    leaving_at_signals,
    make_host,
    read_endpoint,
    read_launcher,
    read_patience,
)
from daqling.cli.limits import (
    BytesOption,
    CommentOption,
    DurationOption,
    EventsOption,
    RunsOption,
    TagOption,
    read_limits,
)
from daqling.cli.live import LiveView
from daqling.cli.summary import exit_for_series, print_next_steps, print_report
from daqling.cli.terminal import Exit, SetOption, TopologyArgument, complain, say, short_path
from daqling.client import user_name
from daqling.host import Host, HostOptions
from daqling.series import Series
from daqling.web.launch import FIRST_PORT, LOOPBACK, OPEN_TO_OTHERS, PageProcess


def run(
    file: TopologyArgument,
    duration: DurationOption = None,
    events: EventsOption = None,
    size: BytesOption = None,
    runs: RunsOption = "1",
    output: OutputOption = Path("runs"),
    overrides: SetOption = None,
    comment: CommentOption = None,
    tags: TagOption = None,
    name: NewNameOption = None,
    publish: PublishOption = None,
    patience: PatienceOption = PATIENCE,
    launcher: LauncherOption = None,
    web: Annotated[bool, typer.Option("--web", help="Serve the web page, and print its links.")] = False,
    web_address: Annotated[
        str | None, typer.Option(metavar="IP", help=f"Where the page listens. Default: {LOOPBACK}. Implies --web.")
    ] = None,
    web_port: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=65535, help=f"Default: the first free from {FIRST_PORT}. Implies --web."),
    ] = None,
) -> None:
    """Take a run, until its finite sources end, it reaches a limit, or Ctrl-C."""
    limits = read_limits(duration, events, size, runs)
    options = HostOptions(
        output,
        stays=False,
        patience=read_patience(patience),
        publish=read_endpoint(publish),
        launcher=read_launcher(launcher),
    )
    host = make_host(file, overrides, name, options)
    page = PageProcess(web_address or LOOPBACK, web_port) if web or web_address or web_port is not None else None
    if page and not page.is_local:
        complain(OPEN_TO_OTHERS)
    with leaving_at_signals(host), host, page.serving() if page else contextlib.nullcontext():
        if host.leaving:
            complain(f"Stopped because {host.leaving}, before the run began.")
            raise typer.Exit(Exit.FAILED)
        goes_on = _take_run(host, lambda: host.start(limits, Series(user_name(), comment, tags or ())), page)
        while goes_on:
            goes_on = _take_run(host, host.start_next)
        if host.outcome:
            print_next_steps(host.outcome.report, host.controller.run_folder)
    raise typer.Exit(exit_for_series(host.series.verdicts))


def _take_run(host: Host, start: Callable[[], object], page: PageProcess | None = None) -> bool:
    """Returns whether there was one to take."""
    before = host.outcome
    try:
        if not start():
            return False
    except _core.Error:
        if host.outcome is before:
            raise
    else:
        folder = short_path(host.controller.run_folder)
        say(f"Run {host.status()['run']} is running, into {folder}. Ctrl-C stops it.", "bold")
        if page:
            say(page.links)
        with LiveView(host.status) as view:
            host.tend()
            while host.in_run:
                view.update()
                host.tend()
    if host.outcome:
        say()
        print_report(host.outcome.report, host.outcome.deaths)
    return True
