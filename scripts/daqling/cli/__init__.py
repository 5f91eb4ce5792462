"""The `daq` command."""

import gc
import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.terminal import COMPLETION_VARIABLE, Exit, complain

# Each command's "module.function", or "module.app" for one with commands of its own. Only the one that is called is
# imported, so that none adds to the start-up of another.
_COMMANDS = {
    "run": "run.run",
    "up": "up.up",
    "down": "drive.down",
    "start": "drive.start",
    "pause": "drive.pause",
    "resume": "drive.resume",
    "stop": "drive.stop",
    "configure": "drive.configure",
    "send": "drive.send",
    "status": "status.status",
    "systems": "status.systems",
    "logs": "logs.logs",
    "web": "web.web",
    "dqdk": "dqdk.dqdk",
    "tap": "tap.tap",
    "scan": "scan.scan",
    "check": "check.check",
    "graph": "graph.graph",
    "doctor": "doctor.doctor",
    "modules": "modules.modules",
    "samples": "samples.samples",
    "new": "experiment.new",
    "build": "experiment.build",
    "test": "experiment.run_tests",
    "prefix": "experiment.prefix",
    "schema": "schema.schema",
    "import": "importing.import_configuration",
    "runs": "runs.app",
    "fetch": "fetch.fetch",
    "inspect": "inspect.inspect",
    "verify": "verify.verify",
    "recover": "recover.recover",
    "export": "export.export",
    "plot": "plot.plot",
    "bench": "bench.bench",
    "manifests": "manifests.manifests",
    "agent": "agent.agent",
    "completion": "completion.completion",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"daqling-core {_core.version}")
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Data acquisition from one JSON topology.

    Exit status: 0 clean; 1 failed; 2 wrong usage or topology; 3 finished, but data were lost or damaged.
    """


def _make_app(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        add_completion=COMPLETION_VARIABLE in os.environ,
        rich_markup_mode=None,
    )
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_options)
    for name in names:
        module, _, member = _COMMANDS[name].partition(".")
        command = getattr(importlib.import_module(f"daqling.cli.{module}"), member)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _commands_needed() -> Iterable[str]:
    words = sys.argv[1:2]
    if COMPLETION_VARIABLE in os.environ:
        typed = (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()
        words = typed[1:2] if len(typed) > 2 else []  # Else it may be the command that is being completed.
    return [] if words == ["--version"] else [word for word in words if word in _COMMANDS] or _COMMANDS


def main() -> None:
    # NumPy's OpenBLAS starts a thread for each core, which would spin for a tenth of a second, beside the readers.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Most of a short command's objects are those of its imports, among which there is no garbage to look for.
    gc.set_threshold(50_000)
    app = _make_app(_commands_needed())
    gc.freeze()
    try:
        app(prog_name=os.environ.get("DAQLING_COMMAND", "daq"), complete_var=COMPLETION_VARIABLE)
    except (_core.Error, OSError) as error:
        complain(str(error))
        codes = {_core.TopologyError: Exit.USAGE, _core.DamagedFileError: Exit.LOSSY}
        sys.exit(next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.FAILED))
