"""The user's own kubectl, held to one context and namespace."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from threading import Event, Lock, Thread
from typing import IO, Self

from daqling._core import Error
from daqling.hosts.launcher import Json

NAMESPACE_VARIABLE = "DAQLING_NAMESPACE"
_SECONDS_FOR_A_CALL = 60
_SECONDS_BETWEEN_TRIES = 1


@dataclass(frozen=True)
class Kubectl:
    context: str | None = None
    namespace: str | None = None

    @classmethod
    def current(cls, namespace: str | None = None) -> Self:
        """It keeps the context of this moment, so a later `kubectl config use-context` does not lead it astray."""
        settings = json.loads(cls()("config", "view", "--output=json"))
        name = settings.get("current-context") or None
        context = {each["name"]: each["context"] for each in settings.get("contexts") or ()}.get(name, {})
        # Inside a pod kubectl needs no context, and knows the namespace by itself.
        own = context.get("namespace", "default") if name else None
        return cls(name, namespace or os.environ.get(NAMESPACE_VARIABLE) or own)

    def command(self, *arguments: str) -> list[str]:
        if not shutil.which("kubectl"):
            raise Error("Kubernetes is reached through kubectl, which is not in PATH.")
        options = {"context": self.context, "namespace": self.namespace}
        return ["kubectl", *(f"--{name}={value}" for name, value in options.items() if value), *arguments]

    def __call__(self, *arguments: str, given: object = None, seconds: float = _SECONDS_FOR_A_CALL) -> str:
        """`given` goes to its standard input as JSON."""
        try:
            # In a session of its own, as Ctrl-C must not cut short the clearing up.
            result = subprocess.run(
                self.command(*arguments),
                input="" if given is None else json.dumps(given),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise Error(f"`kubectl {arguments[0]}` had no answer from the cluster in {seconds:g} s.") from None
        if result.returncode != 0:
            # Lines such as "E0105 10:00:00.000 ..." are its log, which repeats the message.
            said = [line for line in result.stderr.splitlines() if not (line[:1] in "EW" and line[1:5].isdigit())]
            raise Error(
                f"`kubectl {arguments[0]}` failed: " + "\n".join(dict.fromkeys(said) or result.stderr.splitlines()[-1:])
            )
        return result.stdout

    def get(self, kind: str, *arguments: str) -> list[Json]:
        return _items(self("get", kind, *arguments, "--ignore-not-found", "--output=json"))

    def create(self, objects: Iterable[Json]) -> list[Json]:
        """Returns them as the cluster has stored them."""
        return _items(self("create", "--filename=-", "--output=json", given=as_list(objects)))


def as_list(objects: Iterable[Json]) -> Json:
    return {"apiVersion": "v1", "kind": "List", "items": list(objects)}


def _items(text: str) -> list[Json]:
    """kubectl prints nothing, a list, or objects one after another."""
    found: list[Json] = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        found += value.get("items", [value])
        text = text[end:]
    return found


class Companion:
    """A kubectl that goes on, such as a watch. It is started anew whenever it ends, and never outlives this process.

    A thread of its own calls `command` for each start, and `read` with the output.
    """

    def __init__(self, command: Callable[[], list[str]], read: Callable[[IO[str]], None]) -> None:
        self._closed = Event()
        self._lock = Lock()
        self._process: subprocess.Popen[str] | None = None
        self._thread = Thread(target=self._keep_running, args=(command, read), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._process:
                self._process.kill()
        self._thread.join()

    def is_closed(self) -> bool:
        return self._closed.is_set()

    def _keep_running(self, command: Callable[[], list[str]], read: Callable[[IO[str]], None]) -> None:
        while True:
            with self._lock:
                if self._closed.is_set():
                    return
                process = self._process = subprocess.Popen(
                    ["setpriv", "--pdeathsig=KILL", *command()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    encoding="utf-8",
                    errors="replace",
                    start_new_session=True,
                )
            with process:
                assert process.stdout
                read(process.stdout)
                process.kill()
            self._closed.wait(_SECONDS_BETWEEN_TRIES)
