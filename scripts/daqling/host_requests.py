"""What a host does for each request of `daqling.client`. Each comes on a thread of its own."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from daqling import _core
from daqling.logbook import Filter
from daqling.recipe import Recipe
from daqling.series import Series

if TYPE_CHECKING:
    from daqling.host import Host

_LONGEST_WAIT_SECONDS = 5

Json = dict[str, Any]


class _Request(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise _core.TopologyError(f'the request has no "{key}"')

    @property
    def operator(self) -> str:
        return str(self.get("operator", "somebody"))


def _with_overrides(recipe: Recipe, request: _Request) -> Recipe:
    folders = iter(request.get("folders", ()))
    for assignment in request["overrides"]:
        recipe = recipe.with_overrides([assignment], Path(next(folders, request["folder"])))
    return recipe


class Requests:
    def __init__(self, host: "Host") -> None:
        self._host = host

    def answer(self, text: str) -> str | None:
        """None leaves a request to the core."""
        handlers: dict[str, Callable[[_Request], object]] = {
            "status": lambda _: self._host.status(),
            "start": self._start,
            "pause": self._pass_on,
            "resume": self._pass_on,
            "send": self._send,
            "stop": self._stop,
            "wait": self._wait,
            "down": self._down,
            "configure": self._configure,
            "check": self._check,
            "logs": self._logs,
            "log": self._log,
            "tap": self._tap,
        }
        request = _Request(json.loads(text))
        handler = handlers.get(str(request["command"]))
        if handler is None:
            return None
        # A path need not be UTF-8, but JSON must.
        return json.dumps(handler(request), ensure_ascii=False).encode(errors="replace").decode()

    @contextlib.contextmanager
    def _logged(self, request: _Request, *words: str) -> Iterator[None]:
        command = request["command"]
        self._host.logbook.write(f"{request.operator}: {' '.join([command, *words])}")
        try:
            yield
        except _core.Error as error:
            self._host.logbook.write(f"{request.operator}'s {command} failed: {error}", "warning")
            raise

    def _require_staying(self, request: _Request) -> None:
        if not self._host.options.stays:
            raise _core.Error(f"`daq run` leaves after its runs, so it cannot {request['command']}. Use `daq up`.")

    def _start(self, request: _Request) -> object:
        limits = request["limits"]
        words = [f"{key}={value}" for key, value in limits.items() if value != (1 if key == "runs" else None)]
        series = Series(request.operator, request["comment"], request["tags"])
        with self._logged(request, *(word.replace("=None", "=forever") for word in words)):
            self._require_staying(request)
            if not isinstance(series.comment, str | None) or not all(isinstance(tag, str) for tag in series.tags):
                raise _core.TopologyError("A comment and tags must be text.")
            return self._host.call(lambda: self._host.start(limits, series))

    def _pass_on(self, request: _Request, *words: str) -> object:
        with self._logged(request, *words):
            return json.loads(self._host.controller.serve(json.dumps(request)))

    def _send(self, request: _Request) -> object:
        return self._pass_on(request, *map(str, [request["module"], request["name"], *request["assignments"]]))

    def _stop(self, request: _Request) -> Json | None:
        return self._end_runs(request, f"{request.operator} stopped it", leaves=False)

    def _down(self, request: _Request) -> Json | None:
        return self._end_runs(request, f"{request.operator} took the system down", leaves=True)

    def _end_runs(self, request: _Request, reason: str, *, leaves: bool) -> Json | None:
        host = self._host

        def tell() -> Series | None:
            host.leaving = host.leaving or (reason if leaves else None)
            host.controller.request_stop(reason)
            return None if host.series.over.is_set() else host.series

        with self._logged(request):
            series = host.call(tell)
        if series is None:
            return None
        series.over.wait()
        return host.report()

    def _wait(self, request: _Request) -> Json:
        # `daq run` can be found a moment before it starts its run.
        series = self._host.series if self._host.outcome else self._host.call(lambda: self._host.series)
        is_over = series.over.wait(min(request["seconds"], _LONGEST_WAIT_SECONDS))
        status = self._host.status()
        return {
            "report": self._host.report() if is_over else None,
            "series": series.tally(),
            "problems": series.problems,
            "is_over": is_over,
            "last_folder": status["folder"] if status["runs_left"] == 0 else None,
        }

    def _configure(self, request: _Request) -> Json:
        host = self._host
        file = Path(request["file"]) if request["file"] else None

        def change() -> Json:
            keeps = not request["reset"] and (file is None or file.resolve() == host.recipe.file.resolve())
            recipe = host.recipe if keeps else Recipe(file or host.recipe.file)
            recipe = _with_overrides(recipe, request)
            # Planning may take long, and this thread has a run to watch over.
            if host.in_run:
                raise _core.Error("cannot change the configuration during a run. Stop it first.")
            return {"restarted": host.reconfigure(recipe, recipe.plan()), "overrides": recipe.assignments}

        words = [*(["--reset"] if request["reset"] else []), *([f"--file {file}"] if file else [])]
        with self._logged(request, *words, *request["overrides"]):
            self._require_staying(request)
            answer: Json = host.call(change)
        return answer

    def _check(self, request: _Request) -> object:
        plan = _with_overrides(self._host.recipe, request).plan()
        self._host.vet(plan)
        return json.loads(plan.describe())

    def _logs(self, request: _Request) -> object:
        wanted = Filter(request["modules"], request["level"], request["text"], request.get("hosts", ()))
        return wanted.apply(self._host.logbook.lines(request["after"]), request["limit"])

    def _log(self, request: _Request) -> None:
        self._host.logbook.write(f"{request.operator}: {request['text']}", request["level"])

    def _tap(self, request: _Request) -> Json:
        cluster, host = self._host.cluster, str(request["host"])
        if cluster is None:
            raise _core.Error("the system's hosts are not up")
        fields: Json = {key: str(request[key]) for key in ("tap", "ring", "step")}
        fields |= {"command": "tap", "whole_events": bool(request["whole_events"])}
        if fields["step"] == "close":  # Nobody needs to wait for that.
            cluster.ask({host: fields}, 0)
            return {}
        answer = cluster.ask({host: fields})[host]
        if "error" in answer:
            raise _core.Error(answer["error"])
        return answer
