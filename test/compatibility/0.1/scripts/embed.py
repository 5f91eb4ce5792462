"""Runs the modules beside it in an embedded system."""

from pathlib import Path

import daqling

topology = {
    "plugins": [Path(__file__).parent / "modules"],
    "modules": {
        "meter": {"type": "meter", "settings": {"file": __file__}},
        "doubler": {"type": "doubler", "inputs": ["meter"]},
        "total": {"type": "total", "inputs": ["doubler"]},
        "pushed": {"type": "inlet", "settings": {"sources": [5]}},
        "builder": {"type": "event_builder", "inputs": ["doubler", "pushed"], "settings": {"match": "sequence"}},
        "odd": {"type": "odd", "inputs": ["builder"]},
        "events": {"type": "outlet", "inputs": ["odd"]},
        "copies": {"type": "outlet", "inputs": ["pushed"]},
    },
}
try:
    daqling.System(topology, output="embedded", overrides=["meter.armed=false"])
except daqling.TopologyError as error:
    print("refused:", "must be armed" in str(error))

with daqling.System(topology, output="embedded", patience=120) as system:
    system.configure(["meter.mode=fast"])
    system.start()
    system.pause()
    print(system.status()["state"])
    system.resume()
    try:
        system.send("meter", "take", count=101)
    except daqling.Error as error:
        print("refused:", "too many" in str(error))
    print(system.send("meter", "take", count=6))
    inlet = system.inlet("pushed")
    for number in range(6):
        inlet.push(bytes([number, 0]), source=5, sequence=number, timestamp=2000 * number)
    inlet.advance(12000)
    inlet.close()
    for event in system.outlet("events").events():
        print(event.number, event.timestamp, [int.from_bytes(each.payload, "little") for each in event.fragments])
    copies = system.outlet("copies")
    print([record.sequence for record in copies.records()], copies.ended)
    report = system.wait()
    print(report["status"], report == system.report(), system.run_folder().name)
    print(report["modules"]["doubler"]["counters"]["doubled"], report["modules"]["odd"]["counters"]["rejected"])
    print(*sorted(line for line in report["remarks"] if line.startswith(("meter", "total"))), sep="\n")
    print([(alarm["name"], alarm["active"]) for alarm in report["alarms"] if alarm["name"] == "done"])
    plots = system.plots()["doubler"]
    print([[float(y) for y in plots[name]["y"]] for name in ("values", "last")])
