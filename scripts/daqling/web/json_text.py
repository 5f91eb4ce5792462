"""Changes one value in JSON that a person wrote, and leaves the rest of the text, comments included, as it is.

Whether the text is a good topology is for the C++ rules to say. This only finds its way around in it.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from daqling._core import TopologyError

_COMMENT = r"(?:#|//)[^\n]*|/\*.*?\*/"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_BLANK = re.compile(rf"(?:\s+|{_COMMENT})*+", re.DOTALL)
_SCALAR = re.compile(rf"{_STRING}|[\w.+-]+")
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})", re.DOTALL)
_DEEPEST = 64


@dataclass
class Node:
    start: int
    end: int
    value: Any
    members: dict[str, "Node"] = field(default_factory=dict)
    key_start: int = 0

    @property
    def is_object(self) -> bool:
        return isinstance(self.value, dict)


def parse(text: str) -> Node:
    root = _parse(text, _skip(text, 0), 0)
    if _skip(text, root.end) < len(text):
        raise _fault(text, _skip(text, root.end))
    return root


def _skip(text: str, at: int) -> int:
    blank = _BLANK.match(text, at)
    return blank.end() if blank else at


def _fault(text: str, at: int) -> TopologyError:
    line = text.count("\n", 0, at) + 1
    return TopologyError(f"Line {line} is not valid JSON. Mend it in the text.")


def _parse_scalar(text: str, start: int) -> Node:
    token = _SCALAR.match(text, start)
    try:
        value = json.loads(token[0] if token else "")
    except ValueError:
        raise _fault(text, start) from None
    return Node(start, token.end() if token else start, value)


def _parse(text: str, start: int, depth: int) -> Node:
    closing = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closing is None or depth > _DEEPEST:
        return _parse_scalar(text, start)
    node = Node(start, start, {} if closing == "}" else [])
    at = _skip(text, start + 1)
    while not text.startswith(closing, at):
        if node.is_object:
            key = _parse_scalar(text, at)
            at = _skip(text, key.end)
            if not isinstance(key.value, str) or key.value in node.members or not text.startswith(":", at):
                raise _fault(text, key.start)
            child = _parse(text, _skip(text, at + 1), depth + 1)
            child.key_start = key.start
            node.members[key.value], node.value[key.value] = child, child.value
        else:
            child = _parse(text, at, depth + 1)
            node.value.append(child.value)
            node.members[str(len(node.members))] = child
        at = _skip(text, child.end)
        if text.startswith(",", at):
            at = _skip(text, at + 1)
        elif not text.startswith(closing, at):
            raise _fault(text, at)
    node.end = at + 1
    return node


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]


def _comments_in(text: str, start: int, end: int) -> str:
    """Those of a part that goes away, ready to stand in its place."""
    comments = filter(None, _STRING_OR_COMMENT.findall(text, start, end))
    return "".join(each + (" " if each.startswith("/*") else "\n" + _indent_at(text, start)) for each in comments)


def put(text: str, parent: Node, key: str, literal: str) -> str:
    """Gives the object `parent` the member `key`. `literal` is the value, as JSON."""
    if old := parent.members.get(key):
        return text[: old.start] + _comments_in(text, old.start, old.end) + literal + text[old.end :]
    member = f"{json.dumps(key, ensure_ascii=False)}: {literal}"
    if not parent.members:
        return text[: parent.start + 1] + member + text[parent.start + 1 :]
    last = next(reversed(parent.members.values()))
    if text[text.rfind("\n", 0, last.key_start) + 1 : last.key_start].strip():
        return f"{text[: last.end]}, {member}{text[last.end :]}"
    # On a line of its own, behind any comment that goes with the last member.
    end = len(text[: parent.end - 1].rstrip())
    commas = ("", ",") if text.startswith(",", _skip(text, last.end)) else (",", "")
    line = f"\n{_indent_at(text, last.key_start)}{member}{commas[1]}"
    return text[: last.end] + commas[0] + text[last.end : end] + line + text[end:]


def remove(text: str, parent: Node, key: str) -> str:
    """Comments inside the member stay."""
    old = parent.members.get(key)
    if old is None:
        return text
    start, end = old.key_start, old.end
    kept = _comments_in(text, start, end)
    before, after = text[:start], text[end:]
    if text.startswith(",", comma := _skip(text, end)):
        after = text[end:comma] + text[comma + 1 :].lstrip(" ")
    elif len(parent.members) > 1:
        comma = _skip(text, list(parent.members.values())[-2].end)
        before = text[:comma] + text[comma + 1 : start]
        before = before.rstrip(" ") if "\n" not in text[comma:start] else before
    if not kept and after.startswith("\n"):
        before = before.rstrip(" \t").removesuffix("\n")
    return before + kept + after
