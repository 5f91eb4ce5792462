"""The REST interface. The functions' docstrings are its OpenAPI descriptions."""

import json
import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel, ConfigDict, Field

from daqling import _core
from daqling.run_list import Change, NoSuchRunError, NoteError
from daqling.web import topology_file
from daqling.web.access import Person
from daqling.web.control import ControlError, WatcherError
from daqling.web.desk import Desk
from daqling.web.history import MODULE_RATES, SPANS, SYSTEM_RATES
from daqling.web.metrics import write_metrics
from daqling.web.poller import NoSystemError

Json = dict[str, Any]

_STATUS_FOR_ERROR: dict[type[Exception], int] = {
    WatcherError: 403,
    NoSuchRunError: 404,
    _core.TopologyError: 422,
    NoteError: 422,
    ControlError: 423,
    NoSystemError: 503,
}


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Start(_Body):
    duration: float | str | None = Field(None, description='Seconds, or a duration such as "8h".')
    events: int | None = Field(None, gt=0)
    bytes: int | str | None = Field(None, description='Recorded bytes, or a size such as "4GiB".')
    runs: int | None = Field(1, gt=0, description="How many runs to take, one after another. null: for ever.")
    comment: str | None = None
    tags: list[str] = []


class Configure(_Body):
    overrides: list[str] = Field([], examples=[["tpg.threshold=40"]])
    reset: bool = Field(False, description="Drop the earlier overrides.")


class Text(_Body):
    text: str = Field(min_length=1)


class Topology(Text):
    version: str = Field(description="As it came with the text that was edited.")


class Claim(_Body):
    take_over: bool = Field(False, description="Even if somebody else holds control.")


def _desk(request: Request) -> Desk:
    desk: Desk = request.app.state.desk
    return desk


def _person(request: Request, x_operator: Annotated[str, Header(description="Your name.")] = "") -> Person:
    person: Person = request.scope["person"]  # The gate has read the header. It is named here for the schema.
    return person


TheDesk = Annotated[Desk, Depends(_desk)]
Caller = Annotated[Person, Depends(_person)]
router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])


def add_api(app: FastAPI, desk: Desk) -> None:
    def answer(_: Request, error: Exception) -> Response:
        status = next((code for kind, code in _STATUS_FOR_ERROR.items() if isinstance(error, kind)), 409)
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)

    app.state.desk = desk
    app.include_router(router)
    app.add_exception_handler(_core.Error, answer)
    app.add_exception_handler(OSError, answer)


@router.get("/api/status", tags=["watch"])
def status(desk: TheDesk) -> Json:
    """As `daq status --json`. It is about a second old at most, and never older than the last command given here."""
    return desk.poller.current()


@router.get("/api/alarms", tags=["watch"])
def alarms(desk: TheDesk) -> list[Json]:
    """Those of this run, else of the last: active or cleared."""
    return list(desk.poller.current()["alarms"])


@router.get("/api/plan", tags=["watch"])
def plan(desk: TheDesk) -> Json:
    """As `daq check --json`."""
    return desk.poller.client().plan()


@router.get("/api/history", tags=["watch"])
def history(
    desk: TheDesk,
    rate: Annotated[str, Query(description="input_bytes, recorded_bytes, events, losses, or such as tpg.bytes_in.")],
    seconds: Annotated[int, Query(gt=0, le=SPANS[-1])] = SPANS[0],
) -> list[tuple[float, float | None]]:
    """Pairs of Unix time and rate per second. The rate is null while the system did not answer."""
    now, span = time.time(), next(each for each in SPANS if each >= seconds)
    module, _, counter = rate.rpartition(".")
    if counter not in (MODULE_RATES if module else SYSTEM_RATES):
        raise HTTPException(422, f"Choose from {', '.join(SYSTEM_RATES)}, or MODULE.{'|'.join(MODULE_RATES)}.")
    if module:
        _require_module(desk, module)
    return [point for point in desk.poller.history.series(rate, span, now) if point[0] >= now - seconds]


@router.get("/api/plots", tags=["watch"])
def plots(desk: TheDesk, module: str | None = None) -> Json:
    """The modules' monitoring plots, spectra among them."""
    return desk.poller.client().plots(module)


@router.get("/api/modules/{module}/sample", tags=["watch"])
def sample(desk: TheDesk, module: str) -> Json | None:
    """What the event display shows of a module's output. Asking keeps the sampling going for a few seconds; until it
    has found something, the answer is null."""
    _require_module(desk, module)
    found = desk.sampler.sample(module)
    return vars(found) if found else None


@router.get("/api/hits", tags=["watch"])
def hits(desk: TheDesk) -> Json | None:
    """The hit map and spectrum of the hits that were sampled in this run. Asking keeps the sampling going."""
    found = desk.sampler.hit_map()
    return vars(found) if found else None


@router.get("/api/logs", tags=["watch"])
def logs(desk: TheDesk, contains: str = "", limit: Annotated[int, Query(gt=0)] = 200) -> list[Json]:
    """The latest lines, oldest first."""
    lines = desk.poller.lines.copy()
    return [line for line in lines if contains.casefold() in f"{line['module']}: {line['text']}".casefold()][-limit:]


