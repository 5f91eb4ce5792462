"""Drives the system with the name given, which is scanned.json."""

import sys

import daqling
from daqling.scan import Scan

system = daqling.connect(sys.argv[1], timeout=120, operator="shift")
print(system.status()["state"], sorted(system.plan()["modules"]), system.report())
print(system.check(["boards.count=7"])["modules"]["boards"]["finite"])
system.configure(["boards.sources=2", "boards.ring=1MiB"])
with system.subscribe("state") as news:
    print(news.receive(120)["state"])
print(system.start(comment="first", tags=["test"]))
with system.tap("boards") as tap:
    print(tap.stream["content"], len(next(tap.records(timeout=120)).payload), tap.ended, tap.fault)
system.pause()
print(system.status()["state"], system.wait(timeout=0))
system.resume()
system.log("beam is off", level="warning")
print([line["level"] for line in system.logs(text="beam is off")], system.plots("boards"))
report = system.stop()
print(report["run"], report["status"], report["ended_by"])

system.configure(["boards.count=5"], reset=True)
system.start(runs=2, duration="1h")
ending = system.wait_for_series()
print(ending["series"], ending["report"]["modules"]["check"]["counters"]["records_in"], ending["problems"])

result = Scan({"boards.count": range(1, 3)}, system=system, tags=["test"]).take()
print(result["finished"], [(step["values"], step["run"], step["status"]) for step in result["steps"]])
system.down()
print(system.is_up())
