"""The same work for many hosts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from daqling._core import Error

Result = TypeVar("Result")


def at_once(
    work: Callable[[str], Result], hosts: Iterable[str], most: int = 256
) -> tuple[dict[str, Result], dict[str, str]]:
    """Waits for all. Returns the results of some hosts, and the errors of the others."""
    with ThreadPoolExecutor(most) as pool:
        futures = {host: pool.submit(work, host) for host in hosts}
    results, faults = {}, {}
    for host, future in futures.items():
        try:
            results[host] = future.result()
        except (Error, OSError) as error:
            faults[host] = str(error)
    return results, faults


def name_faults(faults: dict[str, str]) -> str:
    """A line for each cause."""
    by_cause: dict[str, list[str]] = {}
    for host, cause in faults.items():
        by_cause.setdefault(cause, []).append(f'"{host}"')
    return "\n".join(f"host{'s' * (len(hosts) > 1)} {', '.join(hosts)}: {cause}" for cause, hosts in by_cause.items())
