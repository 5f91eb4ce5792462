"""The server of `daq run --web`. It gets the controller's pid and a socket, and lives while its input is open."""

import os
import socket
import sys
import threading
from collections.abc import Callable

from daqling.web import launch
from daqling.web.access import Tokens


def _leave_with_parent(last_acts: list[Callable[[], None]]) -> None:
    try:
        os.read(0, 1)
        for act in last_acts:
            act()
    finally:
        os._exit(0)


def main() -> None:
    last_acts: list[Callable[[], None]] = []
    launch.lower_priority()
    threading.Thread(target=_leave_with_parent, args=(last_acts,), daemon=True).start()
    from daqling.web.server import Server

    server = Server(sys.argv[1], Tokens.from_environment())
    last_acts.append(server.show_last_state)
    listener = socket.socket(fileno=int(sys.argv[2]))
    server.serve(listener, launch.own_names(listener))


main()
