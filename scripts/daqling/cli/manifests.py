import json
from typing import Annotated

import typer

from daqling import _core
from daqling.cli.hosting import NewNameOption
from daqling.cli.terminal import SetOption, TopologyArgument, load_plan, print_json
from daqling.hosts.kubernetes.kubectl import as_list
from daqling.hosts.kubernetes.manifests import IMAGE_VARIABLE, Manifests, secret


def manifests(
    file: TopologyArgument,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"For hosts that name none. Default: {IMAGE_VARIABLE}.")
    ] = None,
    keys: Annotated[bool, typer.Option("--keys", help="Print only the system's Secret, with new keys.")] = False,
    overrides: SetOption = None,
    name: NewNameOption = None,
) -> None:
    """Print a topology's Kubernetes manifests, for `kubectl apply -f -`. They hold no keys."""
    plan = json.loads(load_plan(file, overrides).describe())
    plan["name"] = name or plan["name"]
    if keys:
        print_json(secret(plan, _core.make_keys()))
        return
    system = Manifests(plan, image, file)
    print_json(as_list([*system.claims(), *(host.deployment() for host in system.hosts.values())]))
