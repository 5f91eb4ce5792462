"""A topology's text while it is edited through forms. What a `$ref` brings is overridden here, never changed there."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from daqling._core import Error, TopologyError
from daqling.web import json_text, topology_file
from daqling.web.json_text import Node

_MOST_HOPS = 64


@dataclass(frozen=True)
class Found:
    node: Node
    text: str
    """Of the file that it is in."""
    file: str
    """Relative to the topology, whose own is ""."""
    pointer: str
    is_included: bool

    @property
    def reference(self) -> str:
        return f"{self.file}#{self.pointer}"

    @property
    def literal(self) -> str:
        """As JSON on one line. A number is as it was typed."""
        if isinstance(self.node.value, dict | list):
            return json.dumps(self.node.value, ensure_ascii=False)
        return self.text[self.node.start : self.node.end]

    def member(self, key: str) -> "Found | None":
        node = self.node.members.get(key)
        step = key.replace("~", "~0").replace("/", "~1")
        return Found(node, self.text, self.file, f"{self.pointer}/{step}", self.is_included) if node else None


class Draft:
    """Making one raises `TopologyError` if the text is not JSON. Changes give a new text."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._text = text
        self._files = {"": (json_text.parse(text), text)}
        self._root = Found(*self._files[""], "", "", False)

    def find(self, keys: Sequence[str]) -> Found | None:
        """What stands at these keys once every `$ref` is filled in."""
        found: Found | None = self._root
        for key in keys:
            members = (layer.member(key) for layer in (self._layers(found) if found else ()))
            found = next(filter(None, members), None)
        return found

    def keys(self, keys: Sequence[str]) -> list[str]:
        found = self.find(keys)
        layers = [layer for layer in reversed(self._layers(found)) if layer.node.is_object] if found else []
        return list(dict.fromkeys(key for layer in layers for key in layer.node.members if key != "$ref"))

    def value(self, keys: Sequence[str]) -> object:
        found = self.find(keys)
        return self._layers(found)[-1].node.value if found else None

    def put(self, keys: Sequence[str], literal: str) -> str:
        parent, depth = self._own_part(keys[:-1])
        if not parent.is_object:
            raise TopologyError(f'"{"/".join(keys[:depth])}" is not an object. Mend it in the text.')
        for level in range(len(keys) - 1, depth, -1):
            # A key beside a "$ref" replaces the whole of what that brings under it, so the rest is brought again.
            included = self.find(keys[:level])
            rest = f'"$ref": {json.dumps(included.reference, ensure_ascii=False)}, ' if included else ""
            literal = f"{{{rest}{json.dumps(keys[level], ensure_ascii=False)}: {literal}}}"
        return json_text.put(self._text, parent, keys[depth], literal)

    def remove(self, keys: Sequence[str]) -> str:
        """What is included from elsewhere stays."""
        parent, depth = self._own_part(keys[:-1])
        is_own = depth == len(keys) - 1 and parent.is_object
        return json_text.remove(self._text, parent, keys[-1]) if is_own else self._text

    def _own_part(self, keys: Sequence[str]) -> tuple[Node, int]:
        node = self._root.node
        for depth, key in enumerate(keys):
            if key not in node.members:
                return node, depth
            node = node.members[key]
        return node, len(keys)

    def _layers(self, found: Found) -> list[Found]:
        """It, what its `$ref` names, and so on."""
        layers = [found]
        while len(layers) < _MOST_HOPS and (target := self._follow(layers[-1])):
            layers.append(target)
        return layers

    def _follow(self, found: Found) -> Found | None:
        reference = found.node.value.get("$ref") if found.node.is_object else None
        if not isinstance(reference, str):
            return None
        name, _, pointer = reference.partition("#")
        file = os.fspath(Path(found.file).parent / name) if name and name[0] != "~" else name or found.file
        try:
            if file not in self._files:
                text = topology_file.read(self._path.parent / Path(file).expanduser()).text
                self._files[file] = json_text.parse(text), text
        except (Error, OSError, RuntimeError, ValueError):
            return None  # The check says what is wrong with it.
        target: Found | None = Found(*self._files[file], file, "", True)
        for step in filter(None, pointer.split("/")):
            target = target.member(step.replace("~1", "/").replace("~0", "~")) if target else None
        return target
