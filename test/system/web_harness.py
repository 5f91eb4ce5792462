"""A `daq up` system with a `daq web` in front of it."""

import contextlib
import http.client
import json
import re
import subprocess
import time
import uuid
from dataclasses import dataclass

import daqling
from harness import DAQ, DEADLINE, wait_until


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site:
    """A server, from the two links that it prints."""

    def __init__(self, process, address="127.0.0.1"):
        self.process, self.address = process, address
        links = [process.stdout.readline() for _ in range(2)]
        (self.port, self.operator), (_, self.watcher) = (
            re.fullmatch(rf"To \w+: +http://{address}:(\d+)/\?token=(\S+)\n", link).groups() for link in links
        )
        self.origin = f"http://{address}:{self.port}"

    def ask(self, method, path, body=None, *, token="operator", headers=()):
        sent = {"Authorization": f"Bearer {getattr(self, token, token)}"} if token else {}
        sent |= {"Content-Type": "application/json", **dict(headers)}
        with contextlib.closing(http.client.HTTPConnection(self.address, self.port, timeout=DEADLINE)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), sent)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def __call__(self, method, path, body=None, *, status=None, **options):
        """The JSON of a request that must end with that status, or by default succeed."""
        answer = self.ask(method, path, body, **options)
        assert answer.status in ((status,) if status else (200, 204)), answer.text
        return answer.json if answer.text else None

    def until(self, path, condition=bool):
        """The first good answer that meets the condition."""
        answers = []

        def is_met():
            answers.append(self.ask("GET", path))
            return answers[-1].status == 200 and condition(answers[-1].json)

        wait_until(lambda: is_met() or time.sleep(0.1))
        return answers[-1].json


def own_name():
    return f"lab-{uuid.uuid4().hex[:8]}"


@contextlib.contextmanager
def system_up(daq, name, file="lab.json"):
    daq("up", file, "--name", name)
    system = daqling.connect(name, DEADLINE)
    try:
        yield system
    finally:
        if system.is_up():
            system.down()


@contextlib.contextmanager
def serving(daq, name):
    """The server keeps its priority: among other tests it would else get too little time. It must print no fault."""
    errors = daq.folder / "web.err"
    with errors.open("w") as file:
        command = ["env", "DAQLING_WEB_NICE=0", DAQ, "web", "--name", name, "--port", "0"]
        process = subprocess.Popen(command, cwd=daq.folder, stdout=subprocess.PIPE, stderr=file, text=True)
    with process:
        try:
            yield Site(process)
        finally:
            process.kill()
            print(errors.read_text())
    assert errors.read_text() == ""
