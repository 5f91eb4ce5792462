"""Writes a conversion down as a person would: what fits on a line stays on one."""

import textwrap

from daqling.importing.configuration import quoted
from daqling.importing.conversion import Conversion

_WIDTH = 120
_STEP = "  "


def as_text(conversion: Conversion) -> str:
    lines = []
    for title, items in (("Left to do:", conversion.to_do), ("Notes:", conversion.notes)):
        if items:
            lines += [f"// {title}", *(line for item in items for line in _comment(item, "// - ", "//   "))]
    indent = 2 * _STEP
    modules = (
        "\n".join([*_comment(entry.comment, f"{indent}// ", f"{indent}// "), _json(entry.body, indent, name)])
        for name, entry in conversion.entries.items()
    )
    description = f"Imported from {conversion.origin}, a configuration of DAQling."
    lines += ["{", _json(description, _STEP, "description") + ","]
    if conversion.hosts:
        lines.append(_json(conversion.hosts, _STEP, "hosts") + ",")
    lines += [_STEP + '"modules": {', ",\n\n".join(modules)]
    return "\n".join([*lines, _STEP + "}", "}", ""])


def _comment(text: str, first: str, later: str) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _json(value: object, indent: str, key: str | None = None) -> str:
    start = indent if key is None else f"{indent}{quoted(key)}: "
    line = start + quoted(value)
    if len(line) < _WIDTH or not value or not isinstance(value, dict | list):
        return line
    inner = indent + _STEP
    if isinstance(value, dict):
        members = ",\n".join(_json(member, inner, name) for name, member in value.items())
        return f"{start}{{\n{members}\n{indent}}}"
    if any(isinstance(item, dict | list) for item in value):
        rows = [_json(item, inner) for item in value]
    else:
        rows = []
        for word in map(quoted, value):
            if rows and len(rows[-1]) + len(word) + 2 < _WIDTH:
                rows[-1] += f", {word}"
            else:
                rows.append(inner + word)
    return f"{start}[\n" + ",\n".join(rows) + f"\n{indent}]"
