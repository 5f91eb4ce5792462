"""The launchers, by the names that users know."""

from daqling._core import TopologyError
from daqling.hosts.launcher import Launcher
from daqling.hosts.ssh import SshLauncher

LAUNCHERS = ("ssh", "kubernetes")


def launcher_for(name: str) -> Launcher:
    if name not in LAUNCHERS:
        raise TopologyError(f'There is no launcher "{name}". Choose from: {", ".join(LAUNCHERS)}.')
    if name == "kubernetes":
        from daqling.hosts.kubernetes.launcher import KubernetesLauncher

        return KubernetesLauncher()
    return SshLauncher()
