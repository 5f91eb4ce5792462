"""Whether a claim from an earlier start is what the topology now asks for."""

from daqling.hosts.kubernetes.kubectl import Kubectl
from daqling.hosts.kubernetes.settings import amount
from daqling.hosts.launcher import Json


def why_unfit(wanted: Json, present: Json, kubectl: Kubectl) -> str | None:
    """With what to do about it. A larger claim will do."""
    name, spec = present["metadata"]["name"], present["spec"]
    anew = "fetch its runs and remove it with: " + " ".join(kubectl.command("delete", "pvc", name))
    kind, has_kind = wanted["spec"].get("storageClassName"), spec.get("storageClassName")
    if kind and kind != has_kind:
        has = f'the class "{has_kind}"' if has_kind else "no class"
        return f'its claim {name} has {has}, not "{kind}". Leave "class" out, or {anew}'
    size = wanted["spec"]["resources"]["requests"]["storage"]
    granted = present.get("status", {}).get("capacity", {}).get("storage", "0")
    has_size = max(spec["resources"]["requests"]["storage"], granted, key=amount)
    if amount(has_size) < amount(size):
        enlarge = " ".join(kubectl.command("edit", "pvc", name))
        return f'its claim {name} has {has_size}, not {size}. Lower "size", enlarge it with `{enlarge}`, or {anew}'
    return None
