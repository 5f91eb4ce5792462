"""How the page puts a status into few words."""

from typing import Any

from daqling.display.phrases import state_word, word_alarms
from daqling.web.history import Status
from daqling.web.poller import Snapshot

VERDICT_TONES = {"clean": "good", "lossy": "warn", "failed": "bad"}
HOST_TONES = {"up": "", "away": "warn", "lost": "bad"}


def state_of_system(snapshot: Snapshot) -> tuple[str, str]:
    """A word, and its tone."""
    status = snapshot.status
    if status is None:
        return "no system", ""
    state = state_word(status)
    return state, {"running": "good", "ready": "", "error": "bad"}.get(state, "warn")


def is_final(snapshot: Snapshot) -> bool:
    """Whether a `daq run` has ended its run, so that its server is expected to go."""
    status = snapshot.status
    return status is not None and not status["stays"] and status["run"] is not None and not snapshot.in_run


def active_alarms(status: Status) -> list[dict[str, Any]]:
    return [alarm for alarm in status["alarms"] if alarm["active"]]


def alarm_lines(status: Status) -> list[str]:
    return word_alarms(active_alarms(status), status["modules"])


def signals(snapshot: Snapshot) -> dict[str, Any]:
    """For page.js: the tab's title and colour, and the reasons to sound. Each new reason sounds anew."""
    status = snapshot.status
    if status is None:
        return {"title": "no system", "tone": "", "stale": False, "reasons": []}
    if snapshot.trouble:
        return {"title": f"NO ANSWER · {status['name']}", "tone": "bad", "stale": True, "reasons": ["stale"]}
    alarms, verdict = active_alarms(status), status["verdict"]
    reasons = [f"{status['run']} {alarm['module']} {alarm['name']} {alarm['times']}" for alarm in alarms]
    reasons += [f"{status['run']} {verdict}"] if verdict in ("lossy", "failed") else []
    words = [
        f"ALARM ({len(alarms)})" if alarms else "",
        verdict.upper() if verdict in ("lossy", "failed") else "",
        state_of_system(snapshot)[0] + (f" {status['run']}" if snapshot.in_run else ""),
        status["name"],
    ]
    tone = "bad" if alarms else VERDICT_TONES.get(verdict, "") if snapshot.in_run or verdict != "clean" else ""
    return {"title": " · ".join(filter(None, words)), "tone": tone, "stale": False, "reasons": reasons}
