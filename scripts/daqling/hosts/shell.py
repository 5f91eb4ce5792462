"""Shell scripts that run on a host, and talk back."""

import contextlib
import math
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from typing import Self

from daqling._core import Error

SECONDS_TO_ANSWER = 60
_MARK = "daqling-says"
# A login may print anything, so what is meant for us is marked.
_PROLOGUE = f"""say() {{ echo; echo "{_MARK} $*"; }}; say ready;"""
_MOST_BYTES_AT_ONCE = 1 << 20
_LAST_WORDS_BYTES = 4096


class Shell:
    """The way to run a command on some host. This one puts `prefix` before it."""

    def __init__(self, prefix: Sequence[str] = ()) -> None:
        self._prefix = prefix

    def command(self, words: Sequence[str]) -> list[str]:
        return [*self._prefix, *words]

    def explain(self, errors: str) -> str:
        """Why a command has ended early, from its standard error."""
        return last_line(errors) or "the connection ended"

    def run(self, text: str, *arguments: str) -> "Script":
        """Returns once the script has begun there."""
        script = Script(self, text, *arguments)
        try:
            script.reply()
        except BaseException:
            script.close()
            raise
        return script


class Script:
    """A POSIX script with a `;` after each command. It answers with `say WORDS`, and first says "ready" by itself."""

    def __init__(self, shell: Shell, text: str, *arguments: str) -> None:
        self._shell = shell
        self._unread = b""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # On one line, for those whose login shell is csh.
        command = shell.command(["sh", "-c", " ".join(f"{_PROLOGUE} {text}".split()), "sh", *arguments])
        try:
            # In a session of its own: Ctrl-C is for the controller alone, which then stops the run in good order.
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise Error(f"cannot run {command[0]}: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, line: str) -> None:
        data = f"{line}\n".encode()
        with contextlib.suppress(BrokenPipeError):  # The next read says why.
            while data:
                data = data[os.write(self._input.fileno(), data) :]

    def end_input(self) -> None:
        self._input.close()

    def line(self, seconds: float = SECONDS_TO_ANSWER) -> tuple[bool, str]:
        """The next line, and before it whether it came from `say`."""
        while b"\n" not in self._unread:
            self._unread = self._unread[-16 * _MOST_BYTES_AT_ONCE :] + self._receive(_MOST_BYTES_AT_ONCE, seconds)
        line, _, self._unread = self._unread.partition(b"\n")
        text = os.fsdecode(line)
        return text.startswith(f"{_MARK} "), text.removeprefix(f"{_MARK} ")

    def answer(self, seconds: float = SECONDS_TO_ANSWER) -> tuple[list[str], str]:
        """The lines that it prints until it next says something, and what it says."""
        deadline = time.monotonic() + seconds
        printed: list[str] = []
        while True:
            is_said, text = self.line(deadline - time.monotonic())
            if is_said:
                return printed, text
            printed += [text] if text else []

    def reply(self, seconds: float = SECONDS_TO_ANSWER) -> str:
        return self.answer(seconds)[1]

    def read(self, most: int, seconds: float = SECONDS_TO_ANSWER) -> bytes:
        """At least one byte of its output."""
        data, self._unread = self._unread[:most], self._unread[most:]
        return data or self._receive(min(most, _MOST_BYTES_AT_ONCE), seconds)

    def errors(self) -> str:
        """The end of its standard error."""
        start = max(0, os.fstat(self._errors.fileno()).st_size - _LAST_WORDS_BYTES)
        return os.pread(self._errors.fileno(), _LAST_WORDS_BYTES, start).decode(errors="replace")

    def last_words(self) -> str:
        """Of a script that is ending. Standard error may come in after the last of the output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return last_line(self.errors())

    def interrupt(self) -> None:
        """Ends the command on this side. Another thread may be reading."""
        end_group(self._process)

    def close(self) -> None:
        self.interrupt()
        for file in (self._input, self._output, self._errors):
            file.close()

    def _receive(self, most: int, seconds: float) -> bytes:
        readable = select.poll()
        readable.register(self._output, select.POLLIN)
        if seconds <= 0 or not readable.poll(None if math.isinf(seconds) else seconds * 1000):
            raise Error(f"it does not answer. {last_line(self.errors())}".strip())
        if data := os.read(self._output.fileno(), most):
            return data
        self.last_words()
        raise Error(self._shell.explain(self.errors()))


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def end_group(process: "subprocess.Popen[bytes]") -> None:
    """Kills a process that leads a group, with its children, such as the proxy of an ssh."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
