"""From the name of a host to its addresses."""

import socket


def resolve(name: str) -> list[str]:
    """Numeric, and IPv4 first. Empty if this machine does not know the name."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM) if name else []
    except (OSError, UnicodeError):
        return []
    return [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0] != socket.AF_INET)]
