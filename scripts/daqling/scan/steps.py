"""From what a user writes, such as `tpg.threshold=20..60:10`, to the settings of each step."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from daqling._core import Error
from daqling.plain_json import plain_json

MOST_STEPS = 10_000

# The values of one step, by MODULE.SETTING, as they would stand in a topology.
Step = dict[str, Any]

_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
_QUANTITY = rf"\s*({_NUMBER})\s*([^\W\d][\w/]*|/s)?\s*"
_RANGE = re.compile(rf"{_QUANTITY}\.\.{_QUANTITY}(?::\s*(x?){_QUANTITY})?")
_PIECES = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SECONDS = {
    "ns": "1e-9",
    "us": "1e-6",
    "\u00b5s": "1e-6",
    "\u03bcs": "1e-6",
    "ms": "1e-3",
    "s": 1,
    "min": 60,
    "h": 3600,
}
# For ranges whose ends have different units. What a setting accepts is for the topology's check to say.
_UNITS = {unit: ("s", Decimal(str(scale))) for unit, scale in _SECONDS.items()} | {
    prefix + base: (base, Decimal(scale)) for prefix, scale in _PREFIXES.items() for base in ("Hz", "B", "B/s", "b/s")
}


class ScanError(Error, ValueError):
    """A scan that cannot be taken as it was asked for."""


def read_words(words: Iterable[str]) -> dict[str, str]:
    """Words of the form MODULE.SETTING=VALUES."""
    settings: dict[str, str] = {}
    for word in words:
        setting, equals, values = word.partition("=")
        if not equals:
            raise ScanError(f'Write MODULE.SETTING=VALUES with no spaces, such as tpg.threshold=20,30, not "{word}".')
        if setting.strip() in settings:
            raise ScanError(f"{setting} is given twice. List all its values in one place.")
        settings[setting.strip()] = values
    return settings


def make_steps(settings: Mapping[str, str | Iterable[Any]], *, together: bool = False) -> list[Step]:
    """Every combination, with the last setting changing fastest; or, `together`, the first of each, and so on."""
    if not settings:
        raise ScanError("Name a setting and its values, such as tpg.threshold=20,30,40 or tpg.threshold=20..60:10.")
    axes = {setting: _axis(setting, values) for setting, values in settings.items()}
    lengths = [len(values) for values in axes.values()]
    if together and len(set(lengths)) > 1:
        counts = ", ".join(f"{setting} has {len(values)}" for setting, values in axes.items())
        raise ScanError(f"Settings that step together need the same number of values, but {counts}.")
    if (count := lengths[0] if together else math.prod(lengths)) > MOST_STEPS:
        raise ScanError(f"That makes {count:,} steps. A scan has {MOST_STEPS:,} at most.")
    rows = zip(*axes.values(), strict=True) if together else itertools.product(*axes.values())
    return [dict(zip(axes, row, strict=True)) for row in rows]


def as_text(value: object) -> str:
    """As one would type it after --set."""
    is_plain = isinstance(value, str) and value != "" and _read_value(value) == value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def as_overrides(step: Step) -> list[str]:
    return [f"{setting}={as_text(value)}" for setting, value in step.items()]


def _axis(setting: str, values: str | Iterable[Any]) -> list[Any]:
    if not re.fullmatch(r"\w+\.\w+", setting):
        raise ScanError(f'"{setting}" is not of the form MODULE.SETTING, such as tpg.threshold.')
    try:
        if isinstance(values, str):
            axis = _read_list(values)
        else:
            axis = json.loads(plain_json(list(itertools.islice(values, MOST_STEPS + 1))))
    except (ScanError, TypeError, ValueError) as error:
        raise ScanError(f"{setting}: {error}.") from None
    if not axis:
        raise ScanError(f"{setting} has no values.")
    return axis


def _read_list(text: str) -> list[Any]:
    items, depth = [""], 0
    for piece in _PIECES.findall(text):
        depth += (piece in "[{") - (piece in "]}")
        if piece == "," and depth == 0:
            items.append("")
        else:
            items[-1] += piece
    if not items[-1].strip():
        items.pop()
    values: list[Any] = []
    for item in map(str.strip, items):
        if not item:
            raise ScanError("a value is missing between two commas")
        if values and re.fullmatch(r"0[0-9]{2}\s*[A-Za-z/]*", item):
            raise ScanError("commas part the values, so write 1000 and not 1,000")
        if found := _RANGE.fullmatch(item):
            values += _read_range(item, *found.groups(""))
        elif re.fullmatch(rf"(?!0[0-9]){_QUANTITY}(:{_QUANTITY}:{_QUANTITY}|\.\.(?!.*\.[A-Za-z]).*)", item):
            raise ScanError(f"write a range as FIRST..LAST:STEP, such as 20..60:10, not {item}. Quote it if it is text")
        else:
            values.append(_read_value(item))
    return values


def _read_value(text: str) -> object:
    """A number or other JSON counts as that only if it is written back the same: "1.10" may be a file's name."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, float) and (json.dumps(value) != text or not math.isfinite(value)) else value


def _read_range(text: str, *parts: str) -> list[object]:
    first, first_unit, last, last_unit, is_factor, step, step_unit = parts
    quantities = [(first, first_unit), (last, last_unit), *([(step, step_unit)] if step and not is_factor else [])]
    unit, numbers = _in_one_unit(text, [(Decimal(number), unit) for number, unit in quantities])
    start, end = numbers[:2]
    if is_factor:
        factor = Decimal(step)
        if step_unit or factor <= 0 or factor == 1 or start <= 0 or end <= 0:
            raise ScanError(f"in {text}, the ends and the factor must be above 0, and the factor a bare number, not 1")
        factor = max(factor, 1 / factor)
        series = (start * factor**n if start <= end else start / factor**n for n in itertools.count())
    else:
        if not step and (first_unit != last_unit or start % 1 or end % 1):
            raise ScanError(f"{text} needs a step, as in {text}:STEP")
        stride = abs(numbers[2]) if step else Decimal(1)
        if stride == 0:
            raise ScanError(f"the step of {text} is 0")
        series = (start + n * (stride if start <= end else -stride) for n in itertools.count())
    within = itertools.takewhile(lambda number: min(start, end) <= number <= max(start, end), series)
    values = list(itertools.islice(within, MOST_STEPS + 1))
    if len(values) > MOST_STEPS:
        raise ScanError(f"{text} has more than {MOST_STEPS:,} values. Give it a larger step, as in FIRST..LAST:STEP")
    plain = [int(number) if number == number.to_integral_value() else float(number) for number in values]
    return [f"{number}{unit}" if unit else number for number in plain]


def _in_one_unit(text: str, quantities: list[tuple[Decimal, str]]) -> tuple[str, list[Decimal]]:
    """The smallest of their units."""
    units = {unit for number, unit in quantities if number or unit} or {""}  # Zero needs none.
    if len(units) == 1:
        return units.pop(), [number for number, _ in quantities]
    if "" in units:
        raise ScanError(f"in {text}, give every number its unit, as in 1kHz..5kHz:1kHz")
    if not units <= _UNITS.keys() or len({_UNITS[unit][0] for unit in units}) > 1:
        raise ScanError(f"in {text}, the units {' and '.join(sorted(units))} do not go together. Use one of them")
    least = min(sorted(units), key=lambda unit: _UNITS[unit][1])
    return least, [number * _UNITS[unit or least][1] / _UNITS[least][1] for number, unit in quantities]
