from daqling.web.page.view import Table, View, Visit, panel, utc
from daqling.web.page.wording import VERDICT_TONES
from daqling.web.poller import Snapshot


class Alarms(View):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        with panel("Alarms of this run, or of the last", "wrapping"):
            headings = ("State", "Module", "Alarm", "Raised (UTC)", "Cleared (UTC)", ">Times", "What happened")
            self._alarms = Table(*headings, empty="No alarm.")
        with panel("Why the run is not clean", "wrapping"):
            self._problems = Table("Problem", empty="No problem.")

    def refresh(self, snapshot: Snapshot) -> None:
        if (status := snapshot.status) is None:
            return
        self._alarms.show(
            [
                {
                    "tone": "bad" if alarm["active"] else "",
                    "State": "ACTIVE" if alarm["active"] else "cleared",
                    "Module": alarm["module"],
                    "Alarm": alarm["name"],
                    "Raised (UTC)": utc(alarm["raised"]),
                    "Cleared (UTC)": utc(alarm["cleared"]),
                    "Times": alarm["times"],
                    "What happened": alarm["text"],
                }
                for alarm in sorted(status["alarms"], key=lambda each: (each["active"], each["raised"]), reverse=True)
            ]
        )
        tone = VERDICT_TONES.get(status["verdict"], "")
        self._problems.show([{"tone": tone, "Problem": problem} for problem in status["problems"]])
