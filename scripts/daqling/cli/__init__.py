"""The `daq` command."""

import os
import sys
from typing import Annotated

import typer

from daqling import _core
from daqling.cli import bench, check, doctor, drive, graph, inspect, modules, plot, recover, run, runs, verify
from daqling.cli.terminal import Exit, complain

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False, rich_markup_mode=None)
for command in (
    run.run,
    drive.status,
    drive.send,
    check.check,
    graph.graph,
    doctor.doctor,
    modules.modules,
    inspect.inspect,
    verify.verify,
    recover.recover,
    plot.plot,
    bench.bench,
):
    app.command()(command)
app.add_typer(runs.app, name="runs")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"daqling-core {_core.version}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Data acquisition from one JSON topology.

    Exit status: 0 clean; 1 failed; 2 wrong usage or topology; 3 finished, but data were lost or damaged.
    """


def main() -> None:
    try:
        app(prog_name=os.environ.get("DAQLING_COMMAND", "daq"))
    except (_core.Error, OSError) as error:
        complain(str(error))
        codes = {_core.TopologyError: Exit.USAGE, _core.DamagedFileError: Exit.LOSSY}
        sys.exit(next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.FAILED))