@router.get("/metrics", tags=["watch"], response_class=Response)
def metrics(desk: TheDesk) -> Response:
    """For Prometheus."""
    snapshot = desk.poller.snapshot
    return Response(write_metrics(None if snapshot.trouble else snapshot.status), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/control", tags=["control"])
def control(desk: TheDesk) -> Json:
    """Who holds control. While nobody does, any operator may give commands."""
    holder = desk.control.holder
    return {"holder": holder.name if holder else None}


@router.post("/api/control", tags=["control"])
def take_control(desk: TheDesk, person: Caller, claim: Claim | None = None) -> Json:
    """From now on, only requests with the same X-Operator may give commands. It is logged."""
    desk.control.take(person, take_over=bool(claim and claim.take_over))
    return control(desk)


@router.delete("/api/control", tags=["control"])
def release_control(desk: TheDesk, person: Caller) -> Json:
    desk.control.release(person)
    return control(desk)


@router.post("/api/start", tags=["drive"])
def start(desk: TheDesk, person: Caller, options: Start | None = None) -> Json:
    """A run ends at the first of its limits. The answer has its number."""
    return {"run": desk.start(person, **(options.model_dump() if options else {}))}


@router.post("/api/pause", tags=["drive"], status_code=204)
def pause(desk: TheDesk, person: Caller) -> None:
    desk.pause(person)


@router.post("/api/resume", tags=["drive"], status_code=204)
def resume(desk: TheDesk, person: Caller) -> None:
    desk.resume(person)


@router.post("/api/stop", tags=["drive"])
def stop(desk: TheDesk, person: Caller) -> Json | None:
    """Answers with the report once the run has ended."""
    return desk.stop(person)


@router.post("/api/down", tags=["drive"], status_code=204)
def down(desk: TheDesk, person: Caller) -> None:
    """Stops any run, and takes the system down. Only `daq up` brings it back."""
    desk.down(person)


@router.post("/api/configure", tags=["drive"])
def configure(desk: TheDesk, person: Caller, change: Configure | None = None) -> Json:
    """Between runs: reads the topology's file again. A change that is refused leaves the system as it was."""
    return desk.configure(person, **(change.model_dump() if change else {}))


@router.post("/api/modules/{module}/commands/{command}", tags=["drive"])
def send(desk: TheDesk, person: Caller, module: str, command: str, arguments: Json | None = None) -> Json:
    """As `daq send`. The body holds the command's arguments."""
    assignments = [f"{key}={json.dumps(value)}" for key, value in (arguments or {}).items()]
    return {"answer": desk.send(person, module, command, assignments)}


@router.post("/api/logs", tags=["drive"], status_code=204)
def add_to_log(desk: TheDesk, person: Caller, line: Text) -> None:
    desk.note(person, line.text)


@router.get("/api/runs", tags=["runs"])
def runs(
    desk: TheDesk,
    search: str | None = None,
    limit: Annotated[int, Query(gt=0, lt=2**31)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> list[Json]:
    """Newest first. `search` looks in comments, tags, problems and reasons for ending."""
    return [dict(entry) for entry in desk.runs.runs(search=search, limit=limit, offset=offset)]


@router.get("/api/runs/{run}", tags=["runs"])
def run(desk: TheDesk, run: int) -> Json:
    return dict(desk.runs.get(run))


@router.get("/api/runs/{run}/report", tags=["runs"])
def report(desk: TheDesk, run: int) -> Json | None:
    """null while the run goes on, or if it was cut off."""
    return desk.runs.report(run)


@router.get("/api/runs/{run}/diff/{other}", tags=["runs"], response_model=None)
def diff(desk: TheDesk, run: int, other: int) -> list[Change]:
    """What changed in the topology from the one run to the other."""
    return desk.runs.diff(run, other)


@router.post("/api/runs/{run}/comments", tags=["runs"], status_code=204)
def comment(desk: TheDesk, person: Caller, run: int, comment: Text) -> None:
    desk.comment(person, run, comment.text)


@router.put("/api/runs/{run}/tags/{tag:path}", tags=["runs"], status_code=204)
def tag(desk: TheDesk, person: Caller, run: int, tag: str) -> None:
    desk.tag(person, run, tag)


@router.delete("/api/runs/{run}/tags/{tag:path}", tags=["runs"], status_code=204)
def untag(desk: TheDesk, person: Caller, run: int, tag: str) -> None:
    desk.untag(person, run, tag)


@router.get("/api/types", tags=["topology"])
def module_types(desk: TheDesk) -> list[Json]:
    """As `daq modules --json`: the types of module, with their settings and commands."""
    types = desk.module_types()
    return list(filter(None, map(types.describe, types.names())))


@router.get("/api/topology", tags=["topology"])
def topology(desk: TheDesk) -> Json:
    """The text of the system's file, and its version."""
    contents = topology_file.read(desk.file)
    return {"file": str(desk.file), "text": contents.text, "version": contents.version}


@router.post("/api/topology/check", tags=["topology"])
def check_topology(desk: TheDesk, person: Caller, draft: Text) -> Json:
    """The faults that the file would have with this text."""
    return {"faults": desk.check_topology(person, draft.text)}


@router.put("/api/topology", tags=["topology"])
def save_topology(desk: TheDesk, person: Caller, edited: Topology) -> Json:
    """Saves a valid text, unless the file has changed meanwhile. `/api/configure` then applies it."""
    return {"version": desk.save_topology(person, edited.text, edited.version).version}


def _require_module(desk: Desk, module: str) -> None:
    if module not in (modules := desk.poller.current()["modules"]):
        raise HTTPException(404, f'There is no module "{module}". There are: {", ".join(modules)}.')
