"""Has each host of a plan judge its share."""

import json
from pathlib import Path

from daqling import _core
from daqling.doctor.finding import Finding, Level
from daqling.doctor.share import examine_share, share_of
from daqling.hosts.at_once import at_once
from daqling.hosts.kubernetes import manifests
from daqling.hosts.kubernetes.demands import Demands
from daqling.hosts.launcher import Json
from daqling.hosts.ssh_login import Login

_HOSTS_AT_ONCE = 32
_EXAMINE = """ "$daq" doctor --share; say "$?"; """


def examine_hosts(plan: Json, file: Path, output: Path, run_command: list[str]) -> dict[str, list[Finding]]:
    """The hosts that are worst off come last."""
    hosts = plan["hosts"]
    shares = {name: share_of(plan, name, file, output, run_command) for name in hosts}
    remote = [name for name, host in hosts.items() if host["ssh"]]
    findings, faults = at_once(lambda name: _ask(hosts[name], shares[name]), remote, _HOSTS_AT_ONCE)
    findings |= {name: [Finding(Level.FAILS, "ssh", fault)] for name, fault in faults.items()}
    manifests.check(plan, file)
    pods = [name for name, host in hosts.items() if host["kubernetes"] is not None and name not in remote]
    findings |= {name: [_of_pod(Demands.of(plan, name))] for name in pods}
    findings |= {name: examine_share(shares[name]) for name in hosts if name not in findings}
    order = sorted(hosts, key=lambda name: list(Level).index(findings[name][-1].level))
    return {name: findings[name] for name in order}


def _of_pod(demands: Demands) -> Finding:
    needs = [f"{demands.cores} core{'s' * (demands.cores > 1)}", f"{_core.format_size(demands.memory_bytes)} of memory"]
    needs += [f"{_core.format_size(demands.huge_bytes)} of huge pages"] * bool(demands.huge_bytes)
    needs += [f"CAP_{name}" for name in sorted(demands.capabilities)]
    return Finding(Level.ADVICE, "pod", f"The cluster and its nodes are not examined. It needs {', '.join(needs)}.")


def _ask(host: Json, share: Json) -> list[Finding]:
    login = Login(host, _EXAMINE)
    with login.script as script:
        script.send(json.dumps(share | {"address": login.address()}))
        printed, status = script.answer()
        try:
            found = [Finding(**each | {"level": Level(each["level"])}) for each in json.loads(printed[-1])]
        except (ValueError, LookupError, TypeError):
            raise _core.Error(f"its doctor ended with status {status}: {script.last_words()}") from None
    return [Finding(Level.OK, "ssh", f"{host['ssh']} answers, and its {login.daq} is version {_core.version}."), *found]
