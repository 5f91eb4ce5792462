"""What a pod's status means, in words for the shift crew."""

import signal

from daqling.hosts.kubernetes.manifests import CONTAINER, container_of
from daqling.hosts.launcher import Json

GONE = "gone"
"""A key that a watch adds to a pod: whether the cluster has forgotten it."""

_HOPELESS = {
    "CrashLoopBackOff": "keeps ending",
    "CreateContainerConfigError": "cannot be started",
    "CreateContainerError": "cannot be started",
    "ErrImageNeverPull": "cannot get its image",
    "ErrImagePull": "cannot get its image",
    "ImagePullBackOff": "cannot get its image",
    "InvalidImageName": "cannot get its image",
}
# How often each must have come. A node that is only slow gives the first few.
_HOPELESS_EVENTS = {"FailedMount": 4, "FailedCreatePodSandBox": 3}
_SIGNALS = {128 + number: number.name for number in signal.Signals}


def _container(pod: Json) -> Json:
    statuses = pod["status"].get("containerStatuses", ())
    return next((each for each in statuses if each["name"] == CONTAINER), {"state": {}})


def _condition(pod: Json, name: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == name), {})


def is_running(pod: Json) -> bool:
    return "running" in _container(pod)["state"] and "podIP" in pod["status"] and not why_ended(pod)


def is_over(pod: Json) -> bool:
    """It is going or has ended for good, so a Deployment makes another."""
    is_going = pod.get(GONE) or "deletionTimestamp" in pod["metadata"]
    return bool(is_going) or pod["status"].get("phase") in ("Failed", "Succeeded")


def restarts(pod: Json) -> int:
    return int(_container(pod).get("restartCount", 0))


def why_ended(pod: Json, known_restarts: int | None = None) -> str | None:
    """Words that follow the pod's name. With `known_restarts`, a later restart of its container counts as an end."""
    status, container = pod["status"], _container(pod)
    if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
        return f"was evicted: {disruption.get('message') or disruption.get('reason')}"
    if pod.get(GONE) or "deletionTimestamp" in pod["metadata"]:
        return "was deleted"
    if status.get("phase") == "Failed" and "reason" in status:
        return f"was ended by its node: {status.get('message', status['reason'])}"
    if ending := container["state"].get("terminated"):
        return _how(ending)
    if known_restarts is not None and (restarts(pod) > known_restarts or "waiting" in container["state"]):
        return _how(ending) if (ending := container.get("lastState", {}).get("terminated")) else "was restarted"
    return "has ended" if status.get("phase") in ("Failed", "Succeeded") else None


def why_lost(pod: Json, known_restarts: int) -> str | None:
    """An agent that still runs in a pod that is to end is closing its files, and says so itself."""
    is_at_work = "running" in _container(pod)["state"] and restarts(pod) == known_restarts and not pod.get(GONE)
    return None if is_at_work and pod["status"]["phase"] == "Running" else why_ended(pod, known_restarts)


def _how(ending: Json) -> str:
    code = ending["exitCode"]
    if ending.get("reason") == "OOMKilled":
        return 'ran out of memory. Raise "memory" in its "resources"'
    words = ending.get("message", "").strip().splitlines()
    if ending.get("reason") == "StartError":
        return f"cannot be started: {' '.join(words)}"
    if code in _SIGNALS:
        return f"was terminated by {_SIGNALS[code]}"
    return f"ended with exit status {code}" + (f". Its last words: {words[-1]}" if words else "")


def why_stuck(pod: Json, warnings: list[Json]) -> str | None:
    """Why it will not start, however long one waits. `warnings` are events, of any pods."""
    waiting = _container(pod)["state"].get("waiting", {})
    # A node that starts many pods at once puts some of their pulls off.
    if waiting.get("reason") in _HOPELESS and "pull QPS exceeded" not in waiting.get("message", ""):
        last = _container(pod).get("lastState", {}).get("terminated")
        return f"{_HOPELESS[waiting['reason']]}: {f'it {_how(last)}' if last else waiting.get('message')}"
    for event in _about(pod, warnings):
        if (event.get("count") or 1) >= _HOPELESS_EVENTS.get(event["reason"], float("inf")):
            return f"cannot be started: {event['message']}"
    return None


def why_unscheduled(pod: Json) -> str | None:
    scheduled = _condition(pod, "PodScheduled")
    if scheduled.get("reason") != "Unschedulable":
        return None
    # What follows is about evicting others, which is not the cause.
    cause = scheduled["message"].partition(" no new claims")[0].partition(" preemption:")[0]
    if "Insufficient" not in cause:
        return f"fits no node: {cause.removesuffix(' not found')}"
    requests = container_of(pod)["resources"].get("requests", {})
    return f"fits no node: {cause} It asks for {', '.join(f'{name} {amount}' for name, amount in requests.items())}"


def last_warning(pod: Json, warnings: list[Json]) -> str | None:
    events = sorted(_about(pod, warnings), key=lambda event: event.get("lastTimestamp") or "")
    return events[-1]["message"] if events else None


def _about(pod: Json, events: list[Json]) -> list[Json]:
    return [event for event in events if event["involvedObject"].get("uid") == pod["metadata"]["uid"]]
