"""Which of a run's tables go into the file."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from daqling.export.request import TABLES, Format, Request, RequestError
from daqling.hosts.names import without_replica
from daqling.run import Run

_OF_EVENTS = ("events", "fragments", "event_hits")
_TABLES_OF = {
    "hits": ("hits",),
    "events": _OF_EVENTS,
    "answers": _OF_EVENTS,
    "histograms": ("histogram",),
    "fragments": ("fragments",),
}

Offer = dict[str, tuple[str, ...]]
"""Tables, by module."""


@dataclass(frozen=True)
class Part:
    """Tables that one pass over a stream gives."""

    modules: tuple[str, ...]
    """Only hits can be those of several."""
    content: str
    tables: tuple[str, ...]

    @property
    def name(self) -> str:
        return "+".join(self.modules)

    @property
    def has_events(self) -> bool:
        return "events" in _TABLES_OF[self.content]


def choose_parts(run: Run, to: Path, format: Format, request: Request) -> tuple[list[Part], list[str]]:
    """Also gives the notes that tell what was chosen without being asked for."""
    offer = _on_offer(run, format, request)
    if format.holds_many:
        parts = [Part((module,), _content(run, module), tables) for module, tables in offer.items()]
        others = [name for name, stream in run.streams.items() if stream["content"] not in _TABLES_OF]
        notes = [f"The {_content(run, name)} of {name} are not exported." for name in others if not request.modules]
        if ("events",) in offer.values():
            notes.append("The table of events has no packets. For those too, add --what fragments.")
    else:
        part, notes = _choose_one(run, offer, to, format, request)
        parts = [part]
    _check_sources(run, parts, request.sources)
    return parts, notes


def _content(run: Run, module: str) -> str:
    content: str = run.streams[without_replica(module)]["content"]
    return content


def _on_offer(run: Run, format: Format, request: Request) -> Offer:
    """All that fits the request."""
    if not run.streams:
        raise RequestError(f"{run.path} has nothing to export: nothing was recorded.")
    recorded = ", ".join(f"{name} ({stream['content']})" for name, stream in run.streams.items())
    for module in request.modules:
        if without_replica(module) not in run.streams or not run.catalog.tracks(module):
            raise RequestError(f'{run.path} has no records of "{module}". It has those of: {recorded}.')
    what = [_table_named(word) for word in request.what]
    if refused := [table for table in what if table not in format.tables]:
        raise RequestError(f"A file of {format.title} holds {format.tables[0]}, not {refused[0]}.")
    if request.events is not None and request.snapshot is not None:
        raise RequestError("--events picks among events and --snapshot among histograms. Export one at a time.")
    offer = {}
    farms = {each for each in request.modules if each == without_replica(each)}
    modules = [each for each in request.modules if each in farms or without_replica(each) not in farms]
    for module in modules or run.streams:
        content = _content(run, module)
        tables = tuple(table for table in _TABLES_OF.get(content, ()) if table in (what or format.tables))
        if tables and _fits(content, format, request):
            offer[module] = tables
    limits = {"--events": request.events is not None, "--snapshot": request.snapshot is not None}
    limits |= {"--source": bool(request.sources), "--module": bool(request.modules)}
    given = " and ".join(option for option in limits if limits[option])
    lacking = [table for table in what if not any(table in tables for tables in offer.values())]
    lacking += [f"table of {module}" for module in modules if module not in offer]
    if lacking or not offer:
        wanted = lacking[0] if lacking else format.tables[0] if len(format.tables) == 1 else "table"
        limit = f", with this {given}" if given else ""
        raise RequestError(f"{run.path} has no {wanted} for {format.title}{limit}. It has recorded: {recorded}.")
    return offer


def _fits(content: str, format: Format, request: Request) -> bool:
    if content == "histograms":
        return request.events is None and not request.sources
    if content == "answers" and format.name == "dune":  # Each replica of a buffer has a piece of the same event.
        return False
    return request.snapshot is None and (request.events is None or "events" in _TABLES_OF[content])


def _table_named(word: str) -> str:
    for table in TABLES:
        if word.lower().replace("-", "_").removesuffix("s") == table.removesuffix("s"):
            return table
    guess = "".join(f' Did you mean "{each}"?' for each in difflib.get_close_matches(word, TABLES, 1))
    raise RequestError(f'There is no table "{word}".{guess} Choose from: {", ".join(TABLES)}.')


def _choose_one(run: Run, offer: Offer, to: Path, format: Format, request: Request) -> tuple[Part, list[str]]:
    tables = [table for table in TABLES if any(table in each for each in offer.values())]
    if request.what and len(tables) > 1:
        raise RequestError(f"A {format.title} file holds one table. Export each by itself, or all to HDF5 or ROOT.")
    table = _named_in(to, tables)
    if table is None:
        named = _named_in(to, list(offer))
        table = offer[named][0] if named else tables[0]
    notes = []
    if not request.what and len(format.tables) > 1 and _named_in(to, TABLES) not in (None, *tables):
        notes.append(f"{to.name} has the table {table}, and not the one in its name: there is none such to export.")
    if others := [each for each in tables if each != table]:
        notes.append(f"A {format.title} file holds one table. For another, add --what {' or '.join(others)}.")

    modules = [module for module in offer if table in offer[module]]
    chosen = modules
    if not request.modules:
        # The packets as they came go before those in events, and a builder's events before a buffer's share of them.
        rank = {module: list(_TABLES_OF).index(_content(run, module)) for module in modules}
        rank |= {module: -1 for module in modules if _content(run, module) == "fragments"}
        named = _named_in(to, modules)
        first = min(rank.values())
        chosen = [named] if named else [module for module in modules if rank[module] == first]
    if len(chosen) > 1 and table != "hits":
        raise RequestError(f"Several modules have {table}. Choose one: --module {' or '.join(modules)}.")
    taken = set(chosen)
    if others := [module for module in modules if module not in taken]:
        notes.append(f"These are the {table} of {chosen[0]}. For others, add --module {' or '.join(others)}.")
    elif len(chosen) > 1 and not request.modules:
        notes.append(f"The hits of several modules are merged. For one, add --module {' or '.join(chosen)}.")
    return Part(tuple(chosen), _content(run, chosen[0]), (table,)), notes


def _named_in(to: Path, names: Sequence[str]) -> str | None:
    """The one that the file is named after, as "events" by run7_events.csv."""
    found = [
        name
        for name in names
        if re.search(rf"(?<![a-z]){re.escape(name.lower().removesuffix('s'))}s?(?![a-z])", to.stem.lower())
    ]
    found = [name for name in found if not any(name.removesuffix("s") in other for other in found if other != name)]
    return found[0] if len(found) == 1 else None


def _check_sources(run: Run, parts: list[Part], sources: frozenset[int]) -> None:
    streams = [run.streams[without_replica(module)] for part in parts for module in part.modules]
    known = {source for stream in streams for group in stream["groups"] for source in group["sources"]}
    if known and sources - known and not any(stream.get("learns_sources") for stream in streams):
        some = ", ".join(map(str, sorted(known)[:12])) + (f", ... {max(known)}" if len(known) > 12 else "")
        tables = " and ".join(dict.fromkeys(f"{part.content} of {part.name}" for part in parts))
        raise RequestError(f"{run.path} has no source {min(sources - known)} in the {tables}. It has: {some}.")
